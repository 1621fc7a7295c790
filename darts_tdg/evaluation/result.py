"""What a comparison gives back, and how it shows itself."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg import wording
from darts_tdg.evaluation import plots, report
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.evaluation.scores import Scores
from darts_tdg.evaluation.verdict import verdict
from darts_tdg.files import replacing
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import on_wall_clock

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
        The metric of each row, by the start of the period and by the name of the series.
    origins
        The `series`, `time` and `period` of every origin, and whether it was `scored`. An origin counts for all
        rows or for none.
    actuals, forecasts
        Arrays of the shape (origins, horizon, components); `forecasts` has one for each row.
    prompts
        For each period, the part of the updated model's prompt that changes with time.
    metric, plan, model
        The name of the metric, the data and origins of the backtest, and the model after its last update.
    """

    verdict: str
    overall: pd.DataFrame
    by_period: pd.DataFrame
    by_series: pd.DataFrame
    origins: pd.DataFrame
    actuals: np.ndarray
    forecasts: dict[str, np.ndarray]
    prompts: pd.DataFrame
    metric: str
    plan: BacktestPlan
    model: TemporalPromptForecaster

    @classmethod
    def of(
        cls,
        plan: BacktestPlan,
        forecasts: dict[str, np.ndarray],
        costs: pd.DataFrame,
        model: TemporalPromptForecaster,
        metric: Callable,
    ) -> Self:
        """Score a backtest.

        Parameters
        ----------
        plan, metric
            Its origins, and Darts' metric.
        forecasts, costs, model
            What `ComparisonRunner.run` gave.
        """
        scores, timeline, name = Scores(plan, forecasts, metric), plan.timeline, metric.__name__
        errors = scores.overall()
        overall = errors.to_frame(name).assign(
            ratio=errors / errors["without_prompts"],
            difference=errors - errors["updated"],
            **scores.intervals("updated"),
            **costs,
            coverage=scores.covered.mean(),
        )
        periods = np.arange(plan.origins["period"].max() + 1)
        starts = pd.Series([on_wall_clock(timeline.period_start(period), timeline.tz) for period in periods.tolist()])
        origins = plan.origins[["series", "time"]].assign(
            series=plan.names, period=plan.origins["period"].map(starts), scored=scores.counts > 0
        )
        by_series = scores.by(plan.origins["series"]).rename(index=plan.panel.labels.__getitem__)
        prompts = model.state.prompts or model.state.mixed
        vectors = np.zeros((len(periods), 1)) if prompts is None else prompts.vectors(periods)
        path = pd.DataFrame(vectors, index=starts).iloc[1:]  # nothing is forecast for the first period
        tables = (overall, scores.by(origins["period"]), by_series, origins)
        return cls(verdict(overall, name), *tables, plan.actuals.astype(np.float64), forecasts, path, name, plan, model)

    def to_html(self, path: str | os.PathLike, title: str | None = None, notes: Sequence[str] = ()) -> None:
        """Write the report: one page with the verdict, the tables and the plots, which needs no other file.

        Parameters
        ----------
        path
            The file, which is replaced in one step.
        title
            The line above the verdict. By default, the target's columns.
        notes
            What was skipped before the comparison, such as the `notes` of `read_table`.
        """
        page = report.render(self, title, notes)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))

    def plot_errors(self, ax: Axes | None = None) -> Axes:
        """Plot each row's error in each period, relative to the base without prompts.

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        return plots.errors(self.by_period, self.metric, ax)

    def plot_forecasts(self, series: str | int = 0, component: int = 0, ax: Axes | None = None) -> Axes:
        """Plot the last forecasts that do not overlap, laid end to end, against the actual values.

        Parameters
        ----------
        series
            Its name or, if no series has that name, its position.
        component
            Its position.
        ax
            Where to draw. By default, in a new figure.
        """
        plan, labels = self.plan, self.plan.panel.labels
        own = plan.origins.index[plan.origins["series"] == (labels.index(series) if series in labels else series)]
        if own.empty:
            raise ValueError(
                f"The series {series!r} has no origins. Those that do: {wording.names(self.by_series.index)}."
            )
        rows = own[:: -math.ceil(plan.horizon / plan.stride)][:FORECASTS_SHOWN]
        shown = {"actual": self.actuals} | {name: self.forecasts[name] for name in ("without_prompts", "updated")}
        times = [on_wall_clock(pd.Index(steps), plan.timeline.tz) for steps in plan.times[rows]]
        return plots.forecasts(times, {name: array[rows, :, component] for name, array in shown.items()}, ax)

    def plot_prompt_path(self, ax: Axes | None = None) -> Axes:
        """Plot the main directions in which the prompt moves, over time.

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        return plots.prompt_path(self.prompts, self.by_period.index[0], ax)

    def plot_prompt_similarity(self, ax: Axes | None = None) -> Axes:
        """Plot the cosine similarity between the prompts of any two periods, as in the paper's Figure 4.

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        return plots.prompt_similarity(self.prompts, ax)

    def plot(self) -> Figure:
        """Four plots in one figure: errors, forecasts, the prompts' path, and their contributions or similarity."""
        figure, axes = plots.grid()
        last = self.plot_prompt_similarity if self.model.contributions().empty else self.model.plot_contributions
        drawings = (self.plot_errors, self.plot_forecasts, self.plot_prompt_path, last)
        for draw, ax in zip(drawings, axes, strict=True):
            draw(ax=ax)  # type: ignore[operator]
        return figure

    def __repr__(self) -> str:
        scored = f"{self.origins['scored'].sum():,} of {len(self.origins):,} origins were scored."
        return f"{self.verdict}\n\n{self.overall.to_string(float_format='{:.4g}'.format)}\n\n{scored}"
