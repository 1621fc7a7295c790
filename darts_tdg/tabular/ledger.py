"""Which rows a model has learned, so that an update can be repeated, and can bring a domain in pieces."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

MIN_DISTINCT = 0.95  # the share of different rows at which one that comes again is a repeat, and no coincidence
MIN_TELLING_ROWS = 16  # fewer may come again by chance
FILL = 0.75  # the share of a piece that must still fit into a domain of the usual size


def fingerprints(*parts: np.ndarray) -> np.ndarray:
    """A hash of each row of some arrays of numbers."""
    words = np.column_stack([(part.astype(np.float32) + 0).reshape(len(part), -1).view(np.uint32) for part in parts])
    factors = pd.util.hash_array(np.arange(1, words.shape[1] + 1))
    # Whole numbers differ in their high bits alone, which a product would push out of the word.
    return pd.util.hash_array(np.einsum("rc,c->r", words ^ (words >> 16), factors))


@dataclass(frozen=True, eq=False)
class Ledger:
    """The fingerprints of what has been learned, by domain.

    Attributes
    ----------
    rows
        Those of each row, in the order of learning.
    usual, distinct
        The usual size of a domain, or 0 while that is unknown; and whether the rows of a domain are all but unique.
    piece
        The size of the last batch, if that came without domains.
    """

    rows: dict[int, np.ndarray] = field(default_factory=dict)
    usual: float = 0.0
    distinct: bool = False
    piece: int = 0

    def has_room(self, rows: int | None = None) -> bool:
        """Whether so many rows without a domain, or by default another piece, belong to the last domain."""
        return self.piece > 0 and len(self.rows[max(self.rows)]) + FILL * (rows or self.piece) < self.usual

    def repeats(self, prints: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
        """Which rows have been learned in their domain, or without `periods` in any."""
        repeated = np.zeros(len(prints), bool)
        if periods is None:
            firsts = np.isin([known[0] for known in self.rows.values()], prints)
            candidates = [
                one for one, first in zip(self.rows, firsts, strict=True) if first or prints[0] in self.rows[one]
            ]
        else:
            candidates = sorted(set(self.rows) & set(np.unique(periods).tolist()))
        for period in candidates:
            if len(own := np.flatnonzero(~repeated if periods is None else periods == period)):
                repeated[own] = self._repeats(prints[own], self.rows[period], named=periods is not None)
        return repeated

    def with_rows(self, prints: np.ndarray, periods: np.ndarray, named: bool) -> Self:
        """After learning these rows, whose domains were `named` or else assumed."""
        rows = dict(self.rows)
        for period in np.unique(periods).tolist():
            rows[period] = np.concatenate([rows.get(period, prints[:0]), prints[periods == period]])
        ledger = replace(self, rows=rows, piece=0 if named else len(prints))
        if self.usual:
            return ledger
        sizes, different = np.array([(len(own), len(np.unique(own))) for own in rows.values()]).T
        # The size of a lone domain says nothing: it may be the whole history.
        usual = float(np.quantile(sizes, 0.5, method="lower")) if len(rows) > 1 else 0
        return replace(ledger, usual=usual, distinct=bool(different.sum() >= MIN_DISTINCT * sizes.sum()))

    def _repeats(self, prints: np.ndarray, known: np.ndarray, named: bool) -> np.ndarray:
        """Which of `prints` repeat the rows that are `known` of one domain, and do not merely equal them.

        A row may come back in a later domain, as a customer does. And with few possible rows, only order is telling.
        """
        values, counts = np.unique(known, return_counts=True)
        places = values.searchsorted(prints).clip(max=len(values) - 1)
        copies = pd.Series(prints).groupby(prints).cumcount().to_numpy()
        matched = (values[places] == prints) & (copies < counts[places])
        if self.distinct and (named or matched.all()):
            return matched
        if matched.sum() == len(known) and (self.distinct or (counts == 1).sum() >= MIN_TELLING_ROWS):
            return matched
        if min(len(prints), len(known)) < MIN_TELLING_ROWS:
            return np.zeros(len(prints), bool)
        if np.array_equal(prints, known[-len(prints) :]):
            return np.ones(len(prints), bool)
        return (np.arange(len(prints)) < len(known)) & np.array_equal(prints[: len(known)], known[: len(prints)])
