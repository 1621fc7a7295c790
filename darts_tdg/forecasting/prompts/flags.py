"""Rare flags, such as a closed day: too few windows have one for the heads, and the mix would average it away."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import stats

from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.schema import own_columns
from darts_tdg.prompting.calendar import nan_median

RARE = 0.1  # of all steps
CONFIDENCE = 0.99
CYCLES = 4  # that say what is usual


@dataclass(frozen=True)
class Flags:
    """The target's ratio to its usual value, on the steps where each future covariate is zero and where it is not.

    Attributes
    ----------
    sums
        The count, the sum and the sum of squares of those ratios, in the shape (3, series, columns, 2, components).
    sizes
        For each series and column, the lowest and the highest value other than zero. Where they differ, so may
        the effect, and only the zero is a flag.
    """

    sums: np.ndarray
    sizes: np.ndarray

    @classmethod
    def learned(cls, old: Self | None, panel: Panel, series: np.ndarray, new: list[int], cycle: int) -> Self:
        """`old` with a panel. `series` holds the number of each of its series, and `new` the first new step."""
        assert panel.future_covariates is not None
        shape = (3, 0, len(own_columns(panel.future_covariates[0])), 2, panel.series[0].width)
        sums = np.zeros(shape) if old is None else old.sums
        sums = np.pad(sums, [(0, 0), (0, max(series.max() + 1 - sums.shape[1], 0)), (0, 0), (0, 0), (0, 0)])
        sizes = np.full((2, sums.shape[1], shape[2]), np.nan)
        if old is not None:
            sizes[:, : old.sizes.shape[1]] = old.sizes
        for at, (target, covariates) in enumerate(zip(panel.series, panel.future_covariates, strict=True)):
            values = np.where(panel.has_weight(at), target.values(copy=False), np.nan)
            padded = np.pad(values, [(CYCLES * cycle, 0), (0, 0)], constant_values=np.nan)
            usual = nan_median(np.dstack([padded[lag * cycle :][: len(values)] for lag in range(CYCLES)]))
            rows = covariates.time_index.get_indexer(target.time_index)
            real = (usual > 0) & (values >= 0) & ((rows >= 0) & (np.arange(len(rows)) >= new[at]))[:, None]
            ratios, given = np.divide(values, usual, np.zeros(values.shape), where=real), covariates.values(copy=False)
            states = np.dstack([given[rows, : shape[2]] == 0, np.abs(given[rows, : shape[2]]) > 0])
            sums[:, series[at]] += np.tensordot(states, [real, ratios, ratios**2], (0, 1)).transpose(2, 0, 1, 3)
            others = np.vstack(
                [sizes[:, series[at]], np.where(states[..., 1], given[rows, : shape[2]], np.nan)[rows >= 0]]
            )
            sizes[:, series[at]] = np.fmin.reduce(others), np.fmax.reduce(others)
        return cls(sums, sizes)

    def held(self, forecast: np.ndarray, usual: np.ndarray, covariates: np.ndarray, series: np.ndarray) -> np.ndarray:
        """`forecast`, kept within the ratios to `usual` that a rare state has had, on the steps that are in it.

        The arrays have the shape (windows, steps, columns). A series that is not known has the number -1.
        """
        low, high = self._intervals
        for column, state in self._rare:
            flagged = ((covariates[..., column, None] != 0) == state) & (usual > 0)
            ends = (usual.clip(1e-300) * one[series, None, column, state] for one in (low, high))
            forecast = np.where(flagged, forecast.clip(*ends), forecast)
        return forecast

    @cached_property
    def _intervals(self) -> np.ndarray:
        """For each series the narrower of its own interval and the panel's, and then the panel's."""
        panel, own = (_interval(one) for one in (self.sums.sum(axis=1, keepdims=True), self.sums))
        return np.concatenate([np.where(np.diff(own, axis=0) <= np.diff(panel, axis=0), own, panel), panel], axis=1)

    @cached_property
    def _rare(self) -> list[list[int]]:
        """The columns and states with an interval. The narrowest comes last, so a closure outweighs a promotion."""
        widths = np.diff(self._intervals, axis=0)[0].min(axis=(0, 3))
        widths[(self.sizes[0] < self.sizes[1]).any(axis=0), 1] = np.inf
        return sorted(np.argwhere(np.isfinite(widths)).tolist(), key=lambda at: -widths[*at])


def _interval(sums: np.ndarray) -> np.ndarray:
    """Where the next ratio is expected. It is unbounded unless a state is rare, and its mean clearly another."""
    count, quantile = sums[0], (1 + CONFIDENCE) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = sums[1] / count
        variance = np.maximum(sums[2] - count * mean**2, 0) / (count - 1)
        other_count, other_mean, other_variance = (one[:, :, ::-1] for one in (count, mean, variance))
        clear = np.abs(mean - other_mean) > stats.norm.ppf(quantile) * np.sqrt(other_variance / count)
        reach = stats.t.ppf(quantile, count - 1) * np.sqrt(variance * (1 + 1 / count))
    known = clear & (count > 1) & (count <= RARE * (count + other_count))
    return np.array([np.where(known, mean - reach, -np.inf), np.where(known, mean + reach, np.inf)])
