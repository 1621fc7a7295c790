"""Pictures of domains and their decision boundaries."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_POINTS = 1000
GRID = 150
# A title, points in the plane, their classes, and perhaps a function that gives the class number of any points.
Subplot = tuple[str, np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray] | None]


def plot_classes(subplots: list[Subplot], classes: np.ndarray, axis_labels: list[str], shared: bool) -> "Figure":
    """Scatter plots by class, over the decision regions where there are any. If `shared`, all have the same axes."""
    import matplotlib.pyplot as plt

    columns = min(len(subplots), 4)
    rows = math.ceil(len(subplots) / columns)
    size = (3.2 * columns + 1.2, 3.1 * rows + 0.3)
    figure, grid = plt.subplots(rows, columns, figsize=size, sharex=shared, sharey=shared, squeeze=False)
    figure.set_layout_engine("constrained")
    for unused in grid.ravel()[len(subplots) :]:
        unused.remove()
    all_points = np.concatenate([points for _, points, _, _ in subplots])
    for axis, (title, points, y, classify) in zip(grid.flat, subplots, strict=False):
        if classify is not None:
            _draw_regions(axis, all_points if shared else points, classify, len(classes))
        step = math.ceil(len(y) / MAX_POINTS)
        for number, name in enumerate(classes):
            axis.scatter(*points[::step][y[::step] == name].T, s=8, color=f"C{number}", label=f" {name}")
        axis.set_title(title, fontsize="medium", parse_math=False)
    figure.supxlabel(axis_labels[0], fontsize="medium", parse_math=False)
    figure.supylabel(axis_labels[1], fontsize="medium", parse_math=False)
    if len(classes) <= 10:  # the colours repeat after that
        legend = figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", title="Class")
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _draw_regions(axis: Any, points: np.ndarray, classify: Callable[[np.ndarray], np.ndarray], n_classes: int) -> None:
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, GRID).T)
    found = classify(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    for number in range(n_classes):
        axis.contourf(across, up, found == number, levels=[0.5, 1.5], colors=[f"C{number}"], alpha=0.15)
