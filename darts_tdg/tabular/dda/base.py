"""What the two DDA classifiers share: their fitted state, and the methods that show the simulated domains."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.check import Check
from darts_tdg.tabular.data import batches_of
from darts_tdg.tabular.dda.networks import FeatureExtractor, logits
from darts_tdg.tabular.estimator import DomainClassifier
from darts_tdg.tabular.plots import Subplot, plot_classes

SIMULATED_ROWS = 1024
if TYPE_CHECKING:
    from matplotlib.figure import Figure


def embed(extractor: FeatureExtractor | None, x: np.ndarray | torch.Tensor) -> np.ndarray:
    """The features of dense rows, which without an extractor are the rows themselves."""
    x = torch.as_tensor(x)
    return (x.flatten(1) if extractor is None else extractor(x)).double().numpy()


def embed_all(extractor: FeatureExtractor | None, samples: Samples) -> np.ndarray:
    """The features of all samples."""
    return np.concatenate([embed(extractor, batch.x) for batch in batches_of(samples)])


@dataclass(frozen=True)
class DomainHeads:
    """A fitted DDA model: a feature extractor and linear heads. Head i serves the domains from `starts[i]` on.

    Attributes
    ----------
    simulated
        Rows of the last source domain, then the same rows as simulated for each domain ahead; with their `labels`.
    transformation
        For linear DDA, the matrix that moves a row, with a 1 appended, one domain ahead.
    """

    extractor: FeatureExtractor | None
    heads: np.ndarray
    starts: np.ndarray
    simulated: np.ndarray | None = None
    labels: np.ndarray | None = None
    transformation: np.ndarray | None = None
    check: Check | None = None

    @classmethod
    def for_all_domains(cls, extractor: FeatureExtractor | None, head: np.ndarray) -> Self:
        """One head for every domain, as pooled training gives."""
        return cls(extractor, head[None], np.zeros(1, np.int64))

    @staticmethod
    def starts_of(domains: list[Samples], horizon: int) -> np.ndarray:
        """The first period that each head serves."""
        seen = [own.periods[0] for own in domains]
        return np.r_[seen, seen[-1] + 1 + np.arange(horizon)]

    @property
    def pooled(self) -> bool:
        """Whether all domains share one head."""
        return len(self.heads) == 1

    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        z, chosen = embed(self.extractor, x), np.searchsorted(self.starts, periods, side="right") - 1
        outputs = np.empty((len(z), self.heads.shape[-1]))
        for index in np.unique(chosen):
            outputs[chosen == index] = logits(z[chosen == index], self.heads[index])
        return outputs

    def pack(self) -> dict[str, Any]:
        extractor = None if self.extractor is None else self.extractor.pack()
        return vars(self) | {"extractor": extractor, "check": self.check and self.check.sums}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        extractor, check = state["extractor"], state["check"]
        state = state | {"extractor": extractor and FeatureExtractor.unpack(extractor), "check": check and Check(check)}
        return cls(**state)


class BaseDDAClassifier(DomainClassifier):
    """What the deep and the linear form of DDA share."""

    _model_class = DomainHeads

    def embed(self, X: Any) -> np.ndarray:
        """Map rows to the feature space in which domains are simulated.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        """
        table, _ = self._check_X(X, None)
        return np.concatenate([embed(self._state.model.extractor, x) for _, x in self._dense_chunks(table)])

    def simulate(self, ahead: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Simulate a domain: the features and classes of up to 1,024 rows of the last source domain, moved ahead.

        Parameters
        ----------
        ahead
            How many domains to move them, from 0 to the horizon.
        """
        check_is_fitted(self)
        model = self._state.model
        if self.pooled_:
            advice = " Fit with `fallback=False` to see one anyway." if model.check else ""
            raise ValueError(f"The model has no simulated domain. {self.summary()}{advice}")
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
        heads = self._state.model.heads[-len(self._state.model.simulated) :]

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
