"""How a target looked from earlier origins, before it was clear which of its values were glitches."""

from dataclasses import astuple, dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class EarlierViews:
    """Each of `values` stands at its row and column for the windows whose last known row is in `[since, until)`."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    since: np.ndarray
    until: np.ndarray

    @classmethod
    def joined(cls, parts: list[Self]) -> Self | None:
        """All of `parts`, if there are any."""
        return cls(*map(np.concatenate, zip(*map(astuple, parts), strict=True))) if parts else None

    def restore(self, look_backs: np.ndarray, last_rows: np.ndarray) -> None:
        """Write them into `look_backs`, of the shape (windows, steps, components), which end at `last_rows`."""
        last, until = last_rows[:, None], np.minimum(self.until, self.rows + look_backs.shape[1])
        window, at = np.nonzero((np.maximum(self.since, self.rows) <= last) & (last < until))
        look_backs[window, self.rows[at] - last_rows[window] - 1, self.columns[at]] = self.values[at]
