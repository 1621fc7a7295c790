"""What is particular to single backbones, and to registering one."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from darts.models import BlockRNNModel, Chronos2Model, NeuralForecastModel, TCNModel, TFTModel
from darts.models.forecasting.block_rnn_model import CustomBlockRNNModule
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput
from darts.utils.utils import NotImportedModule
from neuralforecast.models import MLP, Informer, MLPMultivariate, PatchTST
from pytorch_forecasting.models import TimeXer

from darts_tdg import TemporalPromptForecaster, compare, register_backbone
from darts_tdg.models import PytorchForecastingModel
from darts_tdg.prompting.sites import Prompt, Site, Sites
from tests.bases import write_tiny_chronos
from tests.helpers import (
    HORIZON,
    LOOK_BACK,
    QUIET,
    assert_close,
    assert_differ,
    backtest_values,
    base_weights,
    daily,
    darts_model,
    same_weights,
    tiny,
)


class Perceptron(CustomBlockRNNModule):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.hidden = torch.nn.Linear(self.input_chunk_length, self.hidden_dim)
        self.head = torch.nn.Linear(self.hidden_dim, self.output_chunk_length)

    def forward(self, x_in):
        return PLModuleOutput(self.head(self.hidden(x_in.past_target[..., 0]).relu())[..., None, None])


@pytest.mark.parametrize(
    ("base", "network", "site"),
    [(BlockRNNModel, Perceptron, Site("hidden", 8)), (NeuralForecastModel, MLPMultivariate, Site("nf.mlp.0", 8))],
)
def test_a_registered_network_takes_prompts(base, network, site, train, tmp_path):
    options = {"model": network, "n_epochs": 1, "prompt_steps": 5, "method": "paper", "pl_trainer_kwargs": QUIET}
    with pytest.raises(ValueError, match=f"{network.__name__}. has no place.*register_backbone"):
        TemporalPromptForecaster(base, **options)
    register_backbone(
        network,
        lambda _: Sites(site, (site,)),
        defaults={"hidden_size" if network is MLPMultivariate else "hidden_dim": 8},
    )
    model = TemporalPromptForecaster(base, **options).fit(train)
    assert_differ(model.predict(3), model.without_prompts().predict(3))
    model.save(tmp_path / "model.pt")
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(3) == model.predict(3)


@pytest.mark.parametrize(
    ("site", "message"),
    [(Site("hiden", 8), "no submodule 'hiden'.*'hidden'"), (Site("hidden", 9), r"shape is \(\d+, 8\)")],
)
def test_a_wrong_site_is_named(site, message, train):
    class Miswired(Perceptron):
        pass

    register_backbone(Miswired, lambda _: Sites(site, (site,)))
    with pytest.raises(ValueError, match=message):
        tiny(BlockRNNModel, model=Miswired).fit(train)


def test_neuralforecast_by_name_is_the_same_as_by_class(train):
    params = {name: value for name, value in tiny(PatchTST).model_params.items() if name != "model"}
    by_name = TemporalPromptForecaster(**params, model="PatchTST")
    assert by_name.fit(train).predict(3) == tiny(PatchTST).fit(train).predict(3)


def test_a_network_that_neuralforecast_has_built_is_refused():
    with pytest.raises(TypeError, match="this MLP cannot take prompts"):
        TemporalPromptForecaster(MLP(h=1, input_size=2))


def test_the_seed_decides_the_initial_weights_of_neuralforecast(train):
    frozen = {"method": "none", "optimizer_kwargs": {"lr": 0.0}}
    first, second = (base_weights(tiny(Informer, random_state=seed, **frozen).fit(train)) for seed in (1, 2))
    assert not first["nf.decoder.projection.weight"].equal(second["nf.decoder.projection.weight"])


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    for name in [name for name in sys.modules if name.startswith(("neuralforecast", "pytorch_forecasting"))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ImportError, match='pip install "neuralforecast'):
        TemporalPromptForecaster(NotImportedModule("NeuralForecast", warn=False), model="Informer")
    with pytest.raises(ImportError, match='pip install "pytorch-forecasting'):
        PytorchForecastingModel(4, 2)


def test_imports_load_no_more_than_they_need():
    code = (
        "import sys, darts_tdg; print('torch' in sys.modules); darts_tdg.compare; "
        "print({'neuralforecast', 'pytorch_forecasting', 'ray'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "set()"]


@pytest.mark.parametrize(
    ("base", "given", "look_back"), [(TimeXer, {"patch_length": 8}, 24), (TCNModel, {"output_chunk_length": 30}, 31)]
)
def test_the_default_look_back_suits_the_other_arguments(base, given, look_back):
    model = TemporalPromptForecaster(base, method="none", n_epochs=1, **given).fit(daily(110), verbose=False)
    assert model.input_chunk_length == look_back


def test_timexer_is_not_left_to_ignore_the_latest_steps(train):
    with pytest.raises(ValueError, match="multiple of `patch_length`"):
        tiny(TimeXer, patch_length=8).fit(train)


def test_tft_keeps_the_codes_of_categorical_static_covariates(train, tmp_path):
    shops = [train.with_static_covariates(pd.Series({"area": 1e4 * (1 + kind), "kind": kind})) for kind in range(3)]
    model = tiny(TFTModel, categorical_embedding_sizes={"kind": 3}).fit(shops)
    model.save(tmp_path / "model.pt")
    loaded, seen = TemporalPromptForecaster.load(tmp_path / "model.pt"), []
    loaded.state.base.network.base.register_forward_pre_hook(
        lambda _, args: seen.append(args[0].static_covariates[:, 0])
    )
    assert loaded.predict(3, shops) == model.predict(3, shops)
    np.testing.assert_allclose(seen[0], [[-(1.5**0.5), 0], [0, 1], [1.5**0.5, 2]], atol=1e-6)


def test_chronos_is_never_trained_and_forecasts_as_darts_does(series, train):
    stock, model = darts_model(Chronos2Model).fit(train.astype("float32")), tiny(Chronos2Model, n_epochs=5).fit(train)
    assert same_weights(base_weights(model), stock.model.state_dict())
    assert_close(backtest_values(model.without_prompts(), series), backtest_values(stock, series.astype("float32")))
    assert "retrained" not in compare(model, series, stride=20, verbose=False).overall.index
    with pytest.raises(ValueError, match="enable_finetuning"):
        tiny(Chronos2Model, enable_finetuning=True)


def test_chronos_encodes_each_window_once_with_the_same_result(train):
    network = tiny(Chronos2Model, method="none").fit(train).state.base.network
    random = torch.Generator().manual_seed(0)
    past, known, ahead = (torch.randn(40, steps, 2, generator=random) for steps in (LOOK_BACK, LOOK_BACK, HORIZON))
    network.base.n_targets, rows = 2, []
    prompt = Prompt(modulation=torch.randn(40, network.sites.modulation_size, generator=random) / 9)

    def forecast(future):
        return network(PLModuleInput(past, None, known, future, stage=ModuleStage.VALIDATE), prompt).prediction

    changed = torch.cat([ahead[:39], ahead[39:] + 1])
    expected = [forecast(ahead), forecast(ahead), forecast(changed)]
    network.base.encoder.register_forward_hook(lambda _module, _args, output: rows.append(len(output)))
    with network.remembering():
        torch.testing.assert_close([forecast(ahead), forecast(ahead), forecast(changed)], expected)
    assert sum(rows) == (40 + 1) * 4


@pytest.mark.parametrize("fitted", [False, True])
def test_a_saved_chronos_model_needs_no_checkpoint(fitted, train, tmp_path):
    (folder := tmp_path / "checkpoint").mkdir()
    write_tiny_chronos(folder)
    model = (
        tiny(darts_model(Chronos2Model, local_dir=folder).fit(train))
        if fitted
        else tiny(Chronos2Model, local_dir=folder)
    )
    model.fit(train).save(tmp_path / "model.pt")
    shutil.rmtree(folder)
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(3) == model.predict(3)
