import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.helpers import NO_GENERIC, assert_close, assert_differ, backtest_values, daily, tiny, with_values_at

COVARIATE = with_values_at(daily(305, seed=1), slice(0, None, 11), np.nan)
changes = st.one_of(st.just(np.nan), st.floats(-1e6, 1e6))


@pytest.fixture(scope="module")
def model(base, train):
    encoders = {"cyclic": {"past": ["dayofweek"]}}
    model = tiny(base, add_encoders=encoders, use_reversible_instance_norm=False, **NO_GENERIC)
    return model.fit([train, daily(182, seed=2) + 3], past_covariates=COVARIATE)


@given(
    origin=st.integers(10, 290),
    horizon=st.integers(1, 12),
    change=changes,
    gap=st.integers(0, 4),
    batched=st.booleans(),
)
def test_data_after_an_origin_never_changes_its_forecast(model, series, origin, horizon, change, gap, batched):
    series = with_values_at(series, slice(origin - gap, origin), np.nan)
    options = {"start": series.time_index[origin], "forecast_horizon": horizon, "stride": 150}
    options["enable_optimization"] = batched
    changed_series, changed_covariate = (with_values_at(s, slice(origin, None), change) for s in (series, COVARIATE))
    expected = backtest_values(model, series, past_covariates=COVARIATE, **options)[0]
    actual = backtest_values(model, changed_series, past_covariates=changed_covariate, **options)[0]
    np.testing.assert_array_equal(actual, expected)
    assert_close(model.predict(horizon, series[:origin], COVARIATE[:origin]).values(), expected)


def test_the_last_step_before_an_origin_does_count(model, series):
    forecast = model.predict(3, series[:200], COVARIATE)
    assert_differ(model.predict(3, with_values_at(series[:200], -1, 70), COVARIATE), forecast)
    assert_differ(model.predict(3, series[:200], with_values_at(COVARIATE, 199, 70)), forecast)


@settings(max_examples=2)
@example(origin=91, change=1e6)
@given(origin=st.integers(100, 150), change=changes)
def test_nor_does_it_when_the_model_is_retrained(series, origin, change):
    def first_forecast(target, covariate):
        options = {"start": series.time_index[origin], "stride": 300, "retrain": True}
        return backtest_values(tiny(), target, past_covariates=covariate, **options)[0]

    changed = [with_values_at(one, slice(origin, None), change) for one in (series, COVARIATE)]
    np.testing.assert_array_equal(first_forecast(*changed), first_forecast(series, COVARIATE))


@pytest.fixture(scope="module", params=["auto", "paper"])
def panel_model(request, train):
    return tiny(method=request.param).fit({"a": train, "b": daily(182, seed=2) + 3}, past_covariates=COVARIATE)


@settings(max_examples=3)
@example(origin=213, change=150, stride=1)  # the first step of a month
@example(origin=215, change=-50, stride=2)  # within a horizon of it
@given(origin=st.integers(182, 250), change=st.one_of(st.just(np.nan), st.floats(-50, 150)), stride=st.integers(1, 9))
def test_nor_does_it_when_the_model_is_updated(panel_model, series, origin, change, stride):
    """Not through another series, nor through one that is new to the model."""
    panel = {"a": series[:260], "b": daily(260, seed=2) + 3, "new": daily(260, seed=3)[150:]}
    time = series.time_index[origin]

    def early_forecasts(alter):
        options = {"past_covariates": alter(COVARIATE), "stride": stride, "forecast_horizon": 6, "retrain": "update"}
        found = panel_model.historical_forecasts(
            {k: alter(v) for k, v in panel.items()}, **options, last_points_only=False
        )
        return [one.values() for own in found for one in own if one.start_time() <= time]

    changed = early_forecasts(lambda one: with_values_at(one, one.time_index >= time, change))
    np.testing.assert_array_equal(changed, early_forecasts(lambda one: one))
