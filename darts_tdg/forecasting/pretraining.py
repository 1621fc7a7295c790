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
from darts_tdg.prompting.stage import Stage
from darts_tdg.prompting.task import NO_PROMPT, Samples
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed

MAX_PASSES = 60
CHECKS = 15
PATIENCE = 6
FREE_RUNNING_CHECKS = 6  # the end of the budget, for a base that is teacher-forced before


@dataclass(frozen=True)
class Schedule:
    """How the base trains: for `epochs` full passes or, when that is None, on a budget with early stopping."""

    epochs: int | None
    batch_size: int
    load_best: bool
    trainer_kwargs: dict[str, Any]
    trainer: pl.Trainer | None = None


@dataclass(frozen=True)
class _Phase:
    name: str
    mode: ModuleStage
    epochs: int
    batches: int


def train_base(
    network: PromptedNetwork,
    train: Samples,
    held_out: Samples | None,
    schedule: Schedule,
    runner: Runner,
    finish_free_running: bool = False,
) -> int:
    """Train with the base's own loss and optimiser. Returns the number of batches.

    With `finish_free_running`, a teacher-forced base on a budget spends the end of it on its own forecasts.
    """
    batches = math.ceil(len(train) / schedule.batch_size)
    if schedule.epochs is not None:
        phases = [_Phase("Base model", ModuleStage.TRAIN, schedule.epochs, batches)]
    else:
        batches = math.ceil(min(network.backbone.training_steps, MAX_PASSES * batches) / CHECKS)
        held_out = held_out and held_out.thinned(MAX_VALIDATION_SAMPLES)
        finish = FREE_RUNNING_CHECKS if finish_free_running and network.backbone.teacher_forced else 0
        phases = [
            _Phase("Base model", ModuleStage.TRAIN, CHECKS - finish, batches),
            _Phase("Base model, free-running", ModuleStage.VALIDATE, finish, batches),
        ]
    return sum(_train(network, phase, train, held_out, schedule, runner) for phase in phases if phase.epochs)


def _train(
    network: PromptedNetwork,
    phase: _Phase,
    train: Samples,
    held_out: Samples | None,
    schedule: Schedule,
    runner: Runner,
) -> int:
    base, on_budget = network.base, schedule.epochs is None

    def optimizers() -> Any:
        configured = base.configure_optimizers()
        if on_budget and base.lr_scheduler_cls is None:
            return annealed(configured, phase.epochs * phase.batches)
        return configured

    def objective(batch: PeriodBatch) -> Tensor:
        output = network(batch.to_module_input(phase.mode if base.training else ModuleStage.VALIDATE), NO_PROMPT)
        metrics = base.train_metrics if base.training else base.val_metrics
        if len(metrics):
            base._update_metrics(output, batch.future_target, metrics)
            stage.log_dict(metrics, on_step=False, on_epoch=True, prog_bar=True)
        return network.score(output.prediction, batch, output.state)

    stage = Stage(
        objective,
        optimizers,
        network,
        keep_best=on_budget or schedule.load_best,
        patience=PATIENCE if on_budget else None,
        average=on_budget,
    )
    settings = schedule.trainer_kwargs | {"max_epochs": phase.epochs}
    settings["callbacks"] = copy.deepcopy(settings.get("callbacks"))  # they keep state from one fit to the next
    trainer = schedule.trainer or runner.trainer(phase.name, **settings)
    runner.run(phase.name, trainer, stage, train, Batches(train, schedule.batch_size, phase.batches), held_out)
    return trainer.global_step
