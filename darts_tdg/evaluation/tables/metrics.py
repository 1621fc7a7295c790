"""What the predictions for a table are scored by: a few names, scikit-learn's scorers, and the user's functions."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics as sklearn_metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names, roc_auc_score

from darts_tdg import wording
from darts_tdg.evaluation.metrics import HIGHEST, LOWEST, OTHER_COLUMNS, Metric, MetricInput, best_score, named
from darts_tdg.evaluation.tables.runner import Predictions
from darts_tdg.tabular.scoring import DomainScorer

Classes = np.ndarray | None  # None in a regression


@dataclass(frozen=True, kw_only=True)
class TableMetric(Metric):
    """A `function` of the labels, the predictions and the classes."""

    function: Callable[[np.ndarray, Predictions, Any], float]

    def score(self, y: np.ndarray, predictions: Predictions, classes: Classes) -> float:
        """The metric, or NaN where it is undefined for these rows or needs probabilities that are not there."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(self.function(y, predictions, classes))
        except ValueError:
            return np.nan


def _probabilities(predictions: Predictions) -> np.ndarray:
    if predictions.probabilities is None:
        raise ValueError("It needs the probabilities of classes.")
    return predictions.probabilities


def _error_rate(y: np.ndarray, predictions: Predictions, classes: np.ndarray) -> float:
    return np.mean(y != predictions.values)


def _log_loss(y: np.ndarray, predictions: Predictions, classes: np.ndarray) -> float:
    return -np.log(_probabilities(predictions)[y[:, None] == classes].clip(np.finfo(float).eps)).mean()


def _brier(y: np.ndarray, predictions: Predictions, classes: np.ndarray) -> float:
    squares = (_probabilities(predictions) - (y[:, None] == classes)) ** 2
    return squares.sum(axis=1).mean() / (2 if len(classes) == 2 else 1)


def _roc_auc(y: np.ndarray, predictions: Predictions, classes: np.ndarray) -> float:
    """The mean over the classes that are present, each against the rest."""
    pairs = zip((y[:, None] == classes).T, _probabilities(predictions).T, strict=True)
    return float(np.mean([roc_auc_score(own, probability) for own, probability in pairs if own.any()]))


# scikit-learn's scorers for the last three fail on rows that lack a class.
_FOR_CLASSES = {
    "error_rate": TableMetric(function=_error_rate),
    "log_loss": TableMetric(function=_log_loss),
    "brier": TableMetric(function=_brier),
    "roc_auc": TableMetric(function=_roc_auc, best=HIGHEST),
}
_SCORERS = {"mae": "mean_absolute_error", "mse": "mean_squared_error", "rmse": "root_mean_squared_error"}
_SAME = {"brier_score": "brier", "roc_auc_ovr": "roc_auc"}


class _Recorded(BaseEstimator):
    """Gives a scorer the predictions that have been made, which it passes as X."""

    def predict(self, X: Predictions) -> np.ndarray:
        return X.values


class _RecordedRegressor(RegressorMixin, _Recorded):
    pass


class _RecordedClassifier(ClassifierMixin, _Recorded):
    def __init__(self, classes: np.ndarray) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, X: Predictions) -> np.ndarray:
        return _probabilities(X)


def _by_scorer(scorer: Callable, y: np.ndarray, predictions: Predictions, classes: Classes) -> float:
    return scorer(_RecordedRegressor() if classes is None else _RecordedClassifier(classes), predictions, y)


def _by_name(name: str, y: np.ndarray, predictions: Predictions, classes: Classes) -> float:
    """Named scorers take 1 as the positive class. If there is none such, the classes are numbered."""
    if classes is not None and 1 not in classes.tolist():
        predictions = predictions._replace(values=pd.Index(classes).get_indexer(predictions.values))
        y, classes = np.searchsorted(classes, y), np.arange(len(classes))
    return _by_scorer(get_scorer(name), y, predictions, classes)


def _by_function(function: Callable, y: np.ndarray, predictions: Predictions, classes: Classes) -> float:
    second = "".join(list(inspect.signature(function).parameters)[1:2])
    if classes is None or not ("prob" in second or "score" in second):
        return function(y, predictions.values)
    return function(y, _probabilities(predictions)[:, 1] if len(classes) == 2 else _probabilities(predictions))


def read_metrics(given: MetricInput, y: np.ndarray, classes: Classes) -> list[TableMetric]:
    """The argument `metric`, each tried on made-up predictions of `y` so that none fails after all the training."""
    metrics, trials = [], _made_up(y, classes)
    for name, one in named(given, (*OTHER_COLUMNS, "update_seconds")).items():
        metric = _read(one, classes)
        try:
            with warnings.catch_warnings(action="ignore"):
                scores = [float(metric.function(y, predictions, classes)) for predictions in trials]
        except (TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"The `metric` {name!r} does not apply to these labels: {error}") from error
        metrics.append(replace(metric, name=name, best=best_score(*scores) if np.isnan(metric.best) else metric.best))
    return metrics


def _read(given: Any, classes: Classes) -> TableMetric:
    """The metric, with NaN as its `best` if only a trial can tell."""
    if isinstance(given, str) or given is sklearn_metrics.log_loss:
        return _from_name(given.lower() if isinstance(given, str) else "log_loss", classes)
    if not callable(given):
        raise TypeError(f"A `metric` must be a name, a scorer or a function, received {given!r}.")
    given = given.scorer if isinstance(given, DomainScorer) else given
    if next(iter(inspect.signature(given).parameters), None) == "estimator":
        return TableMetric(function=partial(_by_scorer, given), best=HIGHEST)
    return TableMetric(function=partial(_by_function, given), best=np.nan)


def _from_name(name: str, classes: Classes) -> TableMetric:
    plain = name.removeprefix("neg_")
    scorer, own = _SCORERS.get(plain, plain), _SAME.get(plain, plain)
    if own in _FOR_CLASSES and classes is None:
        raise ValueError(f"The `metric` {name!r} is for classes, and the model is a regressor.")
    if own in _FOR_CLASSES:
        metric = _FOR_CLASSES[own]
    elif scorer in get_scorer_names():
        metric = TableMetric(function=partial(_by_name, scorer), best=HIGHEST)
    elif f"neg_{scorer}" in get_scorer_names():
        metric = _negated(TableMetric(function=partial(_by_name, f"neg_{scorer}"), best=HIGHEST))
    else:
        raise ValueError(
            f"Unknown `metric` {name!r}. Expected one of {wording.names([*_FOR_CLASSES, *_SCORERS], 7)}, one of "
            "`sklearn.metrics.get_scorer_names()`, a scorer or a function."
        )
    return metric if name == plain else _negated(metric)


def _negated(metric: TableMetric) -> TableMetric:
    return TableMetric(function=partial(_minus, metric.function), best=HIGHEST if metric.best == LOWEST else LOWEST)


def _minus(function: Callable, *arguments: Any) -> float:
    return -function(*arguments)


def _made_up(y: np.ndarray, classes: Classes) -> list[Predictions]:
    """Predictions that are perfect, too high and too low."""
    if classes is None:
        share = np.random.default_rng(0).random(len(y))
        return [Predictions(y + share * (end - y)) for end in (y, y.max(), y.min())]
    labels = [y, classes[[-1]].repeat(len(y)), classes[[0]].repeat(len(y))]
    return [Predictions(values, (values[:, None] == classes).astype(float)) for values in labels]
