"""`DDAClassifierModel`: the classifiers as a Darts model, with domains from the series' own timestamps."""

import copy
from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing.encoders import SequentialEncoder
from darts.dataprocessing.encoders.encoder_base import FutureCovariatesIndexGenerator, SingleEncoder
from darts.models import SKLearnClassifierModel, SKLearnModel
from darts.utils.serialization import add_safe_globals
from darts.utils.ts_utils import series2seq
from darts.utils.utils import generate_index, n_steps_between
from sklearn.base import clone

from darts_tdg.periods import Period, Time, make_calendar, normalise_period, time_zone
from darts_tdg.tabular.classifier import DomainClassifier
from darts_tdg.tabular.dda.deep import DDAClassifier
from darts_tdg.tabular.dda.linear import LinearDDAClassifier
from darts_tdg.tabular.prompts.estimators import TemporalPromptClassifier

COMPONENT = "darts_enc_fc_domain"


class DomainEncoder(SingleEncoder):
    """Delivers each step's period as a future covariate, which is the only way that time reaches Darts' rows.

    The model reads it at a `lag` that it needs for its other future covariates anyway, so it runs that far ahead.
    """

    accept_transformer = (False,)
    requires_fit = False
    encoding_n_components = 1
    base_component_name = COMPONENT
    tz: str | None = None  # saved encoders may lack it

    def __init__(
        self, index_generator: Any, period: Period, lag: int, first: Time, freq: Any, tz: str | None = None
    ) -> None:
        super().__init__(index_generator)
        self.period, self.first, self.freq, self.lag, self.tz = period, first, freq, lag, tz

    def _encode(self, index: pd.Index, target_end: Time, dtype: np.dtype) -> TimeSeries:
        calendar = make_calendar(self.period, self.first, self.freq, self.tz)
        numbers = calendar.number(index - self.lag * self.freq) - calendar.number_at(self.first)
        return TimeSeries(index, numbers.astype(dtype), components=[COMPONENT])


class _Rows(NamedTuple):
    """Lagged rows, their labels, and the step of each row's last label, counted from the model's first."""

    X: pd.DataFrame
    y: np.ndarray
    steps: np.ndarray

    def where(self, keep: np.ndarray) -> "_Rows":
        return _Rows(self.X[keep], self.y[keep], self.steps[keep])


