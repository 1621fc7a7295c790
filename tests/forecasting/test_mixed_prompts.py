"""The default method, through the forecaster."""

import copy
import pickle

import holidays
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import LightGBMModel, LinearRegressionModel, NLinearModel, TransformerModel
from darts.utils.likelihood_models import PoissonLikelihood
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_tdg import TemporalPromptForecaster, compare, forecast_table
from darts_tdg.data.synthetic import drifting_series
from darts_tdg.periods import TIME_ZONE
from tests.helpers import assert_close, assert_differ, daily, darts_model, tiny, with_values_at

DAYS = pd.date_range("2016-01-01", "2019-12-31")


def linear(**arguments):
    return TemporalPromptForecaster(LinearRegressionModel, **{"lags": 14, "output_chunk_length": 7} | arguments)


def errors(model, series, **options):
    table = forecast_table(model, series, **options).dropna()
    return (table["forecast"] - table["actual"]).set_axis(table["time"])


def ratio(model, series, **options):
    own, bare = (errors(one, series, **options) for one in (model, model.without_prompts()))
    return (own**2).mean() / (bare**2).mean()


def noise(length, seed, freq="D"):
    values = np.random.default_rng(seed).normal(size=length)
    return TimeSeries.from_times_and_values(pd.date_range("2020", periods=length, freq=freq), values)


def commuters(days_off, seed=0):
    """Half as many at weekends and on the days off."""
    values = np.where((DAYS.dayofweek > 4) | DAYS.isin(pd.to_datetime(list(days_off))), 50.0, 100.0)
    return TimeSeries.from_times_and_values(DAYS, values + np.random.default_rng(seed).normal(0, 2, len(DAYS)))


US = holidays.US(years=range(2016, 2020))
COMMUTERS = commuters(US)


def test_a_yearly_event_is_learned_without_a_table():
    model = linear().fit(COMMUTERS[:1096], verbose=False)
    own, bare = (errors(one, COMMUTERS) for one in (model, model.without_prompts()))
    for day in ("2019-07-04", "2019-11-28"):
        assert bare[day].mean() > 40
        assert abs(own[day].mean()) < 0.75 * bare[day].mean()  # three years leave some doubt about an event's rule


def test_a_table_serves_holidays_that_move_and_those_in_the_look_back():
    days_off = DAYS[np.random.default_rng(0).random(len(DAYS)) < 0.03]
    series, working = commuters(days_off), days_off[(days_off.year == 2019) & (days_off.dayofweek < 5)][:-1]
    told, untold = (errors(linear(holidays=h).fit(series[:1096], verbose=False), series) for h in (days_off, None))
    for days, share in ((working, 0.3), (working + pd.Timedelta(days=7), 0.7)):
        assert told[days].abs().mean() < share * untold[days].abs().mean()


def test_a_holiday_is_expected_in_the_first_year_and_on_the_local_clock():
    times = pd.date_range("2019-01-07", "2019-07-06", freq="h")
    local = times.tz_localize("UTC").tz_convert("Pacific/Honolulu")
    values = np.where(local.dayofweek > 4, 50.0, 100.0) + np.random.default_rng(0).normal(size=len(times))
    series = TimeSeries.from_times_and_values(times, values, metadata={TIME_ZONE: "Pacific/Honolulu"})
    model = linear(lags=168, output_chunk_length=24, holidays=["2019-07-04"])
    forecast = model.fit(series.drop_after(pd.Timestamp("2019-07-04")), verbose=False).predict(24).values()[:, 0]
    assert forecast[:10].min() > 90  # the day begins at 10:00 UTC
    assert forecast[10:].max() < 85


def test_holidays_are_saved_and_a_new_series_borrows_the_panels_calendar(tmp_path):
    model = linear(holidays=("US", "CA")).fit({"a": COMMUTERS[:1270], "b": commuters(US, 1)[:1270]}, verbose=False)
    model.save(tmp_path / "model.pt")
    loaded, new = TemporalPromptForecaster.load(tmp_path / "model.pt"), {"new": commuters(US, 2)[1200:1276]}
    assert loaded.predict(7, new) == model.predict(7, new)
    assert loaded.predict(7, new)[0][pd.Timestamp("2019-07-04")].first_value() < 65
    assert loaded.untrained_model().config.holidays.place == "US-CA"


def test_holidays_that_cannot_be_used_are_refused():
    with pytest.raises(ValueError, match="`holidays` needs `method='auto'`"):
        tiny(holidays="US", method="paper")
    for series in (noise(200, 0, "W"), TimeSeries.from_values(np.arange(200.0))):
        with pytest.raises(ValueError, match="need dates, steps of a day or less"):
            tiny(holidays="US", period=30).fit(series)
    with pytest.raises(ValueError, match="likelihood or loss"):
        tiny(holidays="US", likelihood=PoissonLikelihood()).fit(daily(100))


