"""Foundation models as bases. Their weights are random here, so these tests are about what they are given."""

import copy
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from darts.models import Chronos2Model, LinearRegressionModel, PatchTSTFMModel, TimesFM2p5Model, TimesFM3Model
from darts.models.components import huggingface_connector
from darts.models.forecasting.patchtst_fm_model import _PatchTSTFMModule
from darts.models.forecasting.timesfm2p5_model import _TimesFM2p5Module
from darts.models.forecasting.timesfm3_model import _TimesFM3Module
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput
from darts.utils.likelihood_models import QuantileRegression
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_tdg import TemporalPromptForecaster, compare, forecast_table
from darts_tdg.cli.main import main
from darts_tdg.forecasting.bases import int8
from darts_tdg.forecasting.bases.chronos_encoder import LeanEncoder
from tests.bases import SIZES, write_checkpoint, write_tiny_chronos
from tests.forecasting.test_mixed_prompts import COMMUTERS, DAYS, US, commuters, noise, ratio
from tests.helpers import QUIET, assert_close, assert_differ, daily, with_values_at

TINY = SIZES[Chronos2Model]
QUANTILES = [0.1, 0.5, 0.9]


def chronos(**settings):
    settings = TINY | {"output_chunk_length": 7, "trees": False, "pl_trainer_kwargs": QUIET} | settings
    return TemporalPromptForecaster(Chronos2Model, **settings)


@contextmanager
def calls():
    """The inputs of every window that reaches a Chronos-2 network."""
    seen = []

    def note(module, args):
        if type(module).__name__ == "_Chronos2Module":
            past, future = args[0].concatenate_past_features().numpy(), args[0].future_covariates
            seen.extend(zip(past, [None] * len(past) if future is None else future.numpy(), strict=True))

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        yield seen


@pytest.fixture(scope="module")
def prompted():
    """With so firm a mix that it keeps the context prompts, which random weights cannot use."""
    model = chronos(holidays="US").fit(COMMUTERS[:1096])
    mixed = model.state.mixed
    return model.with_state(replace(model.state, mixed=replace(mixed, mix=replace(mixed.mix, firmness=1e9))))


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    """For each foundation model that needs no other library, the arguments of a tiny one."""
    whole = _TimesFM2p5Module.config
    blocks = {
        "tokenizer": replace(whole.tokenizer, hidden_dims=8, output_dims=8),
        "output_projection_point": replace(whole.output_projection_point, input_dims=8, hidden_dims=8),
        "output_projection_quantiles": replace(whole.output_projection_quantiles, input_dims=8, hidden_dims=8),
    }
    narrow = {"model_dims": 8, "hidden_dims": 8, "num_heads": 2}
    layer = replace(whole.stacked_transformers.transformer, **narrow)
    stack = replace(whole.stacked_transformers, num_layers=1, transformer=layer)
    monkeypatch.setattr(_TimesFM2p5Module, "config", replace(whole, stacked_transformers=stack, **blocks))
    norms = dict.fromkeys(("attention_norm", "feedforward_norm", "qk_norm"), "rms")
    switches = {"use_bias": False, "use_rope_seq": True, "use_rope_var": False, "deterministic": True}
    third = {
        "quantiles": QUANTILES,
        "residual_block_config": {"hidden_dims": 8, "output_dims": 8, "use_bias": False, "activation": "relu"},
        "transformer_config": {
            "num_layers": 1,
            "transformer": narrow | norms | switches | {"ff_activation": "relu", "max_variates": 4},
        },
    }
    patches = {"context_length": 2048, "d_patch": 64, "d_model": 8, "n_head": 2, "n_layer": 1, "num_quantile": 3}
    configs = {
        TimesFM2p5Model: (_TimesFM2p5Module, {}, {}),
        TimesFM3Model: (_TimesFM3Module, third, {"accept_license": True}),
        PatchTSTFMModel: (_PatchTSTFMModule, patches | {"quantile_levels": QUANTILES}, {}),
    }

    def arguments(base):
        if base is Chronos2Model:
            return TINY
        module, config, more = configs[base]
        return {"local_dir": write_checkpoint(tmp_path, module, config), **more}

    return arguments


