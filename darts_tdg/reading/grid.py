"""From times to the steps of a regular grid."""

from dataclasses import replace

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from darts_tdg.periods import step_length
from darts_tdg.reading.layout import AGGREGATES, Layout
from darts_tdg.reading.messages import refuse
from darts_tdg.wording import count, names, option

MAX_STEPS = 30_000_000
_HOUR, _DAY, _MONTH = pd.Timedelta(hours=1), pd.Timedelta(days=1), pd.Timedelta(days=28)
_FIXED = offsets.Tick | offsets.Day
_MONDAY = pd.Timestamp("2001-01-01")
_ROUND_STEPS = pd.to_timedelta([1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 21_600, 86_400], unit="s")


def step(times: pd.Series, groups: pd.Series, layout: Layout) -> pd.Timedelta:
    """About how long a step is."""
    return step_length(to_offset(layout.freq)) if layout.freq else _gaps(times, groups).mode().iloc[0]


def regularity(times: pd.Series, length: pd.Timedelta) -> int:
    """How many of `times` share one place within the step, or the day."""
    return int(((times - _MONDAY) % min(length, _DAY)).value_counts().iloc[0])


def place(
    times: pd.Series, groups: pd.Series, cells: pd.Series, ending: bool, layout: Layout, notes: list[str]
) -> tuple[pd.DatetimeIndex, pd.Series, Layout]:
    """The grid, the position on it of each row that is kept, and `layout` with its step. Messages quote `cells`."""
    freq = to_offset(layout.freq) if layout.freq else _frequency(times, groups)
    length, rule = step_length(freq), layout.off_grid
    _check_span(times, cells, length)
    if rule not in AGGREGATES and layout.duplicates != "sum" and _is_monthly(freq):
        times = _one_a_month(times, freq, notes)
    if ending and rule in AGGREGATES and regularity(times, length) < len(times):
        times = times - pd.Timedelta(microseconds=1)  # the hour that ends at 24:00 belongs to its own day
    grid = pd.date_range(_origin(times, freq, layout), times.max() + freq, freq=freq, unit="us")
    positions = pd.Series(grid.searchsorted(times, side="right") - 1, index=times.index)
    if rule in AGGREGATES and _is_labelled_by_end(freq):
        positions[:] = grid.searchsorted(times.dt.normalize())
    off, where = times != grid[positions], f"off the grid of one step every {freq.freqstr!r}"
    if off.any() and rule is None and layout.duplicates == "sum" and (layout.freq or _is_monthly(freq)):
        return place(times, groups, cells, ending, replace(layout, off_grid="sum"), notes)
    if off.any() and rule is None and freq == offsets.BDay() and _has_weekends_off(times, off):
        days = names(times[off].dt.date.unique())
        notes.append(f"Left out {days}, at a weekend among business days. {option('freq', 'D')} keeps every day.")
    elif off.any() and (rule is None or (rule == "drop" and off.all())):
        by_an_hour = (times - grid[positions])[off].isin([_HOUR, length - _HOUR]).all() and length > 2 * _HOUR
        advice = f"If summer time moves them, give the zone with {option('tz')}. " if by_an_hour else ""
        advice += f"If the step is another, give {option('freq')}. {_aggregating()}. For times that are a little early "
        advice += f"or late, give {option('off_grid', 'nearest')}; for stray ones, 'drop'"
        refuse(cells[off], f"The time is {where}", advice)
    elif off.any():
        done = {"drop": "Dropped", "nearest": "Moved to the nearest step", "mean": "Averaged", "sum": "Added up"}
        notes.append(f"{done[str(rule)]}: {count(off.sum(), 'row')} {where}.")
    if rule == "nearest":
        positions[:] = grid.get_indexer(pd.Index(times), method="nearest")
    kept = positions[~off] if rule in (None, "drop") and off.any() else positions
    return grid, kept, replace(layout, freq=grid.freqstr)


def _aggregating() -> str:
    events = f"{option('duplicates', 'sum')} and {option('absent_as_zero', True)} to add up events"
    return f"Give a longer step such as {option('freq', 'D')} with {events}, or {option('off_grid', 'mean')} to average"


def _has_weekends_off(times: pd.Series, odd: pd.Series) -> bool:
    """Whether the `odd` rows are all at weekends, and on no more than one day in thirty."""
    return bool((times[odd].dt.weekday > 4).all()) and times[odd].nunique() <= max(times.nunique() / 30, 1) < len(times)


def _gaps(times: pd.Series, groups: pd.Series) -> pd.Series:
    """The distances between the successive distinct times of each series."""
    ranks, distinct = pd.factorize(times, sort=True)
    series, ranks = np.divmod(np.sort(groups.reindex(times.index).to_numpy() * len(distinct) + ranks), len(distinct))
    successive = (series[1:] == series[:-1]) & (ranks[1:] > ranks[:-1])
    if (gaps := pd.Series(np.diff(distinct.to_numpy()[ranks])[successive], copy=False)).empty:
        raise ValueError(f"No series has two times, so the step is not known. Give it, as in {option('freq', 'D')}.")
    return gaps


