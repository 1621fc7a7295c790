"""The alternatives that a fitted model is compared with. None of them changes it."""

from dataclasses import replace
from typing import Literal

import torch

from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.pretraining import Schedule, train_base
from darts_tdg.forecasting.updating import find_news

FINE_TUNING_EPOCHS = 3
FINE_TUNING_RATE = 0.1  # of the base's learning rate


def ablated(model: TemporalPromptForecaster, keep: Literal["generic", "last"]) -> TemporalPromptForecaster:
    """`model` with one prompt for all periods, or with each period's prompt reused for the next."""
    fitted = model._fitted
    return model._derived(replace(fitted, prompts=None if fitted.prompts is None else fitted.prompts.ablated(keep)))


def base_from_scratch(model: TemporalPromptForecaster, inputs: Inputs) -> TemporalPromptForecaster:
    """The same architecture, settings and training budget, fitted on `inputs` without prompts.

    If `model` had a validation series, as many steps at the end of `inputs` take its place.
    """
    fitted, arguments = model._fitted, dict(model._fitted.fit_arguments)
    if held := arguments.pop("val_length"):
        arguments |= {f"val_{role}": group for role, group in inputs.roles()}
        arguments["val_series"] = [series[-held - model.input_chunk_length :] for series in inputs.series]
        inputs = replace(inputs, series=[series[:-held] for series in inputs.series])
    rival = type(model)(replace(fitted.base, trained=None), period=model._period, method="none")
    return rival.fit(**vars(inputs), **arguments, verbose=False)


def fine_tuned(model: TemporalPromptForecaster, inputs: Inputs) -> TemporalPromptForecaster:
    """The base of `model`, with all its weights trained further on the windows that it has not seen."""
    tuned = model.without_prompts()
    if (news := find_news(tuned._fitted, inputs)) is None or len(news.rows) == 0:
        return tuned
    network = news.fitted.network
    settings = network.base.optimizer_kwargs
    network.base.optimizer_kwargs = settings | {"lr": FINE_TUNING_RATE * settings.get("lr", 1e-3)}
    network.base.lr_scheduler_cls = None
    schedule = Schedule(FINE_TUNING_EPOCHS, model.batch_size, load_best=False, trainer_kwargs={})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        train_base(
            network.requires_grad_(True), news.windows.samples(news.rows), None, schedule, model._runner(False, {})
        )
    network.requires_grad_(False).base.optimizer_kwargs = settings
    tuned._adopt(news.fitted, tuned._history)
    return tuned
