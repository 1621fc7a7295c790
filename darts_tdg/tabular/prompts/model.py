"""The network that takes prompts, and its fitted state with them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.methods import unpack_prompts
from darts_tdg.prompting.prompts import Promptable, Prompts
from darts_tdg.prompting.sites import NO_PROMPT, Prompt, Site, Sites, prepend_and_strip_tokens
from darts_tdg.prompting.training import Runner
from darts_tdg.serialization import load_weights, weights_of
from darts_tdg.tabular.check import ROWS_PER_CHECKED_DOMAIN, Check
from darts_tdg.tabular.data import Batch, batches_of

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


@dataclass(frozen=True)
class PromptedTableModel:
    """A frozen network and its prompts.

    With a `check`, prompts are served only while it is passed. `seen` counts the domains, gaps included.
    """

    network: TableNetwork
    prompts: Prompts | None
    seen: int
    check: Check | None = None

    @property
    def pooled(self) -> bool:
        """Whether the bare network serves all domains."""
        return self.prompts is None or (self.check is not None and not self.check.passed)

    @cached_property
    def _previous(self) -> Prompts:
        """Serves each domain the prompt that was fitted on the one before."""
        assert self.prompts is not None
        return self.prompts.ablated("last")

    @torch.no_grad()
    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """A domain that has been seen gets the prompt that was fitted on it, and a later one the forecast prompt."""
        rows, numbers = torch.from_numpy(x), torch.from_numpy(periods)
        if self.prompts is None or self.pooled:
            return self.network(rows, NO_PROMPT).numpy()
        outputs, seen = torch.empty(len(x), self.network.head.out_features, dtype=torch.float64), numbers < self.seen
        if seen.any():
            outputs[seen] = self.network(rows[seen], self._previous(numbers[seen] + 1))
        if not seen.all():
            outputs[~seen] = self.network(rows[~seen], self.prompts(numbers[~seen]))
        return outputs.numpy()

    def updated(self, domains: list[Samples], runner: Runner) -> Self:
        """Rows of the latest domain, and of new ones, are first predicted for the check, and then learned."""
        assert self.prompts is not None
        prompts, check = self.prompts, self.check
        for own in domains:
            if check is not None and own.periods[0] >= max(self.seen - 1, *check.sums, 0):
                check = self._checked(check, prompts, own.thinned(ROWS_PER_CHECKED_DOMAIN))
            prompts = prompts.updated(self.network, own, runner)
        return replace(self, prompts=prompts, check=check, seen=max(self.seen, int(domains[-1].periods[0]) + 1))

    @torch.no_grad()
    def _checked(self, check: Check, prompts: Prompts, own: Samples) -> Check:
        pairs = [(self.network(b.x, NO_PROMPT), self.network(b.x, prompts(b.period))) for b in batches_of(own)]
        pooled, prompted = (torch.cat(outputs).numpy() for outputs in zip(*pairs, strict=True))
        loss = self.network.config["loss"]
        return check.with_rows(own, pooled, prompted, "brier" if loss == "log_loss" else loss)

    def pack(self) -> dict[str, Any]:
        prompts = self.prompts and self.prompts.pack()
        network = {"config": self.network.config, "weights": weights_of(self.network)}
        return {"network": network, "prompts": prompts, "seen": self.seen, "check": self.check and self.check.sums}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        network = TableNetwork(**state["network"]["config"]).double().eval().requires_grad_(False)
        load_weights(network, state["network"]["weights"])
        prompts = unpack_prompts(state["prompts"], torch.float64)
        return cls(network, prompts, state["seen"], state["check"] and Check(state["check"]))
