"""The Lightning module of every stage of training."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

AVERAGED_SHARE = 0.2  # about how much of the training so far the average reaches back over
MAX_AVERAGED_STEPS = 500


class TrainingModule(pl.LightningModule):
    """Minimises `objective` over the parameters of `trained`, while `frozen` stays in evaluation mode.

    Parameters
    ----------
    keep_best
        End on the weights that had the lowest validation loss.
    patience
        Stop after this many epochs without a new lowest.
    average
        Validate, and end on, a moving average of the weights in place of the latest ones.
    logs_steps
        Log the loss of every batch, which takes a tenth of the time of a small network, or only an epoch's last.
    """

    def __init__(
        self,
        objective: Callable[[Any], Tensor],
        optimizers: Callable[[], Any],
        trained: nn.Module,
        frozen: nn.Module | None = None,
        keep_best: bool = True,
        patience: int | None = None,
        average: bool = False,
        logs_steps: bool = True,
    ) -> None:
        super().__init__()
        self.objective, self._optimizers = objective, optimizers
        self.trained, self.frozen = trained.train(), frozen.eval() if frozen else None
        self.keep_best, self.patience, self.average = keep_best, patience, average
        self.logs_steps = logs_steps
        self._best: tuple[float, int, dict[str, Tensor] | None] = (math.inf, 0, None)
        self._averaged: list[Tensor] = []

    @contextmanager
    def installed_in(self, host: pl.LightningModule, trainer: pl.Trainer) -> Iterator[None]:
        """Give `host` this module's hooks, so that `trainer` fits it instead and callbacks receive it."""
        names = [name for name in vars(TrainingModule) if hasattr(host, name) and not name.startswith("_")]
        hooks = {name: getattr(self, name) for name in names}
        self.trainer = trainer
        vars(self)["log"] = host.log
        vars(host).update(hooks)
        try:
            yield
        finally:
            host.trainer = None
            for name in (*hooks, "forward"):  # DDP leaves its own `forward` behind
                vars(host).pop(name, None)

    def configure_optimizers(self) -> Any:
        return self._optimizers()

    def training_step(self, batch: Any, _index: int) -> Tensor:
        loss = self.objective(batch)
        if not torch.isfinite(loss):
            raise FloatingPointError(
                f"Training diverged: the loss is {loss.item()} at step {self.global_step}. Lower the learning "
                "rate, or check that the loss or likelihood suits the data."
            )
        if self.logs_steps or self.trainer.is_last_batch:
            self.log("train_loss", loss, batch_size=len(batch.period), prog_bar=True)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:  # type: ignore[override]
        if self.average:
            latest = [parameter.data for parameter in self.trained.parameters()]
            self._averaged = self._averaged or [weight.clone() for weight in latest]
            memory = min(1 + AVERAGED_SHARE * self.global_step, MAX_AVERAGED_STEPS)
            torch._foreach_lerp_(self._averaged, latest, 1 / memory)

    def on_validation_start(self) -> None:
        self._swap_with_average()

    def validation_step(self, batch: Any, _index: int) -> Tensor:
        loss = self.objective(batch)
        self.log("val_loss", loss, batch_size=len(batch.period), prog_bar=True, sync_dist=True)
        return loss

    def on_validation_end(self) -> None:
        if self.keep_best and not self.trainer.sanity_checking:
            loss = float(self.trainer.callback_metrics["val_loss"])
            if loss < self._best[0]:
                self._best = (loss, self.current_epoch, copy.deepcopy(self.trained.state_dict()))
            elif self.patience and self.current_epoch - self._best[1] >= self.patience:
                self.trainer.should_stop = True
        self._swap_with_average()

    def on_train_end(self) -> None:
        self._swap_with_average()
        if self._best[2] is not None:
            self.trained.load_state_dict(self._best[2])
        if self.trainer.world_size > 1:  # each process has seen other batches last, which shows in buffers
            self.trained.load_state_dict(self.trainer.strategy.broadcast(self.trained.state_dict()))
        self.trained.eval().zero_grad()

    def _swap_with_average(self) -> None:
        for parameter, averaged in zip(self.trained.parameters(), self._averaged, strict=False):
            latest = parameter.data.clone()
            parameter.data.copy_(averaged)
            averaged.copy_(latest)
