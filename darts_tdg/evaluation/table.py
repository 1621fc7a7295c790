"""`forecast_table`: forecasts from very many origins, as one DataFrame."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.checks import check_positive
from darts_tdg.evaluation.plan import BacktestPlan, first_origin, read_time
from darts_tdg.evaluation.schedule import Schedule
from darts_tdg.forecasting.backtesting import backtest
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.pieces import SeriesInput
from darts_tdg.forecasting.prediction import encode


def forecast_table(
    model: TemporalPromptForecaster,
    series: SeriesInput,
    past_covariates: SeriesInput | None = None,
    future_covariates: SeriesInput | None = None,
    start: Any = None,
    end: Any = None,
    stride: int = 1,
    update: bool = False,
    at: str | datetime.time | None = None,
    n_jobs: int = 1,
) -> pd.DataFrame:
    """Backtest a fitted model, without making a Darts series for each forecast.

    Parameters
    ----------
    model
        It never changes.
    series, past_covariates, future_covariates
        The data, with the look-back of the first origin, in any form that `fit` takes.
    start, end, stride
        The origins: from `start`, which by default follows the data that the model has seen, to before `end`. An
        origin is the first step that its forecast does not know.
    update
        Whether a copy of the model is updated at the start of each period, with all series up to then.
    at
        A local time of day, such as "10:00", at which all origins lie. `stride` then counts days.
    n_jobs
        Over how many of joblib's workers the forecasts and updates are spread.

    Returns
    -------
    pd.DataFrame
        A row for each origin, step and component, with the columns `series` (its name), `origin`, `time`,
        `component`, `actual` and `forecast`. With a likelihood, its parameters take the place of `forecast`.
        `actual` is NaN where the series is, so drop those rows before scoring.
    """
    if not isinstance(model, TemporalPromptForecaster):
        raise TypeError(f"`model` must be a TemporalPromptForecaster, received {type(model).__name__}.")
    check_positive(stride=stride)
    state, steps = model.state, model.output_chunk_length
    panel = model.panel(series, past_covariates, future_covariates)
    windows = state.windows(encode(state, panel, steps), steps)
    start, end = first_origin(state, panel, start), read_time("end", end, panel)
    plan = BacktestPlan.of(state, panel, start, end, steps, Schedule.of(panel, stride, at))
    rows = plan.rows(windows)
    options = model.forecast_options(steps, parameters=model.likelihood is not None, n_jobs=n_jobs)
    forecasts = backtest(state, panel, windows, rows, options, model.runner(n_jobs=n_jobs) if update else None)

    width, names = plan.actuals.shape[2], model.likelihood.parameter_names if options.parameters else ["forecast"]
    codes, components = pd.factorize(np.concatenate([one.components for one in panel.series]))
    by_origin = codes.astype(np.int32).reshape(-1, width)[plan.origins["series"]]
    columns = {
        "series": plan.names.repeat(steps * width),
        "origin": plan.origins["time"].to_numpy().repeat(steps * width),
        "time": plan.times.repeat(width),
        "component": pd.Categorical.from_codes(np.tile(by_origin, steps).ravel(), components),
        "actual": plan.actuals.ravel(),
    }
    return pd.DataFrame(columns | dict(zip(names, forecasts.reshape(-1, len(names)).T, strict=True)), copy=False)
