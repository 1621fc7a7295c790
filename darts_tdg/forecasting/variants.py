"""The alternatives that a fitted model is compared with. None of them changes it."""

import copy
from dataclasses import replace
from typing import Literal

import torch

from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.pretraining import Schedule, train_base
from darts_tdg.forecasting.updating import new_windows

FINE_TUNING_EPOCHS = 3
FINE_TUNING_RATE = 0.1  # of the base's learning rate


def ablated(model: TemporalPromptForecaster, keep: Literal["generic", "last"]) -> TemporalPromptForecaster:
    """`model` with one prompt for all periods, or with each period's prompt reused for the next."""
    fitted = model._fitted
    return model._derived(replace(fitted, prompts=None if fitted.prompts is None else fitted.prompts.ablated(keep)))


def untrained_base(model: TemporalPromptForecaster) -> TemporalPromptForecaster:
    """The same architecture, settings, scaling and training budget, from scratch and without prompts."""
    base = replace(model._fitted.base, trained=None)
    return type(model)(base, period=model._period, method="none")


def fine_tuned(model: TemporalPromptForecaster, inputs: Inputs) -> TemporalPromptForecaster:
    """The base of `model`, with all its weights trained further on the windows that it has not seen."""
    tuned = model.without_prompts()
    fitted = tuned._fitted
    if (new := new_windows(fitted, inputs)) is None:
        return tuned
    windows, seen_until, _ = new
    rows = windows.rows()
    if samples := windows.samples(rows[windows.usable(rows)]):
        base = fitted.network.base
        settings = copy.copy(base.optimizer_kwargs)
        base.optimizer_kwargs = settings | {"lr": FINE_TUNING_RATE * settings.get("lr", 1e-3)}
        base.lr_scheduler_cls = None
        schedule = Schedule(FINE_TUNING_EPOCHS, model.batch_size, load_best=False, trainer_kwargs={})
        with torch.random.fork_rng():
            torch.manual_seed(0)
            train_base(fitted.network.requires_grad_(True), samples, None, schedule, model._runner(False, {}))
        base.optimizer_kwargs = settings
        fitted.network.requires_grad_(False)
    report = replace(fitted.report, cutoff=max(fitted.report.cutoff, *seen_until))
    tuned._adopt(replace(fitted, seen_until=seen_until, report=report), tuned._history)
    return tuned
