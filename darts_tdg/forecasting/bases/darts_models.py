"""Darts' own trainable networks, and the transformers of `darts_tdg.models`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.cached_decoder import cached_decoding
from darts_tdg.prompting.data import Budget
from darts_tdg.prompting.sites import Site, Sites, prepend_and_strip_tokens, prepend_tokens

# The attention and variable weights of a TFT's latest call, which `TFTExplainer` reads.
TFT_WEIGHTS = ("_attn_out_weights", "_static_covariate_var", "_encoder_sparse_weights", "_decoder_sparse_weights")


def _transformer_sites(network: Any) -> Sites:
    width = network.encoder.out_features
    encoder = Site("transformer.encoder", width, batch_axis=1)
    head = Site("decoder", network.decoder.out_features, batch_axis=1)
    return Sites(encoder, (Site("encoder", width, batch_axis=1), encoder, head), prepend_tokens)


def _tide_sites(network: Any) -> Sites:
    width = network.hidden_size
    modulated = (Site("encoders.0.dense.0", width), Site("encoders", width), linear_site(network, "lookback_skip"))
    return Sites(Site("encoders.0", width), modulated)


def _tft_sites(network: Any) -> Sites:
    context, inputs, mixed = (
        Site(name, network.hidden_size) for name in ("static_context_enrichment", "encoder_vsn", "pre_output_gan")
    )
    return Sites(context, (inputs, context, mixed))


def _tsmixer_sites(network: Any) -> Sites:
    width, last = network.fc_out.in_features, len(network.conditional_mixer) - 1
    history = Site("feature_mixing_hist", width)
    return Sites(history, (linear_site(network, "fc_hist"), history, Site(f"conditional_mixer.{last}", width)))


def _stack_sites(network: Any, layer: str) -> Sites:
    """The first layer of the first block, in the first, middle and last stack."""
    count = len(network.stacks)
    return _linear_sites(network, *(f"stacks.{i}.blocks.0.{layer}" for i in sorted({0, count // 2, count - 1})))


def _linear_sites(network: Any, *names: str) -> Sites:
    sites = tuple(linear_site(network, name) for name in names)
    return Sites(sites[0], sites)


def _tcn_sites(network: Any) -> Sites:
    blocks = sorted({0, network.num_layers // 2, network.num_layers - 1})
    sites = tuple(Site(f"res_blocks.{i}.conv1", network.n_filters, feature_axis=1) for i in blocks)
    return Sites(sites[0], sites)


def _rnn_sites(network: Any, head: str) -> Sites:
    states = Site("rnn", network.hidden_dim)
    return Sites(states, (states, linear_site(network, head)))


def linear_site(network: Any, name: str) -> Site:
    """The output of the linear layer `name`."""
    return Site(name, network.get_submodule(name).out_features)


class _TFT(Backbone):
    def categorical(self, model: Any) -> Collection[str]:
        return list(model.categorical_embedding_sizes)

    @contextmanager
    def calling(self, network: Any) -> Iterator[None]:
        """It keeps tensors from one call to the next, which could be neither copied nor trained on as they are."""
        try:
            yield
        finally:
            network.batch_size_last = -1
            network.attention_mask = network.relative_index = None
            for name in TFT_WEIGHTS:
                if (weights := getattr(network, name)) is not None:
                    setattr(network, name, weights.detach())


class _RNN(Backbone):
    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        # It forecasts one step at a time, without instance normalisation, and warns of any other setting.
        fixed = {"output_chunk_length": None, "use_reversible_instance_norm": None}
        params = super().completed(given, general | fixed)
        return {"training_length": params["input_chunk_length"]} | params


class _TCN(Backbone):
    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        params = super().completed(given, general)
        shortest = max(params["output_chunk_length"], params.get("kernel_size", 0)) + 1  # that Darts accepts
        return params | {"input_chunk_length": max(params["input_chunk_length"], shortest)} | given


class _NLinear(Backbone):
    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        return {"normalize": given.get("likelihood") is None} | super().completed(given, general)


def rate(learning_rate: float, batch_size: int) -> dict[str, Any]:
    """Darts' arguments for a learning rate and a batch size."""
    return {"batch_size": batch_size, "optimizer_kwargs": {"lr": learning_rate}}


