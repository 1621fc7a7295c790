"""The parts of fitted scikit-learn estimators that Darts' safe loader does not know. They hold only numbers."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

_LOSSES = (
    "HalfSquaredError",
    "AbsoluteError",
    "PinballLoss",
    "HuberLoss",
    "HalfPoissonLoss",
    "HalfGammaLoss",
    "HalfTweedieLoss",
    "HalfTweedieLossIdentity",
)
_NAMES = {
    "sklearn._loss.loss": _LOSSES,
    "sklearn._loss._loss": tuple(f"Cy{name}" for name in _LOSSES),
    "sklearn._loss.link": ("IdentityLink", "LogLink", "Interval"),
    "sklearn.ensemble._hist_gradient_boosting.predictor": ("TreePredictor",),
    "numpy.random._pcg64": ("PCG64",),
    "numpy.random._pickle": ("__generator_ctor",),
    "numpy.random.bit_generator": ("SeedSequence", "__pyx_unpickle_SeedSequence"),
}


def estimator_parts() -> Iterator[tuple[Any, str]]:
    """Those of Poisson regression and boosted trees, each with the name that a pickle gives it."""
    for module, names in _NAMES.items():
        found = vars(import_module(module))
        yield from ((found[name], f"{module}.{name}") for name in names if name in found)
