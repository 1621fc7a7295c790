"""Forecasts from many origins, with or without an update at the start of each period."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.prediction import forecast
from darts_tdg.forecasting.state import ModelState
from darts_tdg.forecasting.updating import check_identified, update
from darts_tdg.periods import Time
from darts_tdg.prompting.training import Runner


def update_times(state: ModelState, last_origin: Time) -> list[Time]:
    """The start of every period up to `last_origin` that brings data which the model has not seen."""
    first, last = map(state.timeline.period_at, (state.next_time, last_origin))
    return [state.timeline.period_start(period) for period in range(first + 1, last + 1)]


def walk_forward(
    state: ModelState, panel: Panel, origins: pd.Index, runner: Runner
) -> Iterator[tuple[ModelState, np.ndarray]]:
    """Update a model at the start of each period, with all series up to then.

    Parameters
    ----------
    state
        The model before the first update.
    panel
        All the data. Each update sees only what lies before its time.
    origins
        The first unknown time of each forecast.
    runner
        Chooses the device for the updates.

    Yields
    ------
    tuple
        The model at first and after each update, with the positions in `origins` that it serves.
    """
    check_identified(state, panel)
    times = update_times(state, origins.max())
    served_by = pd.Index(times, dtype=origins.dtype).searchsorted(origins, side="right")
    yield state, np.flatnonzero(served_by == 0)
    for number, time in enumerate(times, start=1):
        if len(known := panel.before(time)):
            with wording.muted():
                state = update(state, known, runner, served=False)
        yield state, np.flatnonzero(served_by == number)


def backtest(
    state: ModelState, panel: Panel, windows: Windows, rows: np.ndarray, options: ForecastOptions, runner: Runner | None
) -> np.ndarray:
    """Like `forecast`. With a `runner`, each window gets the model as `walk_forward` has updated it by then."""
    if runner is None:
        return forecast(state, windows, rows, options)
    steps = walk_forward(state, panel, pd.Index(windows.times[rows - windows.shape.shift]), runner)
    served, forecasts = zip(*((own, forecast(now, windows, rows[own], options)) for now, own in steps), strict=True)
    return np.concatenate(forecasts)[np.argsort(np.concatenate(served))]
