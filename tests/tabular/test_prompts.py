import copy

import numpy as np
import pytest

from darts_tdg import TemporalPromptClassifier, TemporalPromptRegressor
from darts_tdg.data.drifting_tables import rotated_gaussian
from darts_tdg.tabular.heads import TableHeads
from tests.tabular.estimators import outputs, quick, steady

X, Y, DOMAINS = rotated_gaussian(14, degrees=20)
SOURCE = DOMAINS < 10


def domain(number):
    return X[number == DOMAINS], Y[number == DOMAINS]


@pytest.fixture(scope="module", params=[None, "mlp"])
def model(request):
    model = TemporalPromptClassifier(backbone=request.param, width=32, max_steps=60, prompt_steps=120, random_state=0)
    return model.fit(X[SOURCE], Y[SOURCE], DOMAINS[SOURCE])


def test_earlier_and_later_domains_are_served(model):
    assert min(model.score(*domain(number), domains=number) for number in range(11)) > 0.92
    assert model.score(*domain(10), domains=9) < 0.92
    assert model.score(*domain(11), domains=11) > model.score(*domain(11))


def test_updates_follow_the_drift_and_leave_the_base_frozen(model):
    updated = copy.deepcopy(model).update(*domain(10)).update(*domain(11), domains=11).update(*domain(12))
    assert updated.n_domains_ == 13
    assert updated.score(*domain(13)) > 0.9 > model.score(*domain(13))
    np.testing.assert_array_equal(*(one._state.model.base.outputs(X, DOMAINS) for one in (model, updated)))


def test_one_update_may_hold_several_domains_in_any_order(model):
    rows = np.r_[np.flatnonzero(DOMAINS == 11), np.flatnonzero(DOMAINS == 10)]
    together = copy.deepcopy(model).update(X[rows], Y[rows], DOMAINS[rows])
    apart = copy.deepcopy(model).update(*domain(10)).update(*domain(11))
    np.testing.assert_allclose(together.predict_proba(X), apart.predict_proba(X))


def test_a_domain_may_arrive_in_small_batches(model):
    updated, (X, y) = copy.deepcopy(model), domain(10)
    for batch in np.split(np.arange(200), [1, 3, 10, 50, 100]):
        assert updated.update(X[batch], y[batch], domains=10).score(X, y, domains=10) > 0.92
    assert updated.score(*domain(11)) > 0.9


def test_a_domain_that_has_just_begun_gets_the_forecast_prompt():
    model = quick("prompts").fit(X[:2003], Y[:2003], DOMAINS[:2003])
    assert model._state.model.method.seen == 10


def test_a_failed_update_changes_nothing(model, monkeypatch):
    updated, learn = copy.deepcopy(model), TableHeads.learned
    with pytest.raises(ValueError, match="class 2, which `fit` did not see"):
        updated.update(X[:5], [0, 1, 2, 1, 0])
    monkeypatch.setattr(TableHeads, "learned", lambda *args: learn(*args) if args[3] < 12 else 1 / 0)
    with pytest.raises(ZeroDivisionError):
        updated.update(X[~SOURCE], Y[~SOURCE], DOMAINS[~SOURCE])
    assert updated.summary() == model.summary()
    np.testing.assert_array_equal(updated.predict_proba(X), model.predict_proba(X))


def test_a_model_without_prompts_refuses_an_update():
    with pytest.raises(ValueError, match="no prompts to update"):
        quick("prompts", method="none").fit(X, Y, DOMAINS).update(X, Y)


@pytest.mark.parametrize("backbone", ["mlp", "transformer"])
def test_the_papers_method_learns_each_domain_and_updates(backbone):
    model = quick("paper", backbone=backbone, max_steps=40, prompt_steps=30)
    y = (X[:, 0] > DOMAINS % 2 * 2 - 1).astype(int)
    model.fit(X[SOURCE], y[SOURCE], DOMAINS[SOURCE])
    assert model.score(X[SOURCE], y[SOURCE], domains=DOMAINS[SOURCE]) > 0.85
    before = model.predict_proba(X, domains=11)
    assert not np.allclose(model.update(X[DOMAINS == 10], y[DOMAINS == 10]).predict_proba(X), before)


@pytest.mark.parametrize("name", ["prompts", "trees", "paper"])
def test_each_prompt_can_be_switched_off(name):
    def spread(**switches):
        model = quick(name, **switches).fit(X[:1000], Y[:1000], DOMAINS[:1000])
        return np.abs(outputs(model, X, domains=3) - outputs(model, X)).max(), model.pooled_

    assert spread(temporal_prompt=False) == (0, False)
    assert spread(temporal_prompt=False, generic_prompt=False) == (0, True)
    assert spread(generic_prompt=False)[0] > 0


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error"])
@pytest.mark.parametrize("backbone", [None, "mlp"])
def test_the_regressor_continues_a_trend_in_any_units(loss, backbone):
    X, _, domains = steady(9, 100)
    y, source = 1e6 + 1e3 * (X[:, 0] + 0.5 * domains), domains < 8
    model = TemporalPromptRegressor(
        loss=loss, backbone=backbone, width=16, max_steps=40, prompt_steps=80, random_state=0
    )
    model.fit(X[source], y[source], domains[source])
    assert np.abs(model.predict(X[~source]) - y[~source]).mean() < 350  # the last domain's level is 500 off


def test_the_loss_decides_between_mean_and_median():
    X, _, domains = steady()
    y = np.where(np.random.default_rng(0).random(len(X)) < 0.2, 10.0, 0.0)
    models = [quick("regressor", loss=loss, max_steps=50) for loss in ("squared_error", "absolute_error")]
    assert [model.fit(X, y, domains).predict(X).mean() for model in models] == pytest.approx([2, 0], abs=0.4)
