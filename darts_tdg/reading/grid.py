"""From times to the steps of a regular grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from darts_tdg import wording
from darts_tdg.periods import step_length
from darts_tdg.reading import messages
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option

MAX_STEPS = 30_000_000
_DAY = pd.Timedelta(days=1)
_HOUR = pd.Timedelta(hours=1)
_MONTH = 28 * _DAY
_MONDAY = pd.Timestamp("2001-01-01")
_ROUND_STEPS = pd.to_timedelta(
    [*(f"{n}{unit}" for n in (1, 2, 5, 10, 15, 30) for unit in ("s", "min")), "1h", "6h", "1D"]
)
_STRAY_SHARE, _STRAY_STEPS = 0.01, 100


@dataclass(frozen=True)
class Grid:
    """All the `times`, and for each row that is kept its position among them."""

    times: pd.DatetimeIndex
    positions: pd.Series


def step(times: pd.Series, groups: pd.Series, layout: Layout) -> pd.Timedelta:
    """About how long a step is."""
    return step_length(to_offset(layout.freq)) if layout.freq else _gaps(times, groups).mode().iloc[0]


def regularity(times: pd.Series, length: pd.Timedelta) -> int:
    """How many of `times` share one place within the step, or the day."""
    return int(((times - _MONDAY) % min(length, _DAY)).value_counts().iloc[0])


def place(times: pd.Series, groups: pd.Series, cells: pd.Series, layout: Layout, notes: list[str]) -> Grid:
    """Messages quote `cells`, which hold the times as they were written."""
    freq = to_offset(layout.freq) if layout.freq else _frequency(times, groups)
    length = step_length(freq)
    _check_span(times, cells, length)
    if layout.off_grid != "mean" and _is_monthly(freq):
        times = _one_a_month(times, freq, notes)
    grid = pd.date_range(_origin(times, freq, layout), times.max() + freq, freq=freq, unit="us")
    positions = pd.Series(grid.searchsorted(times, side="right") - 1, index=times.index)
    if layout.off_grid == "mean" and _is_labelled_by_end(freq):
        positions[:] = grid.searchsorted(times.dt.normalize())
    if not (off := times != grid[positions]).any():
        return Grid(grid, positions)
    where = f"off the grid of one step every {freq.freqstr!r}"
    if layout.off_grid is None:
        by_an_hour = (times - grid[positions])[off].isin([_HOUR, length - _HOUR]).all() and length > 2 * _HOUR
        zone = f" If summer time moves them, give the zone with {option('tz')}." * bool(
            by_an_hour and layout.tz in (None, "UTC")
        )
        raise ValueError(
            f"The time is {where} in {messages.rows(cells[off])}.{zone} Give the right step, as in "
            f"{option('freq', '15min')}, or say what to do with such rows: {option('off_grid', 'nearest')}, "
            f"{option('off_grid', 'mean')} or {option('off_grid', 'drop')}."
        )
    done = {"drop": "Dropped", "nearest": "Moved to the nearest step", "mean": "Averaged into the step they fall in"}
    notes.append(f"{done[layout.off_grid]}: {wording.count(off.sum(), 'row')} {where}.")
    if layout.off_grid == "drop":
        if off.all():
            raise ValueError(
                f"Every time is {where}. Give another {option('freq')}, or {option('off_grid', 'nearest')}."
            )
        return Grid(grid, positions[~off])
    if layout.off_grid == "nearest":
        positions[:] = grid.get_indexer(pd.Index(times), method="nearest")
    return Grid(grid, positions)


def _gaps(times: pd.Series, groups: pd.Series) -> pd.Series:
    table = pd.DataFrame({"group": groups, "time": times}).drop_duplicates().sort_values(["group", "time"])
    if (gaps := table.groupby("group")["time"].diff().dropna()).empty:
        raise ValueError(
            f"No series has two different times, so the step is not known. Give it, as in {option('freq', 'D')}."
        )
    return gaps


def _frequency(times: pd.Series, groups: pd.Series) -> offsets.BaseOffset:
    gaps = _gaps(times, groups)
    length = gaps.mode().iloc[0]
    multiples = (gaps % length == pd.Timedelta(0)).mean()
    months = round(length / (30.44 * _DAY))
    on_one_day = max(times.dt.day.value_counts(normalize=True).iloc[0], times.dt.is_month_end.mean()) > 0.9
    if length >= _MONTH and abs(length / _DAY - 30.44 * months) < 5 and (on_one_day or multiples <= 0.8):
        month, at_end = int(times.dt.month.mode().iloc[0]), (times.dt.day > 24).mean() > 0.5
        if months == 3:
            return (offsets.QuarterEnd if at_end else offsets.QuarterBegin)(startingMonth=month)
        if months == 12:
            return (offsets.YearEnd if at_end else offsets.YearBegin)(month=month)
        return (offsets.MonthEnd if at_end else offsets.MonthBegin)(months)
    if multiples < 0.5:  # the stamps jitter, and their commonest distance is an accident
        nearest = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gaps.median())).argmin()]
        length = nearest if 0.5 < nearest / gaps.median() < 2 else length
    if length % (7 * _DAY) == pd.Timedelta(0):
        return offsets.Week(length.days // 7, weekday=int(times.dt.weekday.mode().iloc[0]))
    if length == _DAY and times.dt.weekday.max() < 5 and times.max() - times.min() > 14 * _DAY:
        return offsets.BusinessDay()
    return offsets.Day(length.days) if length % _DAY == pd.Timedelta(0) else to_offset(length)


def _is_fixed(freq: offsets.BaseOffset) -> bool:
    return isinstance(freq, offsets.Tick | offsets.Day)


def _is_monthly(freq: offsets.BaseOffset) -> bool:
    return step_length(freq) >= _MONTH and not _is_fixed(freq) and not isinstance(freq, offsets.Week)


def _is_labelled_by_end(freq: offsets.BaseOffset) -> bool:
    """As in pandas' `resample`."""
    return isinstance(freq, offsets.Week) or (_is_monthly(freq) and freq.rollforward(_MONDAY).day > 15)


