"""Every loss as weighted least squares, so that one kind of head and one mix serve classes, means and medians."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from darts_tdg.prompting.sums import moments, ridge

MAX_LOGIT_STEP = 4  # a confident mistake has no curvature, and would ask for an endless Newton step
SMOOTH_ERRORS = 0.3  # of the usual error: below that, the absolute error counts as squared
OUTLYING_ERRORS = 10  # times the usual error: above that, the squared error counts as absolute
LEAST_UNIT = 0.1  # of the target's spread, since a base that makes no error so far may make some later


@dataclass(frozen=True)
class Loss:
    """A loss by its `name`. For a regression, `unit` is the base's usual error."""

    name: str
    unit: float = 1.0

    @classmethod
    def of(cls, name: str, outputs: np.ndarray, y: np.ndarray) -> Self:
        """The loss for a base with these outputs."""
        if name == "log_loss":
            return cls(name)
        size = np.linalg.norm(outputs[:, 0] - y, power := 1 + (name == "squared_error")) / len(y) ** (1 / power)
        return cls(name, float(np.clip(size, LEAST_UNIT, 1)))

    def approximated(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Errors, and a weight for each row, whose weighted squares have the slope of the loss at `outputs`."""
        if self.name == "log_loss":
            shares = softmax(outputs, axis=1)
            slopes = (y[:, None] == np.arange(shares.shape[1])) - shares
            curvatures = np.minimum(1 - np.square(shares).sum(axis=1), 0.5)
            weights = np.maximum(curvatures, np.abs(slopes).max(axis=1) / MAX_LOGIT_STEP) + 1e-6
            return slopes / weights[:, None], weights
        errors = y[:, None] - outputs
        sizes = np.abs(errors[:, 0]) / self.unit
        if self.name == "absolute_error":
            return errors, 1 / np.maximum(sizes, SMOOTH_ERRORS)
        return errors, 1 / np.maximum(sizes / OUTLYING_ERRORS, 1)

    def moments_near_optimum(
        self, rows: "Rows", start: np.ndarray, penalty: float, earlier: np.ndarray, steps: int
    ) -> np.ndarray:
        """The moments of `rows` plus `earlier` ones, taken near the head that fits both best.

        That head is found by so many `steps` of reweighted least squares, and is pulled towards `start`.
        """
        sums = earlier
        for _ in range(steps):
            head = start + ridge(sums, penalty, start) if sums.any() else start
            corrections = rows.inputs @ head.astype(np.float32)
            errors, weights = self.approximated(rows.outputs + corrections, rows.y)
            wanted, weights = (errors + corrections).astype(np.float32), (weights * rows.weights).astype(np.float32)
            sums = earlier + moments(rows.inputs, wanted, weights)
        return sums


@dataclass(frozen=True)
class Rows:
    """Labelled rows as a head sees them: its `inputs`, and the `outputs` that it corrects."""

    inputs: np.ndarray
    outputs: np.ndarray
    y: np.ndarray
    weights: np.ndarray
