"""Finds the backbone of a model class. Classes go by name, so that no library is imported for the look-up."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from darts.utils.serialization import add_safe_globals

from darts_tdg.extras import library_of
from darts_tdg.forecasting.bases import chronos, darts_models, other_libraries
from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.prompting.sites import Sites

_BACKBONES: dict[str, Backbone] = {
    **darts_models.BACKBONES,
    **chronos.BACKBONES,
    **other_libraries.BACKBONES,
}
# The library and the default network of each model whose `model` argument names a class there.
_WRAPPERS = {
    "darts.NeuralForecastModel": ("neuralforecast", "TiDE"),
    "darts_tdg.PytorchForecastingModel": ("pytorch_forecasting", "TemporalFusionTransformer"),
}


def register_backbone(cls: type, sites: Callable[[Any], Sites], defaults: Mapping[str, Any] | None = None) -> None:
    """Let a network of your own take prompts. Call it before the model is made or loaded.

    Parameters
    ----------
    cls
        A Darts torch model class, or a class that one takes as `model=`, such as a custom RNN module or a network
        of neuralforecast. Subclasses are covered.
    sites
        Takes the built Lightning module, and returns where prompts enter it.
    defaults
        Constructor arguments for when the base is given as a class.

    Notes
    -----
    Codes scale and shift the `modulated` sites. The paper's tokens are added to the output of `entry`. For an attention
    block, pass `insert=prepend_tokens`, or `prepend_and_strip_tokens` if what follows needs a fixed length. Set a
    site's `batch_axis` and `feature_axis` if they are not the first and the last. Classes of pytorch-forecasting
    cannot be registered.
    """
    libraries, defaults = set(map(library_of, cls.__mro__)), dict(defaults or {})
    if "pytorch_forecasting" in libraries:
        raise TypeError(
            f"{cls.__name__} cannot be registered: each class of pytorch-forecasting needs its own adapter."
        )
    if "neuralforecast" in libraries:
        _BACKBONES[_name(cls)] = other_libraries.NeuralForecast(sites, other_libraries.as_darts(cls, defaults)[1])
    else:
        _BACKBONES[_name(cls)] = Backbone(sites, defaults)
    add_safe_globals([cls])


def find_backbone(model_class: type, params: Mapping[str, Any]) -> Backbone:
    """The description of a model class, or of the network that its `params` name. An unknown one has no sites."""
    outer, inner = [_name(ancestor) for ancestor in model_class.__mro__], params.get("model")
    names, wrapper = outer, next((_WRAPPERS[name] for name in outer if name in _WRAPPERS), None)
    if isinstance(inner, type):
        names = [_name(ancestor) for ancestor in inner.__mro__]
    elif wrapper:
        names = [f"{wrapper[0]}.{inner or wrapper[1]}"]
    for name in names:
        if name in _BACKBONES:
            return _BACKBONES[name]
    if wrapper and wrapper[0] == "pytorch_forecasting":
        supported = ", ".join(name for name in _BACKBONES if name.startswith(wrapper[0]))
        raise TypeError(f"Unsupported `base`: {names[0]} cannot take prompts. Supported: {supported}.")
    return replace(next((_BACKBONES[name] for name in outer if name in _BACKBONES), Backbone()), sites=None)


def _name(cls: type) -> str:
    return f"{library_of(cls)}.{cls.__name__}"
