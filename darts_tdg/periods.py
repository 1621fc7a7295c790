"""From timestamps to numbered periods."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.wording import option

Period: TypeAlias = str | int | Sequence[Any] | pd.Index | np.ndarray
Time: TypeAlias = pd.Timestamp | int

# In a series' metadata: its index is in UTC, and its periods follow the calendar of this zone.
TIME_ZONE = "calendar_tz"
# Spellings of a unit -> (NumPy's unit, how many of those it holds).
_UNITS = {
    ("day", "d"): ("D", 1),
    ("week", "w"): ("D", 7),
    ("month", "m", "ms", "me"): ("M", 1),
    ("quarter", "q", "qs", "qe"): ("M", 3),
    ("year", "y", "ys", "ye"): ("M", 12),
}
_FIRST_MONDAY = 4  # days from NumPy's epoch
_PER_YEAR = {"D": 365.25, "M": 12}


class Calendar(ABC):
    """Numbers periods consecutively, whether or not they hold data."""

    @abstractmethod
    def number(self, times: pd.Index) -> np.ndarray:
        """The period that each of `times` falls in."""

    @abstractmethod
    def start(self, number: int) -> Time:
        """The first time of a period."""

    def number_at(self, time: Time) -> int:
        """The period that `time` falls in."""
        return int(self.number(pd.Index([time]))[0])

    @property
    def per_year(self) -> int | None:
        """How many periods make a year, or None where they do not recur yearly."""
        return None


@dataclass(frozen=True)
class _Dates(Calendar):
    unit: str
    length: int

    @property
    def _epoch(self) -> int:
        return _FIRST_MONDAY if self.unit == "D" else 0

    def number(self, times: pd.Index) -> np.ndarray:
        units = times.to_numpy().astype(f"datetime64[{self.unit}]").astype(np.int64)
        return (units - self._epoch) // self.length

    def start(self, number: int) -> Time:
        return pd.Timestamp(np.array(number * self.length + self._epoch, f"datetime64[{self.unit}]")[()])

    @property
    def per_year(self) -> int | None:
        count = _PER_YEAR[self.unit] / self.length
        return round(count) if count >= 2 and abs(count / round(count) - 1) < 0.01 else None


@dataclass(frozen=True)
class _Steps(Calendar):
    first: Time
    length: Any  # an integer or a pandas offset

    def number(self, times: pd.Index) -> np.ndarray:
        if isinstance(times, pd.DatetimeIndex):
            starts = pd.date_range(self.first, times.max(), freq=self.length)
            return np.searchsorted(starts.to_numpy(), times.to_numpy(), side="right") - 1
        return (times.to_numpy() - self.first) // self.length

    def start(self, number: int) -> Time:
        return self.first + number * self.length


@dataclass(frozen=True)
class _Boundaries(Calendar):
    first: Time
    boundaries: pd.Index

    def number(self, times: pd.Index) -> np.ndarray:
        return np.searchsorted(self.boundaries.to_numpy(), times.to_numpy(), side="right")

    def start(self, number: int) -> Time:
        return self.boundaries[min(number, len(self.boundaries)) - 1] if number > 0 else self.first


@dataclass(frozen=True)
class _Local(Calendar):
    """A calendar on the wall clock of `tz`, for times in UTC."""

    wall: Calendar
    tz: str

    def number(self, times: pd.Index) -> np.ndarray:
        return self.wall.number(on_wall_clock(times, self.tz))

    def start(self, number: int) -> Time:
        start = pd.Timestamp(self.wall.start(number))
        return start.tz_localize(self.tz, ambiguous=True, nonexistent="shift_forward").tz_convert(None)

    @property
    def per_year(self) -> int | None:
        return self.wall.per_year


@dataclass(frozen=True)
class Timeline:
    """A model's calendar, on which the period of its first training window, at `first_origin`, is 0."""

    period: Period
    start: Time
    freq: Any
    first_origin: Time
    tz: str | None = None

    @cached_property
    def calendar(self) -> Calendar:
        """The calendar, whose own numbers may start anywhere."""
        return make_calendar(self.period, self.start, self.freq, self.tz)

    @cached_property
    def _first(self) -> int:
        return self.calendar.number_at(self.first_origin)

    def periods(self, times: pd.Index) -> np.ndarray:
        """The period that each of `times` falls in."""
        return self.calendar.number(times) - self._first

    def shown(self, time: Time) -> Time:
        """A time of the index, as the user's clock shows it."""
        return time if self.tz is None else pd.Timestamp(time).tz_localize("UTC").tz_convert(self.tz)

    def period_at(self, time: Time) -> int:
        """The period that `time` falls in."""
        return self.calendar.number_at(time) - self._first

    def period_start(self, period: int) -> Time:
        """The first time of a period."""
        return self.calendar.start(period + self._first)

    def month(self, period: int) -> int:
        """The month in which a period starts, from 0 for January. Without dates, it is always 0."""
        start = self.period_start(period)
        return on_wall_clock(start, self.tz).month - 1 if isinstance(start, pd.Timestamp) else 0


