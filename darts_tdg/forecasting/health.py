"""`Health`: how a model has done since its fit, and whether to carry on."""

import base64
import io
import os
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any, Self

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from darts_tdg import plotting, wording
from darts_tdg.files import replacing
from darts_tdg.forecasting.norms import STUCK
from darts_tdg.forecasting.prompts.scoreboard import SUMS
from darts_tdg.forecasting.state import ModelState
from darts_tdg.periods import on_wall_clock

CARRY_ON, CHECK, REFIT = "carry on", "check the data", "fit again"
HIGH_ERROR = "high error"
ERROR_RISE = 1.5  # times the worst earlier period
MIN_EARLIER = 4  # periods, to compare an error with
SERIES_LISTED = 200
REFIT_SHARE = 0.25  # of the series
_FIGURES = {
    "wape": "WAPE {:.1%}",
    "bias": "bias {:+.1%}",
    "gain": "the prompts' gain {:+.0%}",
    "coverage": "{:.0%} inside the 80% interval",
}


@dataclass(frozen=True, repr=False, eq=False)
class Health:
    """The record of the periods that updates have brought, up to the last 24.

    Attributes
    ----------
    advice
        "fit again" if over a quarter of the series have a finding in their latest period, other than being stuck.
        Else "check the data" if one is stuck, and else "carry on". A series counts if its last period is one of the
        latest two.
    by_period, by_series, table
        For each period, each series, and each pair of them, of forecasts made before their labels were learned:
        the `mae`; the `wape`, which is that over the mean size of the values; the `bias` in the same unit, positive for
        forecasts that were too high; the `coverage` of the 80% interval; and the `gain`, the share of the base's
        squared error that the prompts removed. Only `method="auto"` keeps them, with or without `quantiles`.
        A forecast counts in the period in which its last step arrived. The figures rest on the windows that the prompts
        learn from: a sample in a large panel or with a foundation model, and none while a series seems to be in other
        units.
    findings
        A row for each `period`, `series` and `column` with a `finding`: "new level", "new shape", "stuck", "high error"
        or, for a covariate, "out of range". `latest` says whether that is the series' last period, and recent.
        Corrected values clear their findings, and a new fit starts a new record.

    Notes
    -----
    - **New level**: the median day or week of the last two weeks, or of the last four, lies outside its range in
      training by more than 1.5 of its usual changes. With a trend, the range reaches about as far again.
    - **New shape**: that day's or week's shape is twice as far from the usual one as 95% were in training, by
      Mahalanobis distance.
    - **Stuck**: a value other than zero has repeated for over twice as long as ever in training, and for over a day of
      hours or a week of days.
    - **High error**: the period's MAE is over 1.5 times that of each earlier period, of at least four.

    The first three need twelve weeks of a series in training, or 14 longer steps. So a series that came with an update
    is judged by its errors alone.
    """

    advice: str
    by_period: pd.DataFrame
    by_series: pd.DataFrame
    table: pd.DataFrame
    findings: pd.DataFrame

    @classmethod
    def of(cls, state: ModelState) -> Self:
        """That of a model.

        Parameters
        ----------
        state
            What it has learned.
        """
        sums, watched = _sums(state), state.watch.findings
        rows: list[tuple] = [
            (p, name, *found) for p, own in watched.items() for name, each in own.items() for found in each
        ]
        pairs = [(period, name) for period, own in sorted(watched.items()) for name in own]
        rows += [(*at, HIGH_ERROR) for at in _high_errors(sums) if at[1] in watched.get(at[0], ())]
        findings = pd.DataFrame(rows, columns=["period", "series", "column", "finding"]).astype({"period": int})
        last = {name: period for period, name in pairs}
        findings["latest"] = np.array([max(watched) - 1 <= period == last[name] for period, name, *_ in rows], bool)
        latest = findings[findings["latest"]]
        stuck = set(latest["series"][latest["finding"] == STUCK])
        drifted = len(set(latest["series"]) - stuck) > REFIT_SHARE * len(state.names.labels)

        timeline = state.timeline
        starts = {period: on_wall_clock(timeline.period_start(period), timeline.tz) for period in watched}
        index = pd.MultiIndex.from_tuples(pairs, names=["period", "series"])
        table = sums.groupby(["period", "series"], sort=False)[list(SUMS)].sum(min_count=1).reindex(index)
        table = table.rename(index=starts, level="period")
        totals = (table.groupby(level, sort=False).sum(min_count=1) for level in ("period", "series"))
        findings = findings.sort_values("period", kind="stable", ignore_index=True)
        findings["period"] = findings["period"].map(starts)
        advice = REFIT if drifted else CHECK if stuck else CARRY_ON
        by_period, by_series = map(_figures, totals)
        return cls(advice, by_period, by_series, _figures(table), findings)

    @property
    def verdict(self) -> str:
        """The advice in one line, with the latest period's figures and findings."""
        if self.by_period.empty:
            return "Carry on: no update has tested the model yet."
        period, last, parts = self.by_period.index[-1], self.by_period.iloc[-1], []
        if not np.isnan(last["wape"]):
            figures = (form.format(last[name]) for name, form in _FIGURES.items() if not np.isnan(last[name]))
            parts.append(f"from {pd.Index([period]).astype(str)[0]}, {', '.join(figures)}")
        for finding, own in self.findings[self.findings["latest"]].groupby("finding"):
            named = own["series"].unique() if len(self.by_series) > 1 or own["series"].iloc[0] != 0 else []
            columns = wording.names(own["column"].unique(), 3)
            parts.append(f"{finding}: {columns}{f' of {wording.names(named, 3)}' * bool(len(named))}")
        return f"{self.advice.capitalize()}: {'; '.join(parts) or 'nothing is unusual in the new data'}."

    def to_dict(self) -> dict[str, Any]:
        """Everything as plain values, ready for JSON. Times are text, and a figure that is not known is None."""
        tables = {name: getattr(self, name).reset_index() for name in ("by_period", "by_series", "table")}
        plain: dict[str, Any] = {"advice": self.advice, "verdict": self.verdict}
        for name, table in (tables | {"findings": self.findings}).items():
            table = table.astype({"period": str} if "period" in table else {}).astype(object)
            plain[name] = table.where(table.notna(), None).to_dict("records")
        return plain

    def plot(self) -> Figure:
        """The error, the bias, the coverage and the gain by period, with the periods that have findings marked."""
        if self.by_period.empty:
            raise ValueError("There is nothing to plot until the model has been updated.")
        return plotting.health(self.by_period, self.findings["period"].unique())

    def to_html(self, path: str | os.PathLike, title: str = "Model health") -> None:
        """Write one page with the verdict, the plots and the tables, which needs no other file.

        Parameters
        ----------
        path, title
            The file, which is replaced in one step, and the line above the verdict.
        """
        image = io.BytesIO()
        if len(self.by_period):
            self.plot().savefig(image, format="svg", metadata={"Date": None})
        page = jinja2.Template(files(__package__).joinpath("health.html").read_text("utf-8"), autoescape=True)
        worst = self.by_series.sort_values("wape", ascending=False).head(SERIES_LISTED)
        shown = replace(self, by_series=worst, table=self.table[:0], findings=self.findings[::-1].head(SERIES_LISTED))
        text = page.render(
            shown.to_dict() | {"verdict": self.verdict}, title=title, plot=base64.b64encode(image.getvalue()).decode()
        )
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))

    def __repr__(self) -> str:
        if self.by_period.empty:
            return self.verdict
        flagged = self.findings.groupby("period")["series"].nunique().reindex(self.by_period.index, fill_value=0)
        formats: Any = dict.fromkeys(["wape", "bias", "coverage", "gain"], "{:.1%}".format) | {"mae": "{:.4g}".format}
        return f"{self.verdict}\n\n{self.by_period.assign(series_flagged=flagged).to_string(formatters=formats)}"


