from functools import reduce

import numpy as np
import pytest

from darts_tdg import TemporalPromptClassifier
from darts_tdg.tabular.check import Check
from darts_tdg.tabular.data import RowDataset
from darts_tdg.tabular.dda import deep
from tests.tabular.estimators import quick, steady

LONGER = {"dda": {"max_steps": 40}, "linear": {}, "prompts": {"max_steps": 30, "prompt_steps": 20}}


def with_rows(check, period, gain, rows=100, noise=0.0):
    """The method saves that share of an absolute error of 10, give or take the noise from row to row."""
    own = RowDataset(None, None, np.zeros(rows), np.full(rows, period)).samples()
    adapted = 10 * (1 - gain + noise * (-1) ** np.arange(rows))
    return check.with_rows(own, np.full((rows, 1), 10), adapted[:, None], "absolute_error")


def check_of(*gains, **options):
    return reduce(lambda check, item: with_rows(check, *item, **options), enumerate(gains), Check())


def test_a_gain_must_be_clear_and_steady():
    assert check_of(0.1, 0.3).gain == pytest.approx(0.2)
    assert check_of(0.1, 0.3).passed
    assert check_of(0.3, 0.3, 0.3, 0.3, -0.01).passed
    assert (check_of(0.4).passed, check_of(0.6).passed) == (False, True)
    assert (check_of(0.05, 0.05, noise=0.9).passed, check_of(0.05, 0.05, noise=0.9, rows=2000).passed) == (False, True)
    assert not check_of(0.005, 0.005).passed
    assert not check_of(0.9, -0.2, -0.1).passed
    assert check_of(-9, *[0.1] * 5).passed


def test_a_domain_counts_once_its_batches_add_up():
    check = with_rows(check_of(0.05), 1, 0.9, rows=1)
    assert (check.gain, check.passed) == (pytest.approx(0.05), False)
    assert with_rows(check, 1, 0.4, rows=49).gain == pytest.approx((0.05 + 0.41) / 2)


@pytest.mark.parametrize("name", LONGER)
def test_drift_without_a_direction_gives_pooled_training(name):
    X, _, domains = steady(12)
    rng = np.random.default_rng(0)
    y = X[:, 0] + rng.normal(0, 0.3, 12)[domains] * X[:, 1] + 0.5 * rng.standard_normal(len(X)) > 0
    model = quick(name, fallback=True, **LONGER[name]).fit(X, y, domains)
    assert model.pooled_
    assert "uses pooled training. On the last 4 domains" in model.summary()
    if name == "prompts":
        pooled = quick(name, method="none", **LONGER[name]).fit(X, y, domains)
    else:
        with pytest.raises(ValueError, match=r"no simulated domain.*fallback=False"):
            model.simulate()
        with pytest.warns(UserWarning, match="Fell back"):
            pooled = quick(name, **LONGER[name]).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), pooled.predict_proba(X), atol=0.1 if name == "dda" else 1e-9)


def test_what_is_checked_was_not_trained_on(monkeypatch):
    X, y, domains = steady(8)
    last_trained, last_simulated_from = [], []

    def spy(owner, name, note):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: (note(*args), original(*args))[1])

    spy(deep.DDAClassifier, "_meta_train", lambda _, sources, *__: last_trained.append(sources[-1].periods[0]))
    spy(deep.MetaLearner, "simulate_ahead", lambda _, known: last_simulated_from.append(domains[known[-1].rows].max()))
    quick("dda", fallback=True).fit(X, y, domains)
    assert (last_trained[0], last_simulated_from[:2]) == (4, [4, 5])

    last_trained.clear()
    spy(TemporalPromptClassifier, "_fit_network", lambda _, data: last_trained.append(data.samples.periods.max()))
    quick("prompts", fallback=True).fit(X, y, domains)
    assert last_trained == [7, 4]
