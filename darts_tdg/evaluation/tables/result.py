"""What a comparison of tables gives back, and how it shows itself."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg import wording
from darts_tdg.evaluation import bootstrap, page, plots
from darts_tdg.evaluation.scores import Scores, overview
from darts_tdg.evaluation.tables.metrics import Classes, TableMetric
from darts_tdg.evaluation.tables.plan import TablePlan
from darts_tdg.evaluation.tables.runner import Predictions, Walk
from darts_tdg.evaluation.verdict import Terms, Verdict

_RETRAINED = {
    "retrained": "retraining each period",
    "retrained_recent": "retraining with recency weights",
    "retrained_trees": "boosted trees retrained each period",
}


@dataclass(frozen=True, repr=False, eq=False)
class TableComparison:
    """What `compare_tables` found. A period is one domain.

    Attributes
    ----------
    verdict, best
        The finding, whose first sentence names the best choice, and the name of that row.
    overall
        For each row: the first metric; its `ratio` to the row "without_prompts"; the `difference` by which it is worse
        than the row "updated", with the `low` and `high` ends of a 95% interval; the other metrics; `fits` and
        `fit_seconds`, the first fit included; and `update_seconds`, the mean time of a later update or fit.
    by_period
        The first metric of each row in each domain.
    scores
        For the name of each metric, its own `overall` and `by_period`.
    fits
        A line for each fit and update: the `row`, the `kind`, the domain from which it serves (`time`), the `first`
        and `last` domain that it was given, and its cost in `fits` and `seconds`.
    predictions
        The `period`, the `actual` label and each row's prediction, by position in X.
    probabilities, classes
        For each row that has them, an array in the order of `predictions`, and the classes of its columns.
    notes
        What was left out or assumed.
    metric, gap, model
        The name of the first metric, the argument `gap`, and the model that predicted the last domain.
    """

    verdict: str
    best: str
    overall: pd.DataFrame
    by_period: pd.DataFrame
    scores: dict[str, Scores]
    fits: pd.DataFrame
    predictions: pd.DataFrame
    probabilities: dict[str, np.ndarray]
    classes: Classes
    notes: list[str]
    metric: str
    gap: int
    model: Any

    def to_html(self, path: str | os.PathLike, title: str | None = None, notes: Sequence[str] = ()) -> None:
        """Write the report: one page with the verdict, the tables and the plot, which needs no other file.

        Parameters
        ----------
        path
            The file, which is replaced in one step.
        title
            The line above the verdict. By default, the model's class.
        notes
            What was skipped before the comparison.
        """
        terms = _terms(self.model)
        labels = terms.elaborate | {"without_prompts": f"no {terms.method}", "constant": "a constant"}
        page.write(
            path,
            "tables/report.html",
            self,
            terms,
            {row: label.capitalize() for row, label in labels.items()},
            title=title or type(self.model).__name__,
            test=self._test(),
            notes=[*notes, *self.notes],
            summary=self.model.summary(),
        )

    def plot_errors(self, ax: Axes | None = None) -> Axes:
        """Plot each row's first metric in each domain. An error is shown relative to the row "without_prompts".

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        return plots.errors(self.by_period, self.scores[self.metric].metric, ax)

    def plot(self) -> Figure:
        """Two plots in one figure: the errors by domain, and each row's difference from "updated" with its interval."""
        figure, (left, right) = plots.pair()
        self.plot_errors(left)
        plots.differences(self.overall, self.scores[self.metric].metric, right)
        return figure

    def _test(self) -> str:
        names = self.by_period.index.astype(str)
        late = f" Labels arrived {wording.count(self.gap, 'period')} late." * (self.gap > 0)
        span = f"{len(names)} periods, from {names[0]} to {names[-1]}" if len(names) > 1 else f"the period {names[0]}"
        return f"{len(self.predictions):,} rows were predicted, in {span}.{late}"

    def __repr__(self) -> str:
        table = self.overall.to_string(float_format="{:.4g}".format)
        return "\n\n".join([self.verdict, table, "\n".join([self._test(), *self.notes])])


def collect(
    walks: Sequence[Walk], plan: TablePlan, metrics: Sequence[TableMetric], classes: Classes, notes: list[str]
) -> TableComparison:
    """Score the walks, of which the first is the model's. The first of the `metrics` decides the verdict."""
    found = {row: _joined(parts) for walk in walks for row, parts in walk.predictions.items()}
    scores = [_score(found, plan, one, classes, resample=one is metrics[0]) for one in metrics]
    fits = pd.DataFrame([fit for walk in walks for fit in walk.fits])
    later = fits[fits["row"].duplicated()].groupby("row")["seconds"].mean()
    overall = overview(scores, fits).assign(update_seconds=later)
    verdict = Verdict.of(scores[0], _terms(walks[0].model))
    columns = {"period": plan.names[plan.numbers[plan.scored]].array, "actual": plan.y[plan.scored]}
    return TableComparison(
        verdict=str(verdict),
        best=verdict.best,
        overall=overall,
        by_period=scores[0].by_period,
        scores={one.metric.name: one for one in scores},
        fits=fits,
        predictions=pd.DataFrame(columns | {row: one.values for row, one in found.items()}, plan.scored),
        probabilities={row: one.probabilities for row, one in found.items() if one.probabilities is not None},
        classes=classes,
        notes=notes,
        metric=metrics[0].name,
        gap=plan.gap,
        model=walks[0].model,
    )


def _terms(model: Any) -> Terms:
    method = "prompts" if "method" in model.get_params() else "simulated domains"
    return Terms(method, "periods", f"{bootstrap.MIN_BLOCKS} in which the metric is defined", _RETRAINED)


def _joined(parts: Sequence[Predictions]) -> Predictions:
    values, probabilities = zip(*parts, strict=True)
    return Predictions(np.concatenate(values), None if probabilities[0] is None else np.concatenate(probabilities))


def _score(
    found: dict[str, Predictions], plan: TablePlan, metric: TableMetric, classes: Classes, resample: bool
) -> Scores:
    """The rows of a domain err together, so the resamples leave out whole domains, and neighbouring ones at once."""
    y, times, rows = plan.y[plan.scored], np.searchsorted(plan.tested, plan.numbers[plan.scored]), list(found)

    def score(kept: np.ndarray) -> np.ndarray:
        return np.array([metric.score(y[kept], one.take(kept), classes) for one in found.values()])

    periods = pd.Index(plan.names[plan.tested], name="period")
    by_period = pd.DataFrame([score(times == time) for time in range(len(periods))], periods, rows)
    enough = resample and bootstrap.suffices(by_period["updated"].count(), 1)
    resamples = pd.DataFrame(bootstrap.jackknife(score, times, 1) if enough else np.empty((0, len(rows))), columns=rows)
    return Scores(metric, pd.Series(score(times >= 0), rows), by_period, pd.DataFrame(columns=rows), resamples)
