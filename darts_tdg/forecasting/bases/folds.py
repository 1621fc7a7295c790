"""Folds for out-of-sample errors on the training data."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.periods import Time

FOLDS = 3
BLOCKS = 23  # no multiple of FOLDS, so that on whole years a fold does not get the same months of each
MIN_BLOCK = 4  # horizons, since one is lost at each edge


def folds(
    windows: Windows, rows: np.ndarray, cutoff: Time | None, count: int = FOLDS
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Deal blocks of time out to a few folds in turn.

    Parameters
    ----------
    windows, rows
        The training windows.
    cutoff
        If it is given, the windows that start to forecast after this time are in no fold.
    count
        How many folds.

    Yields
    ------
    tuple
        The rows that share no label's time with a fold, in any series, and the rows of that fold.
    """
    ranks, times = pd.factorize(windows.times, sort=True)
    chosen = rows if cutoff is None else rows[windows.times[rows] <= cutoff]
    if not len(chosen):
        return
    steps, horizon = ranks[chosen] - ranks[chosen].min(), windows.shape.horizon
    span = steps.max() + 1
    block = min(max(span / BLOCKS, MIN_BLOCK * horizon), span / count)
    numbers = steps // block % count
    for number in np.unique(numbers):
        own, labelled = chosen[numbers == number], np.zeros(len(times), bool)
        for step in range(horizon):
            labelled[ranks[own + step]] = True
        yield rows[windows.label_count(labelled[ranks], rows) == 0], own
