"""The choice of method, and its fallbacks."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from darts_tdg.checks import check_positive
from darts_tdg.prompting.auto import fit_code_prompts
from darts_tdg.prompting.codes import CodePrompts
from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.paper import PaperPrompts, fit_paper_prompts
from darts_tdg.prompting.prompts import MIN_PERIODS, Promptable, Prompts
from darts_tdg.prompting.training import Runner

PROMPT_CLASSES: dict[str, type[Prompts]] = {"auto": CodePrompts, "paper": PaperPrompts}
PASSES_PER_STAGE = 15


@dataclass(frozen=True)
class Method:
    """The arguments `method`, `generic_prompt`, `temporal_prompt`, `sequential` and `prompt_steps`, checked."""

    name: str
    generic: bool
    temporal: bool
    sequential: bool
    steps: int | None

    def __post_init__(self) -> None:
        if self.name not in (names := [*PROMPT_CLASSES, "none"]):
            raise ValueError(f"Unknown `method` {self.name!r}. Expected one of {names}.")
        check_positive(prompt_steps=self.steps, optional=True)
        if not self.sequential and self.name == "auto":
            raise ValueError("`sequential=False` is a variant of the paper's generator, so it needs `method='paper'`.")

    @property
    def learns_heads(self) -> bool:
        """Whether it is the default method, with some of its prompts switched on."""
        return self.name == "auto" and (self.generic or self.temporal)

    def fit(
        self, network: Promptable, data: TrainingData, runner: Runner, budget: Budget
    ) -> tuple[Prompts | None, str | None]:
        """Prompts for a trained and frozen network, and a remark if they are fewer than were asked for."""
        if self.name == "none":
            return None, None
        temporal, remark = self.temporal, None
        if temporal and (seen := len(np.unique(data.by_period.periods))) < MIN_PERIODS:
            temporal = False
            remark = (
                f"Forecasting a prompt takes {MIN_PERIODS} periods with data, and `fit` had {seen}, so the network "
                f"gets {'the generic prompt only' if self.generic else 'no prompt'}. Fit it again once there are more."
            )
        if not (self.generic or temporal):
            return None, remark
        passes = PASSES_PER_STAGE * math.ceil(len(data.train) / budget.batch_size)
        budget = replace(budget, steps=int(self.steps or min(budget.steps, passes)))
        if self.name == "paper":
            data = data.thinned(budget.samples)
            return fit_paper_prompts(network, data, runner, budget, self.generic, temporal, self.sequential), remark
        with network.remembering():
            return fit_code_prompts(network, data, runner, budget, self.generic, temporal), remark


def unpack_prompts(saved: dict[str, Any] | None, dtype: torch.dtype) -> Prompts | None:
    """What `Prompts.pack` gave, which is part of both the forecaster's and the estimators' saved format."""
    return None if saved is None else PROMPT_CLASSES[saved["method"]].unpack(saved["config"], saved["weights"], dtype)
