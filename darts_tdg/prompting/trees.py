"""Boosted trees, trained by scikit-learn and kept as arrays, which every later version can read."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

DEPTH = 6
CHUNK = 512  # rows, so that their places in all trees stay in the processor's cache


@dataclass(frozen=True)
class Trees:
    """Full binary trees, one in each row. The node i has the children 2i and 2i + 1, and the root is 1."""

    features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray

    @classmethod
    def fit(cls, inputs: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """Fit the median, which outliers and breaks do not move."""
        sizes = {"max_iter": int(np.clip(len(labels) // 100, 10, 120)), "max_depth": DEPTH, "min_samples_leaf": 50}
        model = HistGradientBoostingRegressor(
            "absolute_error", learning_rate=0.12, max_features=0.5, early_stopping=False, random_state=0, **sizes
        )
        return cls.of(model.fit(inputs, labels, None if np.ptp(weights) == 0 else weights))

    @classmethod
    def of(cls, model: Any, output: int = 0) -> Self:
        """The trees of a fitted model for one `output`. A leaf above the last level is handed down to that."""
        tables = []
        for tree in (trees[output] for trees in model._predictors):
            levels = [tree.nodes[:1]]
            for _ in range(DEPTH):
                children = tree.nodes[np.column_stack([levels[-1]["left"], levels[-1]["right"]]).ravel()]
                levels.append(np.where((parents := levels[-1].repeat(2))["is_leaf"], parents, children))
            tables.append(np.concatenate([levels[0], *levels]))
        splits, leaves = np.split(np.array(tables), 2, axis=1)
        values = leaves["value"] + model._baseline_prediction[0, output] / len(tables)
        return cls(splits["feature_idx"].astype(np.int32), splits["num_threshold"].copy(), values.astype(np.float32))

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """The sum of all trees for each row along the last axis."""
        rows, starts = inputs.reshape(-1, inputs.shape[-1]), np.arange(len(self.leaves))[:, None] << DEPTH
        sums = []
        for chunk in np.split(rows, range(CHUNK, len(rows), CHUNK)):
            nodes, offsets = np.ones((len(starts), len(chunk)), np.intp), np.arange(len(chunk)) * chunk.shape[1]
            for _ in range(DEPTH):
                places = nodes + starts
                nodes += nodes + (chunk.take(self.features.take(places) + offsets) > self.thresholds.take(places))
            sums.append(self.leaves.take(nodes + (starts - 2**DEPTH)).sum(axis=0, dtype=np.float64))
        return np.concatenate(sums, dtype=np.float32).reshape(inputs.shape[:-1])
