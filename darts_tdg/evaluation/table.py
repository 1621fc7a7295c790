"""`forecast_table`: forecasts from very many origins, as one DataFrame."""

from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.checks import check_positive
from darts_tdg.evaluation.walk import Walk, first_origin, read_time
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.pieces import SeriesInput

ORIGINS_AT_ONCE = 8192


def forecast_table(
    model: TemporalPromptForecaster,
    series: SeriesInput,
    past_covariates: SeriesInput | None = None,
    future_covariates: SeriesInput | None = None,
    start: Any = None,
    end: Any = None,
    stride: int = 1,
) -> pd.DataFrame:
    """Backtest a fitted `model` without updating it, holding only a few thousand Darts forecasts at a time.

    Parameters
    ----------
    start, end, stride
        The origins: from `start`, which by default follows the data that the model has seen, to before `end`. An
        origin is the first step that its forecast does not know.

    Returns
    -------
    A row for each origin, step and component, with the columns `series` (its position), `origin`, `time`,
    `component`, `actual` and `forecast`. With a likelihood, its parameters take the place of `forecast`.
    """
    if not isinstance(model, TemporalPromptForecaster):
        raise TypeError(f"`model` must be a TemporalPromptForecaster, received {type(model).__name__}.")
    check_positive(stride=stride)
    inputs, fitted = Inputs.gather(model._period, series, past_covariates, future_covariates), model._fitted
    fitted.schema.check(inputs)
    lengths = (model.output_chunk_length, model.output_chunk_shift, stride, fitted.timeline, model.input_chunk_length)
    walk = Walk.plan(inputs, first_origin(model, inputs, start), *lengths, end=read_time("end", end, inputs))
    names = ["forecast"] if model.likelihood is None else model.likelihood.parameter_names
    blocks = (
        own.iloc[first : first + ORIGINS_AT_ONCE]
        for _, own in walk.origins.groupby("series")
        for first in range(0, len(own), ORIGINS_AT_ONCE)
    )
    return pd.concat([_rows(walk, block, model, names) for block in blocks], ignore_index=True)


def _rows(walk: Walk, origins: pd.DataFrame, model: TemporalPromptForecaster, names: list[str]) -> pd.DataFrame:
    number = int(origins["series"].iloc[0])
    series = walk.inputs.series[number]
    steps = (origins["position"].to_numpy()[:, None] + walk.shift + np.arange(walk.horizon)).ravel()
    forecasts = walk.forecast(model, origins, parameters=model.likelihood is not None).reshape(-1, len(names))
    columns = {
        "series": number,
        "origin": origins["time"].to_numpy().repeat(walk.horizon * series.width),
        "time": series.time_index[steps].repeat(series.width),
        "component": pd.Categorical.from_codes(
            np.tile(np.arange(series.width), len(steps)), series.components.rename(None)
        ),
        "actual": series.values(copy=False)[steps].ravel(),
    }
    return pd.DataFrame(columns | dict(zip(names, forecasts.T.astype(series.dtype), strict=True)))
