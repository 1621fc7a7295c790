"""The networks of neuralforecast and pytorch-forecasting, each inside the Darts model that wraps its library."""

import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from darts import models
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.utils import NotImportedModule
from pytorch_lightning.utilities.seed import isolate_rng

from darts_tdg.extras import library_of, require
from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.darts_models import linear_site, rate, small_transformer
from darts_tdg.forecasting.panel.panel import ROLES, Panel
from darts_tdg.models import PytorchForecastingModel
from darts_tdg.prompting.sites import Site, Sites, prepend_and_strip_tokens, prepend_tokens
from darts_tdg.prompting.training import quiet_lightning


def check_installed(model: Any) -> None:
    """Raise an ImportError if `model` is Darts' placeholder for a class whose library is missing."""
    if isinstance(model, NotImportedModule):
        if "NeuralForecast" in model.error_message:
            require("neuralforecast")
        raise ImportError(model.error_message)


def as_darts(base: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """`base`, and the keywords for it. Those that Darts does not know go to a wrapped class."""
    check_installed(base)
    cls = base if isinstance(base, type) else type(base)
    libraries = {library_of(ancestor) for ancestor in cls.__mro__}
    if "pytorch_forecasting" in libraries:
        if base is not cls:
            return PytorchForecastingModel.from_trained(base), keywords
        own = library_of(cls) == "pytorch_forecasting"
        return _wrapped(PytorchForecastingModel, cls.__name__ if own else cls, keywords)
    if "neuralforecast" in libraries:
        if base is not cls:
            raise TypeError(
                f"Unsupported `base`: this {cls.__name__} cannot take prompts, because neuralforecast scales its data "
                "outside the network. Pass the class, or a Darts `NeuralForecastModel`."
            )
        return _wrapped(models.NeuralForecastModel, cls, keywords)
    return base, keywords


def _wrapped(wrapper: Any, model: Any, keywords: dict[str, Any]) -> tuple[type, dict[str, Any]]:
    classes = (wrapper, TorchForecastingModel, PLForecastingModule)
    known = {name for cls in classes for name in inspect.signature(cls.__init__).parameters}
    inner = (keywords.get("model_kwargs") or {}) | {k: v for k, v in keywords.items() if k not in known}
    return wrapper, {k: v for k, v in keywords.items() if k in known} | {"model": model, "model_kwargs": inner}


class _Wrapped(Backbone):
    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        inner = self.defaults.get("model_kwargs", {}) | (given.get("model_kwargs") or {})
        return super().completed(given, general) | {"model_kwargs": inner}


@contextmanager
def _keeping_seed_variables() -> Iterator[None]:
    before = {name: os.environ.get(name) for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS")}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


class NeuralForecast(_Wrapped):
    """A network of neuralforecast, inside Darts' `NeuralForecastModel`."""

    def network(self, model: Any, weights_follow: bool) -> Any:
        """Building one of these networks seeds every global generator, and notes the seed in the environment."""
        model.nf_model_params["random_seed"] = int(torch.randint(2**31, ()))
        with isolate_rng(), _keeping_seed_variables(), quiet_lightning():
            return super().network(model, weights_follow)

    @contextmanager
    def calling(self, network: Any) -> Iterator[None]:
        """Informer samples keys from the global generator, which would make every forecast differ."""
        with torch.random.fork_rng(devices=[], enabled=not network.training):
            if not network.training:
                torch.default_generator.manual_seed(0)
            yield


@dataclass(frozen=True)
class _SelfNormalising(NeuralForecast):
    """It brings its own instance normalisation, which the argument `switch` turns on."""

    switch: str = "revin"

    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        params = super().completed(given, general | {"use_reversible_instance_norm": False})
        own = general["use_reversible_instance_norm"] and not params["use_reversible_instance_norm"]
        return params | {"model_kwargs": {self.switch: own} | params["model_kwargs"]}


class _PytorchForecasting(_Wrapped):
    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        if patch := (given.get("model_kwargs") or {}).get("patch_length"):
            general = general | {"input_chunk_length": max(general["input_chunk_length"] // patch, 1) * patch}
        return super().completed(given, general)

    def bounded(self, network: Any, prediction: torch.Tensor) -> torch.Tensor:
        return network.batcher.bounded(prediction)

    def scales_its_inputs(self, params: dict[str, Any]) -> bool:
        return params.get("dataset") is not None

    def check(self, model: Any, panel: Panel) -> None:
        model.check_columns(**{role: getattr(panel, role) for role in ROLES})


def _informer_sites(network: Any) -> Sites:
    width = network.nf.decoder.projection.in_features
    embedding, encoder, decoder = (Site(f"nf.{name}", width) for name in ("enc_embedding", "encoder", "decoder.norm"))
    return Sites(encoder, (embedding, encoder, decoder), prepend_tokens)


def _patchtst_sites(network: Any) -> Sites:
    embedding = linear_site(network, "nf.model.backbone.W_P")
    encoder = Site("nf.model.backbone.encoder", embedding.width)
    head = Site("nf.model.head", network.output_chunk_length * network.nf.loss.outputsize_multiplier)
    return Sites(encoder, (embedding, encoder, head), prepend_and_strip_tokens)


def _tft_sites(network: Any) -> Sites:
    names = ("encoder_variable_selection", "static_context_enrichment", "pre_output_gate_norm")
    inputs, context, mixed = (Site(f"network.{name}", network.network.hparams.hidden_size) for name in names)
    return Sites(context, (inputs, context, mixed))


def _timexer_sites(network: Any) -> Sites:
    embedding = linear_site(network, "network.en_embedding.value_embedding")
    encoder = Site("network.encoder", embedding.width)
    return Sites(encoder, (embedding, encoder, linear_site(network, "network.head.linear")), prepend_and_strip_tokens)


def _sized(**model_kwargs: Any) -> dict[str, Any]:
    return {"model_kwargs": {"hidden_size": 32, "dropout": 0.0} | model_kwargs}


_UNTUNED: dict[str, Any] = {"defaults": rate(1e-3, 32), "max_look_back": 168, "training_steps": 1500}
BACKBONES = {
    "darts.NeuralForecastModel": NeuralForecast(**_UNTUNED),
    # These normalise in place, which lets no gradient through to Darts' normalisation.
    **{
        f"neuralforecast.{name}": _SelfNormalising(**_UNTUNED, switch="use_norm")
        for name in ("iTransformer", "SOFTS", "SOFTSSharp", "TimeXer")
    },
    "neuralforecast.Informer": small_transformer(
        _informer_sites, _sized(n_head=2, conv_hidden_size=64), NeuralForecast
    ),
    "neuralforecast.PatchTST": small_transformer(
        _patchtst_sites, _sized(n_heads=4, encoder_layers=2, linear_hidden_size=64), _SelfNormalising
    ),
    "pytorch_forecasting.TemporalFusionTransformer": small_transformer(
        _tft_sites, _sized(hidden_size=16, attention_head_size=2), _PytorchForecasting
    ),
    "pytorch_forecasting.TimeXer": small_transformer(_timexer_sites, _sized(d_ff=64), _PytorchForecasting),
}
