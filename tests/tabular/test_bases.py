import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, RidgeClassifier
from sklearn.metrics import log_loss, recall_score, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from darts_tdg import DomainSplit, TemporalPromptClassifier, TemporalPromptRegressor
from darts_tdg.data.drifting_tables import rotated_gaussian
from tests.tabular.estimators import steady

X, Y, DOMAINS = rotated_gaussian(9, 150, degrees=20)
PAST = DOMAINS < 8
BASES = {
    "pipeline": make_pipeline(StandardScaler(), LogisticRegression()),
    "lightgbm": LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=20, n_jobs=1),
    "forest": RandomForestClassifier(10, random_state=0),
    "scores only": RidgeClassifier(),
}


@pytest.mark.parametrize("fitted", [False, True], ids=["unfitted", "fitted"])
@pytest.mark.parametrize("name", BASES)
def test_any_classifier_follows_the_drift_and_stays_as_it_was(name, fitted):
    own = clone(BASES[name]).fit(X[PAST], Y[PAST])
    given = own if fitted else clone(own)
    before = pickle.dumps(given)
    model = TemporalPromptClassifier(base=given).fit(X[PAST], Y[PAST], DOMAINS[PAST])
    assert model.score(X[~PAST], Y[~PAST]) > 0.92 > 0.7 > own.score(X[~PAST], Y[~PAST])
    model = pickle.loads(pickle.dumps(model.update(X[~PAST], Y[~PAST])))
    np.testing.assert_array_equal(model.base_.predict(X), own.predict(X))
    assert pickle.dumps(given) == before


def test_without_a_method_it_is_the_base():
    classifier, regressor = LogisticRegression().fit(X, Y), LinearRegression().fit(X, Y)
    found = TemporalPromptClassifier("none", base=clone(classifier)).fit(X, Y, DOMAINS).predict_proba(X)
    np.testing.assert_allclose(found, classifier.predict_proba(X))
    found = TemporalPromptRegressor("none", base=regressor).fit(X, Y).predict(X)
    np.testing.assert_allclose(found, regressor.predict(X))


@pytest.mark.parametrize("wrap", [lambda base: base, FrozenEstimator], ids=["fitted", "frozen"])
def test_a_base_that_has_learned_its_rows_by_heart_is_not_trusted_for_it(wrap):
    X, y, domains = steady(8)
    past = domains < 6
    base = wrap(DecisionTreeClassifier(random_state=0).fit(X[past], y[past]))
    model = TemporalPromptClassifier(base=base).fit(X[past], y[past], domains[past])
    assert log_loss(y[~past], model.predict_proba(X[~past])) < 0.5


def test_a_base_from_more_data_is_not_judged_by_its_copies():
    X, _, _ = steady(20)
    y = 3 * X[:, 0] * X[:, 1] + np.random.default_rng(0).normal(0, 0.5, len(X))
    base = LGBMRegressor(verbose=-1, n_jobs=1).fit(X[:3000], y[:3000])
    model = TemporalPromptRegressor(base=base).fit(X[3000:3180], y[3000:3180], np.arange(180) // 30)
    assert model.score(X[3180:], y[3180:]) > base.score(X[3180:], y[3180:]) - 0.01


def test_a_base_that_cannot_be_refitted_is_corrected_from_the_first_update_on():
    base = XGBClassifier(n_estimators=20, early_stopping_rounds=5, n_jobs=1)
    base.fit(X[:450], Y[:450], eval_set=[(X[:450], Y[:450])], verbose=False)
    model = TemporalPromptClassifier(base=base).fit(X[:450], Y[:450], DOMAINS[:450])
    assert model.pooled_
    assert model.update(X[PAST][450:], Y[PAST][450:], DOMAINS[PAST][450:]).score(X[~PAST], Y[~PAST]) > 0.9


def test_catboost_reads_its_categories():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "town": np.where(X[:, 0] > 1, "Ys", "Ur")})
    base = CatBoostClassifier(10, cat_features=["town"], verbose=False, allow_writing_files=False, thread_count=1)
    model = TemporalPromptClassifier(base=base).fit(table[PAST], Y[PAST], DOMAINS[PAST])
    assert model.score(table[~PAST], Y[~PAST]) > 0.9


@pytest.mark.parametrize(
    ("base", "level"),
    [
        (LGBMRegressor(objective="quantile", alpha=0.8, n_estimators=20, verbose=-1, n_jobs=1), 0.8),
        (make_pipeline(StandardScaler(), QuantileRegressor(quantile=0.2, alpha=0)), 0.2),
        (LGBMRegressor(objective="l1", n_estimators=20, verbose=-1, n_jobs=1), 0.5),
    ],
)
def test_the_prompts_aim_at_the_quantile_of_the_base(base, level):
    X, _, domains = steady(10)
    y, past = X[:, 0] + 0.05 * domains + np.random.default_rng(0).exponential(size=len(X)), domains < 9
    model = TemporalPromptRegressor(base=base).fit(X[past], y[past], domains[past])
    assert (y[~past] < model.predict(X[~past])).mean() == pytest.approx(level, abs=0.09)


