"""Every supported base, with arguments that make it tiny."""

import atexit
import json
import shutil
import tempfile
from pathlib import Path

import torch
from darts import models
from darts.models.forecasting.chronos2_model import _Chronos2Module
from neuralforecast.models import NHITS, Informer, PatchTST
from pytorch_forecasting.models import TemporalFusionTransformer, TimeXer
from safetensors.torch import save_file
from sklearn.ensemble import HistGradientBoostingRegressor

from darts_tdg.models import InformerModel, ScaleformerModel, TransformerEncoderModel


def write_tiny_chronos(folder, **sizes):
    patches = {"input_patch_size": 4, "input_patch_stride": 4, "output_patch_size": 4, "max_output_patches": 8}
    forecasting = {"context_length": 512, "time_encoding_scale": 512, "quantiles": [0.1, 0.5, 0.9]}
    config = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2} | sizes
    config["chronos_config"] = patches | forecasting | {"use_reg_token": True, "use_arcsinh": True}
    return write_checkpoint(folder, _Chronos2Module, config)


def write_checkpoint(folder, module_class, config):
    """Random weights, as the hub would hold them."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        network = module_class(**config, input_chunk_length=4, output_chunk_length=1)
    Path(folder, "config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), Path(folder, "model.safetensors"))
    return str(folder)


_CHRONOS = write_tiny_chronos(tempfile.mkdtemp())
atexit.register(shutil.rmtree, _CHRONOS)
_ATTENTION = {"d_model": 8, "nhead": 2, "dim_feedforward": 8}
_STACKS = {"num_stacks": 2, "num_layers": 2, "layer_widths": 8}
SIZES = {
    models.TransformerModel: _ATTENTION | {"num_encoder_layers": 1, "num_decoder_layers": 1},
    models.TiDEModel: {"hidden_size": 8, "decoder_output_dim": 2, "temporal_decoder_hidden": 4},
    models.TFTModel: {
        "hidden_size": 4,
        "num_attention_heads": 1,
        "hidden_continuous_size": 4,
        "add_relative_index": True,
        "loss_fn": torch.nn.MSELoss(),
    },
    models.TSMixerModel: {"hidden_size": 8, "ff_size": 8, "num_blocks": 1},
    models.NHiTSModel: _STACKS,
    models.NBEATSModel: _STACKS,
    models.DLinearModel: {"kernel_size": 5},
    models.NLinearModel: {},
    models.TCNModel: {"num_filters": 4},
    models.BlockRNNModel: {"hidden_dim": 8, "n_rnn_layers": 1},
    models.RNNModel: {"hidden_dim": 8, "n_rnn_layers": 1, "output_chunk_length": None},
    models.Chronos2Model: {"local_dir": _CHRONOS},
    InformerModel: _ATTENTION | {"factor": 2},
    ScaleformerModel: _ATTENTION | {"num_encoder_layers": 1},
    TransformerEncoderModel: _ATTENTION,
    Informer: {"hidden_size": 8, "n_head": 2, "conv_hidden_size": 8, "factor": 2},
    PatchTST: {
        "hidden_size": 8,
        "n_heads": 2,
        "encoder_layers": 1,
        "linear_hidden_size": 8,
        "patch_len": 4,
        "stride": 2,
    },
    TemporalFusionTransformer: {"hidden_size": 4, "attention_head_size": 1, "hidden_continuous_size": 4},
    TimeXer: {"hidden_size": 8, "n_heads": 2, "e_layers": 1, "d_ff": 8, "patch_length": 5},
}
# The rest take no prompt inside a network.
OTHER_NETWORKS = {NHITS: {"mlp_units": [[8, 8]] * 3}}
REGRESSIONS = {
    models.LinearRegressionModel: {},
    models.LightGBMModel: {"n_estimators": 6, "learning_rate": 0.5, "n_jobs": 1, "verbose": -1},
    models.XGBModel: {"n_estimators": 6, "learning_rate": 0.5, "max_depth": 3},
    models.CatBoostModel: {"iterations": 6, "learning_rate": 0.5, "depth": 3, "thread_count": 1},
    models.RandomForestModel: {"n_estimators": 3, "min_samples_leaf": 8},
    models.SKLearnModel: {"model": HistGradientBoostingRegressor(max_iter=3, learning_rate=0.7, max_bins=15)},
}
OTHER_MODELS = {models.GlobalNaiveSeasonal: {}, models.NaiveEnsembleModel: {}}
NETWORKS = SIZES | OTHER_NETWORKS
BASES = NETWORKS | REGRESSIONS | OTHER_MODELS
