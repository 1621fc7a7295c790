"""Darts' prediction and backtesting methods, on a `ModelState`."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import wraps
from inspect import signature
from numbers import Integral
from operator import attrgetter
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
import pytorch_lightning as pl
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel, _model_call_stack_top
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes
from darts.utils.historical_forecasts.optimized_historical_forecasts_torch import _create_dataset_bounds
from darts.utils.torch import MAX_TORCH_SEED_VALUE
from darts.utils.ts_utils import series2seq
from sklearn.utils import check_random_state

from darts_tdg import wording
from darts_tdg.checks import check_positive
from darts_tdg.forecasting import prediction
from darts_tdg.forecasting.backtesting import backtest
from darts_tdg.forecasting.bases.base import BATCH_SIZE, ForecastOptions
from darts_tdg.forecasting.darts_objects import DartsModule, as_series
from darts_tdg.forecasting.panel.names import Name, with_name
from darts_tdg.forecasting.panel.panel import ROLES, Panel
from darts_tdg.forecasting.panel.pieces import SeriesInput
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.quantiles import CalibratedQuantiles
from darts_tdg.forecasting.state import ModelConfig, ModelState
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.training import Runner, quiet_lightning, seeded

# The Lightning settings that reach every stage. The others, such as callbacks, reach the base's training.
_SHARED_SETTINGS = ("accelerator", "devices", "num_nodes", "strategy", "precision", "plugins", "deterministic")


class DartsAdapter(TorchForecastingModel):
    """A Darts torch model with the capabilities of its base, so that ensembles, conformal models and SHAP take it.

    Parameters
    ----------
    config
        The settings.
    model_params
        The arguments from which Darts makes an untrained copy.
    """

    model: Any

    def __init__(self, config: ModelConfig, model_params: dict[str, Any]) -> None:
        self.config, self._template, self._model_params = config, config.spec.model(), model_params
        settings = copy.deepcopy(config.spec.run_settings(self._template))
        super().__init__(**settings | {"batch_size": self._template.batch_size})
        self.pl_module_params = self._template.pl_module_params
        self._considers_static_covariates = self._template.considers_static_covariates

    @property
    def state(self) -> ModelState:
        """Everything that the model has learned, as one value that never changes."""
        if self.model is None:
            raise ValueError("The model is not fitted yet. Call `fit()` first.")
        return self.model.state

    @property
    def series_names(self) -> list[Name]:
        """The names of the series that the model knows, in the order in which `predict(n)` gives them."""
        return list(self.state.names.labels)

    def predict(
        self,
        n: int,
        series: SeriesInput | None = None,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        trainer: pl.Trainer | None = None,
        batch_size: int | None = None,
        verbose: bool | None = None,
        n_jobs: int = 1,
        roll_size: int | None = None,
        num_samples: int = 1,
        dataloader_kwargs: dict[str, Any] | None = None,
        mc_dropout: bool = False,
        predict_likelihood_parameters: bool = False,
        show_warnings: bool = True,
        random_state: int | None = None,
        skip_incomplete: bool | None = None,
    ) -> Any:
        """Forecast the steps after the end of each series.

        Parameters
        ----------
        n
            How many steps.
        series
            One series, a list, or a mapping from names. By default, and where a mapping has None, the series as the
            model last saw it. A known series that is shorter than the look-back is completed from there, unless
            over half of the look-back would be missing.
        past_covariates, future_covariates
            In the same forms. What they lack for a known series comes from the model.
        skip_incomplete
            Whether a series that lacks its look-back or covariates is left out with a warning, and is not an error.
            By default, that holds if `series` is not given.
        trainer
            Only its device and precision are used.
        batch_size
            How many series at a time. By default at least 512, or the base's own size for a foundation model and for
            draws from a likelihood.
        verbose, roll_size, num_samples, mc_dropout, predict_likelihood_parameters, show_warnings
            As in Darts.
        random_state
            The seed for sampled forecasts.
        n_jobs
            Over how many of joblib's workers the batches are spread. Only drawn samples depend on it.
        dataloader_kwargs
            Accepted for Darts' sake. Forecasts need no loader.

        Returns
        -------
        TimeSeries or list of TimeSeries
            One forecast for one series, and else a list, by default in the order of `series_names`. If the series were
            named by keys, or one was left out, each has its name in `metadata["series_name"]`.

        Notes
        -----
        **New series.** One that is new or has no name borrows, with a warning, the scaling of the training series that
        its look-back fits best. A new one is forecast from its first value on: the look-back that it lacks is filled
        with the cycle that the known series share, at its own level.

        **Short series.** One that is shorter than the head prompts' context is completed from the model's history, or
        else by repeating its cycle. With less than one cycle, such as a week, it gets the base's forecast alone.

        **Other units.** A look-back that is 50 standard deviations away, or outside the training range and 50 times
        flatter, is scaled by its own mean and spread.

        **Other columns.** Another frequency, other columns or another column order is an error. Another name for the
        same frequency is accepted, and so are new column names if the training series had differing names themselves.

        **Long horizons.** Beyond `output_chunk_length`, past covariates are held at their last known values, where
        stock Darts reads their future.
        """
        state = self.state
        given = self.panel(series, past_covariates, future_covariates, pieces=False)
        settings = (verbose, trainer, batch_size, roll_size, mc_dropout, n_jobs)
        options = self.forecast_options(n, num_samples, predict_likelihood_parameters, *settings)
        skip = series is None and len(given) > 1 if skip_incomplete is None else skip_incomplete
        with wording.muted(not show_warnings):
            panel, windows, rows = prediction.last_windows(state, given, n, skip)
            windows = prediction.noted(state, windows, rows, n)
            prediction.note_ends(state, panel, ragged=skip)
        self._seed(random_state)  # Darts draws two seeds, and uses the second
        with seeded(self._seed(random_state)):
            values = prediction.forecast(state, windows, rows, options)
        targets, likelihood = panel.series, self.likelihood if predict_likelihood_parameters else None
        if state.names.source == "key" or len(panel) < len(given):
            targets = list(map(with_name, targets, panel.names))
        forecasts = [
            as_series(one, range(len(one), len(one) + 1), own[None], self.output_chunk_shift, likelihood)[0]
            for one, own in zip(targets, values, strict=True)
        ]
        return forecasts[0] if isinstance(series, TimeSeries) or (series is None and len(given) == 1) else forecasts

    @wraps(TorchForecastingModel.historical_forecasts, assigned=())  # Darts checks arguments against its signature
    def historical_forecasts(self, series: SeriesInput, *args: Any, **kwargs: Any) -> Any:
        """Darts' `historical_forecasts`, with one more value for `retrain`. `backtest` and `residuals` take it too.

        Parameters
        ----------
        series
            One series, a list, or a mapping from names. Covariates and weights can then be mappings too.
        *args, **kwargs
            As in Darts. With `retrain="update"`, a copy of the model is updated at the start of each period with all
            series up to then. `start` then defaults to the end of the data that the model has seen. An unfitted model
            needs a `start`, and its copy is first fitted on the data before that. Such a backtest is always batched.

        Notes
        -----
        As in Darts, every series needs an origin with a whole look-back. `forecast_table` and `compare` also take
        series that are new or have ended. Forecasts that start before the data cutoff are made, with a warning that
        they are in-sample.
        """
        stock = TorchForecastingModel.historical_forecasts
        given = signature(stock).bind(self, series, *args, **kwargs).arguments
        model, given = given.pop("self"), self._in_lists(given)
        if isinstance(retrain := given.get("retrain", True), str):
            if retrain != "update":
                raise ValueError(f"`retrain` must be 'update', a bool, an integer or a function, received {retrain!r}.")
            model, given = self._for_updates(given)
        elif not (given.get("enable_optimization", True) and self._check_optimizable_historical_forecasts(retrain)):
            model = self._with_settled_lengths(given) if retrain and self.config.spec.open_lengths else self
            given["past_covariates"] = model._held(given.get("past_covariates"), given.get("forecast_horizon", 1))
            if self.model is not None and not given.get("enable_optimization", True) and isinstance(series, Sequence):
                # Darts then passes one series at a time, which its position no longer names.
                given["series"] = list(map(with_name, given["series"], self.state.names.find(given["series"])))
        return stock(model, given.pop("series"), **given)

    @wraps(TorchForecastingModel.backtest, assigned=())
    def backtest(self, series: SeriesInput, *args: Any, **kwargs: Any) -> Any:
        """Darts' `backtest`, with the additions of `historical_forecasts`.

        Parameters
        ----------
        series, *args, **kwargs
            As in `historical_forecasts`, and Darts' arguments for the metrics.
        """
        stock = TorchForecastingModel.backtest
        return stock(**self._in_lists(signature(stock).bind(self, series, *args, **kwargs).arguments))

    @wraps(TorchForecastingModel.residuals, assigned=())
    def residuals(self, series: SeriesInput, *args: Any, **kwargs: Any) -> Any:
        """Darts' `residuals`, with the additions of `historical_forecasts`.

        Parameters
        ----------
        series, *args, **kwargs
            As in `historical_forecasts`, and Darts' arguments for the metric.
        """
        stock = TorchForecastingModel.residuals
        return stock(**self._in_lists(signature(stock).bind(self, series, *args, **kwargs).arguments))

    def to_cpu(self) -> None:
        """Use the CPU from now on, as will copies of this model, and the rivals that `compare` makes from it."""
        super().to_cpu()
        kept = {k: v for k, v in (self.config.spec.params.get("pl_trainer_kwargs") or {}).items() if k != "devices"}
        params = {"pl_trainer_kwargs": kept | {"accelerator": "cpu"}}
        self.config = replace(self.config, spec=self.config.spec.with_params(params))
        self._model_params = self._model_params | params
        if self.model is not None:
            self._adopt(replace(self.state, spec=self.state.spec.with_params(params)))

    # For `compare` and `forecast_table`, which work on the state as `predict` does.

    def panel(self, *inputs: Any, pieces: bool = True) -> Panel:
        """The series, covariates and weights of a call, named as this model knows them. See `Panel.gather`."""
        if self.model is None:
            return Panel.gather(*inputs, period=self.config.period, pieces=pieces)
        known: dict[str, Any] = {
            "known": self.state.names,
            "history": self.state.history,
            "freq": self.state.schema.freq,
        }
        return Panel.gather(*inputs, period=self.state.timeline.period, pieces=pieces, **known)

    def runner(
        self, verbose: bool | None = False, loader_kwargs: dict[str, Any] | None = None, n_jobs: int = 1
    ) -> Runner:
        """What runs the stages of training and the updates, with this model's Lightning settings."""
        if not isinstance(n_jobs, Integral | None) or n_jobs == 0:
            raise ValueError(f"`n_jobs` must be a number of workers, or -1 for all, received {n_jobs!r}.")
        shared = {name: self.trainer_params[name] for name in _SHARED_SETTINGS if name in self.trainer_params}
        verbose = self.trainer_params.get("enable_progress_bar", True) if verbose is None else verbose
        return Runner(shared, loader_kwargs or {}, verbose, n_jobs)

    def forecast_options(
        self,
        n: int,
        num_samples: int = 1,
        parameters: bool = False,
        verbose: bool | None = False,
        trainer: pl.Trainer | None = None,
        batch_size: int | None = None,
        roll_size: int | None = None,
        mc_dropout: bool = False,
        n_jobs: int = 1,
        dataloader_kwargs: dict[str, Any] | None = None,
    ) -> ForecastOptions:
        """The arguments of `predict` that are not data, checked."""
        check_positive(n=n, num_samples=num_samples)
        check_positive(batch_size=batch_size, roll_size=roll_size, optional=True)
        ForecastingModel.predict(self, n, num_samples)
        if parameters:
            self._sanity_check_predict_likelihood_parameters(n, self.output_chunk_length, num_samples)
        if (roll_size or 0) > self.output_chunk_length:
            raise ValueError(f"`roll_size` must be at most {self.output_chunk_length}, received {roll_size}.")
        settings = self.trainer_params
        if trainer is not None:
            device = trainer.strategy.root_device
            settings = {"accelerator": device.type, "devices": [device.index or 0], "precision": trainer.precision}
        # A seed gives Darts' own samples only in batches of Darts' size, and a foundation model's are costly enough.
        draws = mc_dropout or (self.state.base.likelihood is not None and not parameters)
        usual = self.batch_size if draws or self.state.spec.pretrained else max(self.batch_size, BATCH_SIZE)
        sizes = (n, Hardware.of(settings), batch_size or usual, num_samples)
        shown = self.runner(verbose, n_jobs=n_jobs).verbose
        return ForecastOptions(*sizes, parameters, False, roll_size, mc_dropout, shown, n_jobs)

    def _adopt(self, state: ModelState) -> Self:
        """Replace this model's state, and set the attributes that Darts reads from a fitted model."""
        if self.model is None or self.state.spec is not state.spec:
            self._template = state.spec.model()
        self.model, self.encoders, self.add_encoders = DartsModule(state), state.encoders, self._template.add_encoders
        self.train_sample = _train_sample_from_shapes(state.input_shapes, np.dtype(np.float32))
        self.output_dim, self._fit_called = self.model.n_targets, True
        lone = dict(state.history.roles()) if state.history and len(state.names.labels) == 1 else {}
        self.training_series = lone["series"][0] if lone else None
        self.static_covariates = lone["series"][0].static_covariates if lone else None
        self._update_covariates_use()
        return self

    def _seed(self, random_state: int | None) -> int:
        """The next seed, as Darts' `random_method` draws it."""
        source = self._random_instance if random_state is None else check_random_state(random_state)
        return int(source.randint(0, high=MAX_TORCH_SEED_VALUE))

    def _in_lists(self, given: dict[str, Any]) -> dict[str, Any]:
        """Darts' backtests take no mappings, so their keys move into the series."""
        inputs = [given.get(role) for role in (*ROLES, "sample_weight")]
        if given["series"] is None:
            raise ValueError("A backtest needs `series`.")
        if not any(isinstance(one, Mapping) for one in inputs):
            return given
        lists = vars(self.panel(*inputs, pieces=False))
        single = isinstance(given["series"], TimeSeries)
        return given | {k: v[0] if single else v for k, v in lists.items() if k in given and isinstance(v, list)}

    def _with_settled_lengths(self, given: dict[str, Any]) -> Self:
        """Darts plans a backtest from the window lengths, so all its fits keep those of this fit or of the first."""
        if self.model is None:
            first = series2seq(given["series"])[0]
            length = _steps_before(first, given.get("start"), given.get("start_format")) - given.get("val_length", 0)
            spec = self.config.spec.configured(first.freq, min(length, given.get("train_length") or length))
        else:
            spec = self.state.spec
        model = type(self)(**self.model_params | {name: spec.params[name] for name in self.config.spec.open_lengths})
        return model if self.model is None else model._adopt(self.state)

    def _held(self, past_covariates: Any, steps: int) -> Any:
        """Past covariates, padded as far as Darts expects a forecast of `steps` to read. The padding is never read."""
        if past_covariates is None or (beyond := steps - self.output_chunk_length) <= 0:
            return past_covariates
        padded = [one.append_values(one.all_values(copy=False)[[-1] * beyond]) for one in series2seq(past_covariates)]
        return padded[0] if isinstance(past_covariates, TimeSeries) else padded

    def _for_updates(self, given: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """The fitted model, and the arguments that take Darts to `_optimized_historical_forecasts` with updates."""
        if given.get("train_length") or given.get("val_length"):
            raise ValueError("`train_length` and `val_length` are for retraining, and not for `retrain='update'`.")
        model, weights, start = self, given.pop("sample_weight", None), given.get("start")
        if self.model is None:
            if start is None or given.get("data_transformers"):
                raise ValueError("To be updated, an unfitted model needs `start` and takes no `data_transformers`.")
            panel = self.panel(*map(given.get, ROLES), weights, pieces=False)
            form = given.get("start_format")
            origins = [one.start_time() + _steps_before(one, start, form) * one.freq for one in panel.series]
            options = {"verbose": given.get("verbose", False)} | (given.pop("fit_kwargs", None) or {})
            model = self.untrained_model().fit(**panel.before(min(origins), required=True).arguments(), **options)
            if len(panel) > 1:
                given["series"] = panel.arguments()["series"]
        elif start is None:
            panel = self.panel(given["series"], pieces=False)
            pairs = zip(panel.labels, panel.series, strict=True)
            if ended := [name for name, series in pairs if series.end_time() < self.state.next_time]:
                raise ValueError(
                    f"The series {wording.names(ended)} has nothing after the data that the model has seen, and Darts' "
                    "backtests need an origin in each. Leave it out, or use `forecast_table` or `compare`."
                )
            given |= {"start": self.state.next_time, "start_format": "value"}
        settings = (given.get("predict_kwargs") or {}) | {"update": {"weights": weights}}
        return model, given | {"retrain": False, "enable_optimization": True, "predict_kwargs": settings}

    def _optimized_historical_forecasts(
        self,
        series: Sequence[TimeSeries],
        past_covariates: Sequence[TimeSeries] | None,
        future_covariates: Sequence[TimeSeries] | None,
        num_samples: int,
        last_points_only: bool,
        verbose: bool,
        predict_likelihood_parameters: bool,
        random_state: int | None,
        predict_kwargs: dict[str, Any] | None,
        **plan: Any,
    ) -> list[Any]:
        """Darts chooses the origins by its `plan`. All forecasts are then made on arrays, in batches across series."""
        state, steps = self.state, plan["forecast_horizon"]
        settings: dict[str, Any] = {"verbose": verbose, **(predict_kwargs or {})}
        update, parameters = settings.pop("update", None), predict_likelihood_parameters
        options = self.forecast_options(steps, num_samples, parameters, **settings)
        panel = self.panel(series, past_covariates, future_covariates, update and update["weights"], pieces=False)
        panel = panel.with_covariates_of(state.history if self.training_series else None)  # as in Darts
        encoded = prediction.encode(state, panel, steps)
        origins = [self._origins(encoded, position, plan) for position in range(len(panel))]
        windows, counts = state.windows(encoded, steps), list(map(len, origins))
        rows = windows.rows_at(np.arange(len(panel)).repeat(counts), np.concatenate(origins))
        with wording.muted(not plan["show_warnings"]):
            screened = prediction.noted(state, windows, rows, steps)
            if (first := pd.Index(windows.times[rows - self.output_chunk_shift]).min()) <= state.report.cutoff:
                wording.note(
                    f"Forecasts start at {first}, but the model has seen data up to {state.report.cutoff}, so their "
                    "errors are in-sample. Backtest with a `start` after that time, or set `show_warnings=False`."
                )
        with seeded(self._seed(random_state)):
            runner = update and self.runner(n_jobs=options.n_jobs)  # each updated model screens the windows itself
            found = backtest(state, panel, windows if update else screened, rows, options, runner)
        values = np.split(found, np.cumsum(counts)[:-1])
        shared = (self.output_chunk_shift, self.likelihood if parameters else None, last_points_only)
        forecasts = [as_series(*own, *shared) for own in zip(series, origins, values, strict=True)]
        return [own[0] for own in forecasts] if last_points_only else forecasts

    def _origins(self, panel: Panel, position: int, plan: dict[str, Any]) -> range:
        inputs = dict(panel.take([position]).roles())
        inputs["past_covariates"] = self._held(inputs.get("past_covariates"), plan["forecast_horizon"])
        try:
            [(first, last)], _ = _create_dataset_bounds(self, **inputs, **plan)
        except ValueError as error:
            raise ValueError(f"There is no origin in {panel.describe(position)}. By itself: {error}") from error
        return range(first, last + 1, plan["stride"])

    # What Darts asks of a torch model.

    supports_past_covariates = property(lambda self: self._takes("past_covariates"))
    supports_future_covariates = property(lambda self: self._takes("future_covariates"))
    supports_static_covariates = property(attrgetter("_template.supports_static_covariates"))
    min_input_chunk_length = property(attrgetter("_template.min_input_chunk_length"))
    add_relative_index = property(attrgetter("_template.add_relative_index"))  # for `TFTExplainer`
    # Darts' constructor assigns to these two, which follow from the state.
    past_covariate_series = property(lambda self: self._kept("past_covariates"), lambda *_: None)
    future_covariate_series = property(lambda self: self._kept("future_covariates"), lambda *_: None)
    _requires_training = True  # the prompts do, even if the base does not

    @property
    def output_chunk_length(self) -> int:
        if self.model is None and self.output_chunk_shift and "output_chunk_length" in self.config.spec.open_lengths:
            self._take_horizon_of_ensemble()
        return super().output_chunk_length

    @property
    def min_train_samples(self) -> int:
        """Darts counts windows with the shortest look-back, while most bases train on the longest."""
        return self.min_train_series_length - self.min_input_chunk_length - self._target_window_lengths[1] + 1

    @property
    def min_train_series_length(self) -> int:
        return WindowShape.of(self._template).min_length + self.config.spec.min_windows(self._template) - 1

    @property
    def _target_window_lengths(self) -> tuple[int, int]:
        shape = WindowShape.of(self._template)
        return shape.min_training_look_back, shape.shift + shape.horizon

    @property
    def likelihood(self) -> Any:
        return CalibratedQuantiles(self.config.quantiles) if self.config.quantiles else super().likelihood

    @property
    def extreme_lags(self) -> tuple:
        first, last, *_, shift = self._template.extreme_lags
        past = (first, -1) if self.supports_past_covariates else (None, None)
        return first, last, *past, *((first, last) if self.supports_future_covariates else (None, None)), shift

    def _kept(self, role: str) -> TimeSeries | None:
        """The covariates of a lone series with the encoders' columns, which Darts' explainers fall back on."""
        if self.training_series is None or self.state.history is None:
            return None
        group = getattr(self.state.history.encoded(self.state.encoders), role)
        return group[0] if group else None

    def _take_horizon_of_ensemble(self) -> None:
        """A shifted `RegressionEnsembleModel` fixes its horizon while it is built, as the shortest of its members'.

        A member without one of its own then takes that of the others, since `fit` would choose too late.
        """
        ensemble = _model_call_stack_top()
        members = ensemble.get("forecasting_models", ()) if "regression_train_n_points" in ensemble else ()
        if not any(member is self for member in members):
            return
        lengths = (
            one.config.spec.params.get("output_chunk_length")
            if isinstance(one, DartsAdapter)
            else one.output_chunk_length
            for one in members
        )
        if (shortest := min(filter(None, lengths), default=None)) is None:
            wording.note("This shifted ensemble forecasts one step. For more, give a member an `output_chunk_length`.")
            return
        params = {"output_chunk_length": shortest}
        self.config = replace(self.config, spec=self.config.spec.with_params(params))
        self._template, self._model_params = self.config.spec.model(), self._model_params | params
        self.pl_module_params = self._template.pl_module_params

    def _takes(self, role: str) -> bool:
        """The head prompts read covariates that the base does not. Without its prompts, a model passes over those."""
        fitted_with = getattr(self, "model", None) is not None and role in self.state.schema.columns
        return getattr(self._template, f"supports_{role}") or self.config.method.name == "auto" or fitted_with

    def _extract_model_creation_params(self) -> dict[str, Any]:
        return self._model_params  # Darts would copy the caller's base, which fails or loses its weights

    def _verify_dtypes(self, ds_output: Any) -> None:
        """Any mix is fine: values are cast after scaling."""

    def _init_trainer(self, trainer_params: dict, max_epochs: int | None = None) -> pl.Trainer:
        """For `predict_from_dataset` alone: in one process, which then returns all forecasts, and with no log."""
        with quiet_lightning():
            return super()._init_trainer(trainer_params | {"logger": False, "devices": 1, "strategy": "auto"})

    def _load_from_checkpoint(self, file_path: str, trusted: bool = False, **kwargs: Any) -> Any:
        self._fit_called = self.model is not None
        return self.model  # it came with the main file

    def _unsupported(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} scales its data and trains in stages, so it does not support "
            "`fit_from_dataset`, `lr_find`, `scale_batch_size`, `to_onnx` or training checkpoints. Use `fit`, "
            "`save` and `load`, or tune the base by itself and pass it as `base`."
        )

    _create_model = fit_from_dataset = lr_find = scale_batch_size = to_onnx = _unsupported
    load_weights_from_checkpoint = _unsupported


def _steps_before(series: TimeSeries, start: Any, start_format: str | None) -> int:
    if start is None or isinstance(start, str):
        return len(series)
    if isinstance(start, float):
        return series.get_index_at_point(start)
    if isinstance(start, int | np.integer) and (start_format == "position" or series.has_datetime_index):
        return int(start) if start >= 0 else max(len(series) + int(start), 0)
    return int(series.time_index.searchsorted(start))
