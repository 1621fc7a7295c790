"""Context prompts: the calendar's effects as future covariates, for a base that learns their use from its look-back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.forecasting.panel.windows import WindowBatch
from darts_tdg.forecasting.prompts.clock import Clock
from darts_tdg.forecasting.prompts.inputs import MIN_SPREAD, Inputs, as_rows
from darts_tdg.prompting.calendar import SPREAD_DAYS
from darts_tdg.prompting.matching import Holidays

MODE = "scaled flag"


def columns(inputs: Inputs, effects: np.ndarray, times: Clock, holidays: Holidays) -> np.ndarray:
    """The prompts from the start of the look-back to the end of the horizon, as (windows, steps, columns).

    `effects` are those that earlier years give for the `times` of these steps, in units of each row's spread. They
    grow and shrink with that spread, so that what the base has learned of them still holds after a break.
    """
    past = pd.DataFrame(as_rows(inputs.batch.past_target / inputs.units["series"].scale).T)
    spreads = np.fmax(past.rolling(SPREAD_DAYS, min_periods=2).std().to_numpy().T, MIN_SPREAD)
    if "scaled" in MODE:
        effects = effects * np.pad(spreads, [(0, 0), (0, effects.shape[1] - spreads.shape[1])], mode="edge")
    prompts = [effects.reshape(-1, inputs.width, effects.shape[1]).mean(axis=1)]
    if holidays and "flag" in MODE:
        prompts.append(holidays.falls_on(times.days))
    return np.stack(prompts, axis=2, dtype=np.float32)


def added(scaled: WindowBatch, prompts: np.ndarray, horizon: int) -> WindowBatch:
    """A batch in the units of the base, with the `prompts` after its own future covariates.

    A prompt has no values before the series starts. One that hardly varies in the look-back is zero, since the base
    could not tell its size.
    """
    look_back = scaled.past_target.shape[1]
    past = np.where(np.isnan(scaled.past_target).all(axis=2, keepdims=True), np.nan, prompts[:, :look_back])
    varies = np.fmax.reduce(past, axis=1, keepdims=True) - np.fmin.reduce(past, axis=1, keepdims=True) > MIN_SPREAD
    parts: dict[str, Any] = {"historic_future_covariates": past, "future_covariates": prompts[:, -horizon:]}
    parts = {name: part * varies for name, part in parts.items()}
    if scaled.future_covariates is not None:
        parts = {name: np.dstack([getattr(scaled, name)[:, : part.shape[1]], part]) for name, part in parts.items()}
    return replace(scaled, **parts)
