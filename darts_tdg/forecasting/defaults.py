"""The settings that follow the frequency and size of the data: window lengths, the period, calendar features."""

from typing import Any

import pandas as pd

from darts_tdg.periods import step_length

# What an unfitted model reports, and the least that the defaults ever choose.
SHORTEST = {"input_chunk_length": 4, "output_chunk_length": 1}

_DAY = pd.Timedelta(days=1)
_MAX_HORIZON = 48
# (steps up to this many days, season, look-back, horizon)
_COARSE = ((5, 7, 56, 14), (20, 52, 52, 8), (60, 12, 36, 12), (200, 4, 12, 4), (float("inf"), 1, 8, 2))


def season_length(freq: Any) -> int:
    """The steps in the shortest natural cycle: a day, a week or a year. 1 where there is none."""
    return _by_frequency(freq)[0]


def steps_in_a_day(freq: Any) -> int:
    """How many there are, or 1 if they are a day or longer, or have no length."""
    return 1 if isinstance(freq, int) or step_length(freq) >= _DAY else season_length(freq)


def week_or_season(freq: Any) -> int:
    """The steps in a week if they are shorter than a day, and else in a season."""
    days = 5 if isinstance(freq, pd.offsets.BusinessHour) else 7
    return season_length(freq) * (days if steps_in_a_day(freq) > 1 else 1)


def default_period(freq: Any) -> str:
    """A month; a quarter for weekly data; and a year for coarser data."""
    step = _DAY if isinstance(freq, int) else step_length(freq)
    return "month" if step < 5 * _DAY else "quarter" if step < 28 * _DAY else "year"


def calendar_features(freq: Any, tz: str | None) -> dict[str, Any]:
    """The arguments that give the recommended base the hour and the weekday, where the steps are short enough."""
    if isinstance(freq, int) or (step := step_length(freq)) >= 7 * _DAY:
        return {}
    encoders: dict[str, Any] = {"cyclic": {"future": ["hour", "dayofweek"] if step < _DAY else ["dayofweek"]}}
    return {"add_encoders": encoders | ({"tz": tz} if tz else {}), "temporal_width_future": 0}


def context_length(freq: Any) -> int:
    """The most steps that a foundation model reads: 64 days of hours, nearly three years of days, ten of weeks."""
    step = _DAY if isinstance(freq, int) else step_length(freq)
    return 1536 if step < _DAY else 1024 if step < 7 * _DAY else 512


def window_lengths(freq: Any, length: int, max_look_back: int, given: dict[str, Any]) -> dict[str, int]:
    """Look-back and horizon for series of `length` steps. Lengths in `given` are kept.

    >>> window_lengths(pd.offsets.Hour(), length=20_000, max_look_back=336, given={})
    {'input_chunk_length': 168, 'output_chunk_length': 24}
    >>> window_lengths(pd.offsets.MonthBegin(), length=60, max_look_back=336, given={})
    {'input_chunk_length': 15, 'output_chunk_length': 7}
    """
    _, look_back, horizon = _by_frequency(freq)
    wanted = {
        "input_chunk_length": min(look_back, max_look_back, length // 4),
        "output_chunk_length": min(horizon, length // 8),
    }
    return {name: given.get(name, max(steps, SHORTEST[name])) for name, steps in wanted.items()}


def _by_frequency(freq: Any) -> tuple[int, int, int]:
    if isinstance(freq, int):
        return 1, 48, 12
    if isinstance(freq, pd.offsets.BusinessDay) and freq.n == 1:
        return 5, 40, 10
    if isinstance(freq, pd.offsets.BusinessHour):
        day = len(pd.date_range("2001-01-01", "2001-01-02", freq=freq, inclusive="left")) or 1
        return day, 5 * day, max(day, 4)
    if (step := step_length(freq)) < _DAY:
        day = round(_DAY / step)
        return day, 7 * day, min(max(day, 4), _MAX_HORIZON)
    return next(row[1:] for row in _COARSE if step / _DAY <= row[0])
