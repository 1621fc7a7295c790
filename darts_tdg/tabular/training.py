"""Training a whole network, for the estimators that have one."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from darts_tdg.checks import check_positive
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed

VALIDATIONS = 10  # in one run of pooled training
MAX_STEPS = 3000
WEIGHT_DECAY = 0.01


class NetworkMixin:
    """The parameters and training of the estimators that have a neural network."""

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

    def _n_steps(self, rows: int, batch_size: int, passes: int, least: int) -> int:
        return self.max_steps or min(max(math.ceil(passes * rows / batch_size), least), MAX_STEPS)

    def _optimizer(self, parameters: Any, steps: int, weight_decay: float = WEIGHT_DECAY) -> dict[str, Any]:
        return annealed(torch.optim.AdamW(parameters, self.learning_rate, weight_decay=weight_decay), steps)

    def _train_pooled(
        self,
        network: nn.Module,
        objective: Callable[[Any], Tensor],
        split: tuple[Samples, Samples],
        steps: int,
        batch_size: int,
        weight_decay: float = WEIGHT_DECAY,
    ) -> None:
        """Train on all domains as if nothing drifted, and end on the weights that did best on the held-out rows."""
        train, held_out = split
        epochs, runner = min(VALIDATIONS, steps), self._runner()
        batches = Batches(train, batch_size, steps // epochs)
        module = TrainingModule(objective, lambda: self._optimizer(network.parameters(), steps, weight_decay), network)
        trainer = runner.trainer("Pooled network", max_epochs=epochs)
        runner.run("Pooled network", trainer, module, train, batches, held_out.thinned(MAX_VALIDATION_SAMPLES))
