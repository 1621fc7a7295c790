"""End to end, with no setting but the data and, where training is slow, its budget."""

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.metrics import mse
from darts.models import NaiveSeasonal, TiDEModel, TransformerModel
from darts.utils.likelihood_models import QuantileRegression

from darts_tdg import TemporalPromptForecaster, compare, forecast_table, read_series
from darts_tdg.data.synthetic import drifting_series
from darts_tdg.evaluation.runner import OPTIONAL
from tests.bases import SIZES
from tests.helpers import backtest_values, daily, darts_model, tiny, with_values_at


def test_the_default_model_follows_a_drift():
    series, start = drifting_series(months=9), pd.Timestamp("2020-07-01")
    model = TemporalPromptForecaster(n_epochs=4).fit(series.drop_after(start), verbose=False)
    assert model.add_encoders == {"cyclic": {"future": ["hour", "dayofweek"]}}
    options = {"start": start, "forecast_horizon": 6, "last_points_only": True, "metric": mse}
    updated, left_alone, bare = (
        model.backtest(series, retrain="update", **options),
        model.backtest(series, retrain=False, **options),
        model.without_prompts().backtest(series, retrain=False, **options),
    )
    assert updated < min(0.9 * bare, left_alone)


@pytest.mark.parametrize("base", [None, TransformerModel], ids=["recommended", "TransformerModel"])
def test_a_panel_is_forecast_better_than_by_last_week(base):
    shops = {f"shop {seed}": daily(305, seed) * 10**seed for seed in range(3)}
    model = TemporalPromptForecaster(base, random_state=0, **SIZES[base] | {"n_epochs": 5} if base else {})
    model.fit({name: series[:244] for name, series in shops.items()}, verbose=False)
    model.update({name: series[244:274] for name, series in shops.items()}, verbose=False)
    ratios = [
        mse(series, forecast) / mse(series, NaiveSeasonal(7).fit(series[:274]).predict(14))
        for series, forecast in zip(shops.values(), model.predict(14), strict=True)
    ]
    assert np.mean(ratios) < 1


def test_compare_chooses_its_test():
    series = daily(366)
    result = compare(TemporalPromptForecaster(n_epochs=1), series, skip=OPTIONAL, verbose=False)
    assert result.origins["time"].min() == pd.Timestamp("2020-08-01")  # five months, since three give no verdict
    assert result.verdict.startswith("Best choice")
    assert compare(tiny(), series, test_periods=2, skip=OPTIONAL, verbose=False).by_period.index[0].month == 11


@pytest.mark.parametrize(
    ("freq", "period", "calendar"), [("D", "month", ["dayofweek"]), ("W", "quarter", None), ("MS", "year", None)]
)
def test_the_period_and_the_calendar_follow_the_frequency(freq, period, calendar):
    series = TimeSeries.from_times_and_values(pd.date_range("2000", periods=96, freq=freq), daily(96).values())
    model = TemporalPromptForecaster(n_epochs=1).fit(series, verbose=False)
    assert model.state.timeline.period == period
    assert model.add_encoders == (calendar and {"cyclic": {"future": calendar}})
    assert tiny().fit(series).state.timeline.period == period


def test_the_calendar_is_local_and_the_users_own_wins():
    times = pd.date_range("2021-01-01", periods=300, freq="h", tz="Europe/Berlin")
    series = read_series(pd.DataFrame({"mw": times.hour}, index=times))
    assert TemporalPromptForecaster(n_epochs=1).fit(series, verbose=False).add_encoders["tz"] == "Europe/Berlin"
    assert not TemporalPromptForecaster(n_epochs=1, add_encoders=None).fit(series, verbose=False).uses_future_covariates


SALES = daily(305).with_values((daily(305).values() - 52).clip(0))


def test_what_has_touched_zero_and_never_crossed_it_is_not_forecast_below():
    model = tiny(method="none").fit(SALES[:182])
    assert backtest_values(model, SALES).min() == 0
    assert forecast_table(model, SALES)["forecast"].min() == 0
    assert all(row.min() == 0 for row in compare(model, SALES, skip=OPTIONAL, verbose=False).forecasts.values())
    quantiles = tiny(likelihood=QuantileRegression([0.1, 0.5, 0.9])).fit(SALES[:182])
    assert backtest_values(quantiles, SALES, predict_likelihood_parameters=True).min() == 0
    assert quantiles.predict(9, num_samples=50).all_values().min() == 0


def test_the_floor_lifts_from_the_first_negative_value_on():
    model, refunds = tiny(method="none").fit(SALES[:182]), with_values_at(SALES, 240, -1.0)
    forecasts = backtest_values(model, refunds)
    assert forecasts[: 241 - 182].min() == 0 > forecasts[241 - 182 :].min()
    assert backtest_values(model.update(refunds), SALES[260:], start=None).min() < 0


def test_a_scalers_zero_is_no_floor(series):
    scaled = Scaler().fit(series[:182]).transform(series)
    assert (
        backtest_values(
            tiny().fit(scaled[:182]), scaled[182:].with_values(scaled[182:].values().clip(0) ** 3), start=None
        ).min()
        < 0
    )


def test_a_trained_base_alone_has_no_floor():
    base = darts_model(TiDEModel).fit(SALES[:182])
    model = tiny(base).fit(SALES[:182])
    assert backtest_values(model, SALES).min() == 0 > backtest_values(model.without_prompts(), SALES).min()
