"""The bases that are no network: boosted trees, and the user's own scikit-learn estimator."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.trees import DEPTH, Trees
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import dense_rows, labels_of, source_of, weights_of_rows
from darts_tdg.tabular.features import Table
from darts_tdg.tabular.losses import Loss

FOLDS = 3
LEAST_PROBABILITY = 1e-6
ROUNDS, MAX_TREES = 100, 3000
MAX_TREE_VALUES = 2**24  # rows times features, beyond which the trees learn from a sample


@dataclass(frozen=True, eq=False)
class TreeBase:
    """Boosted trees on the encoded features. For a classifier, `classes` are those of all `n_outputs` that had rows."""

    trees: list[Trees]
    classes: np.ndarray | None
    n_outputs: int
    kind: ClassVar[str] = "trees"
    pooled: ClassVar[bool] = True

    @classmethod
    def fit(cls, samples: Samples, loss: str, n_outputs: int, seed: int) -> Self:
        """Train on all domains as if nothing drifted."""
        samples = samples.thinned(max(MAX_TREE_VALUES // source_of(samples).features.shape[0], 10_000))
        x, y, weights = dense_rows(samples), labels_of(samples), weights_of_rows(samples)
        settings = {"max_depth": DEPTH, "max_features": 0.5, "l2_regularization": 1.0, "early_stopping": False}
        settings |= {"max_iter": int(np.clip(MAX_TREES // n_outputs, 10, ROUNDS)), "random_state": seed}
        settings["min_samples_leaf"] = int(np.clip(len(y) // 20, 1, 20))
        if loss == "log_loss":
            model = HistGradientBoostingClassifier(**settings)
        else:
            model = HistGradientBoostingRegressor(loss, **settings)
        model.fit(x, y, None if np.ptp(weights) == 0 else weights)
        trees = [Trees.of(model, output) for output in range(model.n_trees_per_iteration_)]
        return cls(trees, getattr(model, "classes_", None), n_outputs)

    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """Logits, or standardised targets."""
        sums = np.column_stack([trees.predict(x) for trees in self.trees]).astype(float)
        return sums if self.classes is None else _logits(sums, self.classes, self.n_outputs)

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays."""
        return fields_of(self) | {"trees": [fields_of(trees) for trees in self.trees]}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The base that `pack` described."""
        return cls(**saved | {"trees": [Trees(**trees) for trees in saved["trees"]]})


@dataclass(frozen=True, eq=False)
class EstimatorBase:
    """The user's fitted estimator, which reads the table as it was given.

    Attributes
    ----------
    target
        The classes, or a regression's centre and scale.
    as_frame
        Whether it reads a DataFrame, and not an array.
    """

    estimator: Any
    target: np.ndarray
    as_frame: bool
    kind: ClassVar[str] = "estimator"
    pooled: ClassVar[bool] = True

    def frozen(self) -> Self:
        """With a copy of the estimator, which has been fitted already."""
        return replace(self, estimator=copy.deepcopy(self.estimator))

    def trained(self, samples: Samples) -> Self:
        """As `fitted`, but weights must not go unheeded."""
        if source_of(samples).given_weights is not None and not weight_argument(self.estimator):
            raise ValueError(
                f"`base`, a {type(last_step(self.estimator)).__name__}, takes no `sample_weight`. Fit it yourself "
                "first: the weights then apply to the prompts alone."
            )
        return self.fitted(samples)

    def fitted(self, samples: Samples) -> Self:
        """With a clone of the estimator, trained on these rows."""
        source, options = source_of(samples), {}
        rows = np.sort(samples.rows)  # in the user's order, so that it is the model that they would get
        if source.given_weights is not None and (name := weight_argument(self.estimator)):
            options[name] = source.given_weights[rows]
        table = self._inputs(source.table, rows)
        return replace(self, estimator=clone(self.estimator).fit(table, source.labels[rows], **options))

    def predict(self, samples: Samples) -> np.ndarray:
        """Logits, or standardised targets."""
        table, estimator = self._inputs(source_of(samples).table, samples.rows), self.estimator
        if not is_classifier(estimator):
            outputs = (np.reshape(estimator.predict(table), (len(samples), 1)) - self.target[0]) / (self.target[1] or 1)
        else:
            classes = pd.Index(self.target).get_indexer(np.asarray(estimator.classes_))
            outputs = _logits(_scores(estimator, table), classes, len(self.target))
        if not np.isfinite(outputs).all():
            row = samples.rows[np.isfinite(outputs).all(axis=1).argmin()]
            raise ValueError(f"`base` predicted NaN or infinity, first for row {row}.")
        return outputs

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays, but for the estimator."""
        return fields_of(self)

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The base that `pack` described."""
        return cls(**saved)

    def _inputs(self, table: Table, rows: np.ndarray) -> Table:
        if not isinstance(table, pd.DataFrame):
            return table[rows]
        names = pd.Index(getattr(self.estimator, "feature_names_in_", []))
        table = table.iloc[rows]
        if not self.as_frame:
            return table.infer_objects().to_numpy()
        return table[names] if len(names) and names.isin(table.columns).all() else table


def _scores(classifier: Any, table: Table) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        return np.log(np.maximum(classifier.predict_proba(table), LEAST_PROBABILITY, dtype=float))
    if hasattr(classifier, "decision_function"):
        return classifier.decision_function(table).reshape(len(table), -1)
    return 1.0 * (np.reshape(classifier.predict(table), (-1, 1)) == classifier.classes_)


def _logits(scores: np.ndarray, classes: np.ndarray, count: int) -> np.ndarray:
    """The logits of all `count` classes, from the scores of some. Of two, a lone score is the second's lead."""
    scores = np.column_stack([-scores, scores]) / 2 if scores.shape[1] < len(classes) else scores
    logits = np.tile(scores.max(axis=1, keepdims=True) + np.log(LEAST_PROBABILITY), count)
    logits[:, classes] = scores
    return logits


