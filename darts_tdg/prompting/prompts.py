"""The two interfaces of prompting: a network that takes prompts, and the prompts that a method has fitted."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, Self

import numpy as np
import torch
from pytorch_lightning.utilities import move_data_to_device
from torch import Tensor, nn

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.sites import Prompt, Sites
from darts_tdg.prompting.training import Runner

MIN_PERIODS = 3  # with data, before a prompt can be forecast
Ablation = Literal["all", "generic", "last"]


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

    def remembering(self) -> AbstractContextManager:
        """A context in which the frozen network may keep what no modulation changes, for the same samples later."""
        return nullcontext()

    def loss(self, batch: Any, prompt: Prompt) -> Tensor:
        """The mean task loss of a batch under a prompt."""
        return self.score(self.outputs(batch, prompt), batch)

    @torch.no_grad()
    def mean_loss(self, samples: Samples, prompt: Callable[[Tensor], Prompt]) -> float:
        """The loss over `samples`, where `prompt` gives the prompt for their periods."""
        batches = (self.on_device(samples[positions]) for positions in samples.chunks())
        total = sum(len(batch.period) * float(self.loss(batch, prompt(batch.period))) for batch in batches)
        return total / len(samples)

    def loss_unit(self, typical_loss: float) -> float:
        """The change in loss that counts as 100%, against which penalties are weighed."""
        return abs(typical_loss) or 1.0

    def on_device(self, batch: Any) -> Any:
        return move_data_to_device(batch, next(self.parameters()).device)


class Prompts(ABC):
    """The whole state of a method's prompts. No method changes it: an update gives a new value."""

    @abstractmethod
    def __call__(self, periods: Tensor) -> Prompt:
        """The prompt for each sample, forecast from the periods before its own."""

    @abstractmethod
    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """The state after also learning from `samples`, which it has not seen before."""

    @abstractmethod
    def ablated(self, keep: Ablation) -> Self:
        """A variant that always serves the same prompt, or else the one that was fitted on the period before."""

    @abstractmethod
    def vectors(self, periods: np.ndarray) -> np.ndarray:
        """The part of each period's prompt that changes with time, one row each."""

    @abstractmethod
    def describe(self) -> str:
        """Which prompts are in use, and why."""

    @abstractmethod
    def pack(self) -> dict[str, Any]:
        """The `method`, its `config` and its `weights`, as plain values and arrays."""

    @classmethod
    @abstractmethod
    def unpack(cls, config: dict[str, Any], weights: dict[str, np.ndarray], dtype: torch.dtype) -> Self:
        """The prompts that `pack` described, in the number type `dtype`."""
