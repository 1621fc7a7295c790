"""The choice of method, and its fallbacks."""

import logging
import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch

from darts_tdg.prompting.auto import fit_code_prompts
from darts_tdg.prompting.codes import CodePrompts
from darts_tdg.prompting.paper import PaperPrompts, fit_paper_prompts
from darts_tdg.prompting.prompts import MIN_PERIODS, Prompts
from darts_tdg.prompting.task import Budget, Task
from darts_tdg.prompting.training import Runner
from darts_tdg.prompting.weights import load_weights, weights_of

PROMPT_CLASSES: dict[str, type[Prompts]] = {"auto": CodePrompts, "paper": PaperPrompts}
PASSES_PER_STAGE = 15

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
        if not self.sequential and self.name == "auto":
            raise ValueError("`sequential=False` is a variant of the paper's generator, so it needs `method='paper'`.")

    def fit(self, task: Task, runner: Runner, budget: Budget) -> tuple[Prompts | None, str | None]:
        """Prompts for a trained and frozen network, and a remark if they are fewer than were asked for."""
        if self.name == "none":
            return None, None
        temporal, remark = self.temporal, None
        if temporal and (seen := len(np.unique(task.by_period.periods))) < MIN_PERIODS:
            temporal = False
            remark = (
                f"Forecasting a prompt takes {MIN_PERIODS} periods with data, and `fit` had {seen}, so the model uses "
                f"{'the generic prompt only' if self.generic else 'no prompt'}. Fit it again once there are more."
            )
            logger.warning(remark)
        if not (self.generic or temporal):
            return None, remark
        passes = PASSES_PER_STAGE * math.ceil(len(task.train) / budget.batch_size)
        budget = replace(budget, steps=int(self.steps or min(budget.steps, passes)))
        if self.name == "paper":
            task = task.thinned(budget.samples)
            return fit_paper_prompts(task, runner, budget, self.generic, temporal, self.sequential), remark
        with task.network.remembering():
            return fit_code_prompts(task, runner, budget, self.generic, temporal), remark


def pack_prompts(prompts: Prompts | None) -> dict[str, Any] | None:
    """As plain values and arrays. They are part of both the forecaster's and the estimators' saved format."""
    if prompts is None:
        return None
    method = next(name for name, cls in PROMPT_CLASSES.items() if isinstance(prompts, cls))
    return {"method": method, "config": prompts.config, "weights": weights_of(prompts)}


def unpack_prompts(saved: dict[str, Any] | None, dtype: torch.dtype) -> Prompts | None:
    if saved is None:
        return None
    prompts = PROMPT_CLASSES[saved["method"]](**saved["config"]).to(dtype).eval().requires_grad_(False)
    load_weights(prompts, saved["weights"])
    return prompts
