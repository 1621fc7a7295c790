"""Which kind of base a Darts model is."""

import copy
from typing import Any

from darts.models import SKLearnModel
from darts.models.forecasting.conformal_models import ConformalModel
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.models.forecasting.global_baseline_models import _GlobalNaiveModel
from darts.models.forecasting.sklearn_model import _ClassifierMixin
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

from darts_tdg.forecasting.bases.global_model import GlobalSpec
from darts_tdg.forecasting.bases.regression_spec import RegressionSpec
from darts_tdg.forecasting.bases.spec import RUN_SETTINGS, BaseSpec
from darts_tdg.forecasting.bases.torch_spec import TorchSpec
from darts_tdg.serialization import Versioned

_REFUSED = (
    (_ClassifierMixin, "is a classifier, and prompts need a forecast of values"),
    (ConformalModel, "calibrates another model. Pass that one, and wrap the forecaster in the conformal model"),
    (Versioned, "is already a model of darts_tdg. Pass its base"),
)


def spec_of(base: Any, keywords: dict[str, Any]) -> BaseSpec:
    """From a class with its arguments, or from a model or a spec with Lightning's settings and the seed."""
    if isinstance(base, type):
        return kind_of(base).of_class(base, keywords)
    spec = base if isinstance(base, BaseSpec) else kind_of(type(base)).of_model(base)
    if extra := sorted(keywords.keys() - RUN_SETTINGS):
        raise ValueError(f"`base` is already built, so it cannot take {extra}. Set them on the base itself.")
    return spec.with_params(copy.deepcopy(keywords))


def kind_of(model_class: type) -> type[BaseSpec]:
    """The spec that describes models of this class."""
    for refused, reason in _REFUSED:
        if issubclass(model_class, refused):
            raise TypeError(f"Unsupported `base`: {model_class.__name__} {reason}.")
    if not issubclass(model_class, GlobalForecastingModel):
        raise TypeError(
            f"Unsupported `base`: {model_class.__name__} cannot take prompts. Expected a global Darts model, which "
            "is fitted once and then forecasts from any origin, such as TiDEModel or LightGBMModel."
        )
    if issubclass(model_class, TorchForecastingModel) and not issubclass(model_class, _GlobalNaiveModel):
        return TorchSpec
    # A subclass that fits or predicts in its own way must be called as it is.
    methods = (getattr(model_class, name) for name in ("fit", "predict", "_create_lagged_data", "_predict"))
    if issubclass(model_class, SKLearnModel) and all(method.__module__.startswith("darts.") for method in methods):
        return RegressionSpec
    return GlobalSpec
