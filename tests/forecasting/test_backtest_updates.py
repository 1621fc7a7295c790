"""`retrain="update"` and `update=True`."""

import copy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.metrics import mae
from darts.utils.likelihood_models import QuantileRegression

from darts_tdg import compare, forecast_table, split_by_period
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import (
    CUTOFF,
    HORIZON,
    NO_GENERIC,
    assert_close,
    assert_differ,
    backtest_values,
    daily,
    tiny,
    with_values_at,
)

MONTHS = pd.date_range(CUTOFF, periods=5, freq="MS")
# One series has gaps, one ends early, and one is launched in August.
PANEL = {
    "gaps": with_values_at(daily(305), [100, 200, 201, 243], np.nan),
    "closed": daily(260, 1) * 3,
    "launched": daily(85, 2, start="2020-08-08") * 2,
}
WEATHER, PLAN = daily(305, 3), daily(320, 4)
COVARIATES = {"past_covariates": WEATHER, "future_covariates": PLAN}


def before(time, since=None):
    cut = {name: series.to_dataframe()[since : time - series.freq] for name, series in PANEL.items()}
    return {name: TimeSeries.from_dataframe(frame, freq="D") for name, frame in cut.items() if len(frame)}


@pytest.fixture(scope="module", params=["auto", "paper"])
def fitted(request):
    encoders = {"cyclic": {"future": ["dayofweek"]}}
    return tiny(method=request.param, add_encoders=encoders, **NO_GENERIC).fit(before(CUTOFF), **COVARIATES)


@pytest.fixture(scope="module")
def by_hand(fitted):
    """One `predict` for each origin, and one `update` for each month with only its own rows."""
    model, forecasts = copy.deepcopy(fitted), {}
    for start, end in pairwise(MONTHS):
        for origin in pd.date_range(start, end, inclusive="left"):
            due = {name: one for name, one in PANEL.items() if origin in one.time_index[1 : len(one) - HORIZON + 1]}
            if known := {name: one.drop_after(origin) for name, one in due.items()}:
                found = model.predict(HORIZON, known, **COVARIATES)
                forecasts |= {(name, origin): one.values() for name, one in zip(known, found, strict=True)}
        model.update(before(end, start), **COVARIATES)
    return forecasts


@pytest.mark.parametrize("stride", [1, 45])
def test_historical_forecasts_equal_updates_by_hand(fitted, by_hand, stride):
    options = {"forecast_horizon": HORIZON, "stride": stride, "last_points_only": False}
    found = fitted.historical_forecasts(PANEL, **COVARIATES, retrain="update", **options)
    found = {(name, one.start_time()): one.values() for name, own in zip(PANEL, found, strict=True) for one in own}
    early = {("launched", time) for time in PANEL["launched"].time_index[1:10]}  # Darts waits for a look-back
    assert found.keys() == by_hand.keys() - early or stride > 1
    assert_close(np.array(list(found.values())), np.array([by_hand[key] for key in found]), rtol=1e-6)
    assert fitted.report_.cutoff < CUTOFF
    assert fitted.series_names == ["gaps", "closed"]


def test_the_table_and_the_comparison_equal_them_too(fitted, by_hand):
    table = forecast_table(fitted, PANEL, **COVARIATES, update=True)
    result = compare(fitted, PANEL, **COVARIATES, skip=OPTIONAL, verbose=False)
    expected = np.array([by_hand[key] for key in zip(result.origins["series"], result.origins["time"], strict=True)])
    assert_close(table["forecast"].to_numpy(), expected.ravel(), rtol=1e-6)
    assert_close(result.forecasts["updated"], expected, rtol=1e-6)
    assert_differ(forecast_table(fitted, PANEL, **COVARIATES)["forecast"].to_numpy(), expected.ravel())


def test_a_later_start_changes_no_forecast(fitted, by_hand):
    table = forecast_table(fitted, PANEL, **COVARIATES, start="2020-09-17", update=True)
    keys = table[["series", "origin"]].drop_duplicates().itertuples(index=False, name=None)
    assert_close(table["forecast"].to_numpy(), np.ravel([by_hand[key] for key in keys]), rtol=1e-6)


