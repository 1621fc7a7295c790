"""Walks each row of a comparison forward through the domains of a table."""

import time
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from darts_tdg.evaluation.runner import Fit
from darts_tdg.evaluation.tables import rivals
from darts_tdg.evaluation.tables.plan import TablePlan
from darts_tdg.tabular.bases import reads_all
from darts_tdg.tabular.estimator import DomainEstimator
from darts_tdg.tabular.features import ColumnEncoder, as_table

OPTIONAL = ("retrained", "retrained_recent", "retrained_trees", "constant")
HALF_LIFE = 2  # domains


class Predictions(NamedTuple):
    """For each row of a table, the predicted class or number, and for classes any `probabilities`."""

    values: np.ndarray
    probabilities: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Predictions":
        """Those for some of the rows."""
        return Predictions(self.values[rows], None if self.probabilities is None else self.probabilities[rows])


@dataclass(frozen=True)
class Row:
    """How one row of the comparison is trained.

    Attributes
    ----------
    model
        An estimator, of which copies are fitted.
    upkeep
        What is done as labels arrive: "update", "refit", or nothing.
    pooled
        Whether the model is given no domains.
    recent
        Whether older rows weigh less.
    """

    model: Any
    upkeep: str | None = None
    pooled: bool = True
    recent: bool = False


@dataclass
class Walk:
    """One row on its way through `plan`. It collects the `fits`, and the `predictions` for each tested domain."""

    name: str
    row: Row
    plan: TablePlan
    classifies: bool
    model: Any = None
    failure: str | None = None
    fits: list[Fit] = field(default_factory=list)
    predictions: dict[str, list[Predictions]] = field(default_factory=dict)

    def run(self) -> "Walk":
        """Predict each tested domain from the labels that are known by then, or else note the `failure`."""
        try:
            return self._walk()
        except Exception as error:
            # A base that came fitted may not be trainable on the table alone, as when it needs validation rows.
            if self.name not in ("retrained", "retrained_recent"):
                raise
            return replace(self, failure=f"The row {self.name!r} is left out, as the base cannot be refitted: {error}")

    def _walk(self) -> "Walk":
        plan, learned = self.plan, np.empty(0, int)
        for domain in plan.tested:
            known = plan.known(domain)
            if self.model is None or (self.row.upkeep == "refit" and len(known) > len(learned)):
                self._fit(known, domain)
            elif self.row.upkeep == "update":
                self._update(np.setdiff1d(known, learned, assume_unique=True), domain)
            if self.name == "updated" and not len(learned):  # which so far is the row "left_alone" too
                self.fits.append(self.fits[0]._replace(row="left_alone"))
                self.predictions["left_alone"] = [self._predict(later, frozen=True) for later in plan.tested]
            learned = known
            self.predictions.setdefault(self.name, []).append(self._predict(domain, frozen=self.row.upkeep is None))
        return self

    def _fit(self, rows: np.ndarray, domain: int) -> None:
        self.model = rivals.unfitted(self.row.model)
        with warnings.catch_warnings():
            if self.name in ("without_prompts", *OPTIONAL):  # the model itself has warned of all that matters
                warnings.simplefilter("ignore", UserWarning)
            self._learn("fit", self.model.fit, rows, domain)

    def _update(self, rows: np.ndarray, domain: int) -> None:
        if self.classifies:  # an update cannot add a class
            rows = rows[pd.Index(self.plan.y[rows]).isin(self.model.classes_)]
        if len(rows):
            self._learn("update", self.model.update, rows, domain)

    def _learn(self, kind: str, learn: Callable, rows: np.ndarray, domain: int) -> None:
        plan, (X, arguments) = self.plan, self._inputs(rows)
        numbers, weights = plan.numbers[rows], None if plan.weights is None else plan.weights[rows]
        if self.row.recent:
            recency = 0.5 ** ((numbers.max() - numbers) / HALF_LIFE)
            weights = recency / recency.mean() * (1 if weights is None else weights)
        if weights is not None and (name := rivals.weights_keyword(self.model)):
            arguments[name] = weights
        started = time.perf_counter()
        learn(X, plan.y[rows], **arguments)
        names = plan.names[[domain, numbers.min(), numbers.max()]].tolist()
        self.fits.append(Fit(self.name, kind, names[0], names[1], names[2], 1, time.perf_counter() - started))

    def _inputs(self, rows: np.ndarray) -> tuple[Any, dict[str, Any]]:
        """These rows as X, and the argument with their domains if the model needs one."""
        if self.row.pooled:
            whole = self.plan.take(rows, with_domain_column=True)
            frozen = isinstance(self.model, FrozenEstimator) and reads_all(self.model, whole)
            return whole if frozen else self.plan.take(rows), {}
        if self.model.domain_column is None:
            return self.plan.take(rows), {"domains": self.plan.labels[rows]}
        return self.plan.take(rows, with_domain_column=True), {}

    def _predict(self, domain: int, frozen: bool) -> Predictions:
        X, arguments = self._inputs(rows := self.plan.rows(domain))
        if frozen and not self.row.pooled and domain in self.plan.stand_ins:
            X, arguments = self.plan.take(rows), {"domains": self.plan.stand_ins[domain]}
        values = np.ravel(self.model.predict(X, **arguments))
        if not (self.classifies and hasattr(self.model, "predict_proba")):
            return Predictions(values)
        own = pd.DataFrame(self.model.predict_proba(X, **arguments), columns=self.model.classes_, dtype=float)
        return Predictions(values, own.reindex(columns=self.plan.classes, fill_value=0.0).to_numpy())


def rows_for(model: Any, plan: TablePlan, optional: Collection[str], others: Mapping[str, Any]) -> dict[str, Row]:
    """The rows that apply to this model and table, but for "left_alone", which the walk of "updated" gives."""
    retrained = Row(rivals.from_scratch(model), "refit", pooled="method" not in model.get_params())
    trees = rivals.Trees(None if is_classifier(model) else model._loss, getattr(model, "class_weight", None))
    possible = {"retrained": retrained}
    if rivals.weights_keyword(retrained.model):
        possible["retrained_recent"] = replace(retrained, recent=True)
    first = as_table(plan.take(plan.known(plan.tested[0])))
    if "retrained_trees" in optional and first.ndim == 2 and 0 not in ColumnEncoder.fit(first, strict=False).shape:
        possible["retrained_trees"] = Row(trees, "refit")
    possible["constant"] = Row(rivals.constant(model))
    return {
        "updated": Row(model, "update", pooled=False),
        "without_prompts": Row(rivals.bare(model), pooled=retrained.pooled),
        **{name: row for name, row in possible.items() if name in optional},
        **{name: _users_row(other, model) for name, other in others.items()},
    }


def _users_row(other: Any, model: Any) -> Row:
    if not isinstance(other, DomainEstimator):
        return Row(other, None if isinstance(other, FrozenEstimator) else "refit")
    other = rivals.unfitted(other).set_params(period=model.period, domain_column=model.domain_column)
    return Row(other, "update", pooled=False)
