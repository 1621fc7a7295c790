"""The weights of rows and of classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_array

MAX_MEAN_WEIGHT = 100  # of an update's rows, over those of `fit`


@dataclass(frozen=True, eq=False)
class Weighting:
    """How rows count, as settled by `fit`.

    Attributes
    ----------
    classes
        The weight of each class, with the mean 1 over the rows of `fit`.
    unit
        The mean `sample_weight` in `fit`, which later rows have unless they say otherwise.
    """

    classes: np.ndarray | None = None
    unit: float = 1.0

    @classmethod
    def fit(cls, y: np.ndarray, weights: np.ndarray | None, class_weight: Any, classes: np.ndarray) -> Self:
        """For rows whose class numbers are `y`, if `class_weight` is set."""
        unit = 1.0 if weights is None else float(weights[weights > 0].mean())
        if class_weight is None:
            return cls(None, unit)
        by_class = class_weights(class_weight, classes, y)
        return cls(by_class / np.average(by_class[y], weights=weights), unit)

    def __call__(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        relative = None if weights is None else weights / max(self.unit, weights.mean() / MAX_MEAN_WEIGHT)
        if self.classes is None:
            return relative
        return self.classes[y] * (1 if relative is None else relative)


def class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The weight of each of `classes`, for rows whose class numbers are `y`."""
    if isinstance(class_weight, dict):
        if unknown := set(class_weight) - set(classes.tolist()):
            raise ValueError(
                f"`class_weight` names {sorted(unknown, key=str)}, but the classes are {classes.tolist()}."
            )
        return checked_weights([class_weight.get(name, 1) for name in classes.tolist()], len(classes), "class_weight")
    if class_weight != "balanced":
        raise ValueError(f"`class_weight` must be 'balanced', a dict or None, received {class_weight!r}.")
    return len(y) / len(classes) / np.bincount(y, minlength=len(classes)).clip(1)


def checked_weights(weights: Any, count: int, name: str = "sample_weight") -> np.ndarray:
    """So many finite weights that are not negative, and not all zero."""
    weights = np.full(count, weights) if np.isscalar(weights) else weights
    weights = check_array(weights, dtype=float, ensure_2d=False, input_name=name)
    if weights.shape != (count,):
        raise ValueError(f"`{name}` has the shape {weights.shape}, expected ({count},).")
    if weights.min() < 0:
        raise ValueError(f"`{name}` is negative, first at position {(weights < 0).argmax()}.")
    if not weights.any():
        raise ValueError(f"`{name}` must hold at least one weight that is not zero.")
    return weights