def test_a_pipeline_gets_the_table_as_it_is():
    words = np.where(X[:, 0] > 0, "good", "bad") + np.char.mod(" note%d", np.arange(len(X)))
    towns = np.where(DOMAINS == 2, "rare", np.where(X[:, 1] > 0, "Ys", "Ur"))  # one fold's copy never sees "rare"
    table = pd.DataFrame({"text": words, "town": towns, "day": pd.Timestamp("2024"), "ratio": np.inf, "month": DOMAINS})
    columns = make_column_transformer((CountVectorizer(min_df=2), "text"), (OneHotEncoder(), ["town"]))
    model = TemporalPromptClassifier(base=make_pipeline(columns, LogisticRegression()), domain_column="month")
    y = np.where(X[:, 0] > 0, "yes", "no")
    model.fit(table[PAST], y[PAST])
    assert model.base_.feature_names_in_.tolist() == ["text", "town", "day", "ratio"]
    assert model.score(table[~PAST].iloc[:, ::-1], y[~PAST]) == 1
    assert model.update(table[~PAST], y[~PAST]).n_domains_ == 9


def test_a_fitted_base_keeps_its_domain_column_and_its_classes():
    table, y = pd.DataFrame({"a": X[:, 0], "month": DOMAINS}), np.digitize(X[:, 0], [0, 2])
    base = LogisticRegression().fit(table, y)
    model = TemporalPromptClassifier(base=base, domain_column="month").fit(table[y < 2], y[y < 2])
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(table, y) > 0.95


def test_a_search_reaches_the_bases_parameters():
    X, noise, domains = steady()
    model = TemporalPromptRegressor(base=LGBMRegressor(verbose=-1, n_jobs=1, n_estimators=20), domain_column=3)
    search = GridSearchCV(model, {"base__num_leaves": [2, 16]}, cv=DomainSplit(1, domain_column=3))
    assert search.fit(np.c_[X, domains], np.sign(X[:, 0] * X[:, 1]) + noise).best_params_ == {"base__num_leaves": 16}


def rare(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((8000, 4))
    return X, (X[:, 0] + rng.logistic(size=len(X)) / 2 > 2.5).astype(int), np.arange(len(X)) // 1000


def test_steady_data_with_a_rare_class_loses_next_to_nothing():
    (X, y, domains), (later, labels, _) = rare(), rare(1)
    model = TemporalPromptClassifier(base=LogisticRegression()).fit(X, y, domains)
    own, found = (one.predict_proba(later)[:, 1] for one in (model.base_, model))
    assert log_loss(labels, found) < 1.03 * log_loss(labels, own)
    assert roc_auc_score(labels, found) > roc_auc_score(labels, own) - 0.005


@pytest.mark.parametrize(
    "parameters",
    [
        {"class_weight": "balanced"},
        {"class_weight": {1: 40}, "base": BASES["pipeline"]},
        {"base": LogisticRegression(class_weight="balanced")},
        {"base": XGBClassifier(n_estimators=10, max_depth=2, scale_pos_weight=40, n_jobs=1)},
        {"class_weight": "balanced", "backbone": "mlp", "max_steps": 30, "prompt_steps": 5},
    ],
)
def test_class_weights_hold_through_updates(parameters):
    (X, y, domains), (later, labels, _) = rare(), rare(1)
    model = TemporalPromptClassifier(random_state=0, **parameters).fit(X[:5000], y[:5000], domains[:5000])
    assert recall_score(labels, model.update(X[5000:], y[5000:], domains[5000:]).predict(later)) > 0.65
    assert recall_score(labels, LogisticRegression().fit(X, y).predict(later)) < 0.4


def test_class_weights_on_both_reach_the_base_once():
    (X, y, domains), base = rare(), LogisticRegression(class_weight={1: 40})
    model = TemporalPromptClassifier(base=base, class_weight={1: 40}).fit(X, y, domains)
    assert model.base_.intercept_ == pytest.approx(base.fit(X, y).intercept_, abs=1e-6)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("base", [None, make_pipeline(StandardScaler(), LinearRegression())])
def test_sample_weights_reach_the_base_and_the_prompts(base, routing):
    X, _, domains = steady()
    X, heavy = X.round(), np.arange(len(X)) % 2
    with sklearn.config_context(enable_metadata_routing=routing):
        model = TemporalPromptRegressor(base=base).fit(X, 10.0 * heavy, domains, sample_weight=100 + 800 * heavy)
    assert model.predict(X).mean() == pytest.approx(9, abs=0.4)
    assert model.update(X, 10.0 * heavy, 6, 100 + 800 * heavy).predict(X).mean() == pytest.approx(9, abs=0.4)


@pytest.mark.parametrize(
    ("parameters", "weights", "message"),
    [
        ({"base": LogisticRegression}, None, "must be an instance"),
        ({"base": LinearRegression()}, None, "must be a scikit-learn classifier"),
        ({"base": "trees"}, None, "must be a scikit-learn classifier"),
        ({"base": LogisticRegression(), "backbone": "mlp"}, None, "not both"),
        ({"base": LogisticRegression(), "method": "paper"}, None, "puts tokens into a network"),
        ({"base": LogisticRegression().fit(X, Y + 5)}, None, r"fitted on the classes \[5, 6\]"),
        ({"base": KNeighborsClassifier()}, 1 + Y, "KNeighborsClassifier, takes no `sample_weight`"),
        ({"class_weight": {7: 2}}, None, r"names \[7\]"),
        ({"class_weight": "even"}, None, "must be 'balanced'"),
        ({"sequential": False}, None, "needs `method='paper'`"),
        ({}, Y - 0.5, "negative, first at position"),
        ({}, Y[1:], "has the shape"),
        ({}, 0 * Y, "not zero"),
    ],
)
def test_what_cannot_work_is_named(parameters, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        TemporalPromptClassifier(**parameters).fit(X, Y, DOMAINS, weights)
