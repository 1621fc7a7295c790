"""Chronos-2, which comes pretrained.

On a CPU its encoder takes about a tenth of a second for one window. Codes therefore prompt only the
head, so that the encoder runs once for each window however long the prompts train.
"""

import copy
import json
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.chronos_encoder import LeanEncoder
from darts_tdg.forecasting.bases.darts_models import linear_site
from darts_tdg.prompting.data import Budget
from darts_tdg.prompting.sites import Site, Sites, stripping, with_tokens

ENCODER_BATCH_ROWS = 64  # its group attention is quadratic in them


class _Chronos2(Backbone):
    """`hub_config` holds the checkpoint's config.json, so that a saved model needs neither the hub nor a folder."""

    def described(self, params: dict[str, Any]) -> dict[str, Any]:
        from darts.models.components.huggingface_connector import HuggingFaceConnector

        if "hub_config" in params:
            return params
        source = (params.get("hub_model_name", "amazon/chronos-2"), params.get("hub_model_revision"))
        folder = params.get("local_dir") and str(params["local_dir"])  # the safe loader refuses paths
        return params | {"local_dir": folder, "hub_config": HuggingFaceConnector(*source, folder).load_config()}

    def model(self, model_class: type, params: dict[str, Any]) -> Any:
        params = dict(params)
        config = params.pop("hub_config")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(config))
            model = model_class(**params | {"local_dir": folder})
        model.model_params["local_dir"], model.hub_config = params["local_dir"], config
        return model

    def network(self, model: Any, weights_follow: bool) -> Any:
        from darts.models.components.huggingface_connector import HuggingFaceConnector
        from darts.models.forecasting.chronos2_model import _Chronos2Module

        settings = HuggingFaceConnector._extract_module_params(_Chronos2Module, model.hub_config)
        shapes = {"train_sample_shape": model.train_sample.sample_shapes()}
        network = _Chronos2Module(**settings, **model.pl_module_params | shapes)
        if not weights_follow:
            model.hf_connector.load_model_weights(network)
        return network

    def max_context(self, params: dict[str, Any]) -> int:
        return params["hub_config"]["chronos_config"]["context_length"]

    def accelerated(self, network: Any) -> Any:
        steps = network.output_chunk_shift + network.output_chunk_length
        network.encoder = LeanEncoder(network.encoder, math.ceil(steps / network.chronos_config.output_patch_size))
        return network

    @contextmanager
    def remembering(self, network: Any) -> Iterator[None]:
        network._forward = _EncodedOnce(network)
        try:
            yield
        finally:
            del network._forward


class _EncodedOnce:
    """Stands in for the network's `_forward`. The rows of one sample, its targets and covariates, are one group."""

    def __init__(self, network: Any) -> None:
        self.network = network
        self.encoded: dict[bytes, Tensor] = {}

    def __call__(
        self, context: Tensor, group_ids: Tensor, future_covariates: Tensor, num_output_patches: int
    ) -> Tensor:
        past, future = (part.unflatten(0, (int(group_ids[-1]) + 1, -1)) for part in (context, future_covariates))
        keys = [sample.tobytes() for sample in torch.cat([past, future], dim=2).detach().cpu().double().numpy()]
        new = list({key: position for position, key in enumerate(keys) if key not in self.encoded}.values())
        for part in torch.tensor(new).split(max(ENCODER_BATCH_ROWS // past.shape[1], 1)) if new else ():
            encoded = self._encode(past[part], future[part], num_output_patches)
            self.encoded |= zip((keys[position] for position in part), encoded, strict=True)
        outputs = self.network.output_patch_embedding(torch.cat([self.encoded[key].to(context) for key in keys]))
        return self.network.instance_norm.inverse(outputs.flatten(1), self.network.instance_norm(context)[1])

    @torch.no_grad()
    def _encode(self, past: Tensor, future: Tensor, patches: int) -> Tensor:
        headless, seen = copy.copy(self.network), []
        headless._modules = self.network._modules | {"output_patch_embedding": nn.Identity()}
        headless.output_patch_embedding.register_forward_hook(lambda _module, _args, output: seen.append(output))
        groups = torch.arange(len(past), device=past.device).repeat_interleave(past.shape[1])
        type(headless)._forward(headless, past.flatten(0, 1), groups, future.flatten(0, 1), patches)
        return seen[0].unflatten(0, past.shape[:2]).cpu().clone()


@contextmanager
def _prepend_with_mask(site: Site, encoder: nn.Module, tokens: Tensor) -> Iterator[None]:
    def widen(_module: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        mask = nn.functional.pad(kwargs["attention_mask"], (tokens.shape[1], 0), value=1)
        return args, kwargs | {"inputs_embeds": with_tokens(kwargs["inputs_embeds"], tokens), "attention_mask": mask}

    with encoder.register_forward_pre_hook(widen, with_kwargs=True), stripping(site, encoder, tokens.shape[1]):
        yield


def _sites(network: Any) -> Sites:
    hidden = linear_site(network, "output_patch_embedding.hidden_layer")
    outputs = Site("output_patch_embedding", network.output_patch_embedding.output_layer.out_features)
    return Sites(Site("encoder", network.d_model), (hidden, outputs), _prepend_with_mask)


BACKBONES = {
    "darts.Chronos2Model": _Chronos2(
        _sites,
        {"use_reversible_instance_norm": False},
        training_steps=0,
        takes_int8=True,
        budget=Budget(steps=100, samples=3000, caution=20),
        token_budget=Budget(steps=50, batch_size=32, samples=1000),
    )
}
