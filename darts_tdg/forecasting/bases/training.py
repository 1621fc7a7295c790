"""Training a torch base on all periods, with its own loss and optimiser."""

import copy
import math
from dataclasses import dataclass, field
from typing import Any

import pytorch_lightning as pl
from darts.utils.data.torch_datasets.utils import ModuleStage
from torch import Tensor

from darts_tdg.forecasting.bases.network import PeriodBatch, PromptedNetwork
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed

MAX_PASSES = 60
CHECKS = 15
PATIENCE = 6
FREE_RUNNING_CHECKS = 6  # the end of the budget, for a base that is teacher-forced before


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit` that are not data, and the model's Lightning settings.

    The base trains for `epochs` full passes or, where that is None, on a budget with early stopping.
    """

    epochs: int | None
    batch_size: int
    load_best: bool = False
    stride: int = 1
    max_samples_per_ts: int | None = None
    trainer_kwargs: dict[str, Any] = field(default_factory=dict)
    trainer: pl.Trainer | None = None

    def arguments(self) -> dict[str, Any]:
        """The arguments with which another call of `fit` would train as long, on the same windows."""
        kept = {name: getattr(self, name) for name in ("load_best", "stride", "max_samples_per_ts")}
        return kept | {"epochs": self.epochs or 0, "dataloader_kwargs": {"batch_size": self.batch_size}}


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
    options: FitOptions,
    runner: Runner,
    finish_free_running: bool = False,
) -> int:
    """Train with the base's own loss and optimiser. Returns the number of batches.

    With `finish_free_running`, a teacher-forced base on a budget spends the end of it on its own forecasts.
    """
    batches = math.ceil(len(train) / options.batch_size)
    if options.epochs is not None:
        phases = [_Phase("Base model", ModuleStage.TRAIN, options.epochs, batches)]
    else:
        batches = math.ceil(min(network.backbone.training_steps, MAX_PASSES * batches) / CHECKS)
        held_out = held_out and held_out.thinned(MAX_VALIDATION_SAMPLES)
        finish = FREE_RUNNING_CHECKS if finish_free_running and network.backbone.teacher_forced else 0
        phases = [
            _Phase("Base model", ModuleStage.TRAIN, CHECKS - finish, batches),
            _Phase("Base model, free-running", ModuleStage.VALIDATE, finish, batches),
        ]
    return sum(_train(network, phase, train, held_out, options, runner) for phase in phases if phase.epochs)


def _train(
    network: PromptedNetwork,
    phase: _Phase,
    train: Samples,
    held_out: Samples | None,
    options: FitOptions,
    runner: Runner,
) -> int:
    base, on_budget = network.base, options.epochs is None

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
            module.log_dict(metrics, on_step=False, on_epoch=True, prog_bar=True)
        return network.score(output.prediction, batch, output.state)

    module = TrainingModule(
        objective,
        optimizers,
        network,
        keep_best=on_budget or options.load_best,
        patience=PATIENCE if on_budget else None,
        average=on_budget,
    )
    settings = options.trainer_kwargs | {"max_epochs": phase.epochs}
    settings["callbacks"] = copy.deepcopy(settings.get("callbacks"))  # they keep state from one fit to the next
    trainer = options.trainer or runner.trainer(phase.name, **settings)
    runner.run(phase.name, trainer, module, train, Batches(train, options.batch_size, phase.batches), held_out)
    return trainer.global_step
