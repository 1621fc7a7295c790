"""What prompts may and may not do to a base."""

import copy
import pickle

import numpy as np
import pytest
import torch
from darts.metrics import mse
from darts.utils.data.torch_datasets.utils import PLModuleInput

from darts_tdg import TemporalPromptForecaster
from darts_tdg.prompting.sites import NO_PROMPT, Prompt, prepend_and_strip_tokens, prepend_tokens
from tests.bases import NETWORKS, REGRESSIONS, SIZES
from tests.helpers import (
    LOOK_BACK,
    assert_as_the_base,
    assert_close,
    assert_differ,
    backtest_values,
    base_params,
    base_weights,
    daily,
    darts_model,
    same_weights,
    tiny,
    with_values_at,
)

WINDOWS = PLModuleInput(torch.randn(3, LOOK_BACK, 2, generator=torch.Generator().manual_seed(0)))


@pytest.fixture(scope="session")
def network(base, with_sites):
    """With two components, which some networks fold into the batch."""
    return tiny(base, method="none").fit(daily(40, columns=("a", "b"))).state.base.network


def prompt_values(network, part):
    shape = (3, 2, network.sites.entry.width) if part == "tokens" else (3, network.sites.modulation_size)
    return 0.3 * torch.randn(shape, generator=torch.Generator().manual_seed(1))


@pytest.mark.parametrize("part", ["tokens", "modulation"])
def test_gradients_reach_a_samples_own_prompt_only(network, part):
    values = prompt_values(network, part).requires_grad_()
    network(WINDOWS, Prompt(**{part: values})).prediction[1].square().sum().backward()
    assert (values.grad.flatten(1).abs().sum(1) > 0).tolist() == [False, True, False]
    assert all(parameter.grad is None for parameter in network.parameters())
    if part == "modulation":
        by_site = values.grad[1].split([2 * site.width for site in network.sites.modulated])
        assert all(gradient.any() for gradient in by_site)


@pytest.mark.parametrize("part", ["tokens", "modulation"])
def test_one_samples_prompt_changes_that_sample_only(network, part):
    values = prompt_values(network, part)
    changed = values + torch.tensor([0, 1, 0]).view(-1, *[1] * (values.ndim - 1)) * values.flip(0).roll(1, -1)
    before, after = (network(WINDOWS, Prompt(**{part: one})).prediction for one in (values, changed))
    assert [before[i].equal(after[i]) for i in range(3)] == [True, False, True]


def test_a_shift_moves_its_own_sample_only_and_only_where_tokens_are_prepended(network):
    shift = prompt_values(network, "tokens")[:, 0] * torch.tensor([[0], [1], [0]])
    before, after = (network(WINDOWS, Prompt(shift=one)).prediction for one in (0 * shift, shift))
    prepends = network.sites.insert in (prepend_tokens, prepend_and_strip_tokens)
    assert [before[i].equal(after[i]) for i in range(3)] == [True, not prepends, True]


def test_a_prompt_leaves_nothing_behind_and_zeros_change_nothing(network):
    before = network(WINDOWS, NO_PROMPT).prediction
    network(WINDOWS, Prompt(prompt_values(network, "tokens"), prompt_values(network, "modulation")))
    assert network(WINDOWS, NO_PROMPT).prediction.equal(before)
    zeros = Prompt(None, torch.zeros(3, network.sites.modulation_size), torch.zeros(3, network.shortcut_size))
    torch.testing.assert_close(network(WINDOWS, zeros).prediction, before)


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.usefixtures("with_sites")
def test_a_fitted_base_stays_bit_identical_and_gives_its_exact_output(base, series, train, method):
    series, train = ((one / 5 - 10).astype("float32") for one in (series, train))
    original = darts_model(base).fit(train[:60])
    weights = copy.deepcopy(original.model.state_dict())
    model = tiny(original, method=method).fit(train[:150]).update(train)

    assert same_weights(base_weights(model), weights)
    assert same_weights(original.model.state_dict(), weights)
    original.model.requires_grad_(False)  # PyTorch picks its kernels by this, which changes the last bit
    # neuralforecast's Informer is random in Darts. Here it always draws as it does from the seed 0.
    original.model.register_forward_pre_hook(lambda *_: torch.manual_seed(0) and None)
    plain = backtest_values(model.without_prompts(), series, stride=9)
    assert_as_the_base(base, plain, backtest_values(original, series, stride=9))
    assert_differ(backtest_values(model, series, stride=9), plain)


def test_a_fitted_base_keeps_its_forecasts_through_updates_copies_and_files(base, series, train, tmp_path):
    if base in SIZES:
        pytest.skip("The test above holds it to the last bit.")
    original = darts_model(base).fit(train[:60])
    expected = backtest_values(original, series[:230], stride=20, forecast_horizon=9)
    model = tiny(original).fit(train[:150]).update(train)
    model.save(tmp_path / "model.pt")
    for one in (model, pickle.loads(pickle.dumps(model)), TemporalPromptForecaster.load(tmp_path / "model.pt")):
        assert_close(
            backtest_values(one.without_prompts(), series[:230], stride=20, forecast_horizon=9), expected, 1e-12
        )
    np.testing.assert_array_equal(backtest_values(original, series[:230], stride=20, forecast_horizon=9), expected)
    with pytest.raises(ValueError, match="`method='paper'` puts prompts inside a network"):
        tiny(original, method="paper")


def test_the_prompts_lower_the_error_of_a_base_that_misses_the_week(base, train, series):
    model = tiny(base, prompt_steps=None, **{"lags": 3} if base in REGRESSIONS else {}).fit(train)
    options = {"start": 182, "start_format": "position", "stride": 5, "forecast_horizon": 4, "retrain": "update"}
    own, bare = (one.backtest(series, **options, metric=mse) for one in (model, model.without_prompts()))
    assert own < min(bare, 3)  # the noise has a variance of 1


def test_saving_and_updating(model, series, tmp_path):
    model.save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert loaded.predict(6) == copy.deepcopy(model).predict(6)
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")  # anew, since a foundation model reuses its outputs
    assert loaded.update(series[182:230]).predict(6) == copy.deepcopy(model).update(series[182:230]).predict(6)
    assert loaded.report_.cutoff == series.time_index[229]


@pytest.mark.usefixtures("one_of_each_kind")
def test_a_backtest_with_updates_equals_updates_by_hand(model, series):
    found = backtest_values(model, series[:230], stride=31, retrain="update")
    assert_close(found[1], copy.deepcopy(model).update(series[182:213]).predict(found.shape[1]).values())


def test_data_after_an_origin_never_changes_its_forecast(model, series):
    changed = with_values_at(series, slice(182, None), 1e4)
    first, second = (backtest_values(model, one, stride=30, forecast_horizon=9) for one in (series, changed))
    np.testing.assert_array_equal(first[0], second[0])
    assert_differ(first[1], second[1])


def test_a_bare_class_needs_no_other_argument(base, train):
    needed = {k: v for k, v in base_params(base).items() if k in ("local_dir", "forecasting_models")}
    needed |= {"n_epochs": 1} if base in NETWORKS else {}
    model = TemporalPromptForecaster(base, prompt_steps=1, **needed).fit(train[:100], verbose=False)
    forecast = model.predict(3, verbose=False, random_state=0)
    assert model.min_input_chunk_length == (LOOK_BACK if "forecasting_models" in needed else 25)
    assert np.abs(forecast.values() - 50).max() < 6 * train.values().std()
