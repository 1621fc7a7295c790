"""The sums from which a head prompt is solved. They add up over periods, and fade as those grow old."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg

MEMORY = 36  # the half-life of the long sums, in periods


def moments(inputs: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """X'W[X, error], with one weight for each row."""
    root = np.sqrt(weights)[:, None]
    weighted = root * inputs
    return np.concatenate([weighted.T @ weighted, weighted.T @ (root * errors)], axis=1)


def ridge(sums: np.ndarray, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
    """The ridge regression for some `moments`, of what the weights `start` leave if there are any."""
    gram, products = (part.astype(np.float64) for part in np.split(sums, [len(sums)], axis=1))
    products = products if start is None else products - gram @ start
    gram[np.diag_indices(len(gram))] += penalty
    factor = linalg.cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, products, check_finite=False)


@dataclass(frozen=True, eq=False)
class FadingSums:
    """The `moments` of all periods so far, under several weightings. Their size does not grow with the data.

    Attributes
    ----------
    values
        The long sum; the same times the cosine and the sine of the time of year; and the recent sums.
    memories
        The half-life of each recent sum, in periods.
    """

    values: np.ndarray
    memories: tuple[float, ...]

    def aged(self, periods: int) -> Self:
        """A copy that is so many periods older."""
        return replace(self, values=self.values * self._fades(periods).astype(self.values.dtype)[:, None, None])

    def add(self, new: np.ndarray, angle: float, age: int) -> None:
        """Add the moments of `age` periods ago, at this `angle` of the year, to a copy that `aged` has just made."""
        shares = self._fades(age) * np.r_[1, np.cos(angle), np.sin(angle), np.ones(len(self.memories))]
        for sums, share in zip(self.values, shares.astype(self.values.dtype), strict=True):
            sums += share * new

    def season(self, angle: float) -> np.ndarray:
        """The sum in which periods count by how near their time of year is to `angle`."""
        return np.einsum("k,k...->...", [0.5, np.cos(angle) / 2, np.sin(angle) / 2], self.values[:3])

    def _fades(self, periods: int) -> np.ndarray:
        return 0.5 ** (periods / np.array([MEMORY] * 3 + list(self.memories)))
