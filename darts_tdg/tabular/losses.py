"""Every loss as weighted least squares, so that one kind of head and one mix serve classes, means and medians."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import softmax

from darts_tdg.prompting.sums import moments, ridge

MAX_LOGIT_STEP = 4  # a confident mistake has no curvature, and would ask for an endless Newton step
SMOOTH_ERRORS = 0.3  # of the usual error: below that, the absolute error counts as squared
OUTLYING_ERRORS = 10  # times the usual error: larger ones count as that large
FAR_OFF = 3  # times the usual error, for a whole batch
LEAST_UNIT = 0.1  # of the target's spread, since a base that makes no error so far may make some later


@dataclass(frozen=True)
class Loss:
    """A loss by its `name`. A regression has the base's usual error as its `unit`.

    The absolute error aims at the `quantile`.
    """

    name: str
    quantile: float = 0.5
    unit: float = 1.0

    def in_units_of(self, outputs: np.ndarray, y: np.ndarray) -> Self:
        """The loss for a base with these outputs."""
        if self.name == "log_loss":
            return self
        sizes, power = np.abs(outputs[:, 0] - y), 1 + (self.name == "squared_error")
        size = np.mean(sizes.clip(max=np.quantile(sizes, 0.995, method="lower")) ** power) ** (1 / power)
        return replace(self, unit=float(np.clip(size, LEAST_UNIT, 1)))

    def approximated(self, outputs: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Errors, and a weight for each row, whose weighted squares have the slope of the loss at `outputs`."""
        if self.name == "log_loss":
            shares = softmax(outputs, axis=1)
            slopes = (y[:, None] == np.arange(shares.shape[1])) - shares
            curvatures = np.minimum(1 - np.square(shares).sum(axis=1), 0.5)
            weights = np.maximum(curvatures, np.abs(slopes).max(axis=1) / MAX_LOGIT_STEP) + 1e-6
            return slopes / weights[:, None], weights
        errors = y - outputs[:, 0]
        # After a break all errors are large, and none is an outlier. A few rows cannot show one.
        limit = OUTLYING_ERRORS * max(float(np.median(np.r_[np.abs(errors), np.zeros(4)])), self.unit)
        errors = errors.clip(-limit, limit)
        if self.name == "squared_error":
            return errors[:, None], np.ones(len(y))
        slopes = 2 * np.where(errors > 0, self.quantile, 1 - self.quantile)
        return errors[:, None], slopes / np.maximum(np.abs(errors) / self.unit, SMOOTH_ERRORS)

    def trust(self, errors: np.ndarray) -> float:
        """A weight for rows with these errors, so that one domain far off does not outweigh all others."""
        return 1.0 if self.name == "log_loss" else 1 / max(np.square(errors / (FAR_OFF * self.unit)).mean(), 1)

    def moments_near_optimum(
        self, rows: "Rows", start: np.ndarray, penalty: float, earlier: np.ndarray, steps: int
    ) -> tuple[np.ndarray, float]:
        """The moments of `rows` plus `earlier` ones, near the head that fits both best, and its squared errors.

        That head is found by so many `steps` of reweighted least squares, and is pulled towards `start`.
        """
        sums = earlier
        for _ in range(steps):
            head = start + ridge(sums, penalty, start) if sums.any() else start
            corrections = rows.inputs @ head.astype(np.float32)
            errors, weights = self.approximated(rows.outputs + corrections, rows.y)
            wanted, weights = (errors + corrections).astype(np.float32), (weights * rows.weights).astype(np.float32)
            sums = earlier + moments(rows.inputs, wanted, weights)
        return sums, float(weights @ np.square(errors).sum(axis=1))


@dataclass(frozen=True)
class Rows:
    """Labelled rows as a head sees them: its `inputs`, and the `outputs` that it corrects."""

    inputs: np.ndarray
    outputs: np.ndarray
    y: np.ndarray
    weights: np.ndarray
