"""Boosted trees, trained by scikit-learn and kept as arrays, which every later version can read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

DEPTH = 6
CHUNK = 4096  # rows at a time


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
        rows = inputs.reshape(-1, inputs.shape[-1])
        sums, starts = np.empty(len(rows), np.float32), np.arange(len(self.leaves), dtype=np.uint32)[:, None] << DEPTH
        for start in range(0, len(rows), CHUNK):
            leaves = self._leaves(np.ascontiguousarray(rows[start : start + CHUNK].T))
            sums[start : start + CHUNK] = self.leaves.take(leaves + starts).sum(axis=0, dtype=np.float64)
        return sums.reshape(inputs.shape[:-1])

    def _leaves(self, columns: np.ndarray) -> np.ndarray:
        """The leaf of each row in each tree, as (trees, rows).

        Every split is answered for every row, with one bit. A root's bits then choose between the answers of its two
        subtrees, for many rows in one instruction, which is several times faster than following each row down.
        """
        questions, places = self._splits
        answers = [np.packbits(columns[feature] > limits[columns.itemsize], axis=1) for feature, limits in questions]
        nodes, leaves = np.concatenate(answers).take(places, axis=0), np.zeros(1, np.uint8)
        for _ in range(DEPTH):
            root, (left, right) = nodes[0], nodes[1:].reshape(2, -1, *nodes.shape[1:])
            nodes, leaves = left ^ (root & (left ^ right)), leaves + leaves + np.unpackbits(root, 1, columns.shape[1])
        return leaves

    @cached_property
    def _splits(self) -> tuple[list[tuple[int, dict[int, np.ndarray]]], np.ndarray]:
        """Each feature with its distinct thresholds; and the place among all those of each node, as (nodes, trees)."""
        order = _preorder(1)
        pairs = np.dstack([self.features.T[order], self.thresholds.T[order]])
        distinct, places = np.unique(pairs.reshape(-1, 2), axis=0, return_inverse=True)
        features, starts = np.unique(distinct[:, 0].astype(int), return_index=True)
        questions = zip(features.tolist(), map(_by_item_size, np.split(distinct[:, 1:], starts[1:])), strict=True)
        return list(questions), places.reshape(pairs.shape[:2])


def _preorder(node: int) -> list[int]:
    """A node, then its left subtree, and then its right one."""
    return [node, *_preorder(2 * node), *_preorder(2 * node + 1)] if node < 2**DEPTH else []


def _by_item_size(limits: np.ndarray) -> dict[int, np.ndarray]:
    """For float32 and for float64. Rounding down keeps every answer as it is."""
    rounded = limits.astype(np.float32)
    return {4: np.where(rounded > limits, np.nextafter(rounded, -np.inf), rounded), 8: limits}
