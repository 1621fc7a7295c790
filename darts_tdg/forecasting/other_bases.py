"""A class or a trained network of another library, as the Darts model that wraps it."""

import inspect
from typing import Any

from darts import models
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.utils import NotImportedModule

from darts_tdg.extras import library_of, require
from darts_tdg.models import PytorchForecastingModel


def as_darts(base: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`base`, and the keywords for it. Those that Darts does not know go to a wrapped class."""
    if isinstance(base, NotImportedModule) and "NeuralForecast" in base.error_message:
        require("neuralforecast")
    cls = base if isinstance(base, type) else type(base)
    libraries = {library_of(ancestor) for ancestor in cls.__mro__}
    if "pytorch_forecasting" in libraries:
        if base is not cls:
            return PytorchForecastingModel.from_trained(base), keywords
        own = library_of(cls) == "pytorch_forecasting"
        return _wrapped(PytorchForecastingModel, cls.__name__ if own else cls, keywords)
    if "neuralforecast" in libraries:
        if base is not cls:
            raise TypeError(
                f"Unsupported `base`: this {cls.__name__} cannot take prompts, because neuralforecast scales its data "
                "outside the network. Pass the class, or a Darts `NeuralForecastModel`."
            )
        return _wrapped(models.NeuralForecastModel, cls, keywords)
    return base, keywords


def _wrapped(wrapper: Any, model: Any, keywords: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    classes = (wrapper, TorchForecastingModel, PLForecastingModule)
    known = {name for cls in classes for name in inspect.signature(cls.__init__).parameters}
    inner = (keywords.get("model_kwargs") or {}) | {k: v for k, v in keywords.items() if k not in known}
    return wrapper, {k: v for k, v in keywords.items() if k in known} | {"model": model, "model_kwargs": inner}
