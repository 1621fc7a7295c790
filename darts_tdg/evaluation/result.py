"""What a comparison gives back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg.evaluation import plots
from darts_tdg.evaluation.rows import Contest
from darts_tdg.evaluation.scores import Scores
from darts_tdg.evaluation.verdict import verdict
from darts_tdg.evaluation.walk import Walk

FORECASTS_SHOWN = 5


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
        walk, rows = contest.walk, contest.rows
        forecasts = {name: row.forecasts for name, row in rows.items()}
        scores = Scores(walk, forecasts, metric)
        errors = scores.overall()
        overall = errors.to_frame(metric.__name__).assign(
            ratio=errors / errors["without_prompts"],
            difference=errors - errors["updated"],
            **scores.intervals("updated"),
            fits=[row.fits for row in rows.values()],
            fit_seconds=[row.seconds for row in rows.values()],
            coverage=scores.covered.mean(),
        )
        periods = range(walk.origins["period"].max() + 1)
        starts = pd.Series([walk.timeline.period_start(period) for period in periods])
        origins = walk.origins[["series", "time"]].assign(
            period=walk.origins["period"].map(starts), scored=scores.counts > 0
        )
        prompts = contest.updated._fitted.prompts
        vectors = np.zeros((len(periods), 1)) if prompts is None else prompts.vectors(np.array(periods))
        return cls(
            verdict=verdict(overall, metric.__name__),
            metric=metric.__name__,
            overall=overall,
            by_period=scores.by(origins["period"]),
            by_series=scores.by(origins["series"]),
            origins=origins,
            actuals=walk.actuals,
            forecasts=forecasts,
            prompts=pd.DataFrame(vectors, index=starts).iloc[1:],  # nothing is forecast for the first period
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