@pytest.mark.parametrize("fitted", [False, True])
def test_a_base_that_takes_no_future_covariates_gains_from_them(fitted):
    weather = noise(760, 1)
    series = daily(760).with_values(daily(760).values() + 3 * weather.values() + 2 * weather.values() ** 2)
    base = darts_model(TransformerModel).fit(series[:100]) if fitted else TransformerModel
    model, blind = (tiny(base, prompt_steps=None).fit(series[:600], future_covariates=c) for c in (weather, None))
    own = errors(model, series, future_covariates=weather, update=True)
    assert (own**2).mean() < 0.25 * (errors(blind, series, update=True) ** 2).mean()
    rows = compare(model, series[:680], future_covariates=weather, stride=7, verbose=False).overall
    assert rows["mse"].idxmin() in ("updated", "left_alone", "generic_only", "last_prompt")


def test_a_leading_past_covariate_is_used():
    orders = noise(900, 1)
    series = orders.with_values(np.roll(orders.values(), 4, axis=0) + 0.2 * noise(900, 2).values())
    base = LinearRegressionModel(lags=10, output_chunk_length=4).fit(series[:700])
    model = TemporalPromptForecaster(base).fit(series[:700], orders, verbose=False)
    assert ratio(model, series, past_covariates=orders) < 0.3


def test_trees_that_memorise_their_training_data_still_get_prompts():
    series = daily(900)
    overfitted = {"lags": 3, "output_chunk_length": 4, "min_child_samples": 1, "learning_rate": 0.5, "verbose": -1}
    for base in (LightGBMModel(**overfitted, n_jobs=1), LightGBMModel(**overfitted, n_jobs=1).fit(series[:700])):
        assert ratio(TemporalPromptForecaster(base).fit(series[:700], verbose=False), series[:800]) < 0.75


def test_returns_are_forecast_as_zero():
    steps = noise(30_000, 0, "min").to_series()
    returns = TimeSeries.from_series(steps.rolling(15).sum().dropna())
    lengths = {"input_chunk_length": 15, "output_chunk_length": 15, "output_chunk_shift": 15}
    base = tiny(NLinearModel, **lengths, use_reversible_instance_norm=True, prompt_steps=None, period="day")
    model = base.fit(returns[:24_000])
    own, bare = (np.sqrt((errors(one, returns, stride=5) ** 2).mean()) for one in (model, model.without_prompts()))
    zero = np.sqrt(np.mean(returns.values()[24_000:] ** 2))
    assert bare > 1.1 * zero
    assert own == pytest.approx(zero, rel=0.01)


def test_a_base_for_the_median_is_not_pulled_to_the_mean():
    sales = noise(1000, 0).map(lambda values: 10.0 * (values > 0.7))
    model = linear(likelihood="quantile", quantiles=[0.5]).fit(sales[:800], verbose=False).update(sales[:900])
    assert model.predict(7).values().max() < 0.5  # the mean is 2.4


@pytest.mark.parametrize("share", [0.15, 4])
def test_a_new_level_is_followed_without_an_update(share):
    before = commuters([])
    series = with_values_at(before, slice(800, None), share * before.values()[800:])
    model = linear(lags=56).fit(series[:730], verbose=False)
    actual = series[808:815]
    own, bare = (one.predict(7, series[:808]) - actual for one in (model, model.without_prompts()))
    assert np.abs(own.values()).mean() < 0.3 * np.abs(bare.values()).mean()


def test_a_break_that_comes_every_year_is_no_new_level():
    series = commuters(DAYS[(DAYS.month == 12) & (DAYS.day > 21)])
    model = linear(lags=56).fit(series[:1096], verbose=False)
    assert series[1089:1096].values().max() < 60
    assert model.predict(7)[pd.Timestamp("2019-01-03")].first_value() > 85


def test_covariates_and_holidays_are_refused_when_no_prompt_would_read_them():
    off = {"generic_prompt": False, "temporal_prompt": False}
    with pytest.raises(ValueError, match="need the prompts"):
        tiny(holidays="US", **off).fit(daily(100))
    with pytest.raises(ValueError, match="future_covariates"):
        tiny(TransformerModel, **off).fit(daily(100), future_covariates=daily(100))


def test_a_few_days_count_at_once():
    series = drifting_series(months=7)
    model = linear(lags=24, output_chunk_length=4).fit(series[:4368], verbose=False)
    later = series[:4500]
    assert_differ(model.predict(4, later), copy.deepcopy(model).update(later[:4400]).predict(4, later))


@pytest.fixture(scope="module")
def with_trees():
    panel = {"a": COMMUTERS, "b": 3 * commuters(US, 1)}
    return linear(trees=True, holidays="US").fit({name: one[:400] for name, one in panel.items()}, verbose=False), panel


