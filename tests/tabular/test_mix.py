import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

from darts_tdg import LinearDDAClassifier, TemporalPromptClassifier, TemporalPromptRegressor
from darts_tdg.data.drifting_tables import rotated_gaussian
from darts_tdg.tabular.ledger import Ledger
from darts_tdg.tabular.model import TableModel
from tests.tabular.estimators import quick, steady

X, Y, DOMAINS = rotated_gaussian(14, degrees=20)
SOURCE = DOMAINS < 10


def domain(number):
    return X[number == DOMAINS], Y[number == DOMAINS]


@pytest.fixture(scope="module", params=["prompts", "linear"])
def fitted(request):
    model = TemporalPromptClassifier(random_state=0) if request.param == "prompts" else LinearDDAClassifier()
    return model.fit(X[SOURCE], Y[SOURCE], DOMAINS[SOURCE])


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize(("degrees", "scale"), [(25, 1), (-25, 1e3), (-5, 1), (60, 1e-3), (120, 1)])
def test_a_turning_boundary_is_followed_at_any_angle_and_scale(degrees, scale):
    (X, y, domains), (later, labels, numbers) = (rotated_gaussian(16, n, degrees=degrees, seed=n) for n in (300, 2000))
    past, units = domains < 15, np.array([scale, 1])
    model = TemporalPromptClassifier(random_state=0).fit(X[past] * units, y[past], domains[past])
    assert model.score(later[numbers == 15] * units, labels[numbers == 15]) >= 0.95


@pytest.mark.parametrize("name", ["trees", "linear"])
def test_drift_without_a_direction_costs_little(name):
    X, _, domains = steady(32)
    losses = []
    for rng in map(np.random.default_rng, range(3)):
        y = X[:, 0] + rng.normal(0, 0.5, 32)[domains] * X[:, 1] + 0.5 * rng.standard_normal(len(X)) > 0
        past = domains < 12
        models = (
            LogisticRegression().fit(X[past], y[past]),
            quick(name, fallback=True).fit(X[past], y[past], domains[past]),
        )
        losses.append(np.subtract(*(model.score(X[~past], y[~past]) for model in models)))
    assert np.mean(losses) < 0.02


def test_far_ahead_it_fades_to_the_pooled_model():
    model = LinearDDAClassifier().fit(X[SOURCE], Y[SOURCE], DOMAINS[SOURCE])
    with pytest.warns(UserWarning, match="Fell back"):
        pooled = LinearDDAClassifier().fit(X[SOURCE], Y[SOURCE]).predict_proba(X)
    distances = [np.abs(model.predict_proba(X, number) - pooled).mean() for number in (10, 25, 50)]
    assert distances[0] > 0.3 > distances[1] > 0.05 > distances[2]


def test_the_mix_gives_up_a_drift_that_has_ended(model):
    rng = np.random.default_rng(0)
    for _ in range(8):
        model.update(rng.standard_normal((200, 2)), rng.integers(2, size=200))
    assert np.abs(model.predict_proba(X) - 0.5).mean() < 0.1


@pytest.mark.parametrize("name", ["dda", "prompts"])
def test_the_mix_learns_only_from_domains_that_the_network_has_not_seen(name, monkeypatch):
    X, y, domains = steady(8)
    model, trained, tested = quick(name, fallback=True), {}, []
    fit_pair, learned = type(model)._fit_pair, TableModel.learned

    def noted_fit(self, data, *args, **kwargs):
        pair = fit_pair(self, data, *args, **kwargs)
        trained[id(pair[0])] = data.samples.periods.max()
        return pair

    def noted_lesson(self, samples, outputs, **options):
        if options.get("tested", True):
            tested.append((trained[id(self.base)], *np.unique(samples.periods)))
        return learned(self, samples, outputs, **options)

    monkeypatch.setattr(type(model), "_fit_pair", noted_fit)
    monkeypatch.setattr(TableModel, "learned", noted_lesson)
    model.fit(X, y, domains)
    assert tested == [(4, 5), (4, 6), (4, 7)]


def test_an_update_that_is_repeated_changes_nothing(model):
    once = model.update(*domain(10)).predict_proba(X)
    order = np.random.default_rng(0).permutation(200)
    model.update(*domain(10)).update(*(part[order[:150]] for part in domain(10))).update(*domain(10), domains=10)
    model.update(X[DOMAINS < 11], Y[DOMAINS < 11], DOMAINS[DOMAINS < 11])
    assert model.n_domains_ == 11
    np.testing.assert_array_equal(model.predict_proba(X), once)


def test_of_the_whole_history_only_the_new_rows_are_learned(model):
    expected = copy.deepcopy(model).update(*domain(10)).predict_proba(X)
    np.testing.assert_array_equal(model.update(X[DOMAINS < 11], Y[DOMAINS < 11]).predict_proba(X), expected)


