"""A frozen network with its prompts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.methods import unpack_prompts
from darts_tdg.prompting.prompts import Prompts
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Runner
from darts_tdg.serialization import load_weights, weights_of
from darts_tdg.tabular.prompts.network import TableNetwork


@dataclass(frozen=True)
class PromptedTableModel:
    """A frozen network and its prompts. `seen` counts the domains, gaps included."""

    network: TableNetwork
    prompts: Prompts | None
    seen: int

    @property
    def pooled(self) -> bool:
        """Whether the bare network serves all domains."""
        return self.prompts is None

    @cached_property
    def _previous(self) -> Prompts:
        """Serves each domain the prompt that was fitted on the one before."""
        assert self.prompts is not None
        return self.prompts.ablated("last")

    @torch.no_grad()
    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """A domain that has been seen gets the prompt that was fitted on it, and a later one the forecast prompt."""
        rows, numbers = torch.from_numpy(x), torch.from_numpy(periods)
        if self.prompts is None:
            return self.network(rows, NO_PROMPT).numpy()
        outputs, seen = torch.empty(len(x), self.network.head.out_features, dtype=torch.float64), numbers < self.seen
        if seen.any():
            outputs[seen] = self.network(rows[seen], self._previous(numbers[seen] + 1))
        if not seen.all():
            outputs[~seen] = self.network(rows[~seen], self.prompts(numbers[~seen]))
        return outputs.numpy()

    def updated(self, own: Samples, runner: Runner) -> Self:
        """With the prompt for some rows of one domain."""
        if self.prompts is None:
            return self
        seen = max(self.seen, int(own.periods[0]) + 1)
        return replace(self, prompts=self.prompts.updated(self.network, own, runner), seen=seen)

    def pack(self) -> dict[str, Any]:
        prompts = self.prompts and self.prompts.pack()
        network = {"config": self.network.config, "weights": weights_of(self.network)}
        return {"network": network, "prompts": prompts, "seen": self.seen}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        network = TableNetwork(**state["network"]["config"]).double().eval().requires_grad_(False)
        load_weights(network, state["network"]["weights"])
        prompts = unpack_prompts(state["prompts"], torch.float64)
        return cls(network, prompts, state["seen"])
