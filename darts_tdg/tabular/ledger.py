"""Which rows a model has learned, so that an update can be repeated, and can bring a domain in pieces."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

MIN_DISTINCT = 0.99  # the share of different rows at which one that comes again is a repeat, and no coincidence
MIN_TELLING_ROWS = 32  # fewer may equal an earlier batch by chance
FILL = 0.75  # the share of a piece that must still fit into a domain of the usual size


def fingerprints(*parts: np.ndarray) -> np.ndarray:
    """A hash of each row of some arrays of numbers."""
    words = np.column_stack([(part.astype(np.float32) + 0).reshape(len(part), -1).view(np.uint32) for part in parts])
    factors = pd.util.hash_array(np.arange(1, words.shape[1] + 1))
    # Whole numbers differ in their high bits alone, which a product would push out of the word.
    return pd.util.hash_array(np.einsum("rc,c->r", words ^ (words >> 16), factors, dtype=np.uint64))


@dataclass(frozen=True, eq=False)
class Ledger:
    """The fingerprints of what has been learned, by domain.

    Attributes
    ----------
    rows, batches
        Those of single rows, sorted; and their sum over each batch.
    usual, distinct
        The usual size of a domain, and whether rows are all but unique. The first rows settle both.
    piece
        The size of the last batch, if that came without domains.
    """

    rows: dict[int, np.ndarray] = field(default_factory=dict)
    batches: dict[int, list[int]] = field(default_factory=dict)
    usual: float = 0.0
    distinct: bool = False
    piece: int = 0

    def has_room(self, rows: int | None = None) -> bool:
        """Whether so many rows without a domain, or by default another piece, belong to the last domain."""
        return self.piece > 0 and len(self.rows[max(self.rows)]) + FILL * (rows or self.piece) < self.usual

    def repeats(self, prints: np.ndarray, periods: np.ndarray | None) -> np.ndarray:
        """Which rows have been learned in their domain, or without `periods` in any."""
        repeated = np.zeros(len(prints), bool)
        for period in self.rows if periods is None else set(self.rows) & set(np.unique(periods).tolist()):
            own, known = slice(None) if periods is None else periods == period, self.rows[period]
            if self.distinct:
                repeated[own] |= known.take(known.searchsorted(prints[own]), mode="clip") == prints[own]
            elif len(prints) >= MIN_TELLING_ROWS:
                repeated[own] |= int(prints[own].sum()) in [*self.batches[period], int(known.sum())]
        return repeated

    def with_rows(self, prints: np.ndarray, periods: np.ndarray, named: bool) -> Self:
        """After learning these rows, whose domains were `named` or else assumed."""
        rows, batches = dict(self.rows), dict(self.batches)
        for period, positions in pd.Series(periods).groupby(periods).indices.items():
            own, period = prints[positions], int(period)
            rows[period] = np.sort(np.concatenate([rows.get(period, own[:0]), own]))
            batches[period] = [*batches.get(period, []), int(own.sum())]
        ledger = replace(self, rows=rows, batches=batches, piece=0 if named else len(prints))
        if self.rows:
            return ledger
        usual = float(np.median([len(own) for own in rows.values()]))
        return replace(ledger, usual=usual, distinct=len(np.unique(prints)) >= MIN_DISTINCT * len(prints))
