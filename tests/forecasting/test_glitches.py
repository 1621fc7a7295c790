import copy

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import LinearRegressionModel, TiDEModel
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg import compare, forecast_table
from darts_tdg.evaluation.runner import OPTIONAL
from darts_tdg.forecasting.panel.glitches import GlitchRule
from tests.helpers import assert_close, backtest_values, daily, tiny, with_values_at

LONG, END = daily(420), 300
DAILY, HOURLY = GlitchRule(1, 56), GlitchRule(24, 168)
faults = st.sampled_from([-9999.0, -999.0, 9999.0, 1e20, 500.0, 50_000.0])


def linear(**settings):
    return tiny(LinearRegressionModel, lags=21, **settings)


@pytest.fixture(scope="module")
def model():
    return linear().fit(LONG[:END])


def load(length=2000):
    noise = np.random.default_rng(0).normal(size=length)
    return 5000 + 900 * np.sin(np.arange(length) * np.pi / 12) + 60 * noise


def found(rule, values, trained=None):
    return rule.find(values, rule.usual(values[:trained])).confirmed.tolist()


def changed(values, where, new):
    values = values.copy()
    values[where] = new
    return values


@given(at=st.integers(0, 329), value=faults)
def test_a_glitch_at_any_position_moves_later_forecasts_only_a_little(model, at, value):
    faulty = with_values_at(LONG, at, value)
    own = linear().fit(faulty[:END]) if at < END else copy.deepcopy(model)
    forecast, clean = (one.update(data[:330]).predict(4) for one, data in [(own, faulty), (copy.deepcopy(model), LONG)])
    assert np.abs(forecast.values() - clean.values()).max() < 1.5  # the noise has a deviation of 1


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_a_network_trains_as_if_a_glitch_were_missing(train, method, caplog):
    faulty, gappy = (with_values_at(train, 60, value) for value in (-9999, np.nan))
    assert tiny(TiDEModel, method=method).fit(faulty).predict(4) == tiny(TiDEModel, method=method).fit(gappy).predict(4)
    assert "-9999 at 2020-03-01 00:00:00 in 'y'" in caplog.text


def test_a_glitch_in_the_look_back_is_named_and_kept_in_the_history(model, caplog):
    faulty = with_values_at(LONG[:330], 325, 61_000)
    assert_close(model.predict(4, faulty), model.predict(4, LONG[:330]), rtol=0.03)
    assert "61000 at 2020-11-21 00:00:00 in 'y'" in caplog.text
    assert copy.deepcopy(model).update(faulty).training_series == faulty


def test_a_series_that_the_model_has_not_seen_is_judged_by_its_own_past():
    model = linear().fit({"a": LONG[:END], "b": 2 * LONG[:END]})
    clean, faulty = (model.predict(4, {"new": one}) for one in (LONG, with_values_at(LONG, -3, -9999)))
    assert_close(faulty[0], clean[0], rtol=0.03)


@given(length=st.integers(1, 30), factor=st.sampled_from([-1, 8, 1000]), gap=st.integers(0, 8))
def test_a_backtest_knows_of_a_run_only_what_its_origin_knew(model, length, factor, gap):
    run = slice(310, 310 + length)
    faulty = with_values_at(with_values_at(LONG[:350], run, factor * LONG.values()[run]), 310 + gap, np.nan)
    backtest = backtest_values(model, faulty, start=faulty.time_index[309])
    for origin in (309, 311, 313, 314, 315, 310 + length, 311 + length):
        assert_close(backtest[origin - 309], model.predict(4, faulty[:origin]).values())


@pytest.mark.parametrize("factor", [3, 10, 1000])
def test_a_lasting_shift_is_followed(model, factor):
    shifted = with_values_at(LONG[:330], slice(316, None), factor * LONG.values()[316:330])
    assert model.predict(4, shifted).values().mean() == pytest.approx(factor * LONG[330:334].values().mean(), rel=0.25)


@pytest.mark.parametrize("first", [END, 315])
def test_an_impossible_run_does_no_harm_if_a_fit_or_an_update_ends_inside_it(first):
    faulty = with_values_at(LONG, slice(310, 318), 1000 * LONG.values()[310:318])
    model = linear().fit(faulty[:first])
    for end in (316, 317, 340):
        model.update(faulty[:end])
    assert_close(model.predict(4), LONG[340:344], rtol=0.08)
    assert model.state.screen.usual[0]["series"].max() < 100


