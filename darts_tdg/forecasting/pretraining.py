"""Section 3.1: train the base on all periods."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from darts.utils.data.torch_datasets.utils import ModuleStage
from torch import Tensor

from darts_tdg.forecasting.network import PromptedNetwork
from darts_tdg.forecasting.windows import PeriodBatch
from darts_tdg.prompting.task import NO_PROMPT, Samples
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, Stage, annealed

NAME = "Base model"
MAX_PASSES = 60
CHECKS = 15
PATIENCE = 6


@dataclass(frozen=True)
class Schedule:
    """How the base trains: for `epochs` full passes or, when that is None, on a budget with early stopping."""

    epochs: int | None
    batch_size: int
    load_best: bool
    trainer_kwargs: dict[str, Any]
    trainer: pl.Trainer | None = None


def train_base(
    network: PromptedNetwork, train: Samples, held_out: Samples | None, schedule: Schedule, runner: Runner
) -> int:
    """Train with the base's own loss, optimiser and teacher forcing. Returns the number of batches."""
    base, early_stopping = network.base, schedule.epochs is None
    epochs, per_epoch = schedule.epochs, math.ceil(len(train) / schedule.batch_size)
    if epochs is None:
        budget = min(network.backbone.training_steps, MAX_PASSES * per_epoch)
        epochs, per_epoch = CHECKS, math.ceil(budget / CHECKS)
        held_out = held_out and held_out.thinned(MAX_VALIDATION_SAMPLES)

    def optimizers() -> Any:
        configured = base.configure_optimizers()
        if early_stopping and base.lr_scheduler_cls is None:
            return annealed(configured, epochs * per_epoch)
        return configured

    def objective(batch: PeriodBatch) -> Tensor:
        step = ModuleStage.TRAIN if base.training else ModuleStage.VALIDATE
        output = network(batch.to_module_input(step), NO_PROMPT)
        metrics = base.train_metrics if base.training else base.val_metrics
        if len(metrics):
            base._update_metrics(output, batch.future_target, metrics)
            stage.log_dict(metrics, on_step=False, on_epoch=True, prog_bar=True)
        return network.score(output, batch)

    stage = Stage(
        objective,
        optimizers,
        network,
        keep_best=early_stopping or schedule.load_best,
        patience=PATIENCE if early_stopping else None,
    )
    settings = schedule.trainer_kwargs | {"max_epochs": epochs}
    settings["callbacks"] = copy.deepcopy(
        settings.get("callbacks")
    )  # they keep state from one fit to the next
    trainer = schedule.trainer or runner.trainer(NAME, **settings)
    runner.run(NAME, trainer, stage, train, Batches(train, schedule.batch_size, per_epoch), held_out)
    return trainer.global_step
