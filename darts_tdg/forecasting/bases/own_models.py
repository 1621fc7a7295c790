"""The transformers of `darts_tdg.models`."""

from typing import Any

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.darts_models import linear_site, rate
from darts_tdg.prompting.data import Budget
from darts_tdg.prompting.sites import Site, Sites, prepend_and_strip_tokens, prepend_tokens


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


BACKBONES = {
    "darts_tdg.InformerModel": small_transformer(_informer_sites, {"dropout": 0.0}),
    "darts_tdg.ScaleformerModel": small_transformer(_informer_sites, {"dropout": 0.0}),
    "darts_tdg.TransformerEncoderModel": small_transformer(_encoder_sites, {"dropout": 0.0}),
}