def _sums(state: ModelState) -> pd.DataFrame:
    """The scoreboard of every period, those of training too, with a row for each series and column."""
    mixed, columns = state.mixed, state.schema.columns["series"][0]
    tables = [pd.DataFrame(np.zeros((0, len(SUMS))), columns=SUMS).assign(period=0, series=None, column="")]
    for period, sums in sorted(mixed.scores.items()) if mixed else ():
        assert mixed is not None
        names = np.array(mixed.names, object).repeat(len(columns))[: len(sums)]
        keys = {"period": period * mixed.sampling.merged, "series": names, "column": np.resize(columns, len(sums))}
        tables.append(pd.DataFrame(sums, columns=SUMS).assign(**keys).query("weight > 0"))
    return pd.concat(tables, ignore_index=True)


def _high_errors(sums: pd.DataFrame) -> list[tuple]:
    """The periods, series and columns whose error was far above any before. A stub of a period is too noisy."""
    keys = [sums["series"], sums["column"]]
    sums = sums[sums["weight"] > sums["weight"].groupby(keys, sort=False).transform("median") / 2]
    errors = sums["absolute"] / sums["weight"]
    earlier = errors.groupby(keys, sort=False)
    worst = earlier.cummax().groupby(keys, sort=False).shift()
    high = (errors > ERROR_RISE * worst) & (earlier.cumcount() >= MIN_EARLIER)
    return list(sums[high][["period", "series", "column"]].itertuples(index=False, name=None))


def _figures(sums: pd.DataFrame) -> pd.DataFrame:
    figures = {
        "mae": sums["absolute"] / sums["weight"],
        "wape": sums["absolute"] / sums["actual"],
        "bias": -sums["error"] / sums["actual"],
        "coverage": sums["covered"] / sums["weight"],
        "gain": 1 - sums["squared"] / sums["base"],
    }
    return pd.DataFrame(figures).replace([-np.inf, np.inf], np.nan)
