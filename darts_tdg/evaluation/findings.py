"""The tables and the verdict of a contest."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from darts_tdg.evaluation.rows import Contest
from darts_tdg.evaluation.scores import Scores
from darts_tdg.evaluation.verdict import verdict
from darts_tdg.evaluation.walk import Walk
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import on_wall_clock

FORECASTS_SHOWN = 5


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """The attributes of a `Comparison`, which describes them."""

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
    _model: TemporalPromptForecaster  # after its last update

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
        starts = pd.Series([on_wall_clock(walk.timeline.period_start(period), walk.timeline.tz) for period in periods])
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
            _model=contest.updated,
        )

    def _last_forecasts(self, series: int, component: int) -> tuple[list[pd.Index], dict[str, np.ndarray]]:
        """The times and values of a few that do not overlap."""
        own = self.origins[self.origins["series"] == series]
        if own.empty:
            raise ValueError(f"Series {series} has no origins. Those that do: {self.by_series.index.tolist()}.")
        apart = math.ceil(self._walk.horizon / self._walk.stride)
        rows = own.index[::-apart][:FORECASTS_SHOWN]
        shown = {"actual": self.actuals} | {name: self.forecasts[name] for name in ("without_prompts", "updated")}
        values = {name: array[rows, :, component] for name, array in shown.items()}
        times = [on_wall_clock(self._walk.times(row), self._walk.timeline.tz) for row in rows]
        return times, values
