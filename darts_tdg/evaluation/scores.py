"""From forecasts to one metric's scores: overall, by period and by series, and their resamples."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from darts_tdg.evaluation import bootstrap
from darts_tdg.evaluation.forecasts import Forecasts
from darts_tdg.evaluation.metrics import LOWEST, FunctionMetric, MeanMetric, Metric, Values
from darts_tdg.forecasting.defaults import season_length

INTERVAL = {"low": 0.025, "high": 0.975}


@dataclass(frozen=True, eq=False)
class Scores:
    """One metric for every row.

    Attributes
    ----------
    metric
        What was scored.
    overall, by_period, by_series
        Its values for the whole test, by the start of the period, and by the name of the series.
    resamples
        The overall values in resamples of the test. There are none if it is too short, or they were not asked for.
    """

    metric: Metric
    overall: pd.Series
    by_period: pd.DataFrame
    by_series: pd.DataFrame
    resamples: pd.DataFrame

    def against(self, reference: str) -> pd.DataFrame:
        """By how much each row is worse than `reference`: the `difference`, and the ends of its `INTERVAL`."""
        losses, resampled = self.metric.loss(self.overall), self.metric.loss(self.resamples)
        differences = resampled.sub(resampled[reference], axis=0)
        ends = {end: differences.quantile(level) for end, level in INTERVAL.items()}
        return pd.DataFrame({"difference": losses - losses[reference], **ends})


def overview(scores: Sequence[Scores], fits: pd.DataFrame) -> pd.DataFrame:
    """The table `overall` of a comparison: the first metric with its differences, the other metrics, and the costs."""
    first, *others = scores
    if np.isnan(first.overall["updated"]):
        raise ValueError(f"The {first.metric.label} is undefined for the values in this test. Put another first.")
    costs = fits.groupby("row")[["fits", "seconds"]].sum(min_count=1).reindex(first.overall.index, fill_value=0)
    columns = {
        first.metric.name: first.overall,
        "ratio": first.overall / first.overall["without_prompts"],
        **first.against("updated"),
        **{other.metric.name: other.overall for other in others},
        "fits": costs["fits"],
        "fit_seconds": costs["seconds"],
    }
    return pd.DataFrame(columns)


def score(forecasts: Forecasts, metric: Metric, pooled: bool, resample: bool) -> Scores:
    """Score all rows. Unless their errors are `pooled`, each series counts alike."""
    if isinstance(metric, FunctionMetric):  # whose scale, if it takes one, is that of a single series
        scorer: _Scorer = _FunctionScorer(forecasts, metric, pooled and "insample" not in metric.parameters)
    else:
        scorer = _MeanScorer(forecasts, metric, pooled)
    plan, rows = forecasts.plan, list(forecasts.points)
    periods, starts = pd.factorize(plan.period_starts, sort=True)
    present = np.unique(forecasts.series)
    times, distinct = pd.factorize(plan.origins["time"].where(forecasts.scored), sort=True)
    block = bootstrap.block_length(len(distinct), plan.horizon, season_length(plan.timeline.freq), plan.stride)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of groups without a score
        overall, by_period = scorer.overall(np.zeros_like(periods))[0], scorer.overall(periods)
        enough = resample and bootstrap.suffices(len(distinct), block)
        resamples = scorer.resamples(times, block) if enough else np.empty((0, len(rows)))
    return Scores(
        metric,
        pd.Series(overall, rows),
        pd.DataFrame(by_period, starts.rename("period"), rows),
        pd.DataFrame(scorer.by_series[present], pd.Index(plan.panel.labels, name="series")[present], rows),
        pd.DataFrame(resamples, columns=rows),
    )


class _Scorer(ABC):
    """Scores groups of origins within each unit, which is a series or, if `pooled`, all of them."""

    def __init__(self, forecasts: Forecasts, metric: Metric, pooled: bool) -> None:
        self.forecasts, self.metric, self.pooled = forecasts, metric, pooled
        self.units = 0 * forecasts.series if pooled else forecasts.series

    @abstractmethod
    def table(self, groups: np.ndarray, units: np.ndarray, counted: np.ndarray) -> np.ndarray:
        """The scores of the `counted` origins, as (groups, units, rows)."""

    @abstractmethod
    def resamples(self, times: np.ndarray, block: int) -> np.ndarray:
        """Overall scores as (resamples, rows), given the number of each scored origin's time."""

    def overall(self, groups: np.ndarray) -> np.ndarray:
        """The scores over all series, as (groups, rows)."""
        return self.combined(self.table(groups, self.units, self.forecasts.scored))

    def combined(self, table: np.ndarray) -> np.ndarray:
        """The weighted mean over the units, which are on the second axis."""
        return np.nanmean(table * self._weights[:, None], axis=1)

    @cached_property
    def by_series(self) -> np.ndarray:
        """The scores as (series, rows)."""
        series = self.forecasts.series
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return self.table(0 * series, series, self.forecasts.scored_in_series)[0]

    @cached_property
    def _weights(self) -> np.ndarray:
        """For errors in the target's units, weights that bring every series' error to the same size.

        That size is taken from the model with and without prompts, so that neither is favoured. A series that stays
        constant has no size, and is left out.
        """
        forecasts, alike = self.forecasts, np.ones(self.units.max() + 1)
        if len(alike) == 1 or not self.metric.in_units or self.metric.best != LOWEST:
            return alike
        errors = pd.DataFrame(self.by_series, columns=list(forecasts.points))[["updated", "without_prompts"]]
        actuals, series = forecasts.actuals[forecasts.scored], forecasts.series[forecasts.scored]
        steps = pd.DataFrame(actuals.reshape(-1, actuals.shape[2])).groupby(series.repeat(actuals.shape[1]))
        sizes = errors.mean(axis=1)
        sizes = sizes.where(
            (sizes > 0) & (steps.max() > steps.min()).any(axis=1).reindex(sizes.index, fill_value=False)
        )
        return (sizes.mean() / sizes).to_numpy() if sizes.notna().any() else alike


