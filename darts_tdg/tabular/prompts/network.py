"""The network that takes prompts inside it."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import Prompt, Site, Sites, prepend_and_strip_tokens
from darts_tdg.tabular.data import Batch

LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "log_loss": nn.functional.cross_entropy,
    "squared_error": lambda outputs, y: (outputs[:, 0] - y).square().mean(),
    "absolute_error": lambda outputs, y: (outputs[:, 0] - y).abs().mean(),
}
MAX_LINEAR_SIZE = 20_000
MAX_MOVED_INPUTS = 32
MOVE_GAIN = 16  # over the number of inputs: it lets a prompt turn a few of them cheaply, and barely move many


class _Encoder(nn.Module):
    """The prompting paper's backbone for tables: a row is one token, and the feed-forward part has one layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, 1, batch_first=True)
        self.feed_forward = nn.Sequential(nn.Linear(width, width), nn.ReLU())
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])

    def forward(self, tokens: Tensor) -> Tensor:
        mixed = self.norms[0](tokens + self.attention(tokens, tokens, tokens, need_weights=False)[0])
        return self.norms[1](mixed + self.feed_forward(mixed))


class TableNetwork(Promptable):
    """A `backbone`, "mlp" or "transformer", and a linear head.

    A prompt's shortcut holds two maps of a row: a linear one that is added to the outputs, and an affine one that
    moves the row before the network sees it.
    """

    damping = 1.0
    cheap_samples = 1024

    def __init__(self, backbone: str, shape: tuple[int, ...], width: int, n_outputs: int, loss: str) -> None:
        super().__init__()
        self.config: dict[str, Any] = {
            "backbone": backbone,
            "shape": shape,
            "width": width,
            "n_outputs": n_outputs,
            "loss": loss,
        }
        inputs = math.prod(shape)
        embedding = nn.Linear(inputs, width)
        first, last = Site("body.0", width), Site("body", width)
        if backbone == "mlp":
            self.body = nn.Sequential(embedding, nn.GELU(), nn.Linear(width, width), nn.GELU())
            self.sites = Sites(first, (first, Site("body.2", width), last, Site("head", n_outputs)))
        else:
            self.body = nn.Sequential(embedding, nn.Unflatten(1, (1, width)), _Encoder(width), nn.Flatten())
            self.sites = Sites(Site("body.2", width), (first, last, Site("head", n_outputs)), prepend_and_strip_tokens)
        self.head = nn.Linear(width, n_outputs)
        self._linear_size = inputs * n_outputs if inputs * n_outputs <= MAX_LINEAR_SIZE else 0
        self._move_size = inputs * (inputs + 1) if inputs <= MAX_MOVED_INPUTS else 0
        self.shortcut_size = self._linear_size + self._move_size

    def forward(self, x: Tensor, prompt: Prompt) -> Tensor:
        x, added = x.flatten(1).to(self.head.weight.dtype), x.new_zeros(())
        if prompt.shortcut is not None:
            linear, move = prompt.shortcut.split([self._linear_size, self._move_size], dim=1)
            if self._move_size:
                x = x + MOVE_GAIN / max(x.shape[1], 2) * _mapped(nn.functional.pad(x, (0, 1), value=1), move)
            if self._linear_size:
                added = _mapped(x, linear)
        with self.sites.applied(self, prompt):
            return self.head(self.body(x)) + added

    def outputs(self, batch: Batch, prompt: Prompt) -> Tensor:
        return self(batch.x, prompt)

    def score(self, outputs: Tensor, batch: Batch) -> Tensor:
        return LOSSES[self.config["loss"]](outputs, batch.y)


def _mapped(x: Tensor, weights: Tensor) -> Tensor:
    """Each row times its own matrix."""
    return (weights.unflatten(1, (-1, x.shape[1])) * x[:, None]).sum(dim=2)
