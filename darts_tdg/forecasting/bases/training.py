"""Training a torch base on all periods, with its own loss and optimiser."""

import copy
import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pytorch_lightning as pl
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import ModuleStage
from torch import Tensor

from darts_tdg.forecasting.bases.network import PeriodBatch, PromptedNetwork
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Batches, Runner, annealed, batches_per_pass

OBSERVERS = ("callbacks", "logger")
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


def observers_of(base: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """The user's own callbacks and logger, from the forecaster's `keywords` or else from an unfitted torch model.

    As in Darts, these are the ones that training calls, while the constructor's arguments keep copies.
    """
    settings = keywords.get("pl_trainer_kwargs") or {}
    if "pl_trainer_kwargs" not in keywords and isinstance(base, TorchForecastingModel) and base.model is None:
        settings = {name: base.trainer_params.get(name) for name in base.model_params.get("pl_trainer_kwargs") or {}}
        if base.save_checkpoints and settings.get("callbacks"):  # Darts has put its own first
            settings["callbacks"] = settings["callbacks"][-len(base.model_params["pl_trainer_kwargs"]["callbacks"]) :]
    return {name: settings[name] for name in OBSERVERS if settings.get(name)}


@dataclass(frozen=True)
class _Phase:
    name: str
    mode: ModuleStage
    epochs: int
    batches: int
    drop_last: bool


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
    drop_last = runner.loader_kwargs.get("drop_last", False)
    batches = batches_per_pass(len(train), options.batch_size, drop_last)
    if options.epochs is not None:
        phases = [_Phase("Base model", ModuleStage.TRAIN, options.epochs, batches, drop_last)]
    else:
        batches = math.ceil(min(network.backbone.training_steps, MAX_PASSES * batches) / CHECKS)
        held_out = held_out and held_out.thinned(MAX_VALIDATION_SAMPLES)
        finish = FREE_RUNNING_CHECKS if finish_free_running and network.backbone.teacher_forced else 0
        phases = [
            _Phase("Base model", ModuleStage.TRAIN, CHECKS - finish, batches, drop_last),
            _Phase("Base model, free-running", ModuleStage.VALIDATE, finish, batches, drop_last),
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
        configured = type(base).configure_optimizers(base)  # the instance holds this function for now
        if on_budget and base.lr_scheduler_cls is None:
            return annealed(configured, phase.epochs * phase.batches)
        return configured

    def objective(batch: PeriodBatch) -> Tensor:
        output = network(batch.to_module_input(phase.mode if base.training else ModuleStage.VALIDATE), NO_PROMPT)
        base._update_metrics(output, batch.future_target, base.train_metrics if base.training else base.val_metrics)
        return network.score(output.prediction, batch, output.state)

    module = TrainingModule(
        objective,
        optimizers,
        network,
        keep_best=on_budget or options.load_best,
        patience=PATIENCE if on_budget else None,
        average=on_budget,
        logs_steps=bool(options.trainer or base.lr_scheduler_cls or any(map(options.trainer_kwargs.get, OBSERVERS))),
    )
    settings: dict[str, Any] = options.trainer_kwargs | {"max_epochs": phase.epochs}
    if callbacks := settings.get("callbacks") or []:
        settings.setdefault("num_sanity_val_steps", None)  # Lightning's own, which Darts' callbacks count on
    batches = Batches(train, options.batch_size, phase.batches, drop_last=phase.drop_last)
    with _afresh(callbacks):
        trainer = options.trainer or runner.trainer(phase.name, **settings)
        with module.installed_in(base, trainer):
            runner.run(phase.name, trainer, base, train, batches, held_out)
    return trainer.global_step


@contextmanager
def _afresh(callbacks: list[pl.Callback]) -> Iterator[None]:
    """Callbacks that declare a state, such as `EarlyStopping`, start each training as they started their first."""
    for callback in callbacks:
        if state := callback.state_dict():
            # It is kept on the callback, so that it holds for every model and copy that has this callback.
            attributes, state = vars(callback).setdefault("_unused", (dict(vars(callback)), copy.deepcopy(state)))
            vars(callback).update(attributes)
            callback.load_state_dict(copy.deepcopy(state))
    try:
        yield
    finally:
        for callback, name in itertools.product(callbacks, ("log", "log_dict")):
            vars(callback).pop(name, None)  # Lightning's links to the network, which a saved callback would take along
