"""`compare_tables`: do prompts or DDA pay on this table?"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from tqdm.auto import tqdm

from darts_tdg import wording
from darts_tdg.evaluation import rows
from darts_tdg.evaluation.metrics import MetricInput
from darts_tdg.evaluation.runner import ESSENTIAL
from darts_tdg.evaluation.tables import rivals
from darts_tdg.evaluation.tables.metrics import read_metrics
from darts_tdg.evaluation.tables.plan import TablePlan
from darts_tdg.evaluation.tables.result import TableComparison, collect
from darts_tdg.evaluation.tables.runner import OPTIONAL, Row, Walk, rows_for

_RESERVED = (*ESSENTIAL, *OPTIONAL, "period", "actual")  # the last two are columns of the predictions


def compare_tables(
    model: Any,
    X: Any,
    y: Any,
    domains: Any = None,
    *,
    start: Any = None,
    gap: int = 0,
    metric: MetricInput | None = None,
    models: Sequence[Any] | Mapping[str, Any] = (),
    skip: Collection[str] = (),
    sample_weight: Any = None,
    verbose: bool = True,
    n_jobs: int | None = None,
) -> TableComparison:
    """Walk forward through the domains of a table and score `model` beside its alternatives, all on the same rows.

    Parameters
    ----------
    model
        One of this package's estimators, or any other scikit-learn classifier or regressor, which becomes the `base`
        of prompts. It never changes: a copy is fitted on the domains before `start`. A fitted base is kept as it is,
        and must not have seen the tested domains.
    X, y, domains
        The whole history, as in the model's `fit`.
    start
        The first domain to predict, or the fraction of the domains that lies before it. By default, half.
    gap
        By how many domains the labels are late. With 1, March is predicted from the labels up to January.
    metric
        One metric, a list of them, or a mapping from names to them. The first decides the verdict. Each is
        "error_rate", "log_loss", "brier", "roc_auc", "mae", "mse" or "rmse"; a scikit-learn scorer or its name; or a
        function of the labels and the predictions. By default, the error rate, or what the regressor's `loss` says.
    models
        Other estimators. A copy of each is refitted on every domain or, if it is one of this package's, updated.
        A `FrozenEstimator` stays as it is.
    skip
        Rows to leave out, of "retrained", "retrained_recent", "retrained_trees" and "constant". The first three cost a
        fit for every domain.
    sample_weight
        One for each row. Every fit and update that takes weights gets them. Scores do not.
    verbose
        Whether to show progress.
    n_jobs
        How many rows joblib runs at once.

    Returns
    -------
    TableComparison
        The verdict, the tables, the predictions and the plots.

    Notes
    -----
    A metric function is first tried on made-up predictions, to see which way is better. It gets probabilities if the
    name of its second parameter contains "prob" or "score". The positive class is 1, or else the last in sorted order.
    An overall score pools all tested rows, and is NaN where it is undefined. Intervals come from a jackknife over up to
    ten blocks of neighbouring domains. Every `random_state` that is None becomes 0. Rows of a class that the first fit
    did not have are scored, but not learned.
    """
    model = rivals.prompted(model)
    optional, others = rows.kept(OPTIONAL, skip), _named(models, model)
    plan = TablePlan.of(model, X, y, domains, sample_weight, start, gap)
    classes = plan.classes if is_classifier(model) else None
    if metric is None:
        metric = "error_rate" if is_classifier(model) else "mae" if model._loss == "absolute_error" else "mse"
    metrics = read_metrics(metric, plan.y, classes)
    compared = rows_for(model, plan, optional, others)
    notes = _notes(model, plan, compared)
    for note in notes:
        wording.note(note)
    jobs = (delayed(Walk(name, row, plan, is_classifier(model)).run)() for name, row in compared.items())
    walks = Parallel(n_jobs, return_as="generator")(jobs)
    progress = tqdm(walks, f"Comparing on {len(plan.tested)} domains", len(compared), unit="model", disable=not verbose)
    finished = list(progress)
    for failure in (failures := [walk.failure for walk in finished if walk.failure]):
        wording.note(failure)
    return collect([walk for walk in finished if not walk.failure], plan, metrics, classes, [*notes, *failures])


def _named(models: Any, model: Any) -> dict[str, Any]:
    named = rows.named([models] if isinstance(models, BaseEstimator | type) else models, _RESERVED)
    kind, is_kind = ("classifier", is_classifier) if is_classifier(model) else ("regressor", is_regressor)
    for other in named.values():
        if not isinstance(other, BaseEstimator) or not is_kind(other):
            raise TypeError(f"Each of `models` must be a scikit-learn {kind}, as `model` is, received {other!r}.")
    return named


def _notes(model: Any, plan: TablePlan, compared: Mapping[str, Row]) -> list[str]:
    """What makes the comparison less even than it looks."""
    notes, first = [], plan.known(plan.tested[0])
    if rivals.has_fitted_base(model):
        last = str(plan.names[plan.numbers[first].max()]).removesuffix(" 00:00:00")
        notes.append(f"The base came fitted. The comparison is only valid if it saw no domain after {last}.")
    if is_classifier(model) and (late := ~pd.Index(plan.y).isin(plan.y[first])).any():
        notes.append(
            f"{late.sum():,} rows have a class that the first fit did not: "
            f"{wording.names(np.unique(plan.y[late]).tolist())}. They are scored, but only refitting learns from them."
        )
    unweighted = [name for name, row in compared.items() if not rivals.weights_keyword(row.model)]
    if plan.weights is not None and unweighted:
        notes.append(f"These rows take no `sample_weight`: {wording.names(unweighted, len(unweighted))}.")
    return notes
