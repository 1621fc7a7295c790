"""What a prompt method needs from a problem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor, nn

from darts_tdg.prompting.sites import Prompt, Sites

NO_PROMPT = Prompt()
EVALUATION_BATCH_SIZE = 512
SAMPLES_PER_COSTLY_PERIOD = 192


class Promptable(nn.Module, ABC):
    """A network that takes prompts at `sites`.

    Attributes
    ----------
    damping
        Set where the loss is too far from quadratic in a code for a Gauss-Newton step. Each code is then found by
        descent, at this cost for its squared distance from where it starts.
    cheap_samples
        How many samples of a period cost too little to thin out when its code is measured.
    """

    sites: Sites
    shortcut_size: int
    damping = 0.0
    cheap_samples = 0

    @abstractmethod
    def outputs(self, batch: Any, prompt: Prompt) -> Tensor:
        """The raw outputs for a batch, computed the way the network predicts."""

    @abstractmethod
    def score(self, outputs: Tensor, batch: Any) -> Tensor:
        """The mean task loss of `outputs`."""

    @abstractmethod
    def initial_shortcut(self, train: "Samples", held_out: "Samples") -> Tensor:
        """The shortcut's weights from which the generic prompt starts."""

    def remembering(self) -> AbstractContextManager:
        """A context in which the frozen network may keep what no modulation changes, for the same samples later."""
        return nullcontext()

    def loss(self, batch: Any, prompt: Prompt) -> Tensor:
        return self.score(self.outputs(batch, prompt), batch)

    @torch.no_grad()
    def mean_loss(self, samples: "Samples", prompt: Callable[[Tensor], Prompt]) -> float:
        """The loss over `samples`, where `prompt` gives the prompt for their periods."""
        batches = (self.on_device(samples[positions]) for positions in samples.chunks())
        total = sum(len(batch.period) * float(self.loss(batch, prompt(batch.period))) for batch in batches)
        return total / len(samples)

    def loss_unit(self, typical_loss: float) -> float:
        """The change in loss that counts as 100%, against which penalties are weighed."""
        return typical_loss or 1.0

    def on_device(self, batch: Any) -> Any:
        return move_data_to_device(batch, next(self.parameters()).device)


class Source(Protocol):
    def __getitem__(self, rows: np.ndarray) -> Any:
        """A batch, whose `period` attribute holds each sample's period."""


@dataclass(frozen=True)
class Samples:
    """Some `rows` of a source of batches, with the period of each. The first training period is 0.

    After thinning, each stands for `weight` samples.
    """

    source: Source
    rows: np.ndarray
    periods: np.ndarray
    weight: float = 1.0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> Any:
        return self.source[self.rows[positions]]

    @property
    def represented(self) -> float:
        return self.weight * len(self)

    def where(self, keep: np.ndarray) -> Self:
        return replace(self, rows=self.rows[keep], periods=self.periods[keep])

    def split(self) -> list[Self]:
        """The samples of each period, in order."""
        return [self.where(self.periods == period) for period in np.unique(self.periods)]

    def chunks(self) -> list[np.ndarray]:
        """The positions of all samples, in batches for evaluation."""
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / EVALUATION_BATCH_SIZE))

    def thinned(self, limit: int) -> Self:
        """At most `limit` samples, spread evenly at irregular steps so that no season is favoured."""
        if len(self) <= limit:
            return self
        edges = np.linspace(0, len(self), limit + 1).astype(np.int64)
        chosen = self.where(np.random.default_rng(0).integers(edges[:-1], edges[1:]))
        return replace(chosen, weight=self.represented / limit)


@dataclass(frozen=True)
class Budget:
    """What the prompt stages may spend on one network.

    Attributes
    ----------
    steps, batch_size
        The most batches in a stage, and their size.
    samples
        The most distinct samples, for a network whose cost lies in its first call on each.
    caution
        How much more strongly the default method penalises its prompts, which few samples would let overfit.
    """

    steps: int = 500
    batch_size: int = 128
    samples: int | None = None
    caution: float = 1.0

    def for_update(self, new: Samples) -> Samples:
        if self.samples is None:
            return new
        return new.thinned(min(self.samples, SAMPLES_PER_COSTLY_PERIOD * len(np.unique(new.periods))))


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
    per_year: int | None

    def thinned(self, limit: int | None) -> Self:
        """The same task on about `limit` samples in all."""
        if limit is None or len(self.by_period) <= limit:
            return self
        # Held-out samples keep a larger share, since each decision rests on them alone.
        held_out = self.held_out.thinned(limit // 5)
        by_period = self.by_period.where(np.isin(self.by_period.rows, self.train.rows)).thinned(limit - len(held_out))
        train = self.train.where(np.isin(self.train.rows, by_period.rows))
        return replace(self, train=train, held_out=held_out, by_period=by_period)

    @property
    def n_periods(self) -> int:
        return int(max(self.by_period.periods.max(), self.train.periods.max())) + 1
