"""What a comparison gives back, and how it shows itself."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg import wording
from darts_tdg.evaluation import plots, report
from darts_tdg.evaluation.forecasts import Forecasts
from darts_tdg.evaluation.metrics import Metric
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.evaluation.scores import Scores, overview, score
from darts_tdg.evaluation.verdict import Verdict
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import on_wall_clock

FORECASTS_SHOWN = 5


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """What `compare` found.

    Attributes
    ----------
    verdict, best
        The finding, whose first sentence names the best choice, and the name of that row. That is the row with the
        best score, or a simpler one that is within 0.5% of it and not clearly worse. It is "constant" unless that is
        clearly beaten. "generic_only" and "last_prompt" are never chosen, and "left_alone" only if it clearly beats
        "updated". The verdict says "Prompts help here" only if "updated" beats "without_prompts" by more than 0.5%, and
        clearly beats both that and "constant". A lead is clear if its interval excludes zero.
    overall
        For each row: the first metric; its `ratio` to the row "without_prompts"; the `difference` by which it is worse
        than the row "updated", with the `low` and `high` ends of a 95% interval; the other metrics; `fits` and
        `fit_seconds`, the first fit included; and `forecast_share`, the share of origins at which it gave a forecast.
        The cost of "without_prompts" is that of the base alone.

        The intervals come from a circular block bootstrap over origin times or, for a metric that is a function, from a
        jackknife over up to ten blocks. A block spans at least two horizons, and up to seven seasons. With fewer than
        four blocks there are no intervals.
    by_period, by_series
        The first metric of each row, by the start of the period and by the name of the series.
    scores
        For the name of each metric, its own `overall`, `by_period` and `by_series`.
    fits
        A line for each fit and update: the `row`, the `kind`, the `time` from which it serves, the `first` and `last`
        time of the data that it was given, and its cost in `fits` and `seconds`. Times are local.
    origins
        The `series`, `time` and `period` of every origin, and whether it was `scored`. An origin counts for all
        rows or for none.
    actuals, forecasts
        Arrays of the shape (origins, horizon, components); `forecasts` has one for each row.
    quantiles, levels
        For each row that has them, such an array with one more axis, for the quantiles at `levels`.
    prompts
        For each period, the part of the updated model's prompt that changes with time.
    metric, pooled, plan, model
        The name of the first metric, whether errors were pooled over series, the data and origins of the backtest, and
        the model after its last update.
    """

    verdict: str
    best: str
    overall: pd.DataFrame
    by_period: pd.DataFrame
    by_series: pd.DataFrame
    scores: dict[str, Scores]
    fits: pd.DataFrame
    origins: pd.DataFrame
    actuals: np.ndarray
    forecasts: dict[str, np.ndarray]
    quantiles: dict[str, np.ndarray]
    levels: tuple[float, ...]
    prompts: pd.DataFrame
    metric: str
    pooled: bool
    plan: BacktestPlan
    model: TemporalPromptForecaster

    @classmethod
    def of(
        cls,
        forecasts: Forecasts,
        fits: pd.DataFrame,
        model: TemporalPromptForecaster,
        metrics: Sequence[Metric],
        pooled: bool,
    ) -> Self:
        """Score a backtest.

        Parameters
        ----------
        forecasts, fits, model
            What `ComparisonRunner.run` gave.
        metrics, pooled
            What to score, of which the first decides the verdict, and whether to pool the errors of all series.
        """
        forecasts.check()
        scores = [score(forecasts, one, pooled, resample=one is metrics[0]) for one in metrics]
        overall = overview(scores, fits).assign(forecast_share=forecasts.given.mean())
        first, plan, verdict = scores[0], forecasts.plan, Verdict.of(scores[0])
        origins = {"series": plan.names, "time": plan.origins["time"], "period": plan.period_starts}
        prompts, periods = model.state.prompts or model.state.mixed, plan.calendar.index.to_numpy()
        vectors = np.zeros((len(periods), 1)) if prompts is None else prompts.vectors(periods)
        return cls(
            verdict=str(verdict),
            best=verdict.best,
            overall=overall,
            by_period=first.by_period,
            by_series=first.by_series,
            scores={one.metric.name: one for one in scores},
            fits=fits,
            origins=pd.DataFrame(origins | {"scored": forecasts.scored}),
            actuals=forecasts.actuals,
            forecasts=forecasts.points,
            quantiles=forecasts.quantiles,
            levels=forecasts.levels,
            prompts=pd.DataFrame(vectors, index=plan.calendar).iloc[1:],  # nothing is forecast for the first period
            metric=first.metric.name,
            pooled=pooled,
            plan=plan,
            model=model,
        )

    def to_html(self, path: str | os.PathLike, title: str | None = None, notes: Sequence[str] = ()) -> None:
        """Write the report: one page with the verdict, the tables and the plots, which needs no other file.

        It runs no script. It has all metrics, the first metric by period and for the first 200 series, the last
        forecasts of up to four targets, the prompts' contributions and path, every fit's dates, and what was skipped.

        Parameters
        ----------
        path
            The file, which is replaced in one step.
        title
            The line above the verdict. By default, the target's columns.
        notes
            What was skipped before the comparison, such as the `notes` of `read_table`.
        """
        report.write(self, path, title, notes)

    def plot_errors(self, ax: Axes | None = None) -> Axes:
        """Plot each row's first metric in each period. An error is shown relative to the base without prompts.

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        return plots.errors(self.by_period, self.scores[self.metric].metric, ax)

    def plot_forecasts(self, series: str | int = 0, component: int = 0, ax: Axes | None = None) -> Axes:
        """Plot the last forecasts that do not overlap, laid end to end, against the actual values.

        A band spans the updated model's outermost quantiles, if it has any.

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
        band = self.quantiles["updated"][rows, :, component][..., [0, -1]] if "updated" in self.quantiles else None
        lines = {name: array[rows, :, component] for name, array in shown.items()}
        return plots.forecasts(times, lines, band, self.levels[-1] - self.levels[0], ax)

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
        first, last = (str(time).removesuffix(" 00:00:00") for time in self.fits[["first", "last"]].iloc[0])
        updates = self.fits["time"][(self.fits["row"] == "updated") & (self.fits["kind"] == "update")].astype(str)
        when = f" and updated at {', '.join(updates if len(updates) < 7 else [*updates[:2], '...', *updates[-1:]])}"
        weighing = "Large series weigh most." if self.pooled else "Each series counts alike."
        lines = [
            f"{self.origins['scored'].sum():,} of {len(self.origins):,} origins were scored."
            + f" {weighing}" * (len(self.by_series) > 1),
            f"The model was fitted on {first} to {last}{when * (len(updates) > 0)}.",
        ]
        return "\n\n".join([self.verdict, self.overall.to_string(float_format="{:.4g}".format), "\n".join(lines)])
