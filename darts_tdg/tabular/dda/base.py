"""What the two DDA classifiers share: the methods that show the simulated domains."""

from abc import abstractmethod
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from darts_tdg.tabular.classifier import DomainClassifier
from darts_tdg.tabular.dda.model import DomainHeads, embed_all
from darts_tdg.tabular.dda.networks import logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.plots import Subplot, plot_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class BaseDDAClassifier(DomainClassifier):
    """What the deep and the linear form of DDA share."""

    @property
    def _dda(self) -> DomainHeads:
        """The model whose features and simulated domains are shown."""
        return self._state.model.method or self._state.model.base

    @abstractmethod
    def _fit_pooled(self, data: TrainingSet, seed: int) -> DomainHeads:
        """Fit one head for all domains."""

    @abstractmethod
    def _fit_method(self, data: TrainingSet, seed: int) -> DomainHeads:
        """Fit DDA on `data.sources`, which are at least two."""

    def _fit_pair(self, data: TrainingSet, seed: int, pooled: bool) -> tuple[Any, Any]:
        return self._fit_pooled(data, seed) if pooled else None, self._fit_method(data, seed) if data.sources else None

    def embed(self, X: Any) -> np.ndarray:
        """Map rows to the feature space in which domains are simulated.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        """
        table, _ = self._check_X(X, None)
        return embed_all(self._dda.extractor, self._unlabelled(table, table, np.zeros(len(table), np.int64)))

    def simulate(self, ahead: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Simulate a domain: the features and classes of up to 1,024 rows of the last source domain, moved ahead.

        Parameters
        ----------
        ahead
            How many domains to move them, from 0 to the horizon.
        """
        check_is_fitted(self)
        model = self._dda
        if model.simulated is None:
            raise ValueError(f"The model has no simulated domain. {self.summary()}")
        check_scalar(ahead, "ahead", (int, np.integer), min_val=0, max_val=len(model.simulated) - 1)
        return model.simulated[ahead].astype(float), self.classes_[model.labels]

    def plot_simulation(self, X: Any = None, y: Any = None, ahead: int = 1) -> "Figure":
        """Plot the last source domain beside a simulated one.

        Two features are drawn as they are, and more by the two directions that best separate the classes.

        Parameters
        ----------
        X, y
            The real rows and labels of the simulated domain. If given, they are drawn as well.
        ahead
            How many domains after the last source domain the simulated one lies.
        """
        title = "the next domain" if ahead == 1 else f"{ahead} domains ahead"
        shown = [
            ("The last source domain", *self.simulate(0), 0),
            (f"Simulated: {title}", *self.simulate(ahead), ahead),
        ]
        if X is not None:
            features = self.embed(X)
            shown.append((f"Real: {title}", features, self._check_y(y, len(features)), ahead))
        heads = self._dda.heads[-len(self._dda.simulated) :]

        def classify(step: int, points: np.ndarray) -> np.ndarray:
            return logits(points, heads[step]).argmax(axis=1)

        subplots: list[Subplot]
        if shown[0][1].shape[1] == 2:
            subplots = [(name, z, labels, partial(classify, step)) for name, z, labels, step in shown]
            axis_labels = ["Feature 1", "Feature 2"]
        else:
            basis = _discriminant_directions(np.concatenate([z for _, z, _, _ in shown]), heads[ahead])
            subplots = [(name, z @ basis, labels, None) for name, z, labels, _ in shown]
            axis_labels = ["The direction that best parts the classes", "The next direction"]
        return plot_classes(subplots, self.classes_, axis_labels, shared=True)


def _discriminant_directions(z: np.ndarray, head: np.ndarray) -> np.ndarray:
    """The two main directions of the head. With two classes it has one, and the next is that of most variance."""
    weights = head[:-1] - head[:-1].mean(axis=1, keepdims=True)
    directions = np.linalg.svd(weights, full_matrices=False)[0][:, : min(head.shape[1] - 1, 2)]
    if directions.shape[1] == 2:
        return directions
    rest = PCA(1).fit(z - z @ directions @ directions.T).components_.T if len(directions) > 1 else 0 * directions
    return np.hstack([directions, rest])
