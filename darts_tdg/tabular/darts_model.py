"""`DDAClassifierModel`: the classifiers as a Darts model, with domains from the series' own timestamps."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.dataprocessing.encoders import SequentialEncoder
from darts.dataprocessing.encoders.encoder_base import FutureCovariatesIndexGenerator, SingleEncoder
from darts.models import SKLearnClassifierModel, SKLearnModel
from darts.utils.serialization import add_safe_globals
from darts.utils.ts_utils import series2seq
from sklearn.base import clone

from darts_tdg.periods import Period, Time, make_calendar, normalise_period, time_zone
from darts_tdg.tabular.dda.deep import DDAClassifier
from darts_tdg.tabular.dda.linear import LinearDDAClassifier
from darts_tdg.tabular.estimator import DomainClassifier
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
    """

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

    def summary(self) -> str:
        """Say whether each classifier uses its method or pooled training, and why."""
        if not self._fit_called:
            raise ValueError("The model must be fitted before it has a summary.")
        return "\n".join(classifier.summary() for classifier in getattr(self.model, "estimators_", [self.model]))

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

    def _create_lagged_data(
        self, series: Sequence[TimeSeries], past_covariates: Any, future_covariates: Any, **kwargs: Any
    ) -> tuple[pd.DataFrame, np.ndarray, None]:
        *lagged, _static = self._get_lagged_features(series, past_covariates, future_covariates)
        self._columns = [
            COMPONENT if name == COMPONENT else f"{name}_{kind}_lag{lag}" for part in lagged for kind, name, lag in part
        ]
        self._target_columns = len(lagged[0])
        X, y, _ = super()._create_lagged_data(series, past_covariates, future_covariates, **kwargs)
        known = ~np.isnan(y.reshape(len(y), -1)).any(axis=1)
        return X[known], y[known], None

    def _format_samples(self, samples: np.ndarray, labels: np.ndarray | None = None) -> tuple[Any, Any]:
        static = [f"static_{number}" for number in range(samples.shape[1] - len(self._columns))]
        table = pd.DataFrame(samples, columns=[*self._columns, *static])
        return table.astype(dict.fromkeys(self._columns[: self._target_columns], "category")), labels


add_safe_globals([DDAClassifierModel, DomainEncoder, DDAClassifier, LinearDDAClassifier, TemporalPromptClassifier])