def _check_span(times: pd.Series, cells: pd.Series, length: pd.Timedelta) -> None:
    """A few times that lie farther from the rest than the rest is long are typing errors."""
    distinct = pd.DatetimeIndex(times.unique()).sort_values()
    few = max(int(_STRAY_SHARE * len(distinct)), min(3, (len(distinct) + 1) // 4))
    low, high = distinct[few], distinct[-1 - few]
    reach = max(high - low, _STRAY_STEPS * min(length, _MONTH))
    breaks = np.flatnonzero(distinct[1:] - distinct[:-1] > reach)
    first = distinct[max((at + 1 for at in breaks if at < few), default=0)]
    last = distinct[min((at for at in breaks if at >= len(distinct) - 1 - few), default=-1)]
    if len(stray := cells[~times.between(first, last)]):
        raise ValueError(
            f"The date in {messages.rows(stray)} lies far from all others, which run from {first} to {last}. Correct "
            f"it, or give {messages.skipping(stray)}."
        )
    if (steps := (last - first) // length) > MAX_STEPS:
        ends = cells[[times.idxmin(), times.idxmax()]]
        raise ValueError(
            f"The times in {messages.rows(ends)} are {steps:,} steps of {length} apart; the limit is {MAX_STEPS:,}. "
            f"Look for stray dates, or give a longer step, as in {option('freq', 'h')} with "
            f"{option('off_grid', 'mean')}."
        )


def _one_a_month(times: pd.Series, freq: offsets.BaseOffset, notes: list[str]) -> pd.Series:
    """Monthly values are often stamped on the 15th or the last working day, which no Darts series can be."""
    at_end = _is_labelled_by_end(freq)
    moved = times.dt.normalize() + offsets.MonthEnd(0)
    moved = moved if at_end else moved - offsets.MonthBegin()
    if freq.name.startswith("B") or (moved == times.dt.normalize()).mean() >= 0.9:
        return times
    notes.append(f"Moved the dates to the {'last' if at_end else 'first'} day of their month.")
    return moved


def _origin(times: pd.Series, freq: offsets.BaseOffset, layout: Layout) -> pd.Timestamp:
    """The grid's last time at or before the first row. It shares the phase of most rows, or else starts at midnight."""
    first, cycle = times.min(), step_length(freq) if _is_fixed(freq) else _DAY
    phases = ((times - _MONDAY) % cycle).value_counts(normalize=True)
    if layout.off_grid != "mean" and (layout.off_grid is None or phases.iloc[0] > 0.5):
        anchor = _MONDAY + phases.index[0]
    else:
        anchor = _MONDAY - (layout.shown(first).utcoffset() or pd.Timedelta(0))
    start = first - (first - anchor) % cycle
    return start if _is_fixed(freq) else freq.rollback(start)