class DDAClassifierModel(SKLearnClassifierModel):
    """Forecasts a categorical series from its lags and covariates, with each period as a domain.

    The target's lags count as categories.

    Parameters
    ----------
    lags, lags_past_covariates, lags_future_covariates, output_chunk_length, output_chunk_shift
        The steps that are read and forecast, as in Darts' `SKLearnClassifierModel`.
    period
        As in `TemporalPromptForecaster`. A forecast belongs to the period of its first step, by the local calendar if
        the series has a `calendar_tz`.
    model
        A `DDAClassifier`, which is the default, a `LinearDDAClassifier` or a `TemporalPromptClassifier`.
    add_encoders, likelihood, multi_models, use_static_covariates
        As in Darts' `SKLearnClassifierModel`.
    random_state
        Seeds sampled forecasts, and a `model` that has no seed of its own.

    Notes
    -----
    Steps whose class is NaN are not trained on. `update` learns the steps after the last one that it knows, so pass all
    series in one call. A `TemporalPromptClassifier` gets the periods as numbers, so it has no seasonal prompt here. A
    model with your own `feature_extractor` needs `load(path, trusted=True)`.
    """

    model: Any
    training_series: Any
    past_covariate_series: Any
    future_covariate_series: Any
    _last_step: int | None = None  # of the labels that have been learned; saved models may lack it

    def __init__(
        self,
        lags: Any = None,
        lags_past_covariates: Any = None,
        lags_future_covariates: Any = None,
        output_chunk_length: int = 1,
        output_chunk_shift: int = 0,
        period: Period = "month",
        model: DomainClassifier | None = None,
        add_encoders: dict[str, Any] | None = None,
        likelihood: str | None = "classprobability",
        multi_models: bool = True,
        use_static_covariates: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.period = self.model_params["period"] = normalise_period(period)
        if not isinstance(model, DomainClassifier | None):
            raise TypeError(
                "`model` must be a DDAClassifier, LinearDDAClassifier or TemporalPromptClassifier, received "
                f"{model!r}. For other classifiers, use Darts' SKLearnClassifierModel."
            )
        if model is not None and (model.period is not None or model.domain_column is not None):
            raise ValueError("Set `period` on DDAClassifierModel, and leave that and `domain_column` unset on `model`.")
        # A period of width 1 keeps the gaps between period numbers, and reaches any distance ahead.
        model = clone(DDAClassifier() if model is None else model).set_params(period=1, domain_column=COMPONENT)
        if model.get_params().get("random_state", 0) is None:
            model.set_params(random_state=random_state)
        SKLearnModel._validate_lags(self, lags, lags_past_covariates, lags_future_covariates)
        self._has_future_lags = lags_future_covariates is not None
        own = lags_future_covariates
        own = own if isinstance(own, dict) else {} if own is None else {"default_lags": own}
        latest = self._generate_lags(None, None, lags_future_covariates, 0)[0].get("future", [0])[-1]
        self._domain_lag = min(latest, 0)
        super().__init__(
            model=model,
            lags=lags,
            lags_past_covariates=lags_past_covariates,
            lags_future_covariates=own | {COMPONENT: [self._domain_lag]},
            output_chunk_length=output_chunk_length,
            output_chunk_shift=output_chunk_shift,
            add_encoders=add_encoders,
            likelihood=likelihood,
            multi_models=multi_models,
            use_static_covariates=use_static_covariates,
            random_state=random_state,
        )

    def fit(
        self, series: Any, past_covariates: Any = None, future_covariates: Any = None, *args: Any, **kwargs: Any
    ) -> Self:
        """Fit one classifier for each component and step of the output.

        Parameters
        ----------
        series, past_covariates, future_covariates
            One series or several. Steps whose class is NaN are not trained on. NaN in lags and covariates is fine.
        *args, **kwargs
            As in Darts' `SKLearnClassifierModel.fit`, except that there is no `sample_weight`.
        """
        has_future = future_covariates is not None or bool(super().initialize_encoders().future_encoders)
        if has_future != self._has_future_lags:
            raise ValueError(
                "There are future covariates or encoders, but `lags_future_covariates` is None."
                if has_future
                else "`lags_future_covariates` is set, but there are no future covariates or encoders."
            )
        if kwargs.get("sample_weight") is not None:
            raise ValueError("DDAClassifierModel takes no `sample_weight`. To leave steps out, set them to NaN.")
        if len(zones := set(map(time_zone, series2seq(series)))) > 1:
            raise ValueError(
                f"One model has one calendar, but the series have the time zones {sorted(map(str, zones))}."
            )
        earliest = min(series2seq(series), key=TimeSeries.start_time)
        self._anchor = (earliest.start_time(), earliest.freq, zones.pop())
        return super().fit(series, past_covariates, future_covariates, *args, **kwargs)

    def update(self, series: Any, past_covariates: Any = None, future_covariates: Any = None) -> Self:
        """Learn the steps after the last one that has been learned. Repeating it changes nothing, nor does a failure.

        Parameters
        ----------
        series, past_covariates, future_covariates
            As in `fit`, with all series in one call. If the model was fitted on a single series, its new steps are
            enough, and `predict` then continues from them. Several series must bring the steps that their lags read.
        """
        if not self._fit_called:
            raise ValueError("The model must be fitted before it is updated.")
        if continues := isinstance(series, TimeSeries) and self.training_series is not None:
            self._check_calendar([series])
            series = _laid_over(self.training_series, series)
            past_covariates = _laid_over(self.past_covariate_series, past_covariates)
            future_covariates = _laid_over(self.future_covariate_series, future_covariates)
        rows, past, future = self._rows(*map(series2seq, (series, past_covariates, future_covariates)))
        updated = self._updated(rows)
        self.model, self._last_step = updated.model, updated._last_step
        if continues and series.end_time() >= self.training_series.end_time():
            self.training_series = series
            self.past_covariate_series, self.future_covariate_series = past and past[0], future[0]
        return self

    def historical_forecasts(self, series: Any, *args: Any, **kwargs: Any) -> Any:
        """Darts' `historical_forecasts`, with one more value for `retrain`. `backtest` and `residuals` take it too.

        Parameters
        ----------
        series, *args, **kwargs
            As in Darts. With `retrain="update"`, a copy of the model is updated at the start of each period with all
            series up to then. `start` then defaults to the end of the data that the model has seen. An unfitted model
            needs a `start`, and its copy is first fitted on the data before that.
        """
        stock = SKLearnClassifierModel.historical_forecasts
        given = signature(stock).bind(self, series, *args, **kwargs).arguments
        model = given.pop("self")
        if isinstance(retrain := given.get("retrain", True), str):
            if retrain != "update":
                raise ValueError(f"`retrain` must be 'update', a bool, an integer or a function, received {retrain!r}.")
            model, given = self._for_updates(given)
        return stock(model, given.pop("series"), **given)

    def summary(self) -> str:
        """Say whether each classifier uses its method or pooled training, and why."""
        if not self._fit_called:
            raise ValueError("The model must be fitted before it has a summary.")
        return "\n".join(classifier.summary() for classifier in self._classifiers)

    def initialize_encoders(self, default: bool = False) -> SequentialEncoder:
        """Build Darts' encoders, with one more that delivers the period of each step.

        Parameters
        ----------
        default
            Whether to build the empty encoders of an unfitted model instead.
        """
        encoders = super().initialize_encoders(default)
        if not default:
            window = (encoders.input_chunk_length, encoders.output_chunk_length, encoders.lags_future_covariates)
            encoders.future_encoders.append(
                DomainEncoder(FutureCovariatesIndexGenerator(*window), self.period, self._domain_lag, *self._anchor)
            )
            encoders.encoding_available = True
            encoders._setup_transformer(encoders.params)  # its mask must leave out the new component
        return encoders

    def _validate_lags(self, **lags: Any) -> None:
        """Done in the constructor, before the domain joins the lags."""

    @property
    def _classifiers(self) -> list[Any]:
        """One for each component and step of the output."""
        return getattr(self.model, "estimators_", [self.model])

    def _step_at(self, time: Time) -> int:
        first, freq = self._anchor[:2]
        return n_steps_between(time, first, freq)

    def _learned_step(self) -> int:
        """The step of the last label that has been learned, or for an older saved model the last that may have been."""
        if self._last_step is not None:
            return self._last_step
        if self.training_series is not None:
            return self._step_at(self.training_series.end_time())
        calendar, first = make_calendar(self.period, *self._anchor), self._anchor[0]
        domains = self._classifiers[0]._state.domains
        period = int(domains.positions[-1] + domains.axis.origin)
        return self._step_at(calendar.start(calendar.number_at(first) + period + 1) - self._anchor[1])

    def _check_calendar(self, series: Sequence[TimeSeries]) -> None:
        freq = self._anchor[1]
        if others := [one.freq for one in series if one.freq != freq]:
            raise ValueError(f"The model was fitted on the frequency {freq}, received {others[0]}.")

    def _rows(self, series: Sequence[TimeSeries], past: Any, future: Any) -> tuple[_Rows, Any, Any]:
        """The rows of a fitted model for these series, and the covariates with their encodings."""
        self._check_calendar(series)
        past, future = self.generate_fit_encodings(series, past, future)
        for kind, given in {"target": series, "past": past, "future": future}.items():
            expected, own = self.input_dim[kind] or 0, kind == "future"  # the domain is no component of the user's
            if (width := given[0].width if given else 0) != expected:
                name = "series" if kind == "target" else f"{kind}_covariates"
                raise ValueError(f"`{name}` had {expected - own} components in `fit`, and now has {width - own}.")
        # Darts notes the shape of the data on the model, so a copy makes the rows.
        options = {"max_samples_per_ts": None, "last_static_covariates_shape": self._static_covariates_shape}
        return copy.copy(self)._lagged_rows(series, past, future, **options), past, future

    def _updated(self, rows: _Rows) -> Self:
        """A copy that has learned those `rows` that are new."""
        rows, updated = rows.where(rows.steps > self._learned_step()), copy.copy(self)
        if len(rows.y):
            updated.model, updated._last_step = copy.deepcopy(self.model), int(rows.steps.max())
            for classifier, y in zip(updated._classifiers, rows.y.reshape(len(rows.y), -1).T, strict=True):
                classifier.update(rows.X, y)
        return updated

    def _for_updates(self, given: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The fitted model, and the arguments that take Darts to `_optimized_historical_forecasts` with updates."""
        if given.get("train_length") or given.get("val_length") or given.get("sample_weight") is not None:
            raise ValueError("`retrain='update'` takes no `train_length`, `val_length` or `sample_weight`.")
        model, start = self, given.get("start")
        if not self._fit_called:
            if start is None or isinstance(start, str) or given.get("data_transformers"):
                raise ValueError("To be updated, an unfitted model needs `start` and takes no `data_transformers`.")
            series = series2seq(given["series"])
            end = min(_time_of(one, start, given.get("start_format")) for one in series)
            begun = [number for number, one in enumerate(series) if one.start_time() < end]
            if not begun:
                raise ValueError(f"There is no data before `start`, {end}, to fit the model on.")
            known = [series[number][: series[number].time_index.searchsorted(end)] for number in begun]
            covariates = (series2seq(given.get(name)) for name in ("past_covariates", "future_covariates"))
            past, future = (own and [own[number] for number in begun] for own in covariates)
            model = self.untrained_model().fit(known, past, future, **given.pop("fit_kwargs", None) or {})
        elif start is None:
            first, freq = self._anchor[:2]
            given |= {"start": first + (self._learned_step() + 1) * freq, "start_format": "value"}
        settings = (given.get("predict_kwargs") or {}) | {"update": True}
        return model, given | {"retrain": False, "enable_optimization": True, "predict_kwargs": settings}

    def _optimized_historical_forecasts(
        self, series: Sequence[TimeSeries], past_covariates: Any = None, future_covariates: Any = None, **options: Any
    ) -> Any:
        """With updates, Darts chooses the origins in a run without any. Each is then served by its period's model."""
        stock, settings = SKLearnClassifierModel._optimized_historical_forecasts, dict(options["predict_kwargs"] or {})
        updating, options["predict_kwargs"] = settings.pop("update", False), settings
        if not updating:
            return stock(self, series, past_covariates, future_covariates, **options)
        past, future = (
            given or (None if kept is None else [kept] * len(series))
            for given, kept in [
                (past_covariates, self.past_covariate_series),
                (future_covariates, self.future_covariate_series),
            ]
        )
        frozen = stock(self, series, past, future, **options | {"last_points_only": True})
        reach = (options["forecast_horizon"] + self.output_chunk_shift - 1) * series[0].freq
        origins = [one.time_index - reach for one in frozen]
        parts: list[list[Any]] = [[] for _ in series]
        for model, served in self._walk_forward(self._rows(series, past, future)[0], origins):
            for number, own in enumerate(served):
                if not len(own):
                    continue
                needed = series[number][: series[number].time_index.searchsorted(own[-1] + reach, side="right")]
                covariates = (given and [given[number]] for given in (past, future))
                plan = {"start": own[0], "start_format": "value", "verbose": False, "show_warnings": False}
                parts[number].append(stock(model, [needed], *covariates, **options | plan)[0][: len(own)])
            if isinstance(options.get("random_state"), int):
                options["random_state"] += 1  # or each period would draw the same numbers
        if not options["last_points_only"]:
            return [[forecast for part in own for forecast in part] for own in parts]
        values = (np.concatenate([part.all_values() for part in own]) for own in parts)
        return list(map(TimeSeries.with_values, frozen, values))

    def _walk_forward(self, rows: _Rows, origins: list[pd.Index]) -> Iterator[tuple[Self, list[pd.Index]]]:
        """The model, updated at each period's start with the labels before it, and the origins that it serves."""
        calendar, (first, freq) = make_calendar(self.period, *self._anchor), self._anchor[:2]
        periods, model = [calendar.number(own) for own in origins], self
        now = calendar.number_at(first + (self._learned_step() + 1) * freq)
        yield model, [own[numbers <= now] for own, numbers in zip(origins, periods, strict=True)]
        labelled = calendar.number(generate_index(first, length=max(rows.steps.max(initial=0), 0) + 1, freq=freq))
        for period in range(now + 1, max(numbers[-1] for numbers in periods) + 1):
            model = model._updated(rows.where(labelled[rows.steps.clip(0)] < period))
            yield model, [own[numbers == period] for own, numbers in zip(origins, periods, strict=True)]

    def _create_lagged_data(self, *args: Any, **kwargs: Any) -> tuple[pd.DataFrame, np.ndarray, None]:
        rows = self._lagged_rows(*args, **kwargs)
        self._last_step = int(rows.steps.max(initial=0))
        return rows.X, rows.y, None

    def _lagged_rows(
        self, series: Sequence[TimeSeries], past_covariates: Any, future_covariates: Any, **kwargs: Any
    ) -> _Rows:
        *lagged, _static = self._get_lagged_features(series, past_covariates, future_covariates)
        self._columns = [
            COMPONENT if name == COMPONENT else f"{name}_{kind}_lag{lag}" for part in lagged for kind, name, lag in part
        ]
        self._target_columns = len(lagged[0])
        # Darts gives no times for its rows, but it does give each label a weight. So the steps go in as weights.
        kwargs["sample_weight"] = [
            TimeSeries(one.time_index, self._step_at(one.start_time()) + np.indices(one.shape[:2], float)[0])
            for one in series
        ]
        X, y, steps = super()._create_lagged_data(series, past_covariates, future_covariates, **kwargs)
        rows = _Rows(X, y, steps.reshape(len(y), -1).max(axis=1).astype(np.int64))
        return rows.where(~np.isnan(y.reshape(len(y), -1)).any(axis=1))

    def _format_samples(self, samples: np.ndarray, labels: np.ndarray | None = None) -> tuple[Any, Any]:
        static = [f"static_{number}" for number in range(samples.shape[1] - len(self._columns))]
        table = pd.DataFrame(samples, columns=[*self._columns, *static])
        return table.astype(dict.fromkeys(self._columns[: self._target_columns], "category")), labels


def _laid_over(kept: TimeSeries | None, new: TimeSeries | None) -> TimeSeries | None:
    """`new`, with the steps of `kept` before and after it. If it does not continue `kept`, it stands alone."""
    if kept is None or not isinstance(new, TimeSeries):
        return kept if new is None else new
    apart = new.start_time() > kept.end_time() + kept.freq or kept.start_time() > new.end_time() + kept.freq
    if apart or not new.components.isin(kept.components).all():
        return new
    table = new.to_dataframe().combine_first(kept[list(new.components)].to_dataframe())[new.components]
    times = generate_index(table.index[0], length=len(table), freq=new.freq, name=new.time_index.name)
    return new.with_times_and_values(times, table.to_numpy(new.dtype))


def _time_of(series: TimeSeries, start: Any, start_format: str | None) -> Time:
    """The time that the `start` of a backtest stands for."""
    if isinstance(start, float):
        return series.get_timestamp_at_point(start)
    by_position = isinstance(start, int | np.integer) and (start_format == "position" or series.has_datetime_index)
    return series.time_index[start] if by_position else start


add_safe_globals([DDAClassifierModel, DomainEncoder, DDAClassifier, LinearDDAClassifier, TemporalPromptClassifier])
