"""Where times fall in the local day, week and year."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from darts_tdg.periods import on_wall_clock


@dataclass(frozen=True)
class Clock:
    """Some times, as `days` since 1970 and the `fractions` of them that have passed. Integer times are all zero."""

    days: np.ndarray
    fractions: np.ndarray

    @classmethod
    def of(cls, times: np.ndarray, tz: str | None) -> Self:
        """From an array of any shape, which is in UTC if there is a `tz`."""
        if times.dtype.kind != "M":
            return cls(np.zeros(times.shape, np.int64), np.zeros(times.shape))
        if tz is not None:
            times = on_wall_clock(pd.DatetimeIndex(times.ravel()), tz).to_numpy().reshape(times.shape)
        days, seconds = np.divmod(times.astype("M8[s]").astype(np.int64), 86_400)
        return cls(days, seconds / 86_400)

    def later(self, days: np.ndarray) -> Self:
        """The times that lie so many `days` after these, on the wall clock."""
        whole = np.floor(moved := self.fractions + days + 1e-9)
        return type(self)(self.days + whole.astype(np.int64), moved - whole)

    def slots(self, count: int) -> np.ndarray:
        """Which of so many equal parts of its day each time is in."""
        return (self.fractions * count + 1e-9).astype(np.int64)