@pytest.mark.parametrize("base", [Chronos2Model, TimesFM2p5Model, TimesFM3Model, PatchTSTFMModel])
def test_each_model_forecasts_as_in_darts_gains_from_prompts_and_is_saved(base, checkpoints, tmp_path):
    arguments, series = checkpoints(base) | {"pl_trainer_kwargs": QUIET}, daily(300).astype("float32")
    model = TemporalPromptForecaster(base, **arguments).fit(series[:200])
    stock = base((50, model.input_chunk_length), 14, **arguments).fit(series)
    assert_close(model.without_prompts().predict(14), stock.predict(14, series[:200]), rtol=1e-4)
    assert ("context" in model.contributions()) == stock.supports_future_covariates
    assert ratio(model, series, update=True, stride=7) < 0.3
    model.update(series).save(tmp_path / "model.pt")
    assert_close(TemporalPromptForecaster.load(tmp_path / "model.pt").predict(20), model.predict(20))


@pytest.mark.parametrize(("freq", "longest"), [("h", 1536), ("D", 1024), ("W", 512)])
def test_the_context_follows_the_frequency(freq, longest, checkpoints):
    model = TemporalPromptForecaster(PatchTSTFMModel, method="none", **checkpoints(PatchTSTFMModel))
    model.fit(noise(40, 0, freq), verbose=False)
    assert (model.min_input_chunk_length, model.input_chunk_length) == (10, longest)


def test_the_context_grows_with_the_series_up_to_the_checkpoints_limit():
    series = {"old": daily(700), "young": daily(700, 1)[-290:]}
    model = chronos(temporal_prompt=False).fit({name: one[:-200] for name, one in series.items()})
    for lengths in ([500, 90], [512, 290]):
        with calls() as seen:
            model.predict(7)
        assert [np.isfinite(past).sum() for past, _ in seen] == lengths
        model.update(series)


@pytest.mark.parametrize("given", [20, 56, 70])
def test_the_last_steps_of_a_known_series_are_completed_from_the_history(given):
    series = daily(410)
    model = chronos().fit(series[:400])
    assert model.predict(3, series[-given:]) == model.predict(3, series)
    with calls() as seen:
        model.predict(3, daily(410, seed=1)[-70:])  # another series on the same dates
    assert np.isfinite(seen[0][0]).sum() == 70


def test_weights_and_gaps_in_short_series():
    series = with_values_at(daily(200), slice(120, 125), np.nan)
    weights = with_values_at(series.with_values(np.ones((200, 1))), slice(190, None), 0)
    spoiled = with_values_at(series, slice(190, None), 60)
    models = [chronos().fit(series[:150], sample_weight=weights) for _ in range(2)]
    for model, data in zip(models, (series, spoiled), strict=True):
        model.update(data, sample_weight=weights)
    np.testing.assert_allclose(*(model.state.mixed.mix.sums for model in models))
    assert models[0].report_.windows == 190 - 37  # each that reads a quarter of the 150 steps, and has a label


def test_the_base_is_told_of_a_yearly_event_by_earlier_years_alone():
    series = commuters(DAYS[(DAYS.month == 3) & (DAYS.day == 9)])  # never at a weekend
    with calls() as seen:
        chronos().fit(series[:802])  # to 12 March 2018
    past, future = seen[-1]
    assert future[3, 0] == future.min() < -0.1
    assert past[512 + 3 - 365, 1] < -0.1
    assert np.isnan(past[:, 1]).sum() == 364 - (802 - 7 - 512)  # the first year has no earlier one


def test_holidays_and_the_users_covariates_come_too():
    weather = noise(len(DAYS), 1).with_times_and_values(DAYS, noise(len(DAYS), 1).values())
    with calls() as seen:
        chronos(holidays="US").fit(COMMUTERS[:918], future_covariates=weather)  # to 6 July 2018
    _, future = seen[-1]
    assert np.corrcoef(future[:, 0], weather[911:918].values()[:, 0])[0, 1] == pytest.approx(1)
    assert future[:, 1].argmin() == 4


def test_hours_get_no_context_prompts():
    with calls() as seen:
        chronos(holidays="US", input_chunk_length=48).fit(noise(1000, 0, "h"))
    assert {past.shape[1] for past, _ in seen} == {1}


