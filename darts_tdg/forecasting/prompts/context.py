"""Context prompts: the calendar's effects as a future covariate, for a base that learns its use from the look-back."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.prompts.arrays import as_rows
from darts_tdg.forecasting.prompts.inputs import MIN_SPREAD, Inputs
from darts_tdg.prompting.calendar import SPREAD_DAYS


def covariate(inputs: Inputs, effects: np.ndarray) -> np.ndarray:
    """The prompt from the start of the look-back to the end of the horizon, as (windows, steps, 1).

    `effects` are those that earlier years give for these steps, in units of each row's spread. The prompt grows and
    shrinks with that spread, so that what the base has learned of it still holds after a break.
    """
    past = pd.DataFrame(as_rows(inputs.batch.past_target / inputs.units["series"].scale).T)
    spreads = np.fmax(past.rolling(SPREAD_DAYS, min_periods=2).std().to_numpy().T, MIN_SPREAD)
    effects = effects * np.pad(spreads, [(0, 0), (0, effects.shape[1] - spreads.shape[1])], mode="edge")
    return effects.reshape(-1, inputs.width, effects.shape[1], 1).mean(axis=1).astype(np.float32)


def added(scaled: WindowBatch, prompt: np.ndarray, horizon: int) -> WindowBatch:
    """A batch in the units of the base, with the `prompt` after its own future covariates.

    The prompt has no values before the series starts. Over the horizon it keeps to the range of the look-back, since
    the base cannot tell what a larger one means.
    """
    look_back = scaled.past_target.shape[1]
    past = np.where(np.isnan(scaled.past_target).all(axis=2, keepdims=True), np.nan, prompt[:, :look_back])
    seen = (reduce(past, axis=1, keepdims=True) for reduce in (np.fmin.reduce, np.fmax.reduce))
    parts: dict[str, Any] = {"historic_future_covariates": past, "future_covariates": prompt[:, -horizon:].clip(*seen)}
    if scaled.future_covariates is not None:
        parts = {name: np.dstack([getattr(scaled, name)[:, : part.shape[1]], part]) for name, part in parts.items()}
    return replace(scaled, **parts)