def normalise_period(period: Period) -> str | int | list[Time]:
    """Check `period` and return it in plain types, which Darts' safe loader accepts."""
    if isinstance(period, str):
        _parse_name(period)
        return period
    if isinstance(period, Integral) and not isinstance(period, bool):
        if int(period) < 1:
            raise ValueError(f"{option('period')} must be at least 1 step, received {period}.")
        return int(period)
    if not isinstance(period, Sequence | pd.Index | np.ndarray) or len(period) == 0:
        raise ValueError(
            f"{option('period')} must be a name such as 'month', a number of steps or a list of boundaries, received "
            f"{period!r}."
        )
    boundaries = [_as_time(boundary) for boundary in period]
    if len({type(boundary) for boundary in boundaries}) > 1:
        raise ValueError(f"The boundaries in {option('period')} mix integers and dates.")
    for earlier, later in pairwise(boundaries):
        if earlier >= later:
            raise ValueError(f"The boundaries in {option('period')} must increase, but {later} follows {earlier}.")
    return boundaries


@cache
def step_length(freq: Any) -> pd.Timedelta:
    """How long one step of a pandas frequency typically is."""
    first, second = pd.date_range("2001-01-01", periods=2, freq=freq)  # a Monday
    return second - first


def time_zone(series: TimeSeries) -> str | None:
    """The zone whose calendar the periods of `series` follow, if `read_series` gave it one."""
    return (series.metadata or {}).get(TIME_ZONE)


def on_wall_clock(times: Any, tz: str | None) -> Any:
    """A time or an index, from UTC to what the clocks in `tz` show."""
    return times if tz is None else times.tz_localize("UTC").tz_convert(tz).tz_localize(None)


def make_calendar(period: Period, first: Time, freq: Any, tz: str | None = None) -> Calendar:
    """The calendar that `period` describes, for data that starts at `first` and moves by `freq`."""
    period = normalise_period(period)
    dated = isinstance(first, pd.Timestamp)
    if isinstance(period, int):
        return _Steps(first, period * freq)
    if tz is not None:
        return _Local(make_calendar(period, on_wall_clock(first, tz), freq), tz)
    if isinstance(period, list):
        if isinstance(period[0], pd.Timestamp) != dated:
            raise ValueError(
                f"The series is indexed by {'dates' if dated else 'integers'}, so the boundaries in {option('period')} "
                f"must be too, received {period[0]!r}."
            )
        return _Boundaries(first, pd.Index(period))
    if not dated:
        raise ValueError(
            f"{option('period', period)} needs dates, but the series has an integer index. "
            "Pass a number of steps, such as `period=100`, or a list of boundaries."
        )
    return _Dates(*_parse_name(period))


def split_by_period(series: TimeSeries, period: Period = "month") -> list[TimeSeries]:
    """Cut a series into one piece for each period that it touches.

    Parameters
    ----------
    series
        The series to cut. One that `read_series` gave a time zone is cut by the local calendar.
    period
        "day", "week" (from Monday), "month", "quarter" or "year"; a multiple such as "2 months"; a number of
        steps, counted from the start of the series; or the times at which new periods start.

    Examples
    --------
    >>> from darts.utils.timeseries_generation import linear_timeseries
    >>> series = linear_timeseries(start=pd.Timestamp("2024-01-20"), length=50, freq="D")
    >>> [len(month) for month in split_by_period(series, "month")]
    [12, 29, 9]
    """
    if not isinstance(series, TimeSeries):
        raise TypeError(f"`series` must be one TimeSeries, received {type(series).__name__}.")
    if len(series) == 0:
        return []
    numbers = make_calendar(period, series.start_time(), series.freq, time_zone(series)).number(series.time_index)
    cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(series)]
    return [series[start:stop] for start, stop in pairwise(cuts)]


def _parse_name(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"\s*([1-9]\d*)?[\s-]*([a-z]+)\s*", name.lower())
    if match:
        for spellings, (unit, length) in _UNITS.items():
            if match[2] in (*spellings, f"{spellings[0]}s"):
                return unit, length * int(match[1] or 1)
    raise ValueError(
        f"Unknown {option('period')} {name!r}. Expected 'day', 'week', 'month', 'quarter', 'year', a multiple such as "
        "'2 months', a number of steps or a list of boundaries."
    )


def _as_time(boundary: Any) -> Time:
    if isinstance(boundary, Integral):
        return int(boundary)
    if isinstance(boundary, pd.Period):
        return boundary.start_time
    if isinstance(boundary, float) or pd.isna(time := pd.Timestamp(boundary)):
        raise ValueError(f"A boundary in {option('period')} must be an integer or a date, received {boundary!r}.")
    return time.tz_localize(None)  # as Darts does with a series' index
