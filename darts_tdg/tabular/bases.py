"""The bases that are no network: boosted trees, and the user's own scikit-learn estimator."""

import copy
import inspect
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.trees import DEPTH, Trees
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import dense_rows, labels_of, source_of, weights_of_rows
from darts_tdg.tabular.features import Table
from darts_tdg.tabular.losses import Loss
from darts_tdg.tabular.objectives import final_estimator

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
        return replace(cls(**saved), trees=[Trees(**trees) for trees in saved["trees"]])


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
                f"`base`, a {type(final_estimator(self.estimator)).__name__}, takes no `sample_weight`. Fit it "
                "yourself first: the weights then apply to the prompts alone."
            )
        return self.fitted(samples)

    def fitted(self, samples: Samples) -> Self:
        """With a clone of the estimator, trained on these rows."""
        source, options, estimator = source_of(samples), {}, untrained(self.estimator)
        rows = np.sort(samples.rows)  # in the user's order, so that it is the model that they would get
        with config_context(enable_metadata_routing=False):  # the weights need no request
            if source.given_weights is not None and (name := weight_argument(estimator)):
                options[name] = source.given_weights[rows]
            estimator.fit(self._inputs(source.table, rows), source.labels[rows], **options)
        return replace(self, estimator=estimator)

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
    if hasattr(classifier, "decision_function") and not _votes_by_pairs(classifier):
        return classifier.decision_function(table).reshape(len(table), -1)
    return 1.0 * (np.reshape(classifier.predict(table), (-1, 1)) == classifier.classes_)


def _votes_by_pairs(classifier: Any) -> bool:
    return getattr(final_estimator(classifier), "decision_function_shape", None) == "ovo"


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


def reads_all(estimator: Any, table: Table) -> bool:
    """Whether a fitted estimator was fitted on as many columns as `table` has."""
    return getattr(estimator, "n_features_in_", None) == table.shape[1]


def weight_argument(estimator: Any) -> str | None:
    """The argument by which `estimator.fit` takes the rows' weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, step = estimator.steps[-1]
        inner = weight_argument(step)
        return inner and (inner if get_config()["enable_metadata_routing"] else f"{name}__{inner}")
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    if all(one.kind != one.VAR_KEYWORD for one in inspect.signature(estimator.fit).parameters.values()):
        return None
    # It passes its arguments on, as a search does.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return "sample_weight" if inner is None else weight_argument(inner)


def untrained(estimator: Any) -> Any:
    """A copy that is to be fitted anew."""
    if isinstance(estimator, FrozenEstimator):
        return untrained(estimator.estimator)
    try:
        return clone(estimator)
    except RuntimeError:  # CatBoost's constructor changes its arguments
        return copy.deepcopy(estimator)


def out_of_fold(
    samples: Samples, by_copy: Callable[[Samples, Samples], np.ndarray], own: np.ndarray, frozen: bool, loss: Loss
) -> np.ndarray:
    """For each of two or more domains, outputs that do not rest on it. `own` are those of the base.

    `by_copy` trains a copy on some samples, and predicts others. That may fail where the base did not, as on a
    category that those samples lack. Such rows get NaN. A `frozen` base may not have seen a domain, and then keeps its
    own outputs there. It has seen it if it errs about as much as a copy that has.
    """
    domains, y = np.unique(samples.periods, return_inverse=True)[1], labels_of(samples)
    unseen, seen = np.full_like(own, np.nan), np.full_like(own, np.nan)
    count = min(FOLDS, domains.max() + 1)
    folds = (domains + domains // count) % count  # shifted each round, so that no copy misses a whole season
    for fold in range(count):
        held, learned = folds == fold, frozen & ((folds + 1) % count == fold)
        with suppress(Exception), warnings.catch_warnings(action="ignore"):  # the base has given its own warnings
            outputs = by_copy(samples.where(~held), samples.where(held | learned))
            unseen[held], seen[learned] = outputs[held[held | learned]], outputs[learned[held | learned]]
    if not frozen:
        return unseen

    def sizes(outputs: np.ndarray) -> np.ndarray:
        errors, weights = loss.approximated(np.where(np.isnan(outputs), own, outputs), y)
        return np.bincount(domains, np.square(errors * weights[:, None]).sum(axis=1) + 1e-6)

    of_base, of_seen = sizes(own), sizes(seen)
    flattered = (of_base > of_seen / 2) & (of_base**2 <= of_seen * sizes(unseen))
    return np.where(flattered[domains, None] | np.isnan(unseen), unseen, own)
