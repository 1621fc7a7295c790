"""The choice of method, and its fallbacks."""

import logging
import math
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from torch import nn

from darts_tdg.prompting.paper import PaperPrompts, fit_paper_prompts
from darts_tdg.prompting.task import Task
from darts_tdg.prompting.training import PROMPT_BATCH_SIZE, Runner

PROMPT_CLASSES: dict[str, type[nn.Module]] = {"paper": PaperPrompts}
MIN_PERIODS = 3
MAX_STEPS = 600
MAX_PASSES = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Method:
    name: str
    generic: bool
    temporal: bool
    sequential: bool
    steps: int | None

    def __post_init__(self) -> None:
        if self.name not in (names := [*PROMPT_CLASSES, "none"]):
            raise ValueError(f"Unknown `method` {self.name!r}. Expected one of {names}.")
        if self.steps is not None and not (isinstance(self.steps, Integral) and self.steps > 0):
            raise ValueError(f"`prompt_steps` must be a positive integer or None, received {self.steps!r}.")

    def fit(self, task: Task, runner: Runner) -> tuple[nn.Module | None, str]:
        """Prompts for a trained and frozen network, and a sentence on which they are."""
        if self.name == "none" or not (self.generic or self.temporal):
            return None, "none, as requested"
        temporal, choice = self.temporal, "the generic prompt only, as requested"
        if temporal and (seen := len(np.unique(task.by_period.periods))) < MIN_PERIODS:
            temporal = False
            choice = (
                f"{'the generic prompt only' if self.generic else 'none'}, because forecasting a prompt takes "
                f"{MIN_PERIODS} periods with data and there {'is' if seen == 1 else 'are'} {seen}"
            )
            logger.warning(f"Too few periods. Prompts in use: {choice}.")
        if not (self.generic or temporal):
            return None, choice
        steps = self.steps or min(MAX_STEPS, MAX_PASSES * math.ceil(len(task.train) / PROMPT_BATCH_SIZE))
        if temporal:
            choice = (
                f"one from the generator for each period{', and the generic one' if self.generic else ''}"
            )
        return fit_paper_prompts(task, runner, steps, self.generic, temporal, self.sequential), choice
