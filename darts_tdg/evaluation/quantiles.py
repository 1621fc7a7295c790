"""The median and the quantiles of a probabilistic forecast: exact where the model has them, and else from samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from darts_tdg.units import gives_values

SAMPLES = 100
MEDIAN = (0.5,)
DEFAULT_LEVELS = (0.1, 0.5, 0.9)
_SYMMETRIC = ("gaussian", "laplace", "cauchy")  # whose first parameter is the median


def levels_for(likelihood: Any, needed: bool) -> tuple[float, ...]:
    """The quantiles that all rows are asked for: the model's own, or else the defaults if any are `needed`."""
    if likelihood is not None and gives_values(likelihood):
        return tuple(sorted({*map(float, likelihood.quantiles), *MEDIAN}))
    return DEFAULT_LEVELS if needed else MEDIAN


def are_exact(likelihood: Any, levels: Sequence[float]) -> bool:
    """Whether the parameters of this likelihood give the quantiles at `levels`."""
    return gives_values(likelihood) or (len(levels) == 1 and likelihood.type.value in _SYMMETRIC)


def from_parameters(likelihood: Any, parameters: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Quantiles along a new last axis. Those between the model's own are interpolated, and those beyond are NaN."""
    own = parameters.reshape(*parameters.shape[:-1], -1, likelihood.num_parameters)
    if not gives_values(likelihood):
        return own[..., :1]
    return own @ [np.interp(levels, likelihood.quantiles, one, np.nan, np.nan) for one in np.eye(own.shape[-1])]


def from_samples(samples: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Quantiles in place of the samples along the last axis."""
    return np.moveaxis(np.quantile(samples, levels, axis=-1), 0, -1)