def test_backtest_and_residuals(model, series):
    options = {"forecast_horizon": 3, "retrain": "update", "last_points_only": True}
    forecast = model.historical_forecasts(series, **options)
    assert forecast.start_time() == CUTOFF + pd.Timedelta(days=2)
    assert model.backtest(series, metric=mae, **options) == pytest.approx(mae(series, forecast))
    assert_close(model.residuals(series, **options), series.slice_intersect(forecast) - forecast)
    assert model.backtest({0: series}, metric=mae, **options) == pytest.approx([mae(series, forecast)])


def test_an_unfitted_model_is_fitted_before_the_start(base, model, series):
    unfitted = tiny(base)
    assert_close(*(backtest_values(one, series, retrain="update") for one in (unfitted, model)), rtol=0)
    assert not unfitted.model_created
    many = unfitted.backtest(list(PANEL.values()), start=CUTOFF, retrain="update", metric=mae)
    assert many == tiny(base).fit(before(CUTOFF)).backtest(PANEL, retrain="update", metric=mae)


def test_data_transformers(series, train):
    scaler = Scaler().fit(train)
    model = tiny().fit(scaler.transform(train))
    by_hand = copy.deepcopy(model).update(scaler.transform(series[:213])).predict(HORIZON)
    found = backtest_values(model, series, start=MONTHS[1], retrain="update", data_transformers={"series": scaler})
    assert_close(found[0], scaler.inverse_transform(by_hand).values(), rtol=1e-6)


def test_weights_and_quantiles(series, train):
    scaler, weights = Scaler().fit(train), daily(305, 5)
    model = tiny(likelihood=QuantileRegression([0.1, 0.5, 0.9])).fit(scaler.transform(train))
    by_hand = copy.deepcopy(model).update(scaler.transform(series[:213]), sample_weight=weights)
    options = {"start": MONTHS[1], "stride": 300, "predict_likelihood_parameters": True}
    scaled = scaler.transform(series)
    found = backtest_values(model, scaled, retrain="update", sample_weight=weights, **options)
    assert_close(found, backtest_values(by_hand, scaled, **options), rtol=0)


def test_an_integer_index_with_a_shifted_output():
    series = TimeSeries.from_times_and_values(pd.RangeIndex(10, 410, 2), daily(200).values())
    model = tiny(period=30, output_chunk_shift=2).fit(series[:120])
    found = model.historical_forecasts(series, forecast_horizon=HORIZON, retrain="update", last_points_only=False)
    assert_close(found[29], model.predict(HORIZON, series[:149]), rtol=1e-6)
    assert found[29].start_time() == series.time_index[151]
    assert_close(found[30], model.update(series[:150]).predict(HORIZON), rtol=1e-6)


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_no_trainer_and_no_series_for_each_origin(series, train, method, monkeypatch):
    model, made, make = tiny(method=method).fit(train), [], TimeSeries.__init__
    monkeypatch.setattr(pl.Trainer, "__init__", None)
    monkeypatch.setattr(TimeSeries, "__init__", lambda *args, **kwargs: made.append(make(*args, **kwargs)))
    assert len(forecast_table(model, series, update=True)) == 120 * HORIZON
    assert len(made) < 30
    assert model.update(split_by_period(series)[6]).predict(2).start_time() == MONTHS[1]


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: tiny(), {"retrain": "update"}, "an unfitted model needs `start`"),
        (lambda: tiny(), {"retrain": "update", "start": pd.Timestamp("2019")}, "no data before"),
        (lambda: tiny(), {"retrain": "monthly"}, "`retrain` must be 'update'"),
        (lambda: tiny(), {"retrain": "update", "train_length": 50}, "are for retraining"),
        (lambda: tiny().fit([daily(182), daily(182, 1)]), {"retrain": "update"}, "Cannot tell which"),
        (lambda: tiny().fit(daily(305)), {"retrain": "update"}, "The series 0 has nothing after"),
        (lambda: tiny().fit(daily(182)), {"retrain": "update", "predict_kwargs": {"num_samples": 1}}, "num_samples"),
    ],
)
def test_bad_arguments(series, make, options, message):
    with pytest.raises(ValueError, match=message):
        make().historical_forecasts(series, **options)


def test_a_series_without_an_origin_is_named(fitted):
    with pytest.raises(ValueError, match="no origin in `series` 'launched'"):
        fitted.backtest(
            PANEL | {"launched": PANEL["launched"][:5]}, **COVARIATES, retrain="update", show_warnings=False
        )
