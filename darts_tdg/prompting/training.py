"""Runs the stages of training with Lightning."""

import copy
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.strategies import DDPStrategy
from torch import Tensor, nn
from torch.optim.lr_scheduler import CosineAnnealingLR, CosineAnnealingWarmRestarts
from torch.utils.data import DataLoader, Sampler
from tqdm.auto import tqdm

from darts_tdg.prompting.data import Budget, Samples
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.module import TrainingModule

MAX_VALIDATION_SAMPLES = 2048
CHECKS_PER_STAGE = 5
NOT_FINITE = "The loss is not finite on this data, so no prompt can be fitted to it. Look for extreme values."
# The banner goes to the logger of whichever of Lightning's two packages was imported last.
_CHATTY_LOGGERS = (
    "pytorch_lightning.utilities.rank_zero",
    "lightning.pytorch.utilities.rank_zero",
    "lightning_fabric.utilities.seed",
    "pytorch_lightning.accelerators.cuda",
)
_NEEDLESS_ADVICE = (
    "in eval mode",
    "many workers",
    "no `val_dataloader`",
    "LeafSpec",
    "'pin_memory'",
    "GPU available but not used",
)


class Batches(Sampler[np.ndarray]):
    """`count` batches an epoch, drawn without replacement until the samples are used up.

    With `in_order`, an epoch instead visits the periods from first to last, and no batch mixes two. With
    `drop_last`, each pass leaves out the samples that do not fill a batch, unless that is all of them.
    """

    def __init__(
        self, samples: Samples, size: int, count: int, in_order: bool = False, drop_last: bool = False
    ) -> None:
        self.size, self.drop_last = size, drop_last
        self._rng = np.random.default_rng(int(torch.randint(2**31, ())))
        order = np.argsort(samples.periods, kind="stable")
        cuts: Any = np.flatnonzero(np.diff(samples.periods[order])) + 1 if in_order else []
        self._streams = [self._shuffled(group) for group in np.split(order, cuts)]
        self.run_length = math.ceil(count / len(self._streams))  # the batches of one period, or of all if they mix

    def _shuffled(self, positions: np.ndarray) -> Iterator[np.ndarray]:
        count = batches_per_pass(len(positions), self.size, self.drop_last)
        while True:
            yield from np.array_split(self._rng.permutation(positions)[: count * self.size], count)

    def __len__(self) -> int:
        return self.run_length * len(self._streams)

    def __iter__(self) -> Iterator[np.ndarray]:
        for stream in self._streams:
            for _ in range(self.run_length):
                yield next(stream)


