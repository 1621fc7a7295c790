"""The one rule on units: a level over four times above or below every level in training may be in other units."""

from typing import Any

import numpy as np

from darts_tdg.forecasting.defaults import default_period, steps_in_a_day
from darts_tdg.prompting.calendar import nan_median

FACTOR = 4


def level_steps(freq: Any) -> int:
    """The steps that show a level: a day if they are shorter, else seven, or three of weeks and longer."""
    return max(steps_in_a_day(freq), 7) if default_period(freq) == "month" else 3


def levels(values: np.ndarray, steps: int) -> np.ndarray:
    """The median size of the nonzero values in each block of `steps`, counted back from the end.

    It is NaN for a block with fewer than three, which may be one sale in a closed week.
    """
    blocks = np.abs(values[len(values) % steps :], dtype=np.float64).T.reshape(
        values.shape[1], len(values) // steps, steps
    )
    nonzero = blocks > 0
    return np.where(nonzero.sum(axis=2) >= 3, nan_median(np.where(nonzero, blocks, np.nan)), np.nan).T


def level_range(values: np.ndarray, steps: int) -> np.ndarray:
    """The lowest and the highest level of each column, as (2, columns). NaN where it has none."""
    found = levels(values, steps)
    return np.array([one.reduce(found, initial=np.nan) for one in (np.fmin, np.fmax)])


def change(values: np.ndarray, steps: int, known: np.ndarray) -> float | None:
    """If a level of `values` breaks the rule, its ratio to the nearest in the `known` range."""
    sizes = np.abs(values)
    if not ((sizes > FACTOR * known[1]) | ((sizes > 0) & (FACTOR * sizes < known[0]))).any():  # then no median does
        return None
    found = levels(values, steps)
    ratios = np.nan_to_num(found / found.clip(*known), nan=1).ravel()
    odd = ratios[(ratios > FACTOR) | (ratios < 1 / FACTOR)]
    return float(odd[-1]) if len(odd) else None
