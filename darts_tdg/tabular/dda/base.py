"""What the two DDA classifiers share: the simulated domains, and their plots."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from darts_tdg.tabular.dda.heads import Heads, embed
from darts_tdg.tabular.estimator import DomainClassifier
from darts_tdg.tabular.plots import plot_features

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SimulatingClassifier(DomainClassifier):
    _model_class = Heads

    def embed(self, X: Any) -> np.ndarray:
        """The features of each row: the space in which domains are simulated."""
        table, _ = self._read(X, None)
        return np.concatenate([embed(self._state.model.extractor, x) for _, x in self._dense_chunks(table)])

    def simulate(self, ahead: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Features and classes of up to 1,024 rows of the last source domain, moved `ahead` domains into the future."""
        model = self._simulating_model()
        check_scalar(ahead, "ahead", (int, np.integer), min_val=0, max_val=len(model.simulated) - 1)
        return model.simulated[ahead].astype(float), self.classes_[model.labels]

    def plot_simulation(self, X: Any = None, y: Any = None, ahead: int = 1) -> "Figure":
        """The last source domain beside the simulated one, and beside the real one if `X` and `y` are given.

        Two features are drawn as they are, and more by the two directions that best part the classes.
        """
        title = "the next domain" if ahead == 1 else f"{ahead} domains ahead"
        panels = {"The last source domain": self.simulate(0), f"Simulated: {title}": self.simulate(ahead)}
        if X is not None:
            features = self.embed(X)
            panels[f"Real: {title}"] = features, self._labels(y, len(features))
        model = self._simulating_model()
        heads = model.heads[-len(model.simulated) :]
        return plot_features(panels, self.classes_, [heads[0], heads[ahead], heads[ahead]])

    def _simulating_model(self) -> Any:
        check_is_fitted(self)
        if self.pooled_:
            advice = " Fit with `fallback=False` to see one anyway." if self._state.model.check else ""
            raise ValueError(f"The model has no simulated domain. {self.summary()}{advice}")
        return self._state.model
