import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.models import NLinearModel, TiDEModel, TransformerModel
from darts.utils.data.torch_datasets.utils import ModuleStage

from darts_tdg import TemporalPromptClassifier
from darts_tdg.data.drifting_tables import rotated_moons
from darts_tdg.forecasting.bases.network import PromptedNetwork
from darts_tdg.models import TransformerEncoderModel
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.training import Batches
from tests.helpers import (
    HORIZON,
    assert_differ,
    backtest_values,
    base_params,
    base_weights,
    same_weights,
    tiny,
    with_values_at,
)

RISING = TimeSeries.from_values(np.random.default_rng(0).normal(np.repeat(np.arange(8.0), 400), 2))


def paper(base=TiDEModel, **options):
    return tiny(base, method="paper", **options)


def test_the_base_is_bit_identical_after_the_prompt_stages(base, train):
    prompted, alone = paper(base, dropout=0.2).fit(train), tiny(base, method="none", dropout=0.2).fit(train)
    assert same_weights(base_weights(prompted), base_weights(alone))
    assert prompted.without_prompts().predict(6) == alone.predict(6)


def test_prompts_train_free_running_on_a_base_in_evaluation_mode(train, monkeypatch):
    calls, forward = set(), PromptedNetwork.forward

    def spy(self, x_in, prompt):
        if prompt.tokens is not None:
            calls.add((x_in.stage, any(module.training for module in self.modules()), prompt.tokens.shape[1]))
        return forward(self, x_in, prompt)

    monkeypatch.setattr(PromptedNetwork, "forward", spy)
    paper(TransformerModel).fit(train)
    assert calls == {(ModuleStage.VALIDATE, False, 1), (ModuleStage.VALIDATE, False, 2)}


def test_a_periods_own_prompt_reaches_later_periods_only(base, series, train):
    model = paper(base).fit(train)
    before = backtest_values(model, series, start=None)
    model.state.prompts.specific[2] += torch.linspace(-3, 3, 8)  # March
    changed = (backtest_values(model, series, start=None) != before).any(axis=(1, 2))
    origins = series.time_index[10 : 10 + len(changed)]
    assert origins[changed].equals(origins[origins >= "2020-04-01"])


def test_a_periods_prompt_never_sees_the_next_periods_labels(train):
    pretrained = TiDEModel(**base_params(TiDEModel)).fit(train)
    june = with_values_at(train, slice(152, None), 0.0)
    one, other = (paper(pretrained).fit(series).state.prompts.specific for series in (train, june))
    assert one[:5].equal(other[:5])
    assert not one[5].equal(other[5])


def test_the_same_window_gets_the_prompt_of_its_timestamp(base, train):
    model = paper(base).fit(train)
    starts = ["2020-07-01", "2020-07-31", "2020-08-01", "2021-02-10", "2090-01-01"]
    windows = [train[-10:].shift((pd.Timestamp(start) - pd.Timestamp("2020-07-01")).days) for start in starts]
    july, also_july, *later = model.predict(HORIZON, windows)
    np.testing.assert_allclose(july.values(), also_july.values(), rtol=1e-6)
    for forecast in later:
        assert_differ(forecast, july)


@pytest.mark.parametrize(("generic", "temporal"), [(True, True), (True, False), (False, True)])
def test_ablations(train, generic, temporal):
    prompts = paper(generic_prompt=generic, temporal_prompt=temporal).fit(train).state.prompts
    tokens = prompts(torch.tensor([3, 4])).tokens
    assert tokens.shape[1] == generic + temporal
    assert tokens[0, 0].equal(tokens[1, 0]) != temporal


def test_both_prompts_off_is_the_base(train):
    model = paper(generic_prompt=False, temporal_prompt=False).fit(train)
    assert model.predict(3) == model.without_prompts().predict(3)


def test_sequential_training_visits_the_periods_in_order(train):
    periods = np.array([4, 1, 1, 2, 4, 2, 1])
    batches = Batches(Samples(None, np.arange(7), periods), size=8, count=6, in_order=True)
    assert [periods[batch].tolist() for batch in batches] == [[1] * 3] * 2 + [[2] * 2] * 2 + [[4] * 2] * 2
    assert_differ(*(paper(sequential=order).fit(train).predict(3) for order in (True, False)))


def walk(means):
    """Steps whose mean changes from period to period, too slightly for one window to show."""
    means = np.repeat(means, 400)
    return TimeSeries.from_values(np.cumsum(means + np.random.default_rng(0).normal(size=len(means))))


def fitted(series, base=TiDEModel, **options):
    sizes = {"input_chunk_length": 2, "period": 400, "n_epochs": 3, "prompt_steps": 150}
    return paper(base, **sizes | {"use_reversible_instance_norm": True} | options).fit(series[:2800])


def last_periods_error(model, series):
    forecasts = backtest_values(model, series, start=2800)[:, -1]
    return np.mean((forecasts - series[2800 + HORIZON - 1 :].values()) ** 2)


@pytest.mark.parametrize("sequential", [True, False])
def test_temporal_prompts_beat_the_generic_one_under_drift(sequential):
    series = walk(np.linspace(-1, 1, 8))
    both, generic = fitted(series, sequential=sequential), fitted(series, temporal_prompt=False)
    assert last_periods_error(both, series) < 0.9 * last_periods_error(generic, series)


def test_under_steady_drift_the_forecast_prompt_beats_the_last_periods_own():
    model = fitted(RISING, NLinearModel, normalize=False, use_reversible_instance_norm=False, prompt_steps=300)
    last = model.with_state(model.state.ablated("last"))
    assert last_periods_error(model, RISING) < last_periods_error(last, RISING)


def test_tokens_move_the_papers_backbone():
    model = fitted(RISING, TransformerEncoderModel, use_reversible_instance_norm=False)
    assert last_periods_error(model, RISING) < 0.85 * last_periods_error(model.without_prompts(), RISING)


def test_the_last_token_is_not_carried_over_if_periods_alternate():
    assert fitted(walk([1, -1] * 4)).state.prompts.generator.carry == 0


def test_the_papers_backbone_for_tables_follows_rotating_moons():
    X, y, domains = rotated_moons()
    source, options = domains < 9, {"backbone": "transformer", "fallback": False, "prompt_steps": 150}
    model = TemporalPromptClassifier(method="paper", random_state=0, **options)
    assert model.fit(X[source], y[source], domains=domains[source]).score(X[~source], y[~source]) > 0.88
