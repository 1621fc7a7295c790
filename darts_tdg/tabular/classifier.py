"""What the classifiers share: the classes, and predictions from logits."""

from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from darts_tdg.tabular.estimator import DomainEstimator
from darts_tdg.tabular.features import ColumnEncoder
from darts_tdg.tabular.plots import Subplot, plot_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CLASSES = 1000
MAX_SUBPLOTS = 12


class DomainClassifier(ClassifierMixin, DomainEstimator):
    """The base class of the classifiers."""

    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"domains": True}

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted, in the order of the columns of `predict_proba`."""
        return self._state.target

    def predict_proba(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predict the probability of each of `classes_` for each row.

        Parameters
        ----------
        X, domains
            As in `predict`.
        """
        return softmax(self._outputs(X, domains), axis=1)

    def predict(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the domain after the last seen.
        """
        outputs = self._outputs(X, domains)
        return self.classes_[outputs.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, domains: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X, domains
            As in `predict`.
        y, sample_weight
            The true label of each row, and optionally its weight.
        """
        predicted = self.predict(X, domains)
        return accuracy_score(self._check_y(y, len(predicted)), predicted, sample_weight=sample_weight)

    def plot_boundaries(self, X: Any, y: Any, domains: Any = None) -> "Figure":
        """Plot the rows of each of their last twelve domains over its decision regions.

        Parameters
        ----------
        X, y, domains
            Rows with exactly two numeric features, their labels, and their domains as in `predict`.
        """
        table, labels = self._check_X(X, domains)
        features = self._state.features
        if not isinstance(features, ColumnEncoder) or len(features.numeric) != 2 or features.categories:
            raise ValueError("Boundaries can be drawn for exactly two numeric features.")
        y, periods = self._check_y(y, len(table)), self._state.domains.number(labels, len(table))

        def predict(period: int, points: np.ndarray) -> np.ndarray:
            grid = pd.DataFrame(points, columns=features.names)
            return self._state.model.outputs(self._unlabelled(grid, grid, np.full(len(grid), period))).argmax(axis=1)

        titles = pd.Series("Next", range(len(y))) if labels is None else labels
        points = pd.DataFrame(table).to_numpy(float, na_value=np.nan)
        subplots: list[Subplot] = []
        for period in np.unique(periods)[-MAX_SUBPLOTS:]:
            own = periods == period
            title = f"Domain {titles[own].min()}".removesuffix(" 00:00:00")
            subplots.append((title, points[own], y[own], partial(predict, period)))
        axis_labels = [name if isinstance(name, str) else f"Column {name}" for name in pd.DataFrame(table)]
        return plot_classes(subplots, self.classes_, axis_labels, shared=False)

    def _fit_target(self, y: np.ndarray) -> np.ndarray:
        if y.dtype == object and not all(isinstance(label, str) for label in pd.unique(y)):
            raise ValueError(
                "Unknown label type: `y` is neither all text nor all numbers. Convert it with `astype(str)`."
            )
        check_classification_targets(y)
        classes = np.sort(pd.unique(y)).astype(y.dtype)
        if len(classes) == 1:
            raise ValueError(f"`y` holds one class only, {classes.tolist()[0]!r}. A classifier needs at least two.")
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"`y` holds {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
        return classes

    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        numbers = pd.Index(target).get_indexer(y)
        if numbers.min() < 0:
            new = y[numbers < 0].tolist()[0]
            raise ValueError(f"`y` holds the class {new!r}, which `fit` did not see. Call `fit` on all the data.")
        return numbers.astype(np.int64)
