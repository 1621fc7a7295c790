"""The spread prompt: how large the error of a forecast will be, and how errors of that size are distributed.

A regression forecasts the logarithm of each error's size. The errors over their forecast sizes then give the quantiles,
as in normalised conformal prediction. Each period's coverage widens or narrows them, as in its adaptive form.
Without that feedback, a year's coverage is further from its target.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import special

# Half-lives, in periods.
MEMORY = 9
RECENT_MEMORY = 6
RIDGE = 0.2  # of one period's evidence, since a few periods say little of what drives errors
FIRMNESS = 10  # the errors that the first weights and the first distribution are worth
FLOOR = 0.15  # of the expected size of an error, and that of the usual one. It keeps the logarithm finite.
INTERVAL, COVERAGE = [0.1, 0.9], 0.8
MAX_FEEDBACK = 0.1  # from one period, on the logarithm of the width. More would chase every break.
KEPT_FEEDBACK = 0.75  # from one period to the next
EDGES = np.sinh(np.linspace(-6, 6, 481)) / 2  # of the bins in which relative errors are counted


@dataclass(frozen=True)
class SpreadPrompt:
    """The spread for one period.

    Attributes
    ----------
    weights, offsets
        Of the regression; and what each series adds to it, with a last zero for one that is not known.
    shares, values
        Of all relative errors, those below each of the values.
    persistence
        The correlation of the errors of neighbouring steps.
    tried, counted
        Whether the weights come from data, and whether the shares do. Only then do later errors say how well they work.
    """

    weights: np.ndarray
    offsets: np.ndarray
    shares: np.ndarray
    values: np.ndarray
    persistence: float
    tried: bool
    counted: bool

    def sizes(self, signs: np.ndarray, series: np.ndarray) -> np.ndarray:
        """The size of each error, from `signs` of the shape (rows, horizon, inputs) and the number of each series."""
        offsets = self.offsets[np.where(series < len(self.offsets), series, -1), None]
        return np.exp((signs @ self.weights + offsets).clip(-20, 20))

    def quantiles(self, levels: np.ndarray | list[float]) -> np.ndarray:
        """Of the relative error. They never cross."""
        return np.asarray(np.interp(levels, self.shares, self.values))

    def covers(self, relative: np.ndarray) -> np.ndarray:
        """Which relative errors lie in the `INTERVAL`."""
        low, high = self.quantiles(INTERVAL)
        return (low <= relative) & (relative <= high)

    def paths(self, normal: np.ndarray) -> np.ndarray:
        """Draws of the relative error, from independent `normal` ones with the steps on their last axis."""
        normal = normal.copy()
        for step in range(1, normal.shape[-1]):
            normal[..., step] = (
                self.persistence * normal[..., step - 1] + (1 - self.persistence**2) ** 0.5 * normal[..., step]
            )
        return self.quantiles(special.ndtr(normal))


@dataclass(frozen=True, eq=False)
class Spread:
    """Fading sums over errors that were made forwards in time.

    Attributes
    ----------
    usual
        The typical size of an error, from which the regression starts.
    sums, periods
        X'[X, y] of the regression, whose first input is 1; and how many periods that stands for.
    series
        For each series, the sum of what the regression left, and its weight.
    counts, counted
        Of the relative errors in each bin; and the sums of their inputs and of the logarithm that was forecast.
    neighbours
        The sum of the products of the signs of neighbouring errors, and its weight.
    feedback, covered
        What earlier periods' coverage adds to the logarithm of the width; and the latest one's hits and weight.
    """

    SUMS: ClassVar = ("sums", "series", "counts", "counted", "neighbours", "covered")

    usual: float
    sums: np.ndarray
    periods: float
    series: np.ndarray
    counts: np.ndarray
    counted: np.ndarray
    neighbours: np.ndarray
    feedback: float
    covered: np.ndarray

    @classmethod
    def empty(cls, inputs: int, usual: float) -> Self:
        """Before any error."""
        sums, counts = np.zeros((inputs, inputs + 1)), np.zeros(len(EDGES) + 1)
        return cls(usual, sums, 0.0, np.zeros((0, 2)), counts, np.zeros(inputs + 1), np.zeros(2), 0.0, np.zeros(2))

    def aged(self, periods: int, series: int) -> Self:
        """The same sums so many periods later, with room for so many series."""
        long, recent = 0.5 ** (periods / MEMORY), 0.5 ** (periods / RECENT_MEMORY)
        return replace(
            self,
            sums=long * self.sums,
            periods=long * self.periods + (periods > 0) if self.sums.any() else 1.0,
            series=np.pad(recent * self.series, [(0, series - len(self.series)), (0, 0)]),
            counts=recent * self.counts,
            counted=recent * self.counted,
            neighbours=long * self.neighbours,
            feedback=self._widening * KEPT_FEEDBACK**periods if periods else self.feedback,
            covered=self.covered * (periods == 0),
        )

    def learned(
        self, issued: SpreadPrompt, signs: np.ndarray, series: np.ndarray, errors: np.ndarray, weights: np.ndarray
    ) -> Self:
        """With `errors` of the shape (rows, horizon), made after `issued`. A weight of 1 is one whole error."""
        sizes, rows = issued.sizes(signs, series), signs.reshape(errors.size, -1)
        logs = np.log(np.abs(errors) + FLOOR * sizes.clip(FLOOR * self.usual, self.usual / FLOOR), dtype=np.float32)
        weighted = rows.T * weights.ravel().astype(np.float32)
        products = np.sign(errors[:, 1:] * errors[:, :-1])
        pairs = np.minimum(weights[:, 1:], weights[:, :-1])
        new = replace(
            self,
            sums=self.sums + np.column_stack([weighted @ rows, weighted @ logs.ravel()]),
            neighbours=self.neighbours + np.array([np.vdot(pairs, products), pairs.sum()]),
        )
        if not issued.tried:
            return new
        left = [(weights * (logs - signs @ issued.weights)).sum(axis=1), weights.sum(axis=1)]
        inputs = weighted.sum(axis=1, dtype=np.float64)
        bins = np.searchsorted(EDGES, (errors / sizes).ravel())
        return replace(
            new,
            series=self.series + np.column_stack([np.bincount(series, one, len(self.series)) for one in left]),
            counts=self.counts + np.bincount(bins, weights.ravel(), len(self.counts)),
            counted=self.counted + np.append(inputs, inputs @ issued.weights),
            covered=self.covered
            + issued.counted * np.array([np.vdot(weights, issued.covers(errors / sizes)), weights.sum()]),
        )

    @property
    def _widening(self) -> float:
        """The `feedback` with that of the latest period, as far as that has come."""
        if not self.covered[1]:
            return self.feedback
        missed, share = COVERAGE - self.covered[0] / self.covered[1], self.covered[1] * self.periods / self.sums[0, 0]
        return float(self.feedback + missed.clip(-MAX_FEEDBACK, MAX_FEEDBACK) * min(share, 1))

    @cached_property
    def prompt(self) -> SpreadPrompt:
        """The spread for the next period."""
        gram = self.sums[:, :-1]
        ridge = FIRMNESS + RIDGE * gram[0, 0] / max(self.periods, 1) * (np.arange(len(gram)) > 0)
        prior = np.append(np.log(self.usual), np.zeros(len(gram) - 1))
        weights = np.linalg.solve(gram + np.diag(ridge), self.sums[:, -1] + ridge * prior)
        # What all series share is corrected by the counts. Each keeps its own part, once it has a period's evidence.
        sums, evidence = self.series.T
        shared, firmness = sums.sum() / max(evidence.sum(), 1e-9), evidence.max(initial=0) / RECENT_MEMORY + 1e-9
        offsets = np.append((sums - shared * evidence) / (evidence + firmness), 0)
        shares = (np.cumsum(self.counts)[:-1] + FIRMNESS * special.expit(EDGES)) / (self.counts.sum() + FIRMNESS)
        # Where the regression has since moved to meet those errors, the counts must not correct them again.
        factor = np.exp((self.counted[-1] - self.counted[:-1] @ weights) / (self.counted[0] + FIRMNESS))
        median = np.interp(0.5, shares, EDGES)
        values = factor * (median + (EDGES - median) * np.exp(self._widening))
        persistence = np.sin(np.pi / 2 * self.neighbours[0] / (self.neighbours[1] + FIRMNESS))
        tried = bool(self.sums[0, 0] > 0)
        return SpreadPrompt(
            weights.astype(np.float32),
            offsets.astype(np.float32),
            shares,
            values,
            float(persistence),
            tried,
            bool(self.counts.any()),
        )
