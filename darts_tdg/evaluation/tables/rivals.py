"""The unfitted estimators behind the rows of a comparison of tables."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.class_weight import compute_sample_weight

from darts_tdg.tabular.bases import is_fitted, untrained, weight_argument
from darts_tdg.tabular.estimator import DomainEstimator
from darts_tdg.tabular.features import ColumnEncoder, as_table
from darts_tdg.tabular.prompts.estimators import TemporalPromptClassifier, TemporalPromptRegressor

TREE_CATEGORIES = 255  # the most that scikit-learn's trees take in one column


def prompted(model: Any) -> Any:
    """`model` itself if it is one of this package's estimators, or else prompts with it as their base."""
    if isinstance(model, DomainEstimator):
        return model
    if not isinstance(model, BaseEstimator) or not (is_classifier(model) or is_regressor(model)):
        raise TypeError(f"`model` must be a scikit-learn classifier or regressor, received {model!r}.")
    if isinstance(model, Pipeline) and isinstance(model[-1], DomainEstimator):
        raise TypeError(
            f"`model` is a pipeline that ends in {type(model[-1]).__name__}. Pass that estimator alone. Prompts take "
            "a pipeline as their `base`."
        )
    kind: Any = TemporalPromptClassifier if is_classifier(model) else TemporalPromptRegressor
    return kind(base=model)


def unfitted(model: Any) -> Any:
    """A copy that has learned nothing, except that a fitted `base` stays so.

    Seeds that are None become 0, so that the rows differ by their method and not by luck.
    """
    if getattr(model, "base", None) is None:
        fresh = model if isinstance(model, FrozenEstimator) else untrained(model)
    else:
        fresh = clone(copy.copy(model).set_params(base=None)).set_params(base=copy.deepcopy(model.base))
    seeds = [name for name, value in fresh.get_params().items() if name.endswith("random_state") and value is None]
    return fresh.set_params(**dict.fromkeys(seeds, 0)) if seeds else fresh


def bare(model: Any) -> Any:
    """`model` without its method. Where that cannot be turned off, it is one that must be fitted without domains."""
    if "method" in model.get_params():
        return unfitted(model).set_params(method="none")
    return unfitted(model).set_params(period=None, domain_column=None)


def from_scratch(model: Any) -> Any:
    """The `bare` model, with a base that is not fitted either."""
    fresh = bare(model)
    if (base := getattr(fresh, "base", None)) is not None:
        fresh.base = untrained(base)
    return fresh


def constant(model: Any) -> Any:
    """The classes' shares, or the mean or median as the model's loss asks."""
    if is_classifier(model):
        return DummyClassifier()
    return DummyRegressor(strategy="median" if model._loss == "absolute_error" else "mean")


def has_fitted_base(model: Any) -> bool:
    """Whether `model` has a base that came trained."""
    return is_fitted(getattr(model, "base", None))


def weights_keyword(model: Any) -> str | None:
    """The argument by which the model's `fit` takes a weight for each row, if it and any base that it trains do."""
    base = getattr(model, "base", None) if isinstance(model, DomainEstimator) else None
    return weight_argument(model) if base is None or is_fitted(base) or weight_argument(base) else None


class Trees(BaseEstimator):
    """scikit-learn's boosted trees on the columns of any table that can be encoded. `loss` is None for classes."""

    def __init__(self, loss: str | None = None, class_weight: Any = None) -> None:
        self.loss, self.class_weight = loss, class_weight

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> Self:
        """Learn the encoding and the trees."""
        self.encoder_ = ColumnEncoder.fit(as_table(X), strict=False)
        inputs = self._inputs(X)
        self.used_ = ~np.isnan(inputs).all(axis=0)
        settings = {"categorical_features": self._categorical(inputs)[self.used_], "random_state": 0}
        if self.loss is None:
            # Early stopping holds out some rows of each class, which takes two.
            stopping = "auto" if np.unique(y, return_counts=True)[1].min() > 1 else False
            self.trees_ = HistGradientBoostingClassifier(early_stopping=stopping, **settings)
        else:
            self.trees_ = HistGradientBoostingRegressor(loss=self.loss, **settings)
        if self.class_weight is not None:
            by_class = compute_sample_weight(self.class_weight, y)
            sample_weight = by_class if sample_weight is None else by_class * sample_weight
        self.trees_.fit(inputs[:, self.used_], y, sample_weight=sample_weight)
        return self

    @property
    def classes_(self) -> np.ndarray:
        """The classes that `fit` had."""
        return self.trees_.classes_

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row."""
        return self.trees_.predict(self._inputs(X)[:, self.used_])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class."""
        return self.trees_.predict_proba(self._inputs(X)[:, self.used_])

    def _categorical(self, inputs: np.ndarray) -> np.ndarray:
        return np.arange(inputs.shape[1]) >= inputs.shape[1] - len(self.encoder_.categories)

    def _inputs(self, X: Any) -> np.ndarray:
        inputs = self.encoder_.encode(as_table(X))
        inputs[self._categorical(inputs) & ((inputs < 0) | (inputs >= TREE_CATEGORIES))] = np.nan
        return inputs
