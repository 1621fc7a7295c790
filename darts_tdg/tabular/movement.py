"""How rows move from one domain to the next: the affine map that best carries each class's mean along."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from darts_tdg.prompting.sums import MEMORY, moments, ridge

RIDGE = 0.02  # for each feature, in domains' worth
MAX_STRETCH = 1.05  # of a step backwards


@dataclass(frozen=True, eq=False)
class Movement:
    """A regression of the change in each class's mean on that mean. It moves the leading features of a row.

    Attributes
    ----------
    sums
        The moments of that regression.
    last
        The `class_sums` of the last domain.
    """

    sums: np.ndarray
    last: np.ndarray

    @classmethod
    def still(cls, features: int, classes: int) -> Self:
        """Before any domain has been seen."""
        return cls(np.zeros((features + 1, 2 * features + 1)), np.zeros((classes, features + 1)))

    @property
    def features(self) -> int:
        """How many features are moved."""
        return len(self.sums) - 1

    def class_sums(self, x: np.ndarray, classes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each class, the weighted sum of its rows, each with a 1 appended."""
        return ((np.arange(len(self.last))[:, None] == classes) * weights) @ self._padded(x)

    def followed_by(self, class_sums: np.ndarray, steps: int) -> Self:
        """With a domain so many `steps` after the last. Across a gap, the change is shared out evenly."""
        counts = np.minimum(self.last[:, -1], class_sums[:, -1])
        if not counts.any():
            return replace(self, last=class_sums)
        before, after = (sums / np.maximum(sums[:, -1:], 1e-12) for sums in (self.last, class_sums))
        new = moments(before, (after - before)[:, :-1] / steps, counts / counts.mean() / steps)
        return type(self)(0.5 ** (steps / MEMORY) * self.sums + new, class_sums)

    def moved(self, x: np.ndarray, steps: int) -> np.ndarray:
        """Rows as they would be so many domains later, or earlier if that is negative."""
        step = self._matrix if steps >= 0 else self._backwards
        leading = self._padded(x) @ np.linalg.matrix_power(step, abs(steps))[:, :-1]
        return np.concatenate([leading, x[:, self.features :]], axis=1)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return np.eye(len(self.sums)) + np.pad(ridge(self.sums, RIDGE * self.features), ((0, 0), (0, 1)))

    @cached_property
    def _backwards(self) -> np.ndarray:
        """The inverse, but for directions that the map shrinks. Undoing that would blow up their noise."""
        left, sizes, right = np.linalg.svd(self._matrix[:-1, :-1])
        linear = right.T / np.maximum(sizes, 1 / MAX_STRETCH) @ left.T
        return np.column_stack([np.vstack([linear, -self._matrix[-1, :-1] @ linear]), self._matrix[:, -1]])

    def _padded(self, x: np.ndarray) -> np.ndarray:
        return np.column_stack([x.reshape(len(x), -1)[:, : self.features], np.ones(len(x))])