def test_equal_rows_are_no_repeats_where_rows_are_often_equal():
    rng = np.random.default_rng(0)
    X, y = rng.integers(2, size=(500, 1)), rng.integers(2, size=500)
    model = TemporalPromptClassifier().fit(X[:400], y[:400], np.arange(400) // 100).update(X[400:], y[400:])
    before = model.predict_proba([[1]])
    np.testing.assert_array_equal(model.update(X[400:], y[400:]).predict_proba([[1]]), before)
    for _ in range(40):
        model.update([[1]], [1], domains=4)
    assert model.predict_proba([[1]], domains=4)[0, 1] > 0.65


def test_pieces_without_a_domain_fill_one(model):
    whole = copy.deepcopy(model).update(*domain(10))
    for piece in np.split(np.arange(200), 4):
        assert model.score(*domain(10)) > 0.92
        model.update(*(part[piece] for part in domain(10)))
    assert model.n_domains_ == 11
    assert (model.predict(X) == whole.predict(X)).mean() > 0.96
    assert model.update(*domain(11)).n_domains_ == 12


def test_late_labels_are_learned():
    X, _, domains = steady(8)
    y, late = X[:, 0] + 3 * (domains == 6), domains == 6
    model = TemporalPromptRegressor(base=LinearRegression()).fit(X[domains < 6], y[domains < 6], domains[domains < 6])
    before = model.update(X[domains == 7], y[domains == 7], 7).predict(X).mean()
    assert model.update(X[late], y[late], 6).predict(X).mean() > before + 0.05


def test_a_saved_model_goes_on_as_it_would_have_and_holds_no_rows():
    model = TemporalPromptClassifier(random_state=0).fit(X[SOURCE], Y[SOURCE], DOMAINS[SOURCE])
    saved = pickle.dumps(model.update(X[2000:2090], Y[2000:2090], 10))
    found = [one.update(X[2090:], Y[2090:], DOMAINS[2090:]).predict_proba(X) for one in (model, pickle.loads(saved))]
    np.testing.assert_array_equal(*found)
    assert not any(row.tobytes() in saved for row in (*X[2000:2090], *model._state.features.encode(pd.DataFrame(X))))


def test_a_model_without_domains_starts_to_learn_with_its_updates():
    with pytest.warns(UserWarning, match="Fell back"):
        model = TemporalPromptClassifier(random_state=0).fit(*domain(0))
    for number in range(1, 8):
        model.update(*domain(number))
    assert model.score(*domain(8)) > 0.9


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
def test_one_wild_label_or_feature_in_an_update_does_little_harm(loss):
    X, noise, domains = steady(8)
    y, past = X[:, 0] + noise, domains < 7
    model = TemporalPromptRegressor(loss=loss, random_state=0).fit(X[past], y[past], domains[past])
    rows, labels = X[~past].copy(), y[~past].copy()
    clean = copy.deepcopy(model).update(rows, labels).predict(X)
    labels[0], rows[1, 0] = 1e9, -1e9
    assert np.abs(model.update(rows, labels).predict(X) - clean).mean() < 0.1


def test_a_target_that_was_never_negative_is_not_predicted_to_be():
    X, _, domains = steady()
    y = np.maximum(X[:, 0] - 0.3 * domains, 0)
    model = TemporalPromptRegressor(random_state=0).fit(X, y, domains)
    assert model.predict(X).min() == 0
    assert model.update(X, y - 2).predict(X, domains=6).min() < -1


def test_a_few_early_or_misdated_rows_close_no_domain(model):
    model.update(X[:1], Y[:1], domains=40)
    for number in (10, 11, 12):
        model.update(*(part[:5] for part in domain(number + 1)), domains=number + 1).update(*domain(number), number)
    assert model.score(*domain(13), domains=13) > 0.92


def test_domains_that_stay_small_are_followed(model):
    X, y, domains = rotated_gaussian(23, 40, degrees=20, seed=1)
    for number in range(10, 22):
        model.update(X[domains == number], y[domains == number], number)
    assert model.score(X[domains == 22], y[domains == 22]) > 0.85


def test_customers_who_come_back_are_no_repeats():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 2))
    with pytest.warns(UserWarning, match="Fell back"):
        model = TemporalPromptClassifier(base=LogisticRegression()).fit(X, rng.random(1000) < 0.15)
    for _ in range(3):
        model.update(X, rng.random(1000) < 0.15)
    assert (model.n_domains_, model.predict_proba(X)[:, 1].mean()) == (4, pytest.approx(0.15, abs=0.03))
    assert model.update(X, rng.random(1000) < 0.15, domains=202405).n_domains_ == 1


@given(st.sampled_from([3, 300, 10**9]), st.lists(st.integers(16, 60), min_size=1, max_size=4), st.booleans())
def test_rows_sent_again_with_more_are_told_from_those_that_are_new(values, sizes, named):
    prints = np.random.default_rng(0).integers(values, size=40 + sum(sizes)).astype(np.uint64)
    ledger, known = Ledger().with_rows(prints[:40], np.arange(40) // 20, named=True), 0
    for end in np.cumsum(sizes):
        batch, periods = prints[40 : 40 + end], np.full(end, 2)
        new = ~ledger.repeats(batch, periods if named else None)
        assert sorted(batch[new]) == sorted(batch[known:])
        ledger, known = ledger.with_rows(batch[new], periods[new], named), end


def test_steady_data_is_safe_far_ahead_and_in_a_domain_just_begun():
    rng = np.random.default_rng(0)
    X, domains = rng.standard_normal((5000, 20)), np.arange(5000) // 500
    y = X[:, 0] + 0.3 * rng.standard_normal(len(X))
    model = TemporalPromptRegressor(base=LinearRegression()).fit(X[:4000], y[:4000], domains[:4000])
    model.update(X[4000:4100], y[4000:4100], 8)
    errors = [np.square(model.predict(X[4100:], number) - y[4100:]).mean() for number in (8, 9, 18)]
    assert max(errors) < 1.1 * np.square(model.base_.predict(X[4100:]) - y[4100:]).mean()
