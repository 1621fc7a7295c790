import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from sklearn.base import clone
from sklearn.metrics import get_scorer, r2_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import estimator_checks_generator

from darts_tdg import (
    DDAClassifier,
    DomainScorer,
    DomainSplit,
    LinearDDAClassifier,
    TemporalPromptClassifier,
    TemporalPromptRegressor,
)
from darts_tdg.data.drifting_tables import rotated_gaussian
from tests.tabular.estimators import QUICK, outputs, quick, steady

NETWORK = {"width": 16, "max_steps": 9, "prompt_steps": 1, "learning_rate": 0.05, "fallback": False}


class _InThreeDomains:
    """The checks pass no domains, and would otherwise reach pooled training only."""

    def fit(self, X, y, sample_weight=None):
        rows = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, np.arange(rows) % 3, sample_weight)


class DDA(_InThreeDomains, DDAClassifier): ...


class Linear(_InThreeDomains, LinearDDAClassifier): ...


class Prompts(_InThreeDomains, TemporalPromptClassifier): ...


class Regressor(_InThreeDomains, TemporalPromptRegressor): ...


def checks(estimator, only=""):
    """scikit-learn's checks. One that it repeats for several kinds of array runs on the last and hardest of them."""
    found = {check.func.__name__: (own, check) for own, check in estimator_checks_generator(estimator)}
    found.pop("check_sample_weight_equivalence_on_dense_data")  # weights are relative, and not counts of rows
    return [
        pytest.param(*pair, id=f"{type(estimator).__name__}-{name}") for name, pair in found.items() if only in name
    ]


@pytest.mark.filterwarnings("ignore:Fell back")
@pytest.mark.parametrize(
    ("estimator", "check"),
    [
        *checks(LinearDDAClassifier()),
        *checks(Linear(fallback=False)),
        *checks(DDA(width=16, max_steps=12, learning_rate=0.03, fallback=False)),
        *checks(Regressor()),
        *checks(Regressor(backbone="mlp", **NETWORK)),
        *checks(Prompts(backbone="mlp", **NETWORK), only="classifiers"),
        # It has its training from the regressor, and its handling of classes from DDA.
        *checks(Prompts(), only="classifiers"),
        *checks(Prompts(base=DecisionTreeClassifier(max_depth=3, random_state=0)), only="classifiers"),
    ],
)
def test_the_estimator_checks(estimator, check):
    if "max_steps" in vars(estimator) and not check.func.__name__.endswith(("_train", "_classes")):
        estimator = clone(estimator).set_params(max_steps=1)  # only those two need accuracy
    check(estimator)


@pytest.mark.parametrize("name", QUICK)
def test_a_seed_repeats_a_fit_and_leaves_the_callers_random_numbers_alone(name):
    X, y, domains = steady(4, 100)
    state = torch.get_rng_state()
    with torch.no_grad():
        model = quick(name, fallback=True).fit(X, y, domains=domains)
    restored = pickle.loads(pickle.dumps(model))
    assert torch.equal(state, torch.get_rng_state())
    for other in (clone(model).fit(X, y, domains=domains), restored):
        np.testing.assert_array_equal(outputs(other, X, domains=domains + 1), outputs(model, X, domains=domains + 1))
        assert other.summary() == model.summary()


def test_a_pipeline_passes_the_domains_on():
    X, y, domains = rotated_gaussian(10)
    train = domains < 9
    pipeline = make_pipeline(StandardScaler(), LinearDDAClassifier())
    pipeline.fit(X[train], y[train], linearddaclassifier__domains=domains[train])
    assert pipeline.score(X[~train], y[~train]) > 0.9
    assert (pipeline.predict(X, domains=domains) == y).mean() > 0.9


def test_a_grid_search_finds_that_the_drift_is_worth_following():
    X, y, domains = rotated_gaussian(10)
    search = GridSearchCV(LinearDDAClassifier(), {"shrinkage": [1000, 0.01]}, cv=DomainSplit(3))
    assert search.fit(X, y, groups=domains, domains=domains).best_params_ == {"shrinkage": 0.01}


def test_a_search_on_a_column_of_timestamps():
    X, y, domains = rotated_gaussian(10)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * domains + np.arange(len(y)) % 7, "D")
    table, where = pd.DataFrame(X, columns=["a", "b"]).assign(day=days), {"domain_column": "day", "period": "week"}
    assert cross_val_score(LinearDDAClassifier(**where), table, y, cv=DomainSplit(2, **where)).min() > 0.9


def test_metadata_routing():
    X, y, domains = rotated_gaussian(10)
    with sklearn.config_context(enable_metadata_routing=True):
        model = LinearDDAClassifier().set_fit_request(domains=True).set_score_request(domains=True)
        scores = cross_val_score(model, X, y, cv=DomainSplit(2), params={"domains": domains, "groups": domains})
    assert scores.min() > 0.9


@pytest.mark.parametrize("scoring", [None, DomainScorer("roc_auc"), {"score": DomainScorer("f1")}])
def test_routed_domains_reach_the_predictions_that_are_scored(scoring):
    X, y, domains = rotated_gaussian(8, degrees=25)
    pipeline = make_pipeline(StandardScaler(), quick("linear"))
    folds = KFold(2, shuffle=True, random_state=0)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(pipeline, X, y, cv=folds, scoring=scoring, params={"domains": domains})
    assert found["test_score"].min() > 0.9


def test_a_domain_scorer_scores_a_regressor_and_needs_the_domains():
    X, y, domains = steady()
    model, scorer = quick("regressor").fit(X, y, domains), DomainScorer("r2")
    assert scorer(model, X, y, domains) == r2_score(y, model.predict(X, domains)) != get_scorer("r2")(model, X, y)
    with pytest.raises(ValueError, match="received no `domains`"):
        scorer(model, X, y)


@pytest.mark.parametrize(
    ("columns", "domain_column", "names"),
    [(["a", "day", "b", "c"], "day", True), (["a", "day", "b", "c"], 1, True), ([0, "day", 1, 2], "day", False)],
)
def test_the_names_of_the_inputs_include_the_domain_column(columns, domain_column, names):
    X, y, domains = steady()
    table = pd.DataFrame(np.insert(X, 1, domains, axis=1), columns=columns)
    model = quick("linear", domain_column=domain_column).fit(table, y)
    assert (model.n_features_in_, list(getattr(model, "feature_names_in_", []))) == (4, columns if names else [])
    np.testing.assert_array_equal(model.predict_proba(table), model.predict_proba(table.drop(columns="day"), domains))
    with pytest.raises(ValueError, match=r"(?s)missing:.*- c|has 2 features.* expecting 3"):
        model.predict(table.drop(columns=["day", columns[-1]]))


@pytest.mark.parametrize(
    ("splitter", "groups", "message"),
    [(DomainSplit(), None, "needs the domains"), (DomainSplit(3), [0, 1, 2, 2], "3 splits need 4 domains, received 3")],
)
def test_a_split_that_cannot_be_made(splitter, groups, message):
    with pytest.raises(ValueError, match=message):
        list(splitter.split(np.zeros((4, 1)), groups=groups))
