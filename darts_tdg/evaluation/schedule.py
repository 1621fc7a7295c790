"""How far apart the origins of a backtest lie: so many steps, or so many days at one time of day."""

import datetime
import math
import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.checks import check_positive
from darts_tdg.forecasting.defaults import season_length, steps_in_a_day
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.periods import Time, on_wall_clock
from darts_tdg.wording import option

MAX_ORIGINS = 5000
_DAY, _CLOCK_CHANGE = np.timedelta64(1, "D"), np.timedelta64(1, "h")


@dataclass(frozen=True)
class Schedule:
    """Every `stride`th step or, with a local time of day `at`, every `stride`th day.

    Without a `stride`, `settled` picks one that keeps the origins few, and fewer still by the factor `thinning`.
    """

    stride: int | None = 1
    at: pd.Timedelta | None = None
    thinning: int = 1

    @classmethod
    def of(cls, panel: Panel, stride: int | None, at: Any, thinning: int = 1) -> Self:
        """From the arguments `stride` and `at`, which are checked against the data."""
        check_positive(stride=stride, optional=True)
        if at is None:
            return cls(stride, None, thinning)
        text = at.isoformat() if isinstance(at, datetime.time) else at
        if not (isinstance(text, str) and (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:[0-5]\d)?", text))):
            raise ValueError(f"{option('at')} must be a local time of day, such as '10:00', received {at!r}.")
        if not (first := panel.series[0]).has_datetime_index:
            raise ValueError(f"{option('at')} needs dates, but the series has an integer index.")
        time = pd.Timedelta(text + ":00" * (match[3] is None))
        clocks = (on_wall_clock(series.time_index, panel.time_zone) for series in panel.series)
        if not any((clock - clock.normalize() == time).any() for clock in clocks):
            raise ValueError(
                f"{option('at')} is {text}, but no step falls on that time. The series has steps of {first.freq_str}, "
                f"from {on_wall_clock(first.start_time(), panel.time_zone)}."
            )
        return cls(stride, time, thinning)

    def settled(self, panel: Panel, start: Time) -> Self:
        """With a stride. The default shares no factor with a day or a week, so that the origins cover both evenly."""
        if self.stride is not None:
            return self
        freq, steps = panel.series[0].freq, sum(map(len, panel.series)) - steps_before(panel, start).sum()
        stride = math.ceil(self.thinning * steps / self.spacing(freq) / max(MAX_ORIGINS, 50 * len(panel))) or 1
        while math.gcd(stride, 7 * (season_length(freq) if self.at is None else 1)) > 1:
            stride += 1
        return replace(self, stride=stride)

    def spacing(self, freq: Any) -> int:
        """The usual number of steps from one origin to the next."""
        return (self.stride or 1) * (1 if self.at is None else steps_in_a_day(freq))

    def positions(self, index: pd.Index, first: int, stop: int, tz: str | None) -> np.ndarray:
        """The origins from the position `first` to before `stop`.

        Of a time that the clocks show twice, the first counts. For one that they skip, the next step does.
        """
        if self.at is None:
            return np.arange(first, stop, self.stride)
        since = on_wall_clock(index, tz).to_numpy() - np.datetime64(0, "D") - self.at.to_timedelta64()
        days, late = np.divmod(since, _DAY)
        new_day = np.diff(np.maximum.accumulate(days), prepend=days[0]) > 0
        found = np.flatnonzero(new_day & (late <= _CLOCK_CHANGE))
        return found[(first <= found) & (found < stop)][:: self.stride]


def steps_before(panel: Panel, time: Time) -> np.ndarray:
    """How many steps of each series lie before `time`."""
    return np.array([series.time_index.searchsorted(time) for series in panel.series])