def test_a_glitch_in_a_covariate_is_missing():
    weather = daily(420, seed=1)
    target = LONG + weather
    clean, faulty = (
        linear().fit(target[:END], future_covariates=one).predict(4)
        for one in (
            with_values_at(weather, [90, END + 1], np.nan),
            with_values_at(weather, [90, END + 1], [[-9999], [99.9]]),
        )
    )
    assert_close(faulty, clean)


def test_compare_scores_no_glitch_and_the_table_shows_it(model):
    faulty, skip = with_values_at(LONG[:360], 330, -9999), set(OPTIONAL) - {"linear"}
    clean, own = (compare(model, one, skip=skip, verbose=False).overall["mse"] for one in (LONG[:360], faulty))
    assert (own < 3 * clean).all()
    assert forecast_table(model, faulty)["actual"].min() == -9999


def test_no_rival_learns_from_later_values_whether_a_jump_was_real(model):
    rows = {"linear", "trees", "seasonal_naive"}
    spike, jump = (
        compare(model, with_values_at(LONG[:360], slice(330, end), 5e4), skip=set(OPTIONAL) - rows, verbose=False)
        for end in (331, 360)
    )
    known = (spike.origins["time"] <= LONG.time_index[331]).to_numpy()
    for row in rows:
        np.testing.assert_array_equal(spike.forecasts[row][known], jump.forecasts[row][known])


@pytest.mark.parametrize(
    ("where", "new"),
    [
        (700, 0),
        (700, -1),
        (700, 50_000),
        (0, -9999),
        (1999, 5e6),
        (slice(700, 703), [4e6, 5e6, 6e6]),
        (slice(700, 730), 1000 * load(30)),
        (slice(1500, None), -9999),
        (slice(300, 700), 99999),
        (slice(5, None, 20), -999),
        ([100, 900, 1700], [4e6, 5e6, 4.5e6]),
    ],
)
@pytest.mark.parametrize("trained", [None, 400])
def test_faults_of_hourly_load_are_found(where, new, trained):
    assert found(HOURLY, changed(load(), where, new), trained) == np.arange(2000)[where].reshape(-1).tolist()


SALES, RANDOM = daily(1100).values()[:, 0], np.random.default_rng(0)


@pytest.mark.parametrize(
    ("rule", "values"),
    [
        (DAILY, changed(SALES, [358, 723, 1088], 0)),
        (DAILY, changed(SALES, 1000, 4 * SALES[1000])),
        (DAILY, changed(SALES, [330, 695, 1060], [900, 1100, 1300])),
        (DAILY, changed(SALES, slice(0, None, 30), 5000 + 10 * SALES[::30])),
        (DAILY, changed(SALES, slice(900), 0)),
        (DAILY, changed(SALES, slice(900), RANDOM.poisson(0.1, 900)) * (np.arange(1100) % 7 > 0)),
        (DAILY, (RANDOM.random(1100) < 0.1) * RANDOM.geometric(0.3, 1100)),
        (DAILY, SALES * 1.01 ** np.arange(1100)),
        (HOURLY, changed(load(), slice(1500, 1524), 0)),
        (HOURLY, changed(load(), slice(12, None, 24), 0)),
        (HOURLY, changed(load(), slice(1500, None), 20_000)),
        (HOURLY, load() - np.linspace(0, 9000, 2000)),
        (HOURLY, RANDOM.standard_t(4, 20_000)),
    ],
    ids=[
        *("closed days", "a peak", "a yearly peak", "monthly bills", "a launch", "a launch from a trickle"),
        *("intermittent", "growth", "a closed day", "a daily pause", "a new constant", "crossing zero", "fat tails"),
    ],
)
def test_real_patterns_are_no_glitches(rule, values):
    assert found(rule, values.astype(float), 4 * len(values) // 6) == []


def test_a_yearly_peak_is_forecast():
    times = pd.date_range("2020-01-01", periods=1100)
    peaks = (times.month == 12) & (times.day == 24)
    sales = TimeSeries.from_times_and_values(times, SALES * np.where(peaks, 9, 1))
    forecast = linear().fit(sales[:1086], future_covariates=sales.with_values(peaks * 1.0)).predict(4).values()[:, 0]
    assert forecast[2] > 6 * forecast[0]
