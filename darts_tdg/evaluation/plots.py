"""The plots of a comparison."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pandas.api.types import is_numeric_dtype
from sklearn.metrics.pairwise import cosine_similarity

from darts_tdg.evaluation.metrics import LOWEST, Metric
from darts_tdg.plotting import titled, with_time_axis

_STYLES: dict[str, dict[str, Any]] = {
    "actual": {"color": "black", "linewidth": 1.2},
    "updated": {"color": "tab:blue", "linewidth": 2.4, "zorder": 3},
    "without_prompts": {"color": "tab:gray", "linewidth": 1.4, "linestyle": "--", "zorder": 4},
}
_COLOURS = ["tab:cyan", "tab:green", "tab:olive", "tab:brown", "tab:pink", "tab:red", "tab:orange", "tab:purple"]
_COLOURS += ["darkgreen", "gold", "navy", "tan"]


def grid() -> tuple[Figure, list[Axes]]:
    """A figure with room for four plots."""
    figure, axes = plt.subplots(2, 2, figsize=(13, 8), layout="constrained")
    return figure, list(axes.flat)


def pair() -> tuple[Figure, list[Axes]]:
    """A figure with room for a wide plot and a narrow one."""
    figure, axes = plt.subplots(1, 2, figsize=(13, 4), width_ratios=[2, 1], layout="constrained")
    return figure, list(axes)


def differences(overall: pd.DataFrame, metric: Metric, ax: Axes | None) -> Axes:
    """By how much each row is worse than "updated", with its interval. The best is at the top."""
    ax = titled(ax, "Worse than updated")
    shown = overall.drop("updated").dropna(subset="difference").sort_values("difference", ascending=False)
    ax.hlines(range(len(shown)), shown["low"], shown["high"])
    ax.plot(shown["difference"], range(len(shown)), "o")
    ax.axvline(0, color="black", linewidth=0.8, linestyle=":")
    ax.set_yticks(range(len(shown)), shown.index, parse_math=False)
    ax.set_xlabel(f"Difference in {metric.label}, with a 95% interval", parse_math=False)
    return ax


def errors(by_period: pd.DataFrame, metric: Metric, ax: Axes | None) -> Axes:
    """Each row's score in each period, and where `is_relative` as a ratio to the row "without_prompts"."""
    ax, relative = titled(ax, "Error by period"), is_relative(by_period, metric)
    shown = (by_period.div(by_period["without_prompts"], axis=0) if relative else by_period).dropna(axis=1, how="all")
    ax.set_prop_cycle(color=_COLOURS)
    if not (isinstance(shown.index, pd.DatetimeIndex) or is_numeric_dtype(shown.index)):  # the user's own names
        shown.index = shown.index.astype(str).str.replace("$", r"\$")
        ax.tick_params("x", labelrotation=30)
    lines = [ax.plot(shown[name], marker=".", **_STYLES.get(name, {"linewidth": 1.1}))[0] for name in shown]
    if relative:  # rows far off, as the naive ones often are, must not flatten the others
        ax.set_ylim(top=min(ax.get_ylim()[1], 1.25 * max(shown.median(axis=1).max(), 1)))
        ax.set_ylim(bottom=shown.min().min() - 0.05 * (ax.get_ylim()[1] - shown.min().min()))
    elif np.isfinite(metric.best):
        ax.axhline(metric.best, color="black", linewidth=0.8, linestyle=":")
    names = [f"{name} (above the plot)" if shown[name].min() > ax.get_ylim()[1] else str(name) for name in shown]
    legend = ax.legend(lines, names, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # users name their own rows
    ax.set_ylabel(metric.label + " / without_prompts" * relative, parse_math=False)
    return with_time_axis(ax, by_period.index)


def is_relative(by_period: pd.DataFrame, metric: Metric) -> bool:
    """Whether the scores are errors, and the row "without_prompts" has some to divide by."""
    return metric.best == LOWEST and bool(by_period["without_prompts"].min() > 0)


def forecasts(
    times: list[pd.Index], values: dict[str, np.ndarray], band: np.ndarray | None, share: float, ax: Axes | None
) -> Axes:
    """`values` hold a row for each forecast, whose steps are at the same row of `times`.

    So does `band`, with the two ends of an interval that should hold this `share` of the actual values.
    """
    ax = titled(ax, "Last forecasts")
    for name, rows in values.items():
        for number, (steps, row) in enumerate(zip(times, rows, strict=True)):
            marker = "." if len(row) < 4 else None
            ax.plot(steps, row, label=None if number else name, marker=marker, **_STYLES[name])
    for number, ends in enumerate(() if band is None else band):
        label = None if number else f"{share:.0%} interval"
        ax.fill_between(times[number], *ends.T, color="tab:blue", alpha=0.2, label=label)
    ax.legend(fontsize="small", ncols=3 if band is None else 2, frameon=False, loc="upper center")
    ax.margins(y=0.12 if band is None else 0.2)
    return with_time_axis(ax, times[0])


def prompt_path(prompts: pd.DataFrame, first_scored: Any, ax: Axes | None) -> Axes:
    """The principal components of the prompts over time, with the start of the test marked."""
    ax = titled(ax, "Path of the forecast prompts")
    if not _moves(prompts, ax):
        return ax
    left, sizes, _ = np.linalg.svd(prompts - prompts.mean(), full_matrices=False)
    for direction, share in enumerate((sizes**2 / (sizes**2).sum())[:3]):
        if share >= 0.01:
            label = f"direction {direction + 1} ({share:.0%})"
            ax.plot(prompts.index, left[:, direction] * sizes[direction], marker=".", label=label)
    ax.axvspan(first_scored, prompts.index[-1], color="0.92", zorder=0, label="scored periods")
    ax.legend(fontsize="small", frameon=False)
    return with_time_axis(ax, prompts.index)


def prompt_similarity(prompts: pd.DataFrame, ax: Axes | None) -> Axes:
    """The cosine similarity between the prompts of every two periods."""
    ax = titled(ax, "Cosine similarity of the prompts")
    if not _moves(prompts, ax):
        return ax
    image = ax.imshow(cosine_similarity(prompts), vmin=-1, vmax=1, cmap="RdBu_r")
    ax.figure.colorbar(image, ax=ax)
    ticks = np.unique(np.linspace(0, len(prompts) - 1, 6).round().astype(int))
    labels = prompts.index.astype(str)[ticks]
    ax.set_xticks(ticks, labels, rotation=30, ha="right")
    ax.set_yticks(ticks, labels)
    ax.grid(False)
    return ax


def moves(prompts: pd.DataFrame) -> bool:
    """Whether the prompts differ between periods."""
    return len(prompts) > 1 and bool(np.ptp(prompts.to_numpy(), axis=0).any())


def _moves(prompts: pd.DataFrame, ax: Axes) -> bool:
    if moves(prompts):
        return True
    ax.text(0.5, 0.5, "The prompt is the same in every period.", ha="center", transform=ax.transAxes)
    ax.set_axis_off()
    return False
