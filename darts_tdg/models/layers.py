"""Transformer layers on (batch, steps, width), with the norm after each residual."""

from dataclasses import dataclass

from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn

from darts_tdg.models.attention import Attention


@dataclass(frozen=True)
class LayerSize:
    width: int
    heads: int
    hidden: int
    dropout: float
    factor: int | None = None  # of ProbSparse self-attention


class _Residual(nn.Module):
    def __init__(self, size: LayerSize) -> None:
        super().__init__()
        self.dropout, self.norm = MonteCarloDropout(size.dropout), nn.LayerNorm(size.width)

    def forward(self, x: Tensor, change: Tensor) -> Tensor:
        return self.norm(x + self.dropout(change))


class EncoderLayer(nn.Module):
    def __init__(self, size: LayerSize) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(size.width, size.heads, size.factor), _feed_forward(size)
        self.after_attention, self.after_feed_forward = _Residual(size), _Residual(size)

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.after_attention(x, self.attention(x, x, visible))
        return self.after_feed_forward(x, self.feed_forward(x))


class DecoderLayer(nn.Module):
    def __init__(self, size: LayerSize) -> None:
        super().__init__()
        self.attention = Attention(size.width, size.heads, size.factor, causal=True)
        self.cross_attention, self.feed_forward = Attention(size.width, size.heads), _feed_forward(size)
        self.after_attention, self.after_cross_attention, self.after_feed_forward = (_Residual(size) for _ in range(3))

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        x = self.after_attention(x, self.attention(x, x))
        x = self.after_cross_attention(x, self.cross_attention(x, memory))
        return self.after_feed_forward(x, self.feed_forward(x))


def _feed_forward(size: LayerSize) -> nn.Module:
    return nn.Sequential(
        nn.Linear(size.width, size.hidden),
        nn.GELU(),
        MonteCarloDropout(size.dropout),
        nn.Linear(size.hidden, size.width),
    )