def test_the_mix_drops_what_does_not_help(prompted):
    mix = prompted.state.mixed.mix
    assert mix.weights()[-1] > 0.3
    harmful = np.random.default_rng(0).normal(size=(5000, 1, len(mix.kinds))) * np.equal(mix.kinds, "context")
    fresh = chronos().fit(daily(100)).state.mixed.mix
    assert fresh.learned(harmful, -harmful[..., -1], np.ones((5000, 1)), 100, 0).weights()[-1] == 0


@settings(max_examples=4)
@given(origin=st.integers(1100, 1150), change=st.floats(0, 300))
def test_no_context_prompt_sees_past_an_origin(prompted, origin, change):
    altered = with_values_at(COMMUTERS, slice(origin, None), change)
    tables = (forecast_table(copy.deepcopy(prompted), s[:1170], stride=9, update=True) for s in (COMMUTERS, altered))
    assert_close(*(table[table["origin"] <= DAYS[origin]]["forecast"].to_numpy() for table in tables))


def test_a_fit_spends_few_calls_on_the_last_year_and_more_near_events():
    panel = {seed: commuters(US, seed) for seed in range(10)}
    with calls() as seen:
        model = chronos(holidays="US", input_chunk_length=112).fit({k: v[:1096] for k, v in panel.items()})
    holidays = np.array([future.min() < -0.7 for _, future in seen if future is not None])
    assert 900 < len(holidays) < 1100
    assert holidays.mean() > 0.35  # a fifth of all windows hold one
    assert model.contributions().index[0] == pd.Timestamp("2018-01-01")
    with calls() as seen:
        model.update({name: series[:1127] for name, series in panel.items()})
    assert 0 < len(seen) < 2 * 300


def test_an_update_with_many_new_series_costs_no_more_than_a_fit():
    model = chronos(temporal_prompt=False, input_chunk_length=14).fit({"first": daily(150)})
    with calls() as seen:
        model.update({f"new {seed}": daily(150, seed) for seed in range(1, 30)})
    assert 900 < len(seen) < 1100


def test_no_window_is_called_twice(prompted):
    model = chronos(likelihood=QuantileRegression(QUANTILES), input_chunk_length=28).fit(daily(200))
    with calls() as seen:
        compare(model, daily(260), skip=["linear", "seasonal_naive"], verbose=False)
    assert len({(past.tobytes(), future is None or future.tobytes()) for past, future in seen}) == len(seen) > 50
    with calls() as seen:
        forecasts = [prompted.predict(7, COMMUTERS[:1200]) for _ in range(2)]
    assert len(seen) == 2
    assert forecasts[0] == forecasts[1]


def test_beyond_the_horizon_the_context_prompts_move_on(prompted):
    long = prompted.predict(14, COMMUTERS[:1278])
    assert_close(long[7:], prompted.predict(7, COMMUTERS[:1278].append_values(long.values()[:7])))
    assert_differ(
        long,
        prompted.with_state(replace(prompted.state, mixed=prompted.state.mixed.without(["context"]))).predict(
            14, COMMUTERS[:1278]
        ),
    )


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = write_tiny_chronos(tmp_path_factory.mktemp("wide"), d_model=256, d_ff=256, d_kv=128, num_layers=2)
    return {"local_dir": folder, "input_chunk_length": (4, 24), "output_chunk_length": 6, "pl_trainer_kwargs": QUIET}


@pytest.mark.parametrize("covariates", [0, 2])
def test_the_lean_encoder_gives_darts_forecasts_and_int8_nearly(covariates, wide):
    network, random = Chronos2Model(**wide).fit(daily(50).astype("float32")).model.eval(), torch.manual_seed(0)
    for name, weights in network.named_parameters():
        weights.data *= 1 + torch.rand(weights.shape, generator=random) * ("norm" in name)
    past, future = (torch.randn(5, steps, 1 + covariates, generator=random) for steps in (24, 6))
    past[0, :13], past[1, :9, 0], past[2, 8:16] = torch.nan, torch.nan, torch.nan
    known = (past[..., 1:], future[..., 1:]) if covariates else ()
    lean = int8.sharing_weights(network)
    lean.encoder = LeanEncoder(lean.encoder, patches=2)
    stock, same, rounded = (
        one(PLModuleInput(past[..., :1], None, *known, stage=ModuleStage.PREDICT)).prediction
        for one in (network, lean, int8.quantised(lean))
    )
    torch.testing.assert_close(same, stock, atol=1e-4, rtol=0)
    assert 1e-4 < (rounded - stock).abs().mean() < 0.05 * stock.std()


