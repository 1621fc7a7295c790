"""A comparison as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg.evaluation import plots
from darts_tdg.evaluation.metrics import HIGHEST, LOWEST
from darts_tdg.evaluation.verdict import Verdict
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
_ABLATIONS = ["left_alone", "generic_only", "last_prompt", "base"]  # in the tables only, to keep the plot legible
_SIZES = {"wide": ((8.4, 3.3), 3), "narrow": ((3.9, 3.3), 2)}  # inches, and the legend's columns
FORECAST_PLOTS = 4
SERIES_LISTED = 200


def render(result: "Comparison", title: str | None, notes: Sequence[str]) -> str:
    """The page for a result, under a `title` and with `notes` on the data."""
    plan, tz = result.plan, result.plan.timeline.tz
    series = dict(zip(plan.panel.labels, plan.panel.series, strict=True))
    names = {name: name if isinstance(name, str) else f"Series {name}" for name in series}
    columns = plan.panel.series[0].components
    shown = islice(product(result.by_series.dropna(how="all").index, range(len(columns))), FORECAST_PLOTS)
    scores = result.scores[result.metric]
    verdict, metric, rows = Verdict.of(scores), scores.metric, _rows(result)
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": _figure, "percent": _percent}
    page = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    first, last = (on_wall_clock(time, tz) for time in result.origins["time"].agg(["min", "max"]))
    by_series = result.by_series.head(SERIES_LISTED if len(series) > 1 else 0).rename(index=names.__getitem__)
    return page.render(
        title=title or ", ".join(map(str, columns[:FORECAST_PLOTS])),
        headline=verdict.headline,
        finding=verdict.finding,
        best=result.best,
        metric=metric,
        direction={LOWEST: "Lower", HIGHEST: "Higher"}.get(metric.best, f"Closer to {metric.best:.3g}"),
        in_percent=metric.best == LOWEST,
        relative=plots.is_relative(result.by_period, metric),
        metrics=[one.metric for one in result.scores.values()],
        overall=result.overall.loc[[row["name"] for row in rows]],
        pooled=result.pooled,
        gap=plan.shift,
        fits=result.fits.astype(dict.fromkeys(["time", "first", "last"], str)).to_dict("records"),
        horizon=plan.horizon,
        scored=int(result.origins["scored"].sum()),
        span=pd.Index([first, last]).astype(str).tolist(),
        tz=tz,
        rows=rows,
        errors=_plot(partial(plots.errors, result.by_period.drop(columns=_ABLATIONS, errors="ignore"), metric)),
        by_period=result.by_period.set_axis(result.by_period.index.astype(str)),
        by_series=by_series,
        series_count=len(result.by_series),
        forecasts=[
            (
                ": ".join([names[name]] * (len(series) > 1) + [series[name].components[component]]),
                _plot(partial(result.plot_forecasts, name, component)),
            )
            for name, component in shown
        ],
        prompt_path=_plot(result.plot_prompt_path) if plots.moves(result.prompts) else None,
        contributions=None if result.model.contributions().empty else _plot(result.model.plot_contributions),
        notes=[*notes, *_skipped(result, names)],
        summary=[line.split(":", 1) for line in result.model.summary().splitlines()],
    )


def _rows(result: "Comparison") -> list[dict[str, Any]]:
    """The best first. The differences of an error are shares of that of "updated"."""
    metric = result.scores[result.metric].metric
    table = result.overall[["difference", "low", "high", "fits", "fit_seconds"]].assign(
        score=result.overall[metric.name]
    )
    table = table.sort_values("score", kind="stable", key=metric.loss)
    if metric.best == LOWEST:
        table[["difference", "low", "high"]] /= abs(table["score"]["updated"]) or np.nan
    side = np.select([table["low"] > 0, table["high"] < 0], ["worse", "better"], "")
    table = table.assign(name=table.index, label=[LABELS.get(name) for name in table.index], side=side)
    return table.astype(object).where(table.notna(), None).to_dict("records")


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


def _plot(draw: Callable[..., Axes]) -> dict[str, str]:
    """One image for each width of screen. Users' names are left to the page, whose fonts have their letters."""
    images = {}
    for width, (size, columns) in _SIZES.items():
        figure = Figure(size, layout="constrained")
        ax = draw(ax=figure.subplots())
        ax.set_title("", loc="left")
        ax.spines[["top", "right"]].set_visible(False)
        if legend := ax.get_legend():
            texts = [text.get_text().replace("$", r"\$") for text in legend.get_texts()]
            handles: Any = legend.legend_handles
            legend.remove()
            figure.legend(handles, texts, loc="outside lower center", ncols=columns, frameon=False, fontsize="small")
        image = io.BytesIO()
        with matplotlib.rc_context({"svg.fonttype": "path", "svg.hashsalt": "report"}):
            figure.savefig(image, format="svg", metadata={"Date": None})
        images[width] = f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"
    return images


def _figure(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "\N{EN DASH}"
    return (f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:#.4g}").replace("-", "\N{MINUS SIGN}")


def _percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    return f"{share:+,.{1 if abs(share) < 1 else 0}%}".replace("-", "\N{MINUS SIGN}")
