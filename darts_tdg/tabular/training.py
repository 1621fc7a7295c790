"""Training a whole network: its parameters, its seed, and training on the pooled rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn

from darts_tdg.checks import check_positive
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed

CHECKS = 10
MAX_STEPS = 3000


def default_steps(rows: int, batch_size: int, passes: int, least: int) -> int:
    return min(max(math.ceil(passes * rows / batch_size), least), MAX_STEPS)


@dataclass(frozen=True)
class TrainingConfig:
    """How many batches a network trains on, their size, and the settings of AdamW."""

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
    config: TrainingConfig,
    runner: Runner,
) -> None:
    """Train on all domains as if nothing drifted, and end on the weights that did best on the held-out rows."""
    epochs = min(CHECKS, config.steps)
    batches = Batches(train, config.batch_size, config.steps // epochs)
    module = TrainingModule(objective, lambda: config.optimizer(network.parameters()), network)
    trainer = runner.trainer("Pooled network", max_epochs=epochs)
    runner.run("Pooled network", trainer, module, train, batches, held_out.thinned(MAX_VALIDATION_SAMPLES))


class NetworkMixin:
    """The parameters of estimators that train a network."""

    width: int
    max_steps: int | None
    learning_rate: float
    random_state: Any
    verbose: bool
    pl_trainer_kwargs: dict[str, Any] | None

    def _check_training_parameters(self) -> None:
        check_positive(width=self.width)
        check_positive(max_steps=self.max_steps, optional=True)
        check_positive(learning_rate=self.learning_rate, kind=Real)

    def _runner(self) -> Runner:
        return Runner({"accelerator": "cpu"} | (self.pl_trainer_kwargs or {}), verbose=bool(self.verbose))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))