def test_an_int8_layer_rounds_each_token_by_itself():
    layer, inputs = torch.nn.Linear(256, 300), torch.randn(2, 5, 256, generator=torch.manual_seed(0))
    rounded, others = int8.Int8Linear(layer.weight, layer.bias), torch.stack([1e6 * inputs[0], 0 * inputs[0]])
    assert (rounded(inputs) - layer(inputs)).abs().max() < 0.05
    assert rounded(torch.cat([inputs, others]))[:2].equal(rounded(inputs))
    assert rounded(others)[1].equal(layer.bias.expand(5, -1))


def test_a_class_runs_in_int8_and_an_instance_exactly(wide, tmp_path):
    series = daily(50).astype("float32")
    stock = Chronos2Model(**wide).fit(series).predict(6)
    assert TemporalPromptForecaster(Chronos2Model(**wide), method="none").fit(series).predict(6) == stock
    model = TemporalPromptForecaster(Chronos2Model, method="none", **wide).fit(series)
    assert_close(model.predict(6), stock, rtol=0.01)
    assert (np.abs(model.predict(6).values() - stock.values()).max() > 1e-3) == int8.is_fast()
    model.save(tmp_path / "model.pt")
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(6) == model.predict(6)


@pytest.fixture
def downloads(monkeypatch):
    """Stands in for the hub, and lists what is asked of it."""
    asked = []

    def download(repo_id, filename, **_):
        asked.append(repo_id)
        return f"{TINY['local_dir']}/{filename}"

    monkeypatch.setattr(huggingface_connector, "hf_hub_download", download)
    return asked


def test_a_zero_shot_rival_for_any_model(downloads):
    series, model = daily(260).astype("float32"), TemporalPromptForecaster(LinearRegressionModel, output_chunk_length=4)
    options = {"stride": 11, "skip": ["base", "retrained"], "verbose": False}
    compare(model.fit(series[:200], verbose=False), series, **options)
    assert not downloads
    found = compare(model, series, models=[Chronos2Model], **options).overall.loc["Chronos2Model", "mse"]
    stock = Chronos2Model((4, 512), 4, pl_trainer_kwargs=QUIET).fit(series)
    errors = [(stock.predict(4, series[:at]) - series[at : at + 4]).values() for at in range(200, 257, 11)]
    assert found == pytest.approx(np.square(errors).mean(), rel=1e-3)


def test_a_zero_shot_rival_forecasts_young_series_too(downloads):
    series = {"old": daily(300), "young": daily(300, 1)[-65:]}
    model = TemporalPromptForecaster(LinearRegressionModel, lags=7, output_chunk_length=4)
    options = {"start": 0.85, "stride": 3, "skip": ["base", "retrained", "linear"], "verbose": False}
    assert (compare(model, series, models=[Chronos2Model], **options).overall["forecast_share"] == 1).all()


def test_the_commands(downloads, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, length in {"first": 150, "whole": 200}.items():
        daily(length).to_dataframe().to_csv(f"{name}.csv", index_label="date")
    columns = "--time date --target y -q"
    for command in (
        f"fit first.csv {columns} --base Chronos2Model --holidays US --out model.pt",
        "update model.pt whole.csv -q",
        "forecast model.pt --out next.csv -q",
        f"compare whole.csv {columns} --base LinearRegressionModel --rival Chronos2Model --skip retrained",
    ):
        assert main(command.split()) == 0
    assert_close(pd.read_csv("next.csv")["y"].to_numpy(), daily(214).values()[200:, 0], rtol=0.2)
    assert set(downloads) == {"amazon/chronos-2"}
    assert "Chronos2Model" in capsys.readouterr().out.split("next.csv")[-1]
    assert main(f"compare whole.csv {columns} --rival TiDEModel".split()) == 1
    assert "takes foundation models" in capsys.readouterr().err
