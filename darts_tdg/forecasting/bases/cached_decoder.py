"""Step-by-step decoding for Darts' `TransformerModel` that keeps its keys and values.

Darts decodes the whole prefix again at every step. That loop would take most of the time of forecasts, and of
training prompts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, scaled_dot_product_attention


class _CachedLayer:
    """A post-norm `nn.TransformerDecoderLayer`, fed one position at a time."""

    def __init__(self, layer: nn.TransformerDecoderLayer, memory: Tensor) -> None:
        self.layer = layer
        self.heads, self.width = layer.self_attn.num_heads, memory.shape[-1]
        cross = layer.multihead_attn
        self.query = (cross.in_proj_weight[: self.width], cross.in_proj_bias[: self.width])
        projected = linear(memory, cross.in_proj_weight[self.width :], cross.in_proj_bias[self.width :])
        self.memory = [self._by_head(part).contiguous() for part in projected.chunk(2, dim=-1)]
        self.past: list[Tensor] = []

    def __call__(self, x: Tensor) -> Tensor:
        layer, own = self.layer, self.layer.self_attn
        query, *new = linear(x, own.in_proj_weight, own.in_proj_bias).chunk(3, dim=-1)
        new = [self._by_head(part) for part in new]
        self.past = [torch.cat(pair, dim=2) for pair in zip(self.past, new, strict=True)] if self.past else new
        x = layer.norm1(x + layer.dropout1(self._attend(own, query, *self.past)))
        x = layer.norm2(x + layer.dropout2(self._attend(layer.multihead_attn, linear(x, *self.query), *self.memory)))
        return layer.norm3(x + layer._ff_block(x))

    def _by_head(self, x: Tensor) -> Tensor:
        """(time, batch, width) to (batch, heads, time, width / heads)."""
        return x.unflatten(-1, (self.heads, -1)).permute(1, 2, 0, 3)

    def _attend(self, attention: nn.MultiheadAttention, query: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        dropout = attention.dropout if attention.training else 0.0
        mixed = scaled_dot_product_attention(self._by_head(query), keys, values, dropout_p=dropout)
        return attention.out_proj(mixed.reshape(1, -1, self.width))


@contextmanager
def cached_decoding(network: Any) -> Iterator[None]:
    """Inside the block, free-running calls of `network` decode with a cache, unless it has a custom decoder."""
    decoder = network.transformer.decoder
    if not _is_stock(decoder):
        yield
        return
    layers: list[_CachedLayer] = []

    def decode(memory: Tensor, embedded: Tensor) -> Tensor:
        if len(embedded) == 1:
            layers[:] = [_CachedLayer(layer, memory) for layer in decoder.layers]
        x = embedded[-1:]
        for layer in layers:
            x = layer(x)
        return network.decoder(decoder.norm(x)).view(-1, 1, network.target_size, network.nr_params)

    network._decode = decode
    try:
        yield
    finally:
        del network._decode


def _is_stock(decoder: nn.Module) -> bool:
    return (
        type(decoder) is nn.TransformerDecoder
        and decoder.norm is not None
        and all(
            type(layer) is nn.TransformerDecoderLayer
            and not (layer.norm_first or layer.self_attn.batch_first)
            and layer.self_attn.in_proj_bias is not None
            for layer in decoder.layers
        )
    )
