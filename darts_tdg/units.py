"""Which change of units a model's likelihood or loss allows, and how its parameters change back."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from darts.utils.likelihood_models.sklearn import GaussianLikelihood

from darts_tdg.losses import LossTraits

TargetScaling: TypeAlias = Literal["standardise", "divide", "none"]
_Rule: TypeAlias = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]

_RULES: dict[str, _Rule] = {
    "location": lambda value, shift, scale: value * scale + shift,
    "scale": lambda value, shift, scale: value * scale,
    "variance": lambda value, shift, scale: value * scale**2,
    "rate": lambda value, shift, scale: value / scale,
    "log location": lambda value, shift, scale: value + np.log(scale),
    "shape": lambda value, shift, scale: value,
}
# Likelihoods that are absent here describe counts or proportions, which have no other units.
_PARAMETERS = {
    "gaussian": ("location", "scale"),
    "laplace": ("location", "scale"),
    "cauchy": ("location", "scale"),
    "gumbel": ("location", "scale"),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "halfnormal": ("scale",),
    "lognormal": ("log location", "shape"),
    "weibull": ("scale", "shape"),
}
# The width of the central 80% of each distribution that has a location, at a scale of 1.
_WIDTHS = {"gaussian": 2.5631, "laplace": 3.2189, "cauchy": 6.1554, "gumbel": 3.0844}


def target_scaling(likelihood: Any, loss: LossTraits) -> TargetScaling:
    """Whether the target may be shifted and divided, only divided, or neither."""
    if likelihood is None:
        return "none" if not loss.scales else "standardise" if loss.shifts else "divide"
    kinds = _parameter_kinds(likelihood)
    has_prior = any(
        prior is not None for prior in getattr(likelihood, "_prior_params", None) or ()
    )  # given in the user's units
    if not kinds or has_prior:
        return "none"
    return "standardise" if "location" in kinds else "divide"


def suits_instance_norm(likelihood: Any, loss: LossTraits) -> bool:
    """Darts adds the window's mean to every output, which is only right when all of them are locations."""
    return loss.compares_values if likelihood is None else all(location_outputs(likelihood))


def location_outputs(likelihood: Any) -> list[bool]:
    """Which of the network's outputs for one value move with that value."""
    if likelihood is None:
        return [True]
    return [kind == "location" for kind in _parameter_kinds(likelihood)] or [False]


def gives_values(likelihood: Any) -> bool:
    """Whether its parameters are themselves values of the target, as quantiles are."""
    return likelihood.type.value in ("quantile", "multiquantile")


def width_of(likelihood: Any, scale: np.ndarray) -> np.ndarray:
    """The central 80% of a distribution with a location, from its other parameter."""
    return _WIDTHS[likelihood.type.value] * np.abs(scale) ** (0.5 if "variance" in _parameter_kinds(likelihood) else 1)


def scale_for(likelihood: Any, width: np.ndarray) -> np.ndarray:
    """The reverse of `width_of`."""
    return (width / _WIDTHS[likelihood.type.value]) ** (2 if "variance" in _parameter_kinds(likelihood) else 1)


def restore_parameters(likelihood: Any, values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Likelihood parameters, shaped (batch, time, components x parameters), in the original units."""
    kinds = _parameter_kinds(likelihood)
    if not kinds:
        return values
    by_kind = values.reshape(*values.shape[:2], -1, len(kinds))
    restored = [_RULES[kind](by_kind[..., i], shift, scale) for i, kind in enumerate(kinds)]
    return np.stack(restored, axis=-1).reshape(values.shape)


def _parameter_kinds(likelihood: Any) -> tuple[str, ...]:
    if gives_values(likelihood):
        return ("location",) * likelihood.num_parameters
    if isinstance(likelihood, GaussianLikelihood):  # CatBoost's, whose "sigma" is a variance
        return ("location", "variance")
    return _PARAMETERS.get(likelihood.type.value, ())
