import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.models import LinearRegressionModel

from darts_tdg import split_by_period
from darts_tdg.forecasting.bases.network import PromptedNetwork
from tests.helpers import CUTOFF, assert_close, backtest_values, daily, tiny, with_values_at


def test_gaps_are_counted_and_shown(base, train, caplog):
    gappy = with_values_at(train, [0, 1, 40, *range(100, 106)], np.nan)
    model = tiny(base).fit(gappy, past_covariates=with_values_at(train, 7, np.nan))
    assert model.report_.missing == {"series": 9, "past_covariates": 1}
    assert (model.report_.windows, model.report_.skipped_windows) == (166, 3)
    assert "9 in `series`, 1 in `past_covariates`" in caplog.text
    assert "166 used, 3 skipped" in model.summary()
    assert np.isfinite(model.predict(9).values()).all()


def test_filled_values_are_never_targets(train, monkeypatch):
    batches, score = [], PromptedNetwork.score
    monkeypatch.setattr(PromptedNetwork, "score", lambda *args: batches.append(args[2]) or score(*args))
    tiny().fit(with_values_at(train, slice(1, None, 3), np.nan))
    targets, weights = (torch.cat([getattr(b, name) for b in batches]) for name in ("future_target", "sample_weight"))
    repeats = targets[:, 1:] == targets[:, :-1]
    assert repeats.any()
    assert (weights[:, 1:][repeats] == 0).all()


def test_gaps_at_prediction_are_filled_from_the_past(model, series, caplog):
    gappy = with_values_at(series, [200, 201, 250], np.nan)
    filled = with_values_at(series, [200, 201, 250], series.values()[[199, 199, 249]])
    assert_close(backtest_values(model, gappy), backtest_values(model, filled))
    assert "3 in `series`" in caplog.text


def test_short_constant_partial_and_missing_months(base, series):
    months = split_by_period(series)
    pieces = [months[0][20:], months[1] * 0 + 7, months[2][:2], months[4], months[5], months[6][:9]]
    model = tiny(base).fit(pieces)
    assert (model.report_.periods, model.report_.empty_periods) == (7, 1)
    assert model.predict(3).start_time() == pd.Timestamp("2020-07-10")
    assert np.isfinite(backtest_values(model, series, start=None)).all()


@pytest.mark.parametrize("level", [0.0, 1e-4, 1e5])
def test_a_constant_series(base, train, level):
    assert tiny(base).fit(train * 0 + level).predict(3).values() == pytest.approx(level, abs=0.05 * level or 0.05)


def test_too_few_periods_fall_back_to_the_generic_prompt(base, train, caplog):
    model = tiny(base).fit(train[:60])
    assert "generic prompt only" in caplog.text
    assert "`fit` had 2" in model.summary()
    assert model.state.prompts.generic.equal(tiny(base, temporal_prompt=False).fit(train[:60]).state.prompts.generic)
    assert len(model.state.prompts.basis) == 0


def test_in_sample_backtests_say_so(model, series, caplog):
    backtest_values(model, series)
    assert "in-sample" not in caplog.text
    backtest_values(model, series, start=None)
    assert "in-sample" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"series": with_values_at(daily(99), 3, np.inf)}, "infinite.*'y' at 2020-01-04"),
        ({"past_covariates": with_values_at(daily(99), 3, -np.inf)}, "`past_covariates` has 1 infinite"),
        ({"series": daily(13)}, "too short: it has 13 steps, and one window needs 14"),
        ({"series": daily(99) * np.nan}, "'y' of `series` has no values"),
        ({"series": with_values_at(daily(99), slice(5, None), np.nan)}, "no window with real values"),
        ({"series": [daily(99), daily(200)[::2]]}, "frequency 2D, expected D"),
        ({"series": [daily(99), daily(99, columns=("a", "b"))]}, "has the columns"),
        ({"series": TimeSeries.from_values(np.ones(99))}, "integer index"),
        ({"series": daily(99).concatenate(daily(99), axis=2)}, "2 samples"),
        ({"future_covariates": daily(50)}, "must cover every step"),
        ({"sample_weight": -daily(99)}, "must not be negative"),
        ({"val_series": daily(5)}, "`val_series` is too short"),
        ({"stride": 0}, "`stride` must be a positive"),
    ],
)
def test_bad_training_input_names_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        tiny().fit(**{"series": daily(99)} | arguments)


def test_too_many_periods():
    with pytest.raises(ValueError, match="the limit is 2,000"):
        tiny(period="day").fit(daily(2100))


@pytest.fixture(scope="module")
def two_columns():
    return tiny().fit(daily(182, columns=("a", "b")))


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (daily(300, columns=("b", "a")), r"in the order \['b', 'a'\], expected \['a', 'b'\]"),
        (daily(300, columns=("a", "c")), r"columns \['a', 'c'\], expected \['a', 'b'\]"),
        (daily(300, columns=("a", "b"))[::2], "frequency 2D, expected D"),
        (with_values_at(daily(300, columns=("a", "b")), 5, np.inf), "infinite"),
    ],
)
def test_bad_prediction_input_names_the_cause(two_columns, series, message):
    with pytest.raises(ValueError, match=message):
        two_columns.predict(3, series)
    with pytest.raises(ValueError, match=message):
        two_columns.historical_forecasts(series, start=CUTOFF, retrain=False)


def test_prediction_needs_a_fit_and_a_look_back(two_columns):
    with pytest.raises(ValueError, match="not fitted"):
        tiny().predict(3, daily(50))
    with pytest.raises(ValueError, match="too short"):
        two_columns.predict(3, daily(5, columns=("a", "b")))


@pytest.mark.parametrize(
    ("start", "one", "other"),
    [("2020-01-01", "QS-JAN", "QS-OCT"), ("2020-01-05", "7D", "W-SUN"), ("2020-01-01", "D", "24h")],
)
def test_equal_steps_under_two_names_are_one_frequency(start, one, other):
    first, second = (
        TimeSeries.from_times_and_values(pd.date_range(start, periods=70, freq=freq), daily(70).values())
        for freq in (one, other)
    )
    expected = tiny(LinearRegressionModel).fit(first[:50], future_covariates=first).update(first[50:60]).predict(3)
    model = tiny(LinearRegressionModel).fit([first[:20], second[20:50]], future_covariates=second)
    assert model.update(second[50:60]).predict(3) == expected
    assert_close(model.predict(3, second[:60]), expected)
    assert np.isfinite(model.backtest(second, start=60, retrain=False))


def test_few_samples_are_spread_over_all_periods(series):
    report = tiny(LinearRegressionModel).fit(series, future_covariates=series[20:], max_samples_per_ts=40).report_
    assert (report.windows, report.periods, report.empty_periods) == (40, 9, 0)


def test_a_weekday_that_never_had_a_value_is_named(train, caplog):
    model = tiny(LinearRegressionModel).fit(with_values_at(train, train.time_index.dayofweek == 6, np.nan))
    model.predict(4)
    assert "guess" not in caplog.text
    model.predict(5)
    assert "2020-07-05 00:00:00, a Sunday, is a guess" in caplog.text