def _frequency(times: pd.Series, groups: pd.Series) -> offsets.BaseOffset:
    gaps = _gaps(times, groups)
    length = gaps.mode().iloc[0]
    multiples = (gaps % length == pd.Timedelta(0)).mean()
    months = round(length / (30.44 * _DAY))
    if length >= _MONTH and abs(length / _DAY - 30.44 * months) < 5 and (multiples <= 0.8 or _on_one_day(times)):
        month, at_end = int(times.dt.month.mode().iloc[0]), (times.dt.day > 24).mean() > 0.5
        if months == 3:
            return (offsets.QuarterEnd if at_end else offsets.QuarterBegin)(startingMonth=month)
        if months == 12:
            return (offsets.YearEnd if at_end else offsets.YearBegin)(month=month)
        return (offsets.MonthEnd if at_end else offsets.MonthBegin)(months)
    if length < 7 * _DAY and multiples < 0.8 and (gaps % _DAY == pd.Timedelta(0)).all():
        length = _DAY  # many days are absent
    elif multiples < 0.5:  # the stamps jitter, and their commonest distance is an accident
        nearest = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gaps.median())).argmin()]
        length = nearest if 0.5 < nearest / gaps.median() < 2 else length
    if length < _DAY and len(gaps) > 10 and gaps.median() > 3 * length:
        raise ValueError(f"The times have no regular step, as in a log of events. {_aggregating()}.")
    if length % (7 * _DAY) == pd.Timedelta(0):
        return offsets.Week(length.days // 7, weekday=int(times.dt.weekday.mode().iloc[0]))
    if length == _DAY and times.max() - times.min() > 14 * _DAY and _has_weekends_off(times, times.dt.weekday > 4):
        return offsets.BusinessDay()
    return offsets.Day(length.days) if length % _DAY == pd.Timedelta(0) else to_offset(length)


def _on_one_day(times: pd.Series) -> bool:
    """Whether nearly all share their day of the month, or end one."""
    return bool(max(times.dt.day.value_counts(normalize=True).iloc[0], times.dt.is_month_end.mean()) > 0.9)


def _is_monthly(freq: offsets.BaseOffset) -> bool:
    return step_length(freq) >= _MONTH and not isinstance(freq, _FIXED | offsets.Week)


def _is_labelled_by_end(freq: offsets.BaseOffset) -> bool:
    """As in pandas' `resample`."""
    return isinstance(freq, offsets.Week) or (_is_monthly(freq) and freq.rollforward(_MONDAY).day > 15)


def _check_span(times: pd.Series, cells: pd.Series, length: pd.Timedelta) -> None:
    """A few times that lie farther from the rest than the rest is long are typing errors."""
    distinct = pd.DatetimeIndex(times.unique()).sort_values()
    few = max(int(0.01 * len(distinct)), min(3, (len(distinct) + 1) // 4))
    low, high = distinct[few], distinct[-1 - few]
    reach = max(high - low, 100 * min(length, _MONTH))
    first, last = distinct[(distinct >= low - reach) & (distinct <= high + reach)][[0, -1]]
    advice = f"The others run from {first} to {last}. Correct it"
    refuse(cells[~times.between(first, last)], "A date lies far from all others", advice, skip=True)
    if (steps := (last - first) // length) > MAX_STEPS:
        cause = f"There are {steps:,} steps of {length}, and the limit is {MAX_STEPS:,}, between the times"
        refuse(cells[[times.idxmin(), times.idxmax()]], cause, f"Look for stray dates. {_aggregating()}")


def _one_a_month(times: pd.Series, freq: offsets.BaseOffset, notes: list[str]) -> pd.Series:
    """Monthly values are often stamped on the 15th or the last working day, which no Darts series can be."""
    at_end = _is_labelled_by_end(freq)
    moved = times.dt.to_period("M").dt.to_timestamp(how="end" if at_end else "start").dt.normalize().dt.as_unit("us")
    if freq.name.startswith("B") or (moved == times.dt.normalize()).mean() >= 0.9:
        return times
    notes.append(f"Moved the dates to the {'last' if at_end else 'first'} day of their month.")
    return moved


def _origin(times: pd.Series, freq: offsets.BaseOffset, layout: Layout) -> pd.Timestamp:
    """The grid's last time at or before the first row. It shares the phase of most rows, or else starts at midnight."""
    first, cycle = times.min(), step_length(freq) if isinstance(freq, _FIXED) else _DAY
    phases = ((times - _MONDAY) % cycle).value_counts(normalize=True)
    if layout.off_grid not in AGGREGATES and (layout.off_grid is None or phases.iloc[0] > 0.5):
        anchor = _MONDAY + phases.index[0]
    else:
        anchor = _MONDAY - (layout.shown(first).utcoffset() or pd.Timedelta(0))
    start = first - (first - anchor) % cycle
    return start if isinstance(freq, _FIXED) else freq.rollback(start)
