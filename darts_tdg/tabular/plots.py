"""Pictures of domains and their decision boundaries."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from darts_tdg.tabular.dda.networks import logits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PANELS = 12
MAX_POINTS = 1000
GRID = 150


def plot_features(
    panels: dict[str, tuple[np.ndarray, np.ndarray]], classes: np.ndarray, heads: list[np.ndarray]
) -> "Figure":
    """One panel of labelled features for each title, on the same axes. Two features get their head's regions."""
    everything = np.concatenate([z for z, _ in panels.values()])
    flat = everything.shape[1] == 2
    basis = np.eye(2) if flat else _discriminant_directions(everything, heads[1])
    figure, axes = _figure(len(panels), shared=True)
    for axis, (title, (z, y)), head in zip(axes, panels.items(), heads, strict=False):
        if flat:
            _regions(axis, everything, partial(_best_class, head), len(classes))
        _points(axis, z @ basis, y, classes, title)
    figure.supxlabel("Feature 1" if flat else "The direction that best parts the classes", fontsize="medium")
    figure.supylabel("Feature 2" if flat else "The next direction", fontsize="medium")
    return _with_legend(figure, axes[0])


def plot_regions(
    table: pd.DataFrame,
    y: np.ndarray,
    periods: np.ndarray,
    labels: pd.Series,
    classes: np.ndarray,
    predict: Callable[[int, np.ndarray], np.ndarray],
) -> "Figure":
    """One panel for each domain, with its rows on the classes that `predict` gives there."""
    shown, points = np.unique(periods)[-MAX_PANELS:], table.to_numpy(float, na_value=np.nan)
    figure, axes = _figure(len(shown), shared=False)
    for axis, period in zip(axes, shown, strict=True):
        own = periods == period
        _regions(axis, points[own], partial(predict, period), len(classes))
        _points(axis, points[own], y[own], classes, f"Domain {labels[own].min()}".removesuffix(" 00:00:00"))
    for label, name in zip((figure.supxlabel, figure.supylabel), table.columns, strict=True):
        label(name if isinstance(name, str) else f"Column {name}", fontsize="medium", parse_math=False)
    return _with_legend(figure, axes[0])


def _best_class(head: np.ndarray, points: np.ndarray) -> np.ndarray:
    return logits(points, head).argmax(axis=1)


def _discriminant_directions(z: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The main directions of the head; for two classes, its one direction and the widest one besides."""
    weights = head[:-1] - head[:-1].mean(axis=1, keepdims=True)
    directions = np.linalg.svd(weights, full_matrices=False)[0][:, : min(head.shape[1] - 1, 2)]
    if directions.shape[1] == 2:
        return directions
    rest = PCA(1).fit(z - z @ directions @ directions.T).components_.T if len(directions) > 1 else 0 * directions
    return np.hstack([directions, rest])


def _figure(count: int, shared: bool) -> tuple["Figure", list[Any]]:
    import matplotlib.pyplot as plt

    columns = min(count, 4)
    rows = math.ceil(count / columns)
    size = (3.2 * columns + 1.2, 3.1 * rows + 0.3)
    figure, grid = plt.subplots(rows, columns, figsize=size, sharex=shared, sharey=shared, squeeze=False)
    figure.set_layout_engine("constrained")
    for unused in grid.ravel()[count:]:
        unused.remove()
    return figure, list(grid.ravel()[:count])


def _regions(axis: Any, points: np.ndarray, classify: Callable[[np.ndarray], np.ndarray], n_classes: int) -> None:
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, 0.05 * (high - low), 0.5)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, GRID).T)
    found = classify(np.column_stack([across.ravel(), up.ravel()])).reshape(across.shape)
    for number in range(n_classes):
        axis.contourf(across, up, found == number, levels=[0.5, 1.5], colors=[f"C{number}"], alpha=0.15)


def _points(axis: Any, points: np.ndarray, y: np.ndarray, classes: np.ndarray, title: str) -> None:
    step = math.ceil(len(y) / MAX_POINTS)
    for number, name in enumerate(classes):
        axis.scatter(*points[::step][y[::step] == name].T, s=8, color=f"C{number}", label=f" {name}")
    axis.set_title(title, fontsize="medium", parse_math=False)


def _with_legend(figure: "Figure", axis: Any) -> "Figure":
    handles, names = axis.get_legend_handles_labels()
    if len(names) <= 10:  # the colours repeat after that
        for text in figure.legend(handles, names, loc="outside right upper", title="Class").get_texts():
            text.set_parse_math(False)
    return figure
