"""Full attention, and Informer's ProbSparse attention. Tensors have the shape (batch, heads, steps, width)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def prob_sparse_attention(
    queries: Tensor, keys: Tensor, values: Tensor, factor: int, causal: bool, generator: torch.Generator | None = None
) -> Tensor:
    """The `factor` x ceil(ln L) queries with the least even scores attend fully, and the others evenly.

    A query's scores are estimated on as many sampled keys, so time and memory grow as L ln L.
    """
    steps, width = queries.shape[2:]
    with torch.no_grad():
        drawn = torch.randint(keys.shape[2], (_kept(keys.shape[2], factor), steps), generator=generator)
        by_step, keys_by_step = (x.movedim(2, 0).contiguous() for x in (queries, keys))
        scores = torch.stack([torch.linalg.vecdot(by_step, keys_by_step[draw]) for draw in drawn.to(keys.device)])
        active = (scores.amax(dim=0) - scores.mean(dim=0)).movedim(0, 2).topk(_kept(steps, factor)).indices[..., None]
    positions = torch.arange(keys.shape[2], device=keys.device)
    if causal:
        even, mask = values.cumsum(dim=2) / (positions[:, None] + 1), positions <= active
    else:
        even, mask = values.mean(dim=2, keepdim=True).expand(-1, -1, steps, -1), None
    rows = active.expand(-1, -1, -1, width)
    attended = scaled_dot_product_attention(queries.gather(2, rows), keys, values, mask)
    return even.to(attended.dtype).scatter(2, rows, attended)


def _kept(steps: int, factor: int) -> int:
    return min(max(factor * math.ceil(math.log(steps)), 1), steps)


class Attention(nn.Module):
    """Multi-head attention on (batch, steps, width). It is ProbSparse if it has a `factor`."""

    def __init__(self, width: int, heads: int, factor: int | None = None, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.factor, self.causal = heads, factor, causal
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` marks the steps of `memory` that full attention may read."""
        projected = (self.query(x), self.key(memory), self.value(memory))
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        if self.factor is None:
            mask = None if visible is None else visible[:, None, None]
            mixed = scaled_dot_product_attention(queries, keys, values, mask, is_causal=self.causal)
        else:
            # Outside training, every call samples the same keys, so a forecast depends on its inputs alone.
            generator = None if self.training else torch.Generator().manual_seed(0)
            mixed = prob_sparse_attention(queries, keys, values, self.factor, self.causal, generator)
        return self.out(mixed.transpose(1, 2).flatten(2))
