"""What a prompt method needs from a problem, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from torch import Tensor, nn

from darts_tdg.prompting.sites import Prompt, Sites

NO_PROMPT = Prompt()


class Promptable(nn.Module, ABC):
    """A network that takes prompts at `sites`."""

    sites: Sites

    @abstractmethod
    def loss(self, batch: Any, prompt: Prompt) -> Tensor:
        """The mean task loss of a batch, computed the way the network predicts."""


class Source(Protocol):
    def __getitem__(self, rows: np.ndarray) -> Any:
        """A batch, whose `period` attribute holds each sample's period."""


@dataclass(frozen=True)
class Samples:
    """Some `rows` of a source of batches, with the period of each. The first training period is 0."""

    source: Source
    rows: np.ndarray
    periods: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> Any:
        return self.source[self.rows[positions]]

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, rows=self.rows[keep], periods=self.periods[keep])

    def thinned(self, limit: int) -> Self:
        """At most `limit` samples, spread evenly at irregular steps so that no season is favoured."""
        if len(self) <= limit:
            return self
        edges = np.linspace(0, len(self), limit + 1).astype(np.int64)
        return self.where(np.random.default_rng(0).integers(edges[:-1], edges[1:]))


@dataclass(frozen=True)
class Task:
    """A network and its data.

    `train` and `held_out` share no label. `by_period` covers both, with every label that lies outside its
    sample's period masked, so that what is fitted on one period knows nothing of the next.
    """

    network: Promptable
    train: Samples
    held_out: Samples
    by_period: Samples

    @property
    def n_periods(self) -> int:
        return int(self.by_period.periods.max()) + 1
