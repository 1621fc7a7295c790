import copy

import numpy as np
import pandas as pd
import pytest

from darts_tdg import TemporalPromptForecaster, split_by_period
from darts_tdg.forecasting.bases.network import PromptedNetwork
from tests.helpers import HORIZON, LOOK_BACK, base_weights, daily, same_weights, tiny, with_values_at

SEPTEMBER = 244


@pytest.fixture(scope="module", params=["auto", "paper"])
def fitted(request, base, train):
    return tiny(base, method=request.param).fit(train)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def next_prompt(model):
    return model.state.prompts.vectors(np.array([8]))


def test_update_learns_new_periods_and_leaves_the_base_alone(model, fitted, series):
    assert model.update(series[:SEPTEMBER]) is model
    assert same_weights(base_weights(model), base_weights(fitted))
    assert not np.allclose(next_prompt(model), next_prompt(fitted), rtol=1e-3, atol=0)
    assert (model.report_.periods, model.report_.cutoff) == (8, pd.Timestamp("2020-08-31"))
    assert model.predict(3) == model.predict(3, series[:SEPTEMBER])


def test_new_data_alone_is_enough(model, fitted, series, tmp_path):
    expected = copy.deepcopy(fitted).update(series[:SEPTEMBER]).predict(3)
    assert model.update(split_by_period(series[182:SEPTEMBER])).predict(3) == expected
    fitted.save(tmp_path / "model.pt", clean=True)
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert loaded.update(series[182 - loaded.state.memory : SEPTEMBER], verbose=False).predict(3) == expected


def test_repeating_an_update_changes_nothing(model, series):
    forecast, summary = model.update(series[:SEPTEMBER]).predict(3), model.summary()
    for again in (series[:SEPTEMBER], series[200:SEPTEMBER], series[:100]):
        assert model.update(again).predict(3) == forecast
        assert model.summary() == summary


def test_an_updated_model_saves_and_goes_on(model, series, tmp_path):
    model.update(series[:200]).save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert loaded.predict(3) == model.predict(3)
    assert loaded.update(series[200:]).predict(3) == model.update(series[200:]).predict(3)


def test_a_month_in_parts_gives_the_code_of_the_whole_month(series, train):
    whole, in_parts = (tiny().fit(train) for _ in range(2))
    whole.update(series[:213])
    for end in (190, 191, 205, 213):
        in_parts.update(series[:end])
    assert in_parts.report_.windows == whole.report_.windows == 213 - LOOK_BACK - HORIZON + 1
    np.testing.assert_allclose(in_parts.state.prompts.codes, whole.state.prompts.codes, atol=0.02)


def test_a_skipped_month_keeps_its_place(model, series):
    model.update(series[213:SEPTEMBER])
    assert model.report_.periods_with_data == [0, 1, 2, 3, 4, 5, 7]
    assert model.report_.missing == {"series": LOOK_BACK + HORIZON - 1}  # those that the new windows read
    assert np.isfinite(model.predict(3).values()).all()


def test_a_failed_update_leaves_the_model_as_it_was(model, fitted, series, monkeypatch):
    calls, score = [], PromptedNetwork.score

    def fail_in_the_second_month(self, outputs, batch):
        calls.append(batch)
        if batch.period.max() == 7:
            raise KeyboardInterrupt
        return score(self, outputs, batch)

    with pytest.raises(ValueError, match="infinite"):
        model.update(with_values_at(series, 200, np.inf))
    with pytest.raises(ValueError, match="frequency"):
        model.update(series[::2])
    monkeypatch.setattr(PromptedNetwork, "score", fail_in_the_second_month)
    with pytest.raises((KeyboardInterrupt, SystemExit)):  # Lightning turns the first into the second
        model.update(series)
    assert len(calls) > 1
    assert (model.summary(), model.predict(3)) == (fitted.summary(), fitted.predict(3))
    np.testing.assert_array_equal(next_prompt(model), next_prompt(fitted))


def test_covariates_and_encoders(series, train):
    weather, calendar = daily(305, seed=1), daily(320, seed=2)
    model = tiny(add_encoders={"position": {"future": ["relative"]}}).fit(train, weather[:182], calendar)
    expected = copy.deepcopy(model).update(series, weather, calendar).predict(3)
    with pytest.raises(ValueError, match=r"`past_covariates`.*must cover"):
        model.update(series[182:])
    assert model.update(series[182:], past_covariates=weather[182:]).predict(3) == expected


def test_many_series_in_any_order(series, train):
    many = [series.with_metadata({"shop": "a"}), (daily(305, seed=1) * 1000).with_metadata({"shop": "b"})]
    model = tiny().fit([one[:182] for one in many])
    expected = copy.deepcopy(model).update(many)
    model.update([one[160:] for one in many[::-1]])
    np.testing.assert_array_equal(model.state.prompts.codes, expected.state.prompts.codes)


@pytest.mark.parametrize("method", ["auto", "paper", "none"])
def test_a_model_without_temporal_prompts(series, method):
    model = tiny(method=method).fit(series[:60]).update(series)
    assert model.predict(3).start_time() == pd.Timestamp("2020-11-01")
    assert method == "none" or "Fit it again" in model.summary()


@pytest.mark.parametrize(
    "first",
    [lambda s: with_values_at(s[:213], slice(190, None), np.nan), lambda s: s[213:244]],
    ids=["NaN tail", "August"],
)
def test_late_data_is_learned(model, series, first):
    model.update(first(series)).update(series[182:213])
    assert model.report_.periods_with_data[:7] == list(range(7))
    assert model.report_.windows >= len(model.training_series) - LOOK_BACK - HORIZON + 1 - HORIZON
    assert model.training_series == series[: len(model.training_series)]


def test_corrections_and_new_covariates_reach_the_next_forecast(train):
    calendar, corrected = daily(200, seed=2), with_values_at(train, slice(178, None), 80.0)
    model = tiny().fit(train, future_covariates=calendar[:182])
    expected = model.predict(3, corrected, future_covariates=calendar)
    assert model.update(with_values_at(corrected, 5, np.nan), future_covariates=calendar).predict(3) == expected
    assert model.training_series == corrected


def test_each_series_keeps_its_own_record():
    shops = [daily(213, seed=shop).with_static_covariates(pd.Series({"id": shop})) for shop in range(3)]
    model = tiny().fit([shop[:182] for shop in shops[:2]])
    counts = [model.report_.windows]
    for group in ([shops[2][169:]], [shops[1][160:]], [shop[160:] for shop in shops[:2]], [shops[2][169:]]):
        counts.append(model.update(group).report_.windows)
    assert np.diff(counts).tolist() == [31, 31, 31, 0]


def test_some_of_many_unlabelled_series_are_refused(series, train):
    with pytest.raises(ValueError, match="Cannot tell which"):
        tiny().fit([train, daily(182, seed=1)]).update(series[160:])
