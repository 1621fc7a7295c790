"""What every method's fitted prompts can do."""

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

import numpy as np
from torch import Tensor, nn

from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import Promptable, Samples
from darts_tdg.prompting.training import Runner

MIN_PERIODS = 3  # with data, before a prompt can be forecast
Ablation = Literal["generic", "last", "forecast"]


class Prompts(nn.Module, ABC):
    @abstractmethod
    def forward(self, periods: Tensor) -> Prompt:
        """The prompt for each sample, forecast from the periods before its own."""

    @property
    @abstractmethod
    def config(self) -> dict[str, Any]:
        """The arguments that, with the state dictionary, rebuild these prompts."""

    @abstractmethod
    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """A copy that has also learned from `samples`, which it has not seen before."""

    @abstractmethod
    def ablated(self, keep: Ablation) -> Self:
        """A copy that always serves the same prompt, the one fitted on the period before, or the forecast one."""

    @abstractmethod
    def vectors(self, periods: np.ndarray) -> np.ndarray:
        """The part of each period's prompt that changes with time, one row each."""

    @abstractmethod
    def describe(self) -> str:
        """Which prompts are in use, and why."""