def batches_per_pass(samples: int, size: int, drop_last: bool) -> int:
    """How many batches of at most `size` one pass over some samples has."""
    return max(samples // size, 1) if drop_last else math.ceil(samples / size)


class _Share:
    """One process's part of every batch, so that several processes together take the steps that one would."""

    def __init__(self, batches: Any, trainer: pl.Trainer) -> None:
        self._batches, self._trainer = batches, trainer

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        rank, size = self._trainer.global_rank, self._trainer.world_size
        # A key that is no array of positions is the seed of a batch, and each process draws its own.
        return (key[rank % len(key) :: size] if np.ndim(key) else key + rank for key in self._batches)


class _StageBar(ProgressBar):
    """One bar for a whole stage, in place of Lightning's bar for every epoch."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._enabled = name, True

    def disable(self) -> None:
        self._enabled = False

    def on_train_start(self, trainer: pl.Trainer, _module: pl.LightningModule) -> None:
        total = trainer.estimated_stepping_batches * trainer.accumulate_grad_batches
        self._bar = tqdm(desc=self._name, total=total, disable=not self._enabled)

    def on_train_batch_end(self, *_: Any) -> None:  # type: ignore[override]
        self._bar.update()

    def on_train_epoch_end(self, trainer: pl.Trainer, _module: pl.LightningModule) -> None:
        self._bar.set_postfix(trainer.progress_bar_metrics)

    def on_train_end(self, *_: Any) -> None:  # type: ignore[override]
        self._bar.total = self._bar.n  # early stopping is a normal end
        self._bar.close()


@dataclass
class Runner:
    """Runs stages with shared Lightning settings, and records the `seconds` that each took.

    `n_jobs` is for the work outside Lightning.
    """

    trainer_kwargs: dict[str, Any] = field(default_factory=dict)
    loader_kwargs: dict[str, Any] = field(default_factory=dict)
    verbose: bool = True
    n_jobs: int = 1
    seconds: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if refused := [name for name in ("sampler", "batch_sampler", "collate_fn") if self.loader_kwargs.get(name)]:
            raise ValueError(
                f"`dataloader_kwargs` does not take {refused}, because batches are not drawn from Darts' datasets. "
                "To choose among the windows, use `sample_weight`, `stride` or `max_samples_per_ts`."
            )

    def trainer(self, name: str, **overrides: Any) -> pl.Trainer:
        """A Trainer for the stage `name`, which writes nothing to disk unless the settings ask for it."""
        settings: dict[str, Any] = {"logger": False, "enable_checkpointing": False, "num_sanity_val_steps": 0}
        settings |= self.trainer_kwargs | overrides | {"use_distributed_sampler": False}
        if (precision := settings.get("precision")) in ("16-true", "bf16-true"):
            raise ValueError(f"`precision={precision!r}` is too coarse for the prompts. Use 'bf16-mixed'.")
        settings["strategy"] = _strategy(settings)
        callbacks = list(settings.pop("callbacks", None) or [])
        own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
        if self.verbose and not own_bar:
            callbacks.append(_StageBar(name))
        settings.update(callbacks=callbacks, enable_progress_bar=self.verbose or own_bar, enable_model_summary=False)
        with quiet_lightning():
            return pl.Trainer(**settings)

    def run(
        self,
        name: str,
        trainer: pl.Trainer,
        module: pl.LightningModule,
        train: Any,
        batches: Iterable[Any],
        held_out: Samples | None,
    ) -> None:
        """Train on `train[key]` for each key of `batches`."""
        chunks: Any = held_out and held_out.chunks()
        if trainer.world_size > 1:
            batches, chunks = _Share(batches, trainer), chunks and _Share(chunks, trainer)
        validation = self._loader(held_out, chunks) if held_out else None
        with self.timed(name), quiet_lightning():
            trainer.fit(module, self._loader(train, batches), validation)

    def fit_prompts(
        self,
        name: str,
        objective: Callable[[Any], Tensor],
        prompts: nn.Module,
        parameter_groups: list[dict[str, Any]],
        network: nn.Module,
        train: Samples,
        held_out: Samples | None,
        budget: Budget,
        in_order: bool = False,
    ) -> None:
        """Train `prompts` on a frozen `network` with Adam, for about `budget.steps` batches.

        With `in_order`, there is one pass from the first period to the last, and the rate is annealed within each.
        """
        epochs, batches, optimizers = _prompt_schedule(parameter_groups, train, budget, in_order)
        module = TrainingModule(objective, optimizers, prompts, network)
        trainer = self.trainer(name, max_epochs=epochs)
        self.run(name, trainer, module, train, batches, held_out and held_out.thinned(MAX_VALIDATION_SAMPLES))

    @torch.enable_grad()
    def refine_prompts(
        self, objective: Callable[[Any], Tensor], parameter_groups: list[dict[str, Any]], train: Samples, budget: Budget
    ) -> None:
        """Take the steps of `fit_prompts` in a plain loop, for the few batches of an update."""
        epochs, batches, optimizers = _prompt_schedule(parameter_groups, train, budget, in_order=False)
        configured = optimizers()
        for batch in (batch for _ in range(epochs) for batch in self._loader(train, batches)):
            configured["optimizer"].zero_grad()
            if not torch.isfinite(loss := objective(batch)):
                raise FloatingPointError(NOT_FINITE)
            loss.backward()
            configured["optimizer"].step()
            configured["lr_scheduler"]["scheduler"].step()

    def holding(self, *modules: nn.Module) -> AbstractContextManager:
        """For work outside Lightning: `modules` visit the GPU that the stages train on, if there is one."""
        hardware = Hardware.of(self.trainer_kwargs)
        return hardware.holding(*modules) if hardware.device.type == "cuda" else nullcontext()

    def progress(self, name: str, items: Any) -> Any:
        """Iterate over `items` with a progress bar, if those are shown."""
        return tqdm(items, desc=name, disable=not self.verbose)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A stage that is done in one piece."""
        with self.timed(name), tqdm(desc=name, total=1, disable=not self.verbose) as bar:
            yield
            bar.update()

    def counting(self, name: str, batches: Sequence[Any]) -> Iterable[Any]:
        """Iterate over `batches`. If they take over a second, a bar shows the time that is left."""
        return tqdm(batches, name, unit=" batches", delay=1, leave=None, disable=not self.verbose)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Record the seconds of the block as those of the stage `name`."""
        started = time.perf_counter()
        yield
        self.seconds[name] = time.perf_counter() - started

    def _loader(self, samples: Any, positions: Any) -> DataLoader:
        """`positions` are whole batches, so `drop_last` is left to `Batches`."""
        settings = {name: value for name, value in self.loader_kwargs.items() if name != "drop_last"}
        return DataLoader(samples, sampler=positions, batch_size=None, **settings)


def _prompt_schedule(
    parameter_groups: list[dict[str, Any]], train: Samples, budget: Budget, in_order: bool
) -> tuple[int, Batches, Callable[[], dict[str, Any]]]:
    epochs = 1 if in_order else min(CHECKS_PER_STAGE, budget.steps)
    batches = Batches(train, budget.batch_size, math.ceil(budget.steps / epochs), in_order)

    def optimizers() -> dict[str, Any]:
        # The tiny epsilon keeps Adam's steps independent of the units of the loss.
        return annealed(torch.optim.Adam(parameter_groups, eps=1e-20), epochs * batches.run_length, restarts=in_order)

    return epochs, batches, optimizers


def _strategy(settings: dict[str, Any]) -> Any:
    """The user's strategy, in a form that suits several stages, each of which trains some of the weights it holds."""
    strategy = settings.get("strategy", "auto")
    if not isinstance(strategy, str):
        return copy.deepcopy(strategy)  # it belongs to one trainer
    hardware = {name: settings[name] for name in ("accelerator", "devices", "num_nodes") if name in settings}
    if strategy == "auto" and (hardware.keys() - {"accelerator"} or torch.cuda.device_count() > 1):
        with quiet_lightning():
            chosen = pl.Trainer(**hardware, logger=False).strategy
        if isinstance(chosen, DDPStrategy):
            strategy = "ddp_notebook" if chosen.launcher and chosen.launcher.is_interactive_compatible else "ddp"
    if any(way in strategy for way in ("spawn", "fork", "notebook")):
        raise ValueError(
            f"The stages of training cannot run with the strategy {strategy!r}. Use 'ddp' from a script, or one device."
        )
    return "ddp_find_unused_parameters_true" if strategy == "ddp" else strategy


def annealed(optimizer: torch.optim.Optimizer, steps: int, restarts: bool = False) -> dict[str, Any]:
    """`optimizer` with a cosine schedule over `steps`, which `restarts` repeats, in the form Lightning takes."""
    scheduler = (CosineAnnealingWarmRestarts if restarts else CosineAnnealingLR)(optimizer, steps)
    return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """A repeatable run, which leaves the caller's random numbers and gradient mode as they were."""
    with torch.random.fork_rng(), torch.enable_grad():
        # `torch.manual_seed` also queues work for every kind of GPU, which is slow beside a single forecast.
        (torch if torch.accelerator.is_available() else torch.default_generator).manual_seed(seed)
        yield


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's hardware banner, and its advice on choices that are made on purpose here."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _CHATTY_LOGGERS)}
    for logger in levels:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            for advice in _NEEDLESS_ADVICE:
                warnings.filterwarnings("ignore", f".*{advice}")
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
