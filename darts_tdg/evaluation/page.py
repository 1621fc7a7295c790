"""What the reports of all comparisons share: one HTML page that needs no other file."""

import base64
import io
import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg.evaluation import plots
from darts_tdg.evaluation.metrics import HIGHEST, LOWEST, Metric
from darts_tdg.evaluation.verdict import Terms, Verdict
from darts_tdg.files import replacing

_ABLATIONS = ["left_alone", "generic_only", "last_prompt", "base"]  # in the tables only, to keep the plot legible
_SIZES = {"wide": ((8.4, 3.3), 3), "narrow": ((3.9, 3.3), 2)}  # inches, and the legend's columns


def write(
    path: str | os.PathLike, template: str, result: Any, terms: Terms, labels: Mapping[str, str], **own: Any
) -> None:
    """Write a `template` that extends "page.html", with its `own` values. `labels` describe the result's rows."""
    scores = result.scores[result.metric]
    verdict, metric = Verdict.of(scores, terms), scores.metric
    rows = _rows(result.overall, metric, labels)
    loader = jinja2.PackageLoader(__package__, ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"figure": _figure, "percent": _percent}
    page = environment.get_template(template).render(
        headline=verdict.headline,
        finding=verdict.finding,
        method=terms.method,
        best=result.best,
        metric=metric,
        direction={LOWEST: "Lower", HIGHEST: "Higher"}.get(metric.best, f"Closer to {metric.best:.3g}"),
        in_percent=metric.best == LOWEST,
        relative=plots.is_relative(result.by_period, metric),
        metrics=[one.metric for one in result.scores.values()],
        overall=result.overall.loc[[row["name"] for row in rows]],
        fits=result.fits.astype(dict.fromkeys(["time", "first", "last"], str)).to_dict("records"),
        rows=rows,
        errors=plot(partial(plots.errors, result.by_period.drop(columns=_ABLATIONS, errors="ignore"), metric)),
        by_period=result.by_period.set_axis(result.by_period.index.astype(str)),
        **own,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _rows(overall: pd.DataFrame, metric: Metric, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    """The best first. The differences of an error are shares of that of "updated"."""
    table = overall[["difference", "low", "high", "fits", "fit_seconds"]].assign(score=overall[metric.name])
    table = table.sort_values("score", kind="stable", key=metric.loss)
    if metric.best == LOWEST:
        table[["difference", "low", "high"]] /= abs(table["score"]["updated"]) or np.nan
    side = np.select([table["low"] > 0, table["high"] < 0], ["worse", "better"], "")
    table = table.assign(name=table.index, label=[labels.get(name) for name in table.index], side=side)
    return table.astype(object).where(table.notna(), None).to_dict("records")


def plot(draw: Callable[..., Axes]) -> dict[str, str]:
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
