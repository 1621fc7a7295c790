"""Updates in other units, corrected values, and what a file holds for them."""

import copy

import numpy as np
import pytest
from darts.models import LightGBMModel, LinearRegressionModel, NaiveEnsembleModel, TiDEModel

from darts_tdg import TemporalPromptForecaster
from tests.helpers import assert_close, assert_differ, daily, tiny, with_values_at

SHOPS = {name: daily(640, seed) for seed, name in enumerate("abc")}
END, JULY = 182, slice(182, 213)


def rows(part, **changed):
    return {name: shop[part] * changed.get(name, 1) for name, shop in SHOPS.items()}


def forecasts(model):
    return np.array([one.values() for one in model.predict(4)])


def updated(model, *updates):
    model = copy.deepcopy(model)
    for one in updates:
        model.update(one)
    return model


@pytest.fixture(scope="module")
def model():
    return tiny(LinearRegressionModel).fit(rows(slice(END)))


@pytest.mark.parametrize("factor", [10, 1000, 0.1, 0.001])
def test_a_series_in_other_units_is_named_and_spoils_no_other(model, factor, caplog):
    own = updated(model, rows(JULY, a=factor))
    assert "Check the units" in caplog.text
    assert "'a' " in caplog.text
    assert "'b'" not in caplog.text
    others = updated(model, {name: SHOPS[name][JULY] for name in "bc"})
    np.testing.assert_array_equal(forecasts(own)[1:], forecasts(others)[1:])
    assert own.predict(1)[0].start_time() == SHOPS["a"].time_index[JULY.stop]


def test_a_closed_month_with_one_sale_is_taken_without_a_word(model, caplog):
    closed = with_values_at(SHOPS["a"][JULY] * 0, 9, 1)
    assert forecasts(updated(model, {"a": closed}))[0].max() < 5
    assert "units" not in caplog.text


def test_a_fall_of_all_series_is_learned(model):
    assert updated(model, rows(JULY, a=0.1, b=0.1, c=0.1)).report_.windows == model.report_.windows + 3 * 31


def test_a_launch_is_followed(caplog):
    model = tiny(LinearRegressionModel).fit(rows(slice(END), a=0)).update(rows(JULY))
    assert_close(forecasts(model)[0], SHOPS["a"].values()[213:217], rtol=0.25)
    assert not caplog.text


@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("factor", [0.5, 1000])
def test_corrected_values_replace_the_faulty_ones(method, factor, tmp_path):
    model = tiny(TiDEModel, method=method).fit(rows(slice(END)))
    updated(model, rows(JULY, a=factor), rows(slice(213, 290))).save(tmp_path / "model.pt")
    faulty, expected = TemporalPromptForecaster.load(tmp_path / "model.pt"), updated(model, rows(slice(END, 290)))
    assert_differ(forecasts(faulty), forecasts(expected))
    assert_close(forecasts(faulty.update({"a": SHOPS["a"][JULY]})), forecasts(expected))
    assert (faulty.report_.windows, faulty.report_.revised) == (expected.report_.windows, 31)


def test_corrected_covariates_and_earlier_weights_count():
    sales, plan = SHOPS["a"], SHOPS["b"]
    model, weights = (
        tiny(LinearRegressionModel).fit(sales[:END], plan),
        with_values_at(sales * 0 + 1, slice(190, 200), 0),
    )
    expected = copy.deepcopy(model).update(sales[:290], plan, sample_weight=weights)
    model.update(sales[:290], with_values_at(plan, 220, 60), sample_weight=weights)
    assert_close(model.update(past_covariates=plan).predict(4), expected.predict(4))


def test_the_last_months_stay_open_and_the_history_stays_short(model, caplog):
    months = [rows(slice(start, start + 30)) for start in range(END, 602, 30)]
    own, expected = updated(model, *months[:-3], rows(slice(512, 542), b=2), *months[-2:]), updated(model, *months)
    assert len(own.state.history.series[0]) < own.state.memory + 7 * 31
    assert_close(forecasts(own.update(months[-3])), forecasts(expected), rtol=1e-3)
    own.update({"a": own.state.history.series[0][:2] + 1})
    assert "only a new fit learns from them" in caplog.text


@pytest.mark.parametrize("base", [TiDEModel, LinearRegressionModel, LightGBMModel, NaiveEnsembleModel])
def test_a_file_holds_only_the_last_steps(base, tmp_path):
    series = SHOPS["a"][:300]
    model = tiny(base).fit(series)
    model.save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert (model.training_series, loaded.training_series) == (series, series[-model.state.memory :])
    assert loaded.predict(4) == model.predict(4)
    content, values = (tmp_path / "model.pt").read_bytes(), series.values()[:, 0]
    held = [any(form in content for form in (one.tobytes(), one.tobytes().decode("latin1").encode())) for one in values]
    assert model.state.memory <= sum(held) <= model.state.memory + 2  # the lowest and the highest too


def test_a_wrong_year_is_refused_unless_the_gap_is_given():
    series = daily(1200)
    model = tiny(LinearRegressionModel).fit(series[:731])
    with pytest.raises(ValueError, match="Check the dates"):
        model.update(series[731 + 365 :])
    assert model.update(with_values_at(series[731:], slice(365), np.nan)).report_.cutoff == series.end_time()


def test_a_save_does_not_undo_another_update(model, tmp_path):
    model.save(path := tmp_path / "model.pt")
    first, second = (TemporalPromptForecaster.load(path).update({name: SHOPS[name][JULY]}) for name in "ab")
    first.save(path)
    first.save(path)
    with pytest.raises(FileExistsError, match="has changed since"):
        second.save(path)
    second.save(tmp_path / "other.pt")
    assert_close(forecasts(TemporalPromptForecaster.load(path)), forecasts(first))
