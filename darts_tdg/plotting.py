"""What the plots of the forecaster and of a comparison share, and the plot of the prompts' contributions."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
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
