"""The report of a comparison of forecasts."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import pandas as pd

from darts_tdg.evaluation import page, plots
from darts_tdg.evaluation.verdict import Terms
from darts_tdg.periods import on_wall_clock

if TYPE_CHECKING:
    from darts_tdg.evaluation.result import Comparison

LABELS = {
    "updated": "Prompts, updated each period",
    "left_alone": "Prompts, never updated",
    "generic_only": "One prompt for all periods",
    "last_prompt": "The last period's prompt",
    "without_prompts": "No prompts",
    "base": "The same network, trained once",
    "fine_tuned": "Fine-tuned each period",
    "retrained": "Retrained each period",
    "seasonal_naive": "The value a season earlier",
    "linear": "Linear regression on lags",
    "trees": "Boosted trees, trained once",
    "constant": "A constant",
}
FORECAST_PLOTS = 4
SERIES_LISTED = 200


def write(result: "Comparison", path: str | os.PathLike, title: str | None, notes: Sequence[str]) -> None:
    """Write the page for a result, under a `title` and with `notes` on the data."""
    plan, tz = result.plan, result.plan.timeline.tz
    series = dict(zip(plan.panel.labels, plan.panel.series, strict=True))
    names = {name: name if isinstance(name, str) else f"Series {name}" for name in series}
    columns = plan.panel.series[0].components
    shown = islice(product(result.by_series.dropna(how="all").index, range(len(columns))), FORECAST_PLOTS)
    first, last = (on_wall_clock(time, tz) for time in result.origins["time"].agg(["min", "max"]))
    by_series = result.by_series.head(SERIES_LISTED if len(series) > 1 else 0).rename(index=names.__getitem__)
    page.write(
        path,
        "report.html",
        result,
        Terms(),
        LABELS,
        title=title or ", ".join(map(str, columns[:FORECAST_PLOTS])),
        pooled=result.pooled,
        gap=plan.shift,
        horizon=plan.horizon,
        scored=int(result.origins["scored"].sum()),
        span=pd.Index([first, last]).astype(str).tolist(),
        tz=tz,
        by_series=by_series,
        series_count=len(result.by_series),
        forecasts=[
            (
                ": ".join([names[name]] * (len(series) > 1) + [series[name].components[component]]),
                page.plot(partial(result.plot_forecasts, name, component)),
            )
            for name, component in shown
        ],
        prompt_path=page.plot(result.plot_prompt_path) if plots.moves(result.prompts) else None,
        contributions=None if result.model.contributions().empty else page.plot(result.model.plot_contributions),
        notes=[*notes, *_skipped(result, names)],
        summary=[line.split(":", 1) for line in result.model.summary().splitlines()],
    )


def _skipped(result: "Comparison", names: dict[Any, str]) -> list[str]:
    report, origins = result.model.report_, result.origins
    counts = {
        "training windows had nothing real to read or to forecast": report.skipped_windows,
        "periods had no data": report.empty_periods,
        "origins are not in the overall scores, for lack of a real value or of some row's forecast": (
            ~origins["scored"]
        ).sum(),
    }
    lines = [f"{count:,} {what}." for what, count in counts.items() if count]
    if missing := sum(report.missing.values()):
        lines.append(f"{missing:,} missing values were filled from the past as inputs, and never learned or scored.")
    scored = result.by_series.dropna(how="all").index
    if unscored := [shown for name, shown in names.items() if name not in scored]:
        listed = ", ".join(unscored[:SERIES_LISTED]) + ", ..." * (len(unscored) > SERIES_LISTED)
        lines.append(f"No forecast was scored for {len(unscored):,} series: {listed}.")
    return lines
