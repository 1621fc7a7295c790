"""The tables of a comparison."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from darts import TimeSeries, metrics
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg.evaluation import plots
from darts_tdg.evaluation.bootstrap import block_length, resampled_means
from darts_tdg.evaluation.rows import Contest
from darts_tdg.evaluation.verdict import verdict
from darts_tdg.evaluation.walk import Walk
from darts_tdg.forecasting.defaults import season_length

# Each metric, as the error of one step and what is done to the mean of those.
_METRICS: dict[Callable, tuple[Callable, Callable]] = {
    metrics.mse: (metrics.se, np.positive),
    metrics.rmse: (metrics.se, np.sqrt),
    metrics.mae: (metrics.ae, np.positive),
    metrics.mape: (metrics.ape, np.positive),
    metrics.smape: (metrics.sape, np.positive),
}
CONFIDENCE = 0.95
FORECASTS_SHOWN = 5


def check_metric(metric: Callable) -> None:
    if metric not in _METRICS:
        raise ValueError(
            f"`metric` must be one of Darts' {[known.__name__ for known in _METRICS]}, received {metric!r}."
        )


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    verdict
        The finding, in one line.
    overall
        For each row: the metric; its `ratio` to the row "without_prompts"; its `difference` from the row
        "updated", with the `low` and `high` ends of a 95% block-bootstrap interval; `fits` and `fit_seconds`,
        the first fit included; and `coverage`, the share of the origins at which it gave a forecast.
    by_period, by_series
        The metric of each row.
    origins
        The `series`, `time` and `period` of every origin, and whether it was `scored`. An origin counts for all
        rows or for none.
    actuals, forecasts
        Arrays of the shape (origins, horizon, components); `forecasts` has one for each row.
    prompts
        For each period, the part of the updated model's prompt that changes with time.
    """

    verdict: str
    metric: str
    overall: pd.DataFrame
    by_period: pd.DataFrame
    by_series: pd.DataFrame
    origins: pd.DataFrame
    actuals: np.ndarray
    forecasts: dict[str, np.ndarray]
    prompts: pd.DataFrame
    _walk: Walk

    @classmethod
    def of(cls, contest: Contest, metric: Callable) -> Self:
        walk, rows, fitted = contest.walk, contest.rows, contest.updated._fitted
        per_step, finish = _METRICS[metric]
        covered = pd.DataFrame({name: np.isfinite(row.forecasts).all(axis=(1, 2)) for name, row in rows.items()})
        real = ~np.isnan(walk.actuals) & covered.all(axis=1).to_numpy()[:, None, None]
        steps = {name: _step_errors(per_step, walk.actuals, row.forecasts, real) for name, row in rows.items()}
        real &= np.isfinite(list(steps.values())).all(axis=0)  # a percentage of zero is undefined
        counts = pd.Series(real.sum(axis=(1, 2)))
        if not counts.any():
            raise ValueError(
                "No origin has both a real value to score and a forecast from every row. Coverage: "
                f"{covered.mean().round(2).to_dict()}."
            )
        totals = pd.DataFrame({name: errors.sum(axis=(1, 2), where=real) for name, errors in steps.items()})
        starts = {period: fitted.timeline.period_start(period) for period in walk.origins["period"].unique().tolist()}
        origins = walk.origins.drop(columns="position").assign(
            period=walk.origins["period"].map(starts), scored=counts > 0
        )

        def table(key: str) -> pd.DataFrame:
            return finish(totals.groupby(origins[key]).sum().div(counts.groupby(origins[key]).sum(), axis=0))

        errors = finish(totals.sum() / counts.sum())
        by_time = origins["time"].where(origins["scored"])
        block = block_length(by_time.nunique(), walk.horizon, season_length(fitted.schema.freq), walk.stride)
        means = resampled_means(
            totals.groupby(by_time).sum().to_numpy(), counts.groupby(by_time).sum().to_numpy(), block
        )
        resampled = pd.DataFrame(
            np.nan if means is None else finish(means), columns=totals.columns, index=[0] if means is None else None
        )
        differences = resampled.sub(resampled["updated"], axis=0)
        overall = pd.DataFrame(
            {
                metric.__name__: errors,
                "ratio": errors / errors["without_prompts"],
                "difference": errors - errors["updated"],
                "low": differences.quantile((1 - CONFIDENCE) / 2),
                "high": differences.quantile((1 + CONFIDENCE) / 2),
                "fits": {name: row.fits for name, row in rows.items()},
                "fit_seconds": {name: row.seconds for name, row in rows.items()},
                "coverage": covered.mean(),
            },
            index=list(rows),
        )
        periods = np.arange(1, walk.origins["period"].max() + 1)
        vectors = (
            np.zeros((len(periods), 1))
            if fitted.prompts is None or not len(periods)
            else fitted.prompts.vectors(periods)
        )
        return cls(
            verdict=verdict(overall, metric.__name__),
            metric=metric.__name__,
            overall=overall,
            by_period=table("period"),
            by_series=table("series"),
            origins=origins,
            actuals=walk.actuals,
            forecasts={name: row.forecasts for name, row in rows.items()},
            prompts=pd.DataFrame(vectors, index=[fitted.timeline.period_start(period) for period in periods.tolist()]),
            _walk=walk,
        )

    def plot_errors(self, ax: Axes | None = None) -> Axes:
        """Each row's error in each period, relative to the base without prompts."""
        return plots.errors(self.by_period, self.metric, ax)

    def plot_forecasts(self, series: int = 0, component: int = 0, ax: Axes | None = None) -> Axes:
        """The last forecasts, laid end to end, against the actual values."""
        own = self.origins[self.origins["series"] == series]
        if own.empty:
            raise ValueError(f"Series {series} has no origins. Those that do: {self.by_series.index.tolist()}.")
        apart = math.ceil(self._walk.horizon / self._walk.stride)
        rows = own.index[::-apart][:FORECASTS_SHOWN]
        shown = {"actual": self.actuals} | {name: self.forecasts[name] for name in ("without_prompts", "updated")}
        values = {name: array[rows, :, component] for name, array in shown.items()}
        return plots.forecasts([self._walk.times(row) for row in rows], values, ax)

    def plot_prompt_path(self, ax: Axes | None = None) -> Axes:
        """The main directions in which the prompt moves, over time."""
        return plots.prompt_path(self.prompts, self.by_period.index[0], ax)

    def plot_prompt_similarity(self, ax: Axes | None = None) -> Axes:
        """The cosine similarity between the prompts of any two periods, as in the paper's Figure 4."""
        return plots.prompt_similarity(self.prompts, ax)

    def plot(self) -> Figure:
        """All four plots in one figure."""
        figure, axes = plots.grid()
        drawings = (self.plot_errors, self.plot_forecasts, self.plot_prompt_path, self.plot_prompt_similarity)
        for draw, ax in zip(drawings, axes, strict=True):
            draw(ax=ax)  # type: ignore[operator]
        return figure

    def __repr__(self) -> str:
        scored = f"{self.origins['scored'].sum():,} of {len(self.origins):,} origins were scored."
        return f"{self.verdict}\n\n{self.overall.to_string(float_format='{:.4g}'.format)}\n\n{scored}"


def _step_errors(per_step: Callable, actuals: np.ndarray, forecasts: np.ndarray, real: np.ndarray) -> np.ndarray:
    errors = np.zeros(real.shape)
    if real.any():
        errors[real] = per_step(TimeSeries.from_values(actuals[real]), TimeSeries.from_values(forecasts[real]))
    return errors
