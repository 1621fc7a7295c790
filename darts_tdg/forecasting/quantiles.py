"""The `quantiles` that a forecaster gives, as the likelihood that Darts asks for."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

from darts.utils.likelihood_models import QuantileRegression
from darts.utils.likelihood_models.base import quantile_names


class CalibratedQuantiles(QuantileRegression):
    """It names the outputs. Since no sample is drawn between them, the quantiles need not be symmetric."""

    def __init__(self, quantiles: list[float]) -> None:
        super().__init__([0.5])
        self.quantiles, self._median_idx = quantiles, quantiles.index(0.5)
        self._parameter_names = quantile_names(quantiles)


def checked_quantiles(given: Any) -> list[float] | None:
    """In order, and with the median.

    >>> checked_quantiles([0.9, 0.1])
    [0.1, 0.5, 0.9]
    """
    if given is None:
        return None
    levels = list(given) if isinstance(given, Iterable) else [given]
    if not levels or not all(isinstance(level, Real) and 0 < level < 1 for level in levels):  # type: ignore[operator]
        raise ValueError(f"`quantiles` must be numbers between 0 and 1, such as [0.1, 0.5, 0.9], received {given!r}.")
    levels = sorted({0.5, *map(float, levels)})
    if len(set(quantile_names(levels))) < len(levels):
        raise ValueError(f"`quantiles` must differ in Darts' names for them, which are {quantile_names(levels)}.")
    return levels
