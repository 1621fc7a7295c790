import inspect
import os

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import LightGBMModel, LinearRegressionModel, NaiveEnsembleModel, TiDEModel, TransformerModel

from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.bases.other_libraries import as_darts
from tests.bases import BASES, REGRESSIONS

CUTOFF = pd.Timestamp("2020-07-01")
LOOK_BACK, HORIZON = 10, 4
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
# The generic head all but replaces the forecast of a barely trained base, which could hide a fault in that.
NO_GENERIC = {"generic_prompt": False}
only_in_test_all = pytest.mark.skipif(not os.environ.get("DARTS_TDG_ALL_BASES"), reason="`make test-all` runs it.")


def daily(length, seed=0, columns=("y",), start="2020-01-01"):
    steps = np.arange(length)[:, None]
    noise = np.random.default_rng(seed).normal(size=(length, len(columns)))
    values = 50 + (5 + steps / 40) * np.sin(2 * np.pi * steps / 7 + seed) + noise
    times = pd.date_range(start, periods=length, freq="D")
    return TimeSeries.from_times_and_values(times, values, columns=list(columns))


def base_params(base, **overrides):
    if base in REGRESSIONS:
        return {"lags": LOOK_BACK, "output_chunk_length": HORIZON, "random_state": 0} | BASES[base] | overrides
    if base is NaiveEnsembleModel:
        members = (LinearRegressionModel, LightGBMModel)
        return {"forecasting_models": [darts_model(member, **overrides) for member in members]}
    common = {
        "input_chunk_length": LOOK_BACK,
        "output_chunk_length": HORIZON,
        "n_epochs": 1,
        "batch_size": 64,
        "random_state": 0,
        "pl_trainer_kwargs": QUIET,
    }
    return common | BASES[base] | overrides


def darts_model(base, **overrides):
    """An unfitted stock model, which for another library's class is the one that wraps it."""
    model_class, params = as_darts(base, base_params(base, **overrides))
    return model_class(**params)


def tiny(base=TiDEModel, **overrides):
    params = base_params(base) if isinstance(base, type) else {}
    if base is NaiveEnsembleModel:  # what is meant for a model goes to its members
        own = inspect.signature(TemporalPromptForecaster.__init__).parameters.keys() | {"pl_trainer_kwargs"}
        params = base_params(base, **{name: overrides.pop(name) for name in overrides.keys() - own})
    return TemporalPromptForecaster(base, **{"prompt_steps": 3, "trees": False} | params | overrides)


def with_values_at(series, where, value):
    values = series.values()
    values[where] = value
    return series.with_values(values)


def backtest_values(model, series, **kwargs):
    """Forecasts in the shape (origins, horizon, components)."""
    defaults = {"start": CUTOFF, "forecast_horizon": HORIZON, "retrain": False, "last_points_only": False}
    return np.array([forecast.values() for forecast in model.historical_forecasts(series, **defaults | kwargs)])


def assert_close(actual, expected, rtol=1e-5):
    actual, expected = (x.all_values() if isinstance(x, TimeSeries) else x for x in (actual, expected))
    assert np.isfinite(actual).all()
    np.testing.assert_allclose(actual, expected, rtol=rtol)


def assert_as_the_base(base, actual, expected):
    """To the last bit. The Transformer's cached decoder adds in another order."""
    rounding = 20 * np.finfo(expected.dtype).eps * np.abs(expected).max() if base is TransformerModel else 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=rounding)


def assert_differ(one, other):
    one, other = (x.all_values() if isinstance(x, TimeSeries) else x for x in (one, other))
    assert np.abs(one - other).max() > 1e-5


def base_weights(model):
    return {name: tensor.clone() for name, tensor in model.state.base.network.base.state_dict().items()}


def same_weights(one, other):
    return one.keys() == other.keys() and all(one[name].equal(other[name]) for name in one)
