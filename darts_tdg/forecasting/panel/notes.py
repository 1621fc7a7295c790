"""Notes that name the values which a model does not take as they are."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.forecasting.defaults import week_or_season
from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.periods import Timeline

EMPTY_CYCLES = 4
NAMED = 3  # values in a note
GLITCHES = "Treated as missing, since far outside the other values"
HELD_IN_RANGE = "Covariates beyond those of the training data are held to that range, until the model is fitted again"


def note_glitches(given: Panel, clean: Panel, timeline: Timeline, seen: Mapping[Name, Any] | None = None) -> None:
    """Tell the user what `Screen.cleaned` has taken out, after the time up to which each series has been `seen`."""
    found = []
    for role, group in given.roles():
        for name, raw, own in zip(given.names, group, getattr(clean, role), strict=True):
            values, end = raw.values(copy=False), (seen or {}).get(name)
            cells = [] if own is raw else np.argwhere(np.isnan(own.values(copy=False)) & ~np.isnan(values)).tolist()
            found += [
                (values[row, column], raw.time_index[row], raw.components[column], name)
                for row, column in cells
                if end is None or raw.time_index[row] > end
            ]
    _note(GLITCHES, found, len(found), timeline, len(given) > 1)


def note_changes(
    text: str, old: Windows, new: Windows, read: dict[str, np.ndarray], schema: Schema, timeline: Timeline
) -> None:
    """Tell the user `text` of the values that differ in `new`, within the rows of each role that are `read`."""
    cells = {
        role: np.argwhere((new.values[role] != old.values[role]) & old.observed[role] & flagged[:, None])
        for role, flagged in read.items()
    }
    found = (
        (
            old.values[role][row, column],
            pd.Index(old.times[row : row + 1])[0],
            schema.columns[role][0][column],
            old.names[np.searchsorted(old.spans["series"][:, 0], row, side="right") - 1],
        )
        for role, own in cells.items()
        for row, column in own
    )
    _note(text, found, sum(map(len, cells.values())), timeline, len(old.names) > 1)


def note_units(ratios: Mapping[Name, float], many: bool) -> None:
    """Tell the user of the series whose level is so many times the nearest in training."""
    if ratios:
        listed = [
            f"{f'{name!r} ' * many}{float(f'{ratio:.2g}'):g} times" for name, ratio in islice(ratios.items(), NAMED)
        ]
        wording.note(
            f"Check the units. Against the nearest level in the training data, the new values are: {', '.join(listed)}"
            f"{f' and {len(ratios) - NAMED:,} more' * (len(ratios) > NAMED)}. They are taken as they are. If they are "
            "wrong, update with the right ones, and if the change lasts, fit again."
        )


def note_empty_steps(windows: Windows, rows: np.ndarray, steps: int, timeline: Timeline) -> None:
    """Tell the user of forecasts for a step, such as a closed Sunday, that has lately been missing in every cycle."""
    cycle = week_or_season(timeline.freq)
    series = windows.series_of(rows)
    last = np.append(series[1:] != series[:-1], True)  # one forecast of each series is enough
    lags = cycle * (windows.shape.shift // cycle + np.arange(1, EMPTY_CYCLES + 1))
    earlier = rows[last, None, None] + np.arange(min(steps, cycle))[:, None] - lags
    observed = windows.observed["series"].take(earlier, axis=0, mode="clip").any(axis=3)
    empty = ((earlier >= windows.spans["series"][series[last], :1, None]) & ~observed).all(axis=2)
    empty &= np.all(observed.any(axis=1), axis=1)[:, None]  # or else it is a long gap
    for window, step in np.argwhere(empty)[:1].tolist():
        time = pd.Timestamp(timeline.shown(windows.times[rows[last][window] + step]))
        which = f" {wording.names(windows.names[series[last][empty.any(axis=1)]])}" * (len(windows.names) > 1)
        wording.note(
            f"The forecast for {time}, a {time.day_name()}, is a guess: the series{which} had no value at that point "
            f"of the last {EMPTY_CYCLES} cycles. If it is zero then, give it so, or read the table with "
            f"{wording.option('absent_as_zero', True)}."
        )


def _note(text: str, found: Iterable[tuple[Any, Any, str, Any]], count: int, timeline: Timeline, many: bool) -> None:
    """Each value has its time, its column and its series, which is shown if there are `many`."""
    listed = (
        f"{value:.7g} at {timeline.shown(time)} in {column!r}{f' of {name!r}' * many}"
        for value, time, column, name in islice(found, NAMED)
    )
    if count:
        wording.note(f"{text}: {', '.join(listed)}{f' and {count - NAMED:,} more' * (count > NAMED)}.")
