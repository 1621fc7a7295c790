"""Training a whole network, as opposed to its prompts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from darts_tdg.prompting.stage import Stage
from darts_tdg.prompting.task import Samples
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed

CHECKS = 10
MAX_STEPS = 3000


def default_steps(rows: int, batch_size: int, passes: int, least: int) -> int:
    return min(max(math.ceil(passes * rows / batch_size), least), MAX_STEPS)


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    rate: float
    weight_decay: float = 0.01

    def optimizer(self, parameters: Any) -> dict[str, Any]:
        return annealed(torch.optim.AdamW(parameters, self.rate, weight_decay=self.weight_decay), self.steps)


def train_pooled(
    network: nn.Module,
    objective: Callable[[Any], Tensor],
    train: Samples,
    held_out: Samples,
    schedule: Schedule,
    runner: Runner,
) -> None:
    """Train on all domains as if nothing drifted, and end on the weights that did best on the held-out rows."""
    epochs = min(CHECKS, schedule.steps)
    batches = Batches(train, schedule.batch_size, schedule.steps // epochs)
    stage = Stage(objective, lambda: schedule.optimizer(network.parameters()), network)
    trainer = runner.trainer("Pooled network", max_epochs=epochs)
    runner.run("Pooled network", trainer, stage, train, batches, held_out.thinned(MAX_VALIDATION_SAMPLES))
