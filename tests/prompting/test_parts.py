"""The heads, the mix and the trees, on arrays."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

from darts_tdg.prompting.heads import HeadInputs, Heads
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.trees import DEPTH, Trees


def inputs(seed, count=2000):
    random = np.random.default_rng(seed)
    window, steps = (random.normal(size=shape).astype(np.float32) for shape in ((count, 3), (count, 2, 2)))
    return HeadInputs(window, steps, np.arange(count) % 2, slice(0, 2))


def heads_after(rule, periods):
    heads = Heads.empty(inputs(0), 2)
    for period in range(periods):
        heads, read = heads.aged(1, 2), inputs(period)
        heads.add(read, rule(read, period), np.ones((2000, 2), np.float32), period % 12, 0)
    return heads


def test_the_seasonal_head_expects_what_the_same_season_needed():
    heads, read = heads_after(lambda x, t: np.float32(np.cos(t * np.pi / 6)) * x.window[:, :2], 36), inputs(99)
    for month, sign in ((0, 1), (6, -1)):
        expected = heads.prompt(month).corrections(read)[..., :2].sum(axis=2)
        assert sign * np.mean(expected * read.window[:, :2]) > 0.4


def test_the_recent_head_follows_a_change():
    heads, read = heads_after(lambda x, t: (1 if t < 30 else -1) * x.window[:, :2], 36), inputs(99)
    generic, _, recent = np.mean(heads.prompt(0).corrections(read)[..., :3] * read.window[:, :2, None], axis=(0, 1))
    assert generic > 0.4
    assert generic + recent < -0.4


def test_each_series_gets_its_own_rule_and_an_unknown_one_that_of_the_panel():
    heads, read = heads_after(lambda x, _: x.steps[..., 0] * np.float32(1 + 2 * x.series[:, None]), 3), inputs(99)
    for series, slope in ((0, 1), (1, 3), (-1, 2), (7, 2)):
        found = heads.prompt(0).corrections(replace(read, series=np.full(2000, series)))
        np.testing.assert_allclose(found[..., 3:].sum(axis=2), slope * read.steps[..., 0], rtol=0.12, atol=0.06)


def test_a_window_far_from_all_that_were_learned_is_not_familiar():
    prompt, read = heads_after(lambda x, _: x.window[:, :2], 2).prompt(0), inputs(99)
    assert np.median(prompt.familiarity(read)) > 0.99
    assert np.median(prompt.familiarity(replace(read, steps=read.steps + 4))) < 0.01


def test_the_mix_keeps_what_helps_and_drops_what_hurts():
    random = np.random.default_rng(0)
    useful, useless, noise = random.normal(size=(3, 5000, 2))
    start = Mix.of([("useful", 0.2), ("useless", 0.8), ("harmful", 0.5)])
    assert start.weights().tolist() == [0.2, 0.8, 0.5]
    mix = start.learned(np.dstack([useful, useless, -noise]), useful + noise, np.ones((5000, 2)), 5000, 0)
    np.testing.assert_allclose(mix.weights(), [1, 0, 0], atol=0.03)
    assert mix.weights(["useful"])[0] == 0
    assert mix.loss() == pytest.approx(mix.loss(["useful"]) / 2, rel=0.05)
    np.testing.assert_allclose(mix.aged(500).weights(), start.prior, atol=1e-6)


@given(seed=st.integers(0, 99), rows=st.integers(60, 1500))
def test_trees_as_arrays_predict_as_scikit_learn_does(seed, rows):
    X = np.random.default_rng(seed).normal(size=(rows, 4)).astype(np.float32)
    model = HistGradientBoostingRegressor(max_iter=5, max_depth=DEPTH).fit(X, X[:, 0] * X[:, 1] + 5)
    np.testing.assert_allclose(Trees.of(model).predict(X), model.predict(X), rtol=1e-5)
