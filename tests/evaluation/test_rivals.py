import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import LinearRegressionModel

from darts_tdg import compare
from darts_tdg.evaluation import rivals
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import CUTOFF, HORIZON, assert_close, daily, tiny, with_values_at


def with_rows(rows, series, start=CUTOFF, model=None, **options):
    model = model or tiny(LinearRegressionModel)
    return compare(model, series, start, skip=set(OPTIONAL) - set(rows), verbose=False, **options)


@pytest.mark.parametrize("shift", [0, 2])
def test_the_linear_row_is_darts_own_regression(shift):
    series, model = daily(230, columns=("a", "b")), tiny(LinearRegressionModel, output_chunk_shift=shift)
    stock, _ = rivals.linear([182], series.freq, shift + HORIZON)
    forecasts = compare(model, series, CUTOFF, models={"own": stock}, skip=set(OPTIONAL) - {"linear"}).forecasts
    assert_close(forecasts["linear"], forecasts["own"], rtol=1e-9)


def test_on_noise_the_best_choice_is_to_forecast_zero():
    returns = daily(400).with_values(np.random.default_rng(0).normal(size=(400, 1)))
    result = with_rows(["constant"], returns, "2020-11-01")
    assert not result.forecasts["constant"].any()
    assert result.best == "constant"
    assert "Prompts help" not in result.verdict


def test_the_trees_read_covariates_and_last_year():
    random, times = np.random.default_rng(0), pd.date_range("2017", periods=1150)
    promotion, yearly = random.random(1150) < 0.3, np.resize(random.normal(size=364), 1150)
    sales, plan = (TimeSeries(times, one) for one in (50 + 10 * promotion + 5 * yearly, promotion.astype(float)))
    model = tiny(LinearRegressionModel, method="none", lags_future_covariates=[0])
    errors = with_rows(["trees"], sales, "2020-02-01", model, future_covariates=plan).overall["mse"]
    assert errors["trees"] < 0.3 * errors["updated"]  # which knows the promotions


def test_every_rival_learns_with_the_weights(series):
    weights = series.with_values((np.arange(305) // 40 != 3)[:, None].astype(float))
    raised = with_values_at(series, slice(120, 160), series.values()[120:160] + 15)[:190]
    rows = ["base", "linear", "trees", "constant"]
    plain, weighted = (with_rows(rows, raised, sample_weight=one).forecasts for one in (None, weights))
    assert not any(np.allclose(plain[row], weighted[row]) for row in ["left_alone", *rows])
    assert weighted["constant"] == pytest.approx(np.delete(series.values()[:182], np.s_[120:160]).mean())
    base = tiny(LinearRegressionModel, method="none").fit(raised[:182], sample_weight=weights)
    assert_close(weighted["base"][0], base.predict(HORIZON).values())


def test_without_the_training_data_there_are_no_trees(series, train):
    model = tiny(LinearRegressionModel, method="none").fit(train)
    forecasts = with_rows(["trees", "constant"], series[182:200], model=model).forecasts
    assert "trees" not in forecasts
    assert forecasts["constant"][0] == pytest.approx(series.values()[182:192].mean())


def test_a_series_that_one_rival_cannot_forecast_keeps_its_other_scores(series, caplog):
    result = with_rows(["linear", "trees", "constant", "seasonal_naive"], {"old": series[:220], "new": series[195:220]})
    new = (result.origins["series"] == "new").to_numpy()
    assert result.by_series.loc["new"].isna().tolist() == [row == "linear" for row in result.by_series]
    assert result.by_series["trees"]["new"] == pytest.approx(
        np.mean((result.forecasts["trees"] - result.actuals)[new] ** 2)
    )
    assert_close(result.overall["mse"].to_numpy(), result.by_series.loc["old"])
    assert f"No forecast from 'linear' at {new.sum()} origins in 'new'" in caplog.text
