"""What the plots of the forecaster and of a comparison share, and those of the forecaster."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter


def contributions(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Stacked bars of a table with a row for each period and a column for each kind, and a dot for their sum."""
    ax, times = titled(ax, "What each kind of prompt contributes"), table.index.to_numpy()
    ax.use_sticky_edges = False
    width = 0.8 * np.diff(times).min() if len(times) > 1 else 0.8
    for part in (table.clip(lower=0), table.clip(upper=0)):
        for number, (kind, bottom) in enumerate((part.cumsum(axis=1) - part).items()):
            label = None if len(ax.containers) >= table.shape[1] else kind
            ax.bar(times, part[kind], width, bottom, color=f"C{number}", label=label)
    ax.plot(times, table.sum(axis=1), "o", color="black", markersize=4, label="all")
    ax.axhline(0, color="0.4", linewidth=0.8)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("Change in the base's squared error")
    ax.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return with_time_axis(ax, table.index)


def health(table: pd.DataFrame, flagged: np.ndarray) -> Figure:
    """Four figures of a table with a row for each period. The `flagged` periods are marked."""
    figure = Figure((8.4, 5), layout="constrained")
    panels = {
        "wape": ("Error (WAPE)", 0),
        "bias": ("Bias", 0),
        "coverage": ("Inside the 80% interval", 0.8),
        "gain": ("Squared error removed by the prompts", 0),
    }
    for ax, (column, (title, line)) in zip(figure.subplots(2, 2, sharex=True).flat, panels.items(), strict=True):
        titled(ax, title).axhline(line, color="0.6", linewidth=0.8)
        ax.plot(table[column], "o-", markersize=4)
        marks = ax.plot(table[column][table.index.isin(flagged)], "X", color="C3", markersize=8)
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        with_time_axis(ax, table.index).spines[["top", "right"]].set_visible(False)
    if len(flagged):
        figure.legend(marks, ["A period with a finding"], loc="outside lower center", frameon=False)
    return figure


def titled(ax: Axes | None, title: str) -> Axes:
    """`ax` or, for None, a new figure's, with this title."""
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set_title(title, loc="left")
    return ax


def with_time_axis(ax: Axes, times: pd.Index) -> Axes:
    """`ax`, with few and short labels for these dates or integers."""
    if isinstance(times, pd.DatetimeIndex):
        ax.xaxis.set_major_locator(AutoDateLocator(minticks=3, maxticks=7))
        formatter = ConciseDateFormatter(ax.xaxis.get_major_locator())
        # Days name their own month: the corner would name that of the last tick.
        formatter.formats[2], formatter.zero_formats[2], formatter.offset_formats[2] = "%d %b", "%d %b", ""
        ax.xaxis.set_major_formatter(formatter)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax
