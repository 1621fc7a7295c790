"""How the forecasts of each series have done in each period."""

import numpy as np

SUMS = ("weight", "error", "absolute", "actual", "squared", "base", "covered")
KEPT_PERIODS = 24


def scored(
    old: np.ndarray | None,
    count: int,
    series: np.ndarray,
    weights: np.ndarray,
    actuals: np.ndarray,
    errors: np.ndarray,
    base_errors: np.ndarray,
    covered: np.ndarray | float,
) -> np.ndarray:
    """One period's `SUMS` for `count` series, after more rows. Each row has the number of its series, and a horizon."""
    terms = (1, errors, np.abs(errors), np.abs(actuals), errors**2, base_errors**2, covered)
    return added(old, np.column_stack([np.bincount(series, (weights * term).sum(axis=1), count) for term in terms]))


def added(old: np.ndarray | None, new: np.ndarray) -> np.ndarray:
    """The sum of two, of which the `old` one may have fewer series."""
    return new if old is None else new + np.pad(old, [(0, len(new) - len(old)), (0, 0)])