def check_base(base: Any, classifies: bool) -> None:
    """Refuse what is not a scikit-learn estimator for the task."""
    task = "classifier" if classifies else "regressor"
    if isinstance(base, type):
        raise TypeError(f"`base` must be an instance, received the class {base.__name__}. Pass `{base.__name__}()`.")
    if not hasattr(base, "__sklearn_tags__") or not (is_classifier if classifies else is_regressor)(base):
        raise TypeError(f"`base` must be a scikit-learn {task}, or a pipeline that ends in one. Received {base!r}.")


def is_fitted(estimator: Any) -> bool:
    """Whether an estimator or pipeline has been fitted. None has not."""
    if estimator is None:
        return False
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def last_step(estimator: Any) -> Any:
    """The estimator in which a pipeline ends."""
    return last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def weight_argument(estimator: Any) -> str | None:
    """The argument by which `estimator.fit` takes the rows' weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        inner = weight_argument(step)
        return inner and (inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}")
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    inner = getattr(estimator, "estimator", None)  # as in a search, which passes its arguments on
    return weight_argument(inner) if inner is not None and hasattr(estimator, "cv") else None


def out_of_fold(
    samples: Samples, by_copy: Callable[[Samples, Samples], np.ndarray], by_base: Callable[[Samples], np.ndarray]
) -> np.ndarray:
    """The outputs for each of two or more domains, of a copy of the base that has not seen it.

    `by_copy` trains on some samples, and predicts others. That may fail where the base did not, as on a class or
    category that those samples lack. Such rows are predicted `by_base`.
    """
    folds, parts = np.unique(samples.periods, return_inverse=True)[1] % FOLDS, []
    for held in (folds == fold for fold in np.unique(folds)):
        try:
            with warnings.catch_warnings(action="ignore"):  # the base itself has given them
                parts.append(by_copy(samples.where(~held), samples.where(held)))
        except (ValueError, TypeError):
            parts.append(by_base(samples.where(held)))
    return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]


def unflattered(samples: Samples, own: np.ndarray, unseen: np.ndarray, loss: str) -> np.ndarray:
    """A fitted base's `own` outputs, except in domains where they beat those of copies: it will have seen those."""
    y, domains = labels_of(samples), np.unique(samples.periods, return_inverse=True)[1]

    def sizes(outputs: np.ndarray) -> np.ndarray:
        errors, weights = Loss(loss).approximated(outputs, y)
        return np.bincount(domains, np.square(errors * weights[:, None]).sum(axis=1))

    return np.where((sizes(own) < sizes(unseen))[domains, None], unseen, own)
