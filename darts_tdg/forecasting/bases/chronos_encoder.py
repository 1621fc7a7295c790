"""Chronos-2's encoder for prediction on a CPU. It computes the same as Darts' own, with less work."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm, scaled_dot_product_attention

TOKENS = 640  # at a time, so that they stay in the processor's cache


class LeanEncoder(nn.Module):
    """Stands in for Darts' `encoder`, for a network that forecasts its last `patches` tokens.

    It skips the padding before a short series, attention across the variables of a window that has only one, and in
    the last block every token that is not forecast. The other tokens' outputs are zero.
    """

    def __init__(self, encoder: Any, patches: int) -> None:
        super().__init__()
        self.blocks, self.norm = nn.ModuleList(map(_Block, encoder.block)), encoder.final_layer_norm
        self.rope, self.patches = encoder.block[0].layer[0].self_attention.rope_embed, patches

    def forward(self, inputs_embeds: Tensor, *, group_ids: Tensor, attention_mask: Tensor) -> Tensor:
        windows, outputs = int(group_ids[-1]) + 1, torch.zeros_like(inputs_embeds)
        tokens, known, found = (one.unflatten(0, (windows, -1)) for one in (inputs_embeds, attention_mask > 0, outputs))
        starts = known.any(dim=1).int().argmax(dim=1)
        for start in starts.unique().tolist():
            size = max(TOKENS // known[0, :, start:].numel(), 1)
            for own in torch.where(starts == start)[0].split(size):
                found[own, :, -self.patches :] = self._encoded(tokens[own, :, start:], known[own, :, start:])
        return outputs

    def _encoded(self, tokens: Tensor, known: Tensor) -> Tensor:
        """From (windows, variables, tokens, features)."""
        cos, sin = self.rope(tokens, torch.arange(tokens.shape[2], device=tokens.device)[None])
        sin = torch.cat([-(half := sin.chunk(2, dim=-1)[0]), half], dim=-1)
        mask = (~known).to(tokens) * torch.finfo(tokens.dtype).min
        for block in self.blocks:
            tokens = block(tokens, mask, cos, sin, self.patches if block is self.blocks[-1] else tokens.shape[2])
        return self.norm(tokens)


class _Block(nn.Module):
    """Attention over time, attention across variables, and a feed-forward layer."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        time, group, feed = block.layer
        over, across = time.self_attention, group.self_attention
        self.heads, self.epsilon = over.n_heads, time.layer_norm.variance_epsilon
        self.time_in, self.time_out = _after(time, over.q.weight, over.k.weight, over.v.weight), over.o
        self.group_in, self.group_out = _after(group, across.q.weight, across.k.weight, across.v.weight), across.o
        self.alone = _after(group, across.o.weight @ across.v.weight)
        self.feed_in, self.feed_out = _after(feed, feed.mlp.wi.weight), feed.mlp.wo

    def forward(self, tokens: Tensor, mask: Tensor, cos: Tensor, sin: Tensor, kept: int) -> Tensor:
        """The last `kept` tokens."""
        projected = self._by_head(self.time_in, tokens)
        placed = (projected[:2] * cos).addcmul_(projected[:2].roll(cos.shape[-1] // 2, dims=-1), sin)
        attended = _attended(placed[0, ..., -kept:, :], placed[1], projected[2], mask)
        tokens = self.time_out(attended).unflatten(0, tokens.shape[:2]).add_(tokens[:, :, -kept:])
        if tokens.shape[1] == 1:
            tokens += self.alone(self._normed(tokens))
        else:
            across = tokens.transpose(1, 2)
            query, key, value = self._by_head(self.group_in, across)
            across += self.group_out(_attended(query, key, value, mask[..., -kept:].mT)).view_as(across)
        return tokens.add_(self.feed_out(self.feed_in(self._normed(tokens)).relu_()))

    def _normed(self, tokens: Tensor) -> Tensor:
        return rms_norm(tokens, tokens.shape[-1:], eps=self.epsilon)

    def _by_head(self, layer: nn.Module, tokens: Tensor) -> Tensor:
        """Queries, keys and values, as (3, sequences, heads, tokens, features)."""
        return layer(self._normed(tokens).flatten(0, 1)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)


def _attended(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    found = scaled_dot_product_attention(query, key, value, mask.flatten(0, 1)[:, None, None], scale=1.0)
    return found.transpose(1, 2).flatten(2)


def _after(layer: Any, *weights: Tensor) -> nn.Linear:
    """One linear layer for several. It takes over the weights of the norm before them, which helps rounding too."""
    weight = torch.cat(weights) * layer.layer_norm.weight
    linear = nn.Linear(weight.shape[1], len(weight), bias=False, device="meta")
    linear.weight = nn.Parameter(weight, requires_grad=False)
    return linear