class _MeanScorer(_Scorer):
    metric: MeanMetric

    def table(self, groups: np.ndarray, units: np.ndarray, counted: np.ndarray) -> np.ndarray:
        return np.stack([self._finished(self._grouped(sums, groups, units, counted)) for sums in self._sums], axis=-1)

    def resamples(self, times: np.ndarray, block: int) -> np.ndarray:
        by_time = (self._grouped(sums, times, self.units, self.forecasts.scored) for sums in self._sums)
        drawn = (self._finished(bootstrap.resampled_sums(sums, block)) for sums in by_time)
        return np.hstack([self.combined(one[..., None]) for one in drawn])

    @cached_property
    def _sums(self) -> list[np.ndarray]:
        """For each row, the count of scored steps and the sums of the terms, as (origins, components, 1 + terms)."""
        found = []
        for row in self.forecasts.points:
            terms = np.stack(self.metric.terms(self.forecasts.values(row)), axis=-1) / self._scales
            real = np.isfinite(terms).all(axis=-1, keepdims=True) & ~np.isnan(self.forecasts.actuals)[..., None]
            sums = np.concatenate([real.sum(axis=1), terms.sum(axis=1, where=real)], axis=-1)
            found.append(sums.sum(axis=1, keepdims=True) if self.pooled else sums)
        return found

    @cached_property
    def _scales(self) -> np.ndarray | float:
        if not self.metric.scaled:
            return 1.0
        naive = (Values(own[1:], own[:-1], own[:0], ()) for own in self.forecasts.plan.insample)
        scales = np.array([np.nanmean(np.stack(self.metric.terms(one), axis=-1), axis=0) for one in naive])
        return scales[self.forecasts.series, None]

    @staticmethod
    def _grouped(sums: np.ndarray, groups: np.ndarray, units: np.ndarray, counted: np.ndarray) -> np.ndarray:
        shape, origins = (groups.max() + 1, units.max() + 1), np.flatnonzero(counted)
        cells = np.ravel_multi_index((groups[origins], units[origins]), shape)
        members = csr_array((np.ones(len(origins)), (cells, origins)), (shape[0] * shape[1], len(sums)))
        return (members @ sums.reshape(len(sums), -1)).reshape(*shape, *sums.shape[1:])

    def _finished(self, sums: np.ndarray) -> np.ndarray:
        """As in Darts, a series' score is the mean over its components."""
        return np.nanmean(self.metric.finish(*np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0)), axis=-1)


class _FunctionScorer(_Scorer):
    metric: FunctionMetric

    def table(self, groups: np.ndarray, units: np.ndarray, counted: np.ndarray) -> np.ndarray:
        forecasts = self.forecasts
        table = np.full((groups.max() + 1, units.max() + 1, len(forecasts.points)), np.nan)
        for (group, unit), origins in pd.Series(range(len(groups)))[counted].groupby([groups[counted], units[counted]]):
            table[group, unit] = [self._score(row, origins.to_numpy()) for row in forecasts.points]
        return table

    def resamples(self, times: np.ndarray, block: int) -> np.ndarray:
        def overall(kept: np.ndarray) -> np.ndarray:
            return self.combined(self.table(0 * times, self.units, self.forecasts.scored & kept))[0]

        return bootstrap.jackknife(overall, times, block)

    def _score(self, row: str, origins: np.ndarray) -> float:
        values, plan, series = self.forecasts.values(row), self.forecasts.plan, self.forecasts.series[origins[0]]
        real = ~np.isnan(values.actual[origins]).all(axis=2)
        actual, forecast, quantiles = (one[origins][real] for one in (values.actual, values.forecast, values.quantiles))
        if np.isnan(quantiles if self.metric.needs_quantiles else forecast).any():
            return np.nan
        own = Values(actual, forecast, quantiles, values.levels)
        return self.metric.score(own, plan.panel.series[series].components, plan.insample[series])