@settings(max_examples=5)
@given(cuts=st.lists(st.integers(401, 499), max_size=4))
def test_it_does_not_matter_how_data_is_split_into_updates(with_trees, cuts):
    model, panel = with_trees
    whole, in_parts = copy.deepcopy(model), copy.deepcopy(model)
    for start, stop in zip([400, *sorted(set(cuts))], [*sorted(set(cuts)), 500], strict=True):
        in_parts.update({name: one[start:stop] for name, one in panel.items()})
    whole.update({name: one[:500] for name, one in panel.items()})
    assert_close(in_parts.predict(7)[1], whole.predict(7)[1], rtol=1e-4)
    np.testing.assert_allclose(in_parts.state.mixed.calendar.effects, whole.state.mixed.calendar.effects, atol=0.01)


@settings(max_examples=4)
@given(origin=st.integers(400, 560), change=st.floats(0, 300))
def test_no_prompt_sees_past_an_origin(with_trees, origin, change):
    model, panel = with_trees
    time = DAYS[origin]
    altered = {name: with_values_at(one, slice(origin, None), change) for name, one in panel.items()}
    tables = (
        forecast_table(model, {k: v[:580] for k, v in one.items()}, stride=9, update=True) for one in (panel, altered)
    )
    np.testing.assert_array_equal(
        *(table.query("origin <= @time", local_dict={"time": time})["forecast"] for table in tables)
    )


def test_the_record_is_that_of_a_backtest_with_updates(with_trees):
    model, panel = with_trees
    series = {name: one[:600] for name, one in panel.items()}
    own, bare = (forecast_table(one, series, update=True) for one in (model, model.without_prompts()))
    deviations = own["series"].map({name: one[:400].values().std() for name, one in panel.items()}).astype(float)
    may = own["origin"].dt.month == 5
    squared = [(((one["forecast"] - one["actual"]) / deviations)[may] ** 2).sum() for one in (own, bare)]
    recorded = copy.deepcopy(model).update(series).contributions().loc["2017-05-01"]
    assert recorded.sum() == pytest.approx(squared[0] / squared[1] - 1, abs=1e-3)
    assert recorded.index.tolist() == [
        "generic head",
        "seasonal head",
        "recent head",
        "series heads",
        "calendar",
        "trees",
        "new level",
    ]


@pytest.mark.parametrize("value", [np.nan, 0.0, 1e-300])
def test_an_outage_does_not_spoil_the_sums(with_trees, value):
    model, panel = with_trees
    broken = {name: with_values_at(one[:700], slice(420, 440), value) for name, one in panel.items()}
    model = copy.deepcopy(model).update({name: one[:450] for name, one in broken.items()}).update(broken)
    assert_close(model.predict(7)[0].values(), panel["a"][700:707].values(), rtol=0.15)


def test_the_state_does_not_grow_with_age():
    panel = {"a": daily(3600), "b": daily(3600, 1)}
    model = linear().fit({name: one[:400] for name, one in panel.items()}, verbose=False)
    sizes = [len(pickle.dumps(model.update({k: v[:end] for k, v in panel.items()}))) for end in (2500, 3600)]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.004)


def test_a_known_series_is_completed_from_the_history_and_another_is_not():
    series = daily(400)
    model = linear().fit(series, verbose=False)
    assert model.predict(7, series[-14:]) == model.predict(7)
    other = daily(400, seed=3)[-14:]
    assert model.predict(7, other) == model._clean().predict(7, other)


def test_less_than_a_cycle_gets_the_bare_forecast():
    model = linear(lags=3).fit(daily(400), verbose=False)
    short, enough = ([daily(length, 2)] for length in (6, 7))
    assert_close(model.predict(7, short)[0], model.without_prompts().predict(7, short)[0])
    assert_differ(model.predict(7, enough)[0], model.without_prompts().predict(7, enough)[0])


def test_beyond_the_horizon_it_reads_its_own_corrected_forecasts(with_trees):
    model, panel = with_trees
    [long] = model.predict(14, {"a": panel["a"][:397]})  # 1 February to 14 February
    [later] = model.predict(7, {"a": panel["a"][:397].append_values(long.values()[:7])})
    assert_close(long[7:], later)


@pytest.mark.parametrize("freq", ["s", "5min", "15min", "7h", "bh", "B", "2D", "W", "MS", "QS", "YS"])
def test_every_frequency(freq):
    series = noise(160, 0, freq) + 10
    model = linear(lags=6, output_chunk_length=3, period=20, trees=True).fit(series[:120], verbose=False)
    assert np.abs(model.update(series).predict(8).values() - 10).max() < 3


def test_summary_and_plot(with_trees):
    model, _ = with_trees
    total = model.summary().split("Prompts:")[1].split()[0]
    assert float(total.rstrip("%")) < 0
    assert all(f"{kind} " in model.summary() for kind in model.contributions())
    ax = model.plot_contributions()
    np.testing.assert_allclose(ax.lines[0].get_ydata(), model.contributions().sum(axis=1))
    plt.close(ax.figure)
    with pytest.raises(ValueError, match="nothing to plot"):
        model.without_prompts().plot_contributions()
