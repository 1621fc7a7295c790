"""The table of supported bases: where their prompts enter, and how a bare class is configured."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from darts.models import TiDEModel, TransformerModel

from darts_tdg.forecasting.cached_decoder import cached_decoding
from darts_tdg.prompting.sites import Site, Sites


@dataclass(frozen=True)
class Backbone:
    """What is particular to one architecture.

    Attributes
    ----------
    sites
        Finds the injection sites of a built network.
    defaults
        Constructor arguments for a bare class.
    max_look_back
        The longest default `input_chunk_length`.
    training_steps
        The most batches that a bare class trains on.
    prompt_steps
        The most batches that a prompt stage trains on.
    teacher_forced
        Whether the base trains on true earlier steps of the horizon, but predicts from its own.
    fast_path
        A context in which free-running calls give the same result sooner.
    """

    sites: Callable[[Any], Sites]
    defaults: dict[str, Any]
    max_look_back: int
    training_steps: int
    prompt_steps: int
    teacher_forced: bool = False
    fast_path: Callable[[Any], AbstractContextManager] = nullcontext


def _transformer_sites(network: Any) -> Sites:
    width = network.encoder.out_features
    return Sites(
        entry=Site("transformer.encoder", width, batch_axis=1),
        attention=True,
        modulated=(
            Site("encoder", width, batch_axis=1),
            Site("transformer.encoder", width, batch_axis=1),
            Site("decoder", network.decoder.out_features, batch_axis=1),
        ),
    )


def _tide_sites(network: Any) -> Sites:
    return Sites(
        entry=Site("encoders.0", network.hidden_size),
        attention=False,
        modulated=(
            Site("encoders.0.dense.0", network.hidden_size),
            Site("encoders", network.hidden_size),
            Site("lookback_skip", network.lookback_skip.out_features),
        ),
    )


_BACKBONES = {
    TransformerModel: Backbone(
        _transformer_sites,
        defaults={
            "d_model": 32,
            "nhead": 2,
            "num_encoder_layers": 1,
            "num_decoder_layers": 1,
            "dim_feedforward": 64,
            "dropout": 0.0,
            "batch_size": 64,
            "optimizer_kwargs": {"lr": 3e-3},
        },
        max_look_back=48,
        training_steps=2000,
        prompt_steps=200,
        teacher_forced=True,
        fast_path=cached_decoding,
    ),
    TiDEModel: Backbone(
        _tide_sites,
        defaults={
            "decoder_output_dim": 4,
            "temporal_decoder_hidden": 16,
            "dropout": 0.3,
            "batch_size": 128,
            "optimizer_kwargs": {"lr": 1e-3},
        },
        max_look_back=336,
        training_steps=3000,
        prompt_steps=500,
    ),
}


def find_backbone(model_class: type) -> Backbone:
    for ancestor in model_class.__mro__:
        if ancestor in _BACKBONES:
            return _BACKBONES[ancestor]
    supported = ", ".join(known.__name__ for known in _BACKBONES)
    raise TypeError(f"Unsupported `base`: {model_class.__name__} cannot take prompts. Supported: {supported}.")