def _informer_sites(network: Any) -> Sites:
    width, last = network.informer.head.in_features, len(network.informer.decoder) - 1
    embedding, encoder, decoder = (
        Site(f"informer.{name}", width) for name in ("encoder_embedding", "encoder", f"decoder.{last}")
    )
    return Sites(encoder, (embedding, encoder, decoder), prepend_tokens)


def _encoder_sites(network: Any) -> Sites:
    encoder = Site("encoder", network.embedding.out_features)
    modulated = (linear_site(network, "embedding"), encoder, linear_site(network, "head"))
    return Sites(encoder, modulated, prepend_and_strip_tokens)


def small_transformer(sites: Any, defaults: dict[str, Any], kind: type[Backbone] = Backbone) -> Backbone:
    """With a look-back and budget that train in minutes on two cores."""
    budget = Budget(batch_size=64, steps=200)
    return kind(sites, defaults | rate(3e-3, 32), max_look_back=168, training_steps=1500, budget=budget)


_FOUNDATION = Backbone(None, {"use_reversible_instance_norm": False}, training_steps=0)
_SMALL_STACKS = {"num_stacks": 3, "layer_widths": 128, "num_layers": 2, "dropout": 0.1} | rate(1e-3, 128)
BACKBONES = {
    "darts.FoundationModel": _FOUNDATION,
    "darts.TimesFM2p5Model": replace(_FOUNDATION, takes_int8=True),
    "darts.PatchTSTFMModel": replace(_FOUNDATION, takes_int8=True),
    "darts.TransformerModel": Backbone(
        _transformer_sites,
        {
            "d_model": 32,
            "nhead": 2,
            "num_encoder_layers": 1,
            "num_decoder_layers": 1,
            "dim_feedforward": 64,
            "dropout": 0.0,
        }
        | rate(3e-3, 32),
        max_look_back=56,  # on hours, a week takes twice the time, and is no better with prompts
        training_steps=2000,
        budget=Budget(batch_size=64, steps=200),
        teacher_forced=True,
        fast_path=cached_decoding,
    ),
    "darts.TiDEModel": Backbone(
        _tide_sites, {"decoder_output_dim": 4, "temporal_decoder_hidden": 16, "dropout": 0.3} | rate(1e-3, 128)
    ),
    "darts.TFTModel": _TFT(
        _tft_sites,
        {"add_relative_index": True, "num_attention_heads": 2, "dropout": 0.0} | rate(5e-3, 32),
        max_look_back=168,
        training_steps=1500,
        budget=Budget(batch_size=64, steps=200),
    ),
    "darts.TSMixerModel": Backbone(_tsmixer_sites, {"hidden_size": 32, "ff_size": 32} | rate(3e-3, 64)),
    "darts.NHiTSModel": Backbone(lambda network: _stack_sites(network, "layers.0"), _SMALL_STACKS),
    "darts.NBEATSModel": Backbone(
        lambda network: _stack_sites(network, "fc_stack.0"), _SMALL_STACKS | {"expansion_coefficient_dim": 24}
    ),
    "darts.DLinearModel": Backbone(
        lambda network: _linear_sites(network, "linear_seasonal", "linear_trend"), rate(3e-3, 128)
    ),
    "darts.NLinearModel": _NLinear(lambda network: _linear_sites(network, "layer"), rate(3e-3, 128)),
    "darts.TCNModel": _TCN(
        _tcn_sites,
        {"num_filters": 16, "dropout": 0.0} | rate(3e-3, 32),
        max_look_back=168,
        training_steps=2000,
        budget=Budget(batch_size=64, steps=200),
        shifted_training=True,
    ),
    "darts.BlockRNNModel": Backbone(
        lambda network: _rnn_sites(network, "fc.0"),
        {"model": "LSTM", "hidden_dim": 32} | rate(5e-3, 64),
        max_look_back=168,
        training_steps=2000,
    ),
    "darts.RNNModel": _RNN(
        lambda network: _rnn_sites(network, "V"),
        {"model": "LSTM", "hidden_dim": 32} | rate(5e-3, 64),
        max_look_back=168,
        training_steps=2000,
        shifted_training=True,
    ),
    "darts_tdg.InformerModel": small_transformer(_informer_sites, {"dropout": 0.0}),
    "darts_tdg.ScaleformerModel": small_transformer(_informer_sites, {"dropout": 0.0}),
    "darts_tdg.TransformerEncoderModel": small_transformer(_encoder_sites, {"dropout": 0.0}),
}
