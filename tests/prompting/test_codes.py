import copy

import numpy as np
import pandas as pd
import pytest
import torch
from darts.models import TiDEModel, TransformerModel
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood, QuantileRegression

from darts_tdg import TemporalPromptForecaster
from darts_tdg.data.synthetic import drifting_series
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.prompting.quadratic import QuadraticStats
from darts_tdg.prompting.replay import RULES, choose_weights, forecast_path
from tests.helpers import QUIET, backtest_values, base_params, base_weights, daily, same_weights, tiny

START = pd.Timestamp("2020-09-01")
SIZES = {"input_chunk_length": 24, "output_chunk_length": 4, "n_epochs": 3, "prompt_steps": 150}


def error_ratio(model, series, **options):
    def error(one):
        forecasts = backtest_values(one, series, start=START, forecast_horizon=1, **options)[:, 0]
        point = forecasts[:, [1 if forecasts.shape[1] == 3 else 0]]  # the median or the mean
        return np.mean((point - series[START:].values()) ** 2)

    return error(model) / error(model.without_prompts())


@pytest.mark.parametrize("likelihood", [None, QuantileRegression([0.1, 0.5, 0.9]), GaussianLikelihood()], ids=str)
def test_forecast_codes_follow_a_drift(likelihood):
    series = drifting_series(months=9)
    model = tiny(likelihood=likelihood, **SIZES).fit(series.drop_after(START))
    assert error_ratio(model, series, predict_likelihood_parameters=likelihood is not None) < 0.8


def test_no_harm_without_drift():
    series = drifting_series(months=9, drift=0)
    assert error_ratio(tiny(**SIZES).fit(series.drop_after(START)), series) < 1.02


@pytest.mark.parametrize("drift", [0, 1])
def test_codes_are_trained_only_under_drift(drift):
    model = tiny(**SIZES | {"prompt_steps": None}).fit(drifting_series(months=8, drift=drift))
    assert ("Prompt basis" in model.report_.seconds) == ("Codes:" in model.summary()) == bool(drift)


def test_codes_that_hurt_get_no_weight(train):
    model = tiny().fit(train)
    model.state.prompts.generic[: model.state.prompts.sizes[0]] += 3.0
    assert model.update(daily(600)).state.mixed.weights[-1] < 0.02


def test_where_nothing_can_be_mixed_codes_that_hurt_are_switched_off():
    counts = daily(600).map(lambda values: (values / 10).round())
    model = tiny(likelihood=PoissonLikelihood(), n_epochs=5).fit(counts[:182])
    assert "codes inside the network" in model.summary()
    model.state.prompts.generic[: model.state.prompts.sizes[0]] += 3.0
    assert "none, because the base alone has done better" in model.update(counts).summary()
    own, bare = (one.predict(3, predict_likelihood_parameters=True) for one in (model, model.without_prompts()))
    assert own == bare


def test_the_base_is_bit_identical_after_the_prompt_stages(base, train):
    assert same_weights(base_weights(tiny(base).fit(train)), base_weights(tiny(base, method="none").fit(train)))


def test_a_transformer_ends_its_budget_free_running(train):
    params = base_params(TransformerModel, prompt_steps=2, pl_trainer_kwargs=QUIET)
    del params["n_epochs"]
    auto, alone = (
        TemporalPromptForecaster(TransformerModel, method=m, **params).fit(train[:40]) for m in ("auto", "none")
    )
    assert auto.report_.base_steps == alone.report_.base_steps == 60
    assert auto.report_.seconds.keys() - alone.report_.seconds.keys() >= {"Base model, free-running"}


def test_the_quadratic_matches_the_real_loss(train):
    model = tiny(TiDEModel, prompt_steps=30).fit(train)
    state, network, prompts = model.state, model.state.base.network, model.state.prompts
    source = WindowSource.of(state.windows(model.panel(train)), state.scaling, torch.float32)
    march = source.by_period(source.windows.rows()).split()[2]

    def loss(code):
        prompt = prompts.with_codes(torch.tensor(code).float().expand(len(march), -1))
        return network.mean_loss(march, lambda _: prompt) * len(march) / prompts.unit

    def modelled(code):
        return code @ prompts.stats.curvature[2] @ code - 2 * prompts.stats.pull[2] @ code

    best = prompts.codes[2]
    assert modelled(best + 0.5) - modelled(best) == pytest.approx(loss(best + 0.5) - loss(best), rel=0.1)


def test_a_periods_code_reaches_later_periods_only(model):
    prompts = copy.deepcopy(model.state.prompts)
    codes = prompts.codes.copy()
    before = forecast_path(codes, np.full(len(RULES), 0.3), 2, per_year=12)
    codes[2] += 1
    changed = (forecast_path(codes, np.full(len(RULES), 0.3), 2, per_year=12) != before).any(axis=1)
    assert changed.tolist() == [False] * 3 + [True] * 5


def evidence_of(codes):
    return QuadraticStats(np.tile(np.eye(codes.shape[1]), (len(codes), 1, 1)), codes, np.ones(len(codes)))


PERIODS = np.arange(37)
PATHS = {
    "trend": np.c_[PERIODS - 18, 9 - PERIODS / 2],
    "rotation": 3 * np.c_[np.cos(PERIODS * 0.9), np.sin(PERIODS * 0.9)],
    "yearly": np.random.default_rng(0).normal(size=(12, 2))[PERIODS % 12] * 3,
}


@pytest.mark.parametrize("name", PATHS)
def test_replay_finds_the_rule_that_continues_a_path(name):
    *history, target = PATHS[name]
    history = np.array(history)
    forecast = forecast_path(history, choose_weights(evidence_of(history), history, 12), 1, 12)[-1]
    assert np.linalg.norm(forecast - target) < 0.4 * np.linalg.norm(history[-1] - target)


def test_replay_leaves_noise_to_the_generic_prompt():
    noise = np.random.default_rng(0).normal(size=(200, 4))
    assert choose_weights(evidence_of(noise), noise, None).sum() < 0.15


def test_far_ahead_only_the_generic_prompt_is_left(model):
    sizes = np.linalg.norm(model.state.prompts.vectors(np.array([6, 60, 10_000])), axis=1)
    assert sizes[0] > 20 * sizes[1]
    assert sizes[2] == 0


def test_summary(model):
    summary, prompts = model.summary(), model.state.prompts
    assert "Data cutoff:    2020-06-30" in summary
    assert f"{7 * prompts.basis.shape[1] + model.state.mixed.size:,} in the prompts" in summary
    assert "replay of 6 periods" in summary


@pytest.mark.parametrize("precision", ["16-true", "bf16-true"])
def test_half_precision_must_be_mixed(precision, train):
    with pytest.raises(ValueError, match="Use 'bf16-mixed'"):
        tiny(pl_trainer_kwargs=QUIET | {"precision": precision}).fit(train)
