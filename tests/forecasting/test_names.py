"""Which series is which, and what a model remembers of a panel."""

import copy
import enum

import numpy as np
import pandas as pd
import pytest

from darts_tdg import TemporalPromptForecaster, compare, forecast_table, split_by_period
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import CUTOFF, NO_GENERIC, assert_close, assert_differ, daily, tiny, with_values_at

PLAIN = {"use_reversible_instance_norm": False, **NO_GENERIC}  # either would hide a wrong scale
WHOLE = [daily(305, seed) * factor for seed, factor in enumerate((1, 1.3, 1.6))]
NAMED = {
    "keys": (lambda group: dict(zip("abc", group, strict=True)), ["a", "b", "c"]),
    "metadata": (
        lambda group: [s.with_metadata({"shop": n}) for n, s in zip("abc", group, strict=True)],
        ["a", "b", "c"],
    ),
    "static covariates": (
        lambda group: [
            s.with_static_covariates(pd.Series({"id": 7 + n})).with_metadata({"unit": "MW"})
            for n, s in enumerate(group)
        ],
        [7, 8, 9],
    ),
    "positions": (list, [0, 1, 2]),
}


def steps(start, stop):
    return [series[start:stop] for series in WHOLE]


def values(forecasts):
    return np.array([one.values() for one in forecasts])


@pytest.fixture(scope="module", params=NAMED)
def case(request):
    arrange, names = NAMED[request.param]
    return tiny(**PLAIN).fit(arrange(steps(0, 182))), arrange, names


def test_names_appear_in_every_result(case, tmp_path):
    model, arrange, names = case
    result = compare(model, arrange(WHOLE), stride=9, skip=OPTIONAL, verbose=False)
    table = forecast_table(model, arrange(WHOLE), stride=9)
    assert model.series_names == result.by_series.index.tolist() == names
    assert table["series"].unique().tolist() == result.origins["series"].unique().tolist() == names
    assert f"Series:         {names[0]!r}, {names[1]!r}" in model.summary()
    assert_close(result.plot_forecasts(names[2]).get_lines()[0].get_ydata(), result.actuals[-1, :, 0])
    result.to_html(tmp_path / "report.html")
    assert f"{names[2]}: y" in (tmp_path / "report.html").read_text("utf-8")


def test_a_panel_continues_as_one_series_does(case, tmp_path):
    model, arrange, _ = case
    assert model.predict(6) == model.predict(6, arrange(steps(0, 182)))
    expected = copy.deepcopy(model).update(arrange(steps(0, 213))).predict(6, arrange(steps(0, 213)))
    model.save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt").update(arrange(steps(182, 213)))
    assert loaded.predict(6) == expected
    assert loaded.predict(6, arrange(steps(213, 215))) == loaded.predict(6, arrange(steps(0, 215)))


def test_the_name_and_not_the_values_chooses_the_scaling(case):
    model, arrange, names = case
    own = model.predict(3, arrange(steps(200, 220)))
    assert_close(model.predict(3, {names[2]: WHOLE[2][200:220]})[0], own[2])
    assert_differ(model.predict(3, {names[0]: WHOLE[2][200:220]})[0], own[2])


def test_some_series_can_be_updated_by_name(case):
    model, _, names = case
    updated = copy.deepcopy(model).update({names[1]: WHOLE[1][182:200]})
    assert [one.start_time().day for one in updated.predict(1)] == [1, 19, 1]
    assert updated.report_.windows == model.report_.windows + 18


def test_messages_name_the_series(case):
    model, arrange, names = case
    faulty = steps(182, 213)
    faulty[1] = with_values_at(faulty[1], slice(None), np.inf)
    with pytest.raises(ValueError, match=f"`series` {names[1]!r} has 31 infinite"):
        model.update(arrange(faulty))
    with pytest.raises(ValueError, match=f"`future_covariates` of {names[2]!r} run from"):
        tiny().fit(arrange(WHOLE), future_covariates=[*WHOLE[:2], WHOLE[2][:99]])


def test_the_slow_backtest_keeps_the_names(case):
    model, arrange, _ = case
    options = {"start": CUTOFF, "stride": 40, "retrain": False}
    swapped = arrange(WHOLE[::-1])  # so that the nearest scaling is not the right one
    fast, slow = (model.historical_forecasts(swapped, **options, enable_optimization=on) for on in (True, False))
    assert_close(values(slow), values(fast))


def test_series_that_were_named_by_keys_are_found_by_their_labels():
    labelled = NAMED["metadata"][0](WHOLE)
    model = tiny(**PLAIN).fit({f"shop {number}": series[:182] for number, series in enumerate(labelled)})
    forecasts = model.predict(3, labelled[::-1])
    assert [one.metadata["series_name"] for one in forecasts] == ["shop 2", "shop 1", "shop 0"]


def test_labels_that_series_share_name_none():
    kinds = [
        series.with_static_covariates(pd.Series({"kind": kind})) for series, kind in zip(WHOLE, (1, 1, 2), strict=True)
    ]
    model = tiny().fit([series[:182] for series in kinds])
    assert model.update(kinds).series_names == [0, 1, 2]
    with pytest.raises(ValueError, match="Cannot tell which"):
        model.update(kinds[2])


def test_named_series_that_follow_each_other_are_not_joined():
    model = tiny().fit({"a": WHOLE[0][:182], "b": WHOLE[1][:213]})
    model.update({"a": WHOLE[0][182:213], "b": WHOLE[1][213:244]})
    assert [one.start_time().month for one in model.predict(1)] == [8, 9]


def test_a_mapping_of_months_is_still_one_series(series):
    months = dict(enumerate(split_by_period(series)))
    model = tiny().fit({number: months[number] for number in range(6)}).update({6: months[6]})
    assert model.update({0: months[7], 1: months[8]}).predict(1).start_time().month == 10


def test_a_second_series_is_not_taken_for_the_first(caplog):
    a, b, _ = NAMED["metadata"][0](WHOLE)
    model = tiny().fit(a[:182]).update(b[150:213])
    assert "New series: 'b'." in caplog.text
    assert [(one.metadata["shop"], one.start_time().month) for one in model.predict(1)] == [("a", 7), ("b", 8)]


def test_a_short_series_is_learned_once_it_has_a_window(caplog):
    model = tiny().fit({"old": WHOLE[0][:182], "new": WHOLE[1][177:182]})
    assert "Too short to learn from, which takes 14 steps (10 to read and 4 to forecast): 'new'." in caplog.text
    assert [one.metadata["series_name"] for one in model.predict(1)] == ["old", "new"]
    windows = model.report_.windows
    assert model.update({"new": WHOLE[1][182:192]}).report_.windows == windows + 2
    assert len(model.predict(1)) == 2


def test_covariates_are_remembered_and_paired_by_name():
    plans = {name: daily(320, seed) for seed, name in enumerate("abc", 3)}
    train = dict(zip("abc", steps(0, 182), strict=True))
    model = tiny(**NO_GENERIC).fit(train, future_covariates={name: plan[:182] for name, plan in plans.items()})
    expected = model.predict(4, train, future_covariates=plans)
    ahead = {name: plans[name][182:190] for name in "cba"}
    with pytest.raises(ValueError, match=r"'a' needs `future_covariates` 'y' from 2020-07-01.* to 2020-07-04"):
        model.predict(4)
    assert model.predict(4, future_covariates=ahead) == expected
    [only] = model.predict(4, future_covariates={"b": ahead["b"]})
    assert_close(only, expected[1], rtol=1e-6)
    assert model.update(future_covariates=ahead).predict(4) == expected


def test_memory_is_bounded_and_clean_leaves_it_out(tmp_path):
    model = tiny().fit({"a": daily(600), "b": daily(600, 1)})
    kept = [len(series) - model.state.memory for series in model.update({"a": daily(900)}).state.history.series]
    assert kept == [31 + 30 + 31 + 18, 0]  # the periods that can still be corrected
    model.save(tmp_path / "model.pt", clean=True)
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert_close(loaded.predict(3, {"b": daily(600, 1)})[0], model.predict(3)[1], rtol=1e-6)
    with pytest.raises(ValueError, match="`series` is needed"):
        loaded.predict(3)


def test_any_key_or_label_can_be_saved(tmp_path):
    Region = enum.Enum("Region", "NORTH SOUTH")
    group = [s.with_metadata({"region": r, "since": pd.Period("2020")}) for s, r in zip(WHOLE, Region, strict=False)]
    for given in (group, {("x", np.int64(1)): WHOLE[0], pd.Period("2020"): WHOLE[1]}):
        model = tiny().fit(given)
        model.save(tmp_path / "model.pt")
        loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
        assert loaded.update(given).series_names == model.series_names
        assert_close(values(loaded.predict(2)), values(model.predict(2)))


def test_data_after_a_very_long_gap_is_refused(case):
    model, arrange, names = case
    late = steps(182, 213)
    late[1] = late[1].shift(3650)
    with pytest.raises(ValueError, match=f"`series` {names[1]!r} starts at 2030.*or longer than all"):
        model.update(arrange(late))


def test_an_unknown_key_never_lands_on_a_known_series(case):
    model, arrange, names = case
    given = arrange(steps(0, 213)[::-1])
    labelled = dict(zip("xyz", given.values() if isinstance(given, dict) else given, strict=True))
    if names[0] == "a" and isinstance(given, dict):
        assert copy.deepcopy(model).update(labelled).series_names == [*names, *"xyz"]
    else:
        with pytest.raises(
            ValueError, match=r"Cannot tell which|'x' is new to the model, but its series has the labels"
        ):
            model.update(labelled)
    if names[0] != 7:  # such a series would need its static covariates
        added = copy.deepcopy(model).update({n + 3: series for n, series in enumerate(steps(0, 213))})
        assert added.series_names == [*names, 3, 4, 5]
        assert added.state.history.series[:3] == model.state.history.series
        assert added.predict(1)[0].start_time() == CUTOFF


def test_labels_count_by_their_keys_and_not_their_order():
    model = tiny().fit([s[:182].with_metadata({"region": "east", "shop": n}) for n, s in enumerate(WHOLE)])
    model.update(WHOLE[1][182:].with_metadata({"file": "july.csv", "shop": 1, "region": "east"}))
    assert model.series_names == ["east / 0", "east / 1", "east / 2"]


@pytest.mark.parametrize("keys", [["B"], ["a", "B"], ["A", "B", "C"]])
def test_a_mistyped_key_of_covariates_is_refused(keys):
    model = tiny().fit(dict(zip("abc", steps(0, 182), strict=True)), future_covariates=WHOLE[0])
    with pytest.raises(ValueError, match=r"`future_covariates` has the keys .*, expected 'a', 'b', 'c'"):
        model.predict(4, future_covariates=dict.fromkeys(keys, WHOLE[1]))


def test_a_new_series_of_another_size_is_scaled_by_its_own_level():
    model = tiny().fit({"a": WHOLE[0][:182], "b": WHOLE[1][:182]})
    windows, giant = model.report_.windows, WHOLE[2] * 1000
    assert model.update({"giant": giant[100:182]}).report_.windows == windows + 82 - 13
    assert model.predict(1)[2].first_value() == pytest.approx(giant.values()[182, 0], rel=0.2)
    assert model.update({"giant": giant[182:250]}).report_.windows == windows + 150 - 13


def test_labelled_series_are_never_matched_by_position():
    model = tiny().fit(dict(zip("abc", steps(0, 182), strict=True)))
    with pytest.raises(ValueError, match="Cannot tell which"):
        model.update(NAMED["metadata"][0](WHOLE)[::-1])


def test_long_ids_stay_apart():
    ids = [4006381333931, 5012345678900, 4006381333948]
    products = [series.with_static_covariates(pd.Series({"sku": sku})) for series, sku in zip(WHOLE, ids, strict=True)]
    assert tiny().fit([one[:182] for one in products[:2]]).update(products[2]).series_names == ids


def test_a_lone_named_series_takes_nothing_of_another_key():
    model = tiny().fit(WHOLE[0][:182].with_metadata({"shop": "a"}))
    assert model.update({"b": WHOLE[1]}).series_names == ["a", "b"]
    model = tiny().fit({"a": WHOLE[0][:182]}, future_covariates=WHOLE[2])
    with pytest.raises(ValueError, match="has the keys 'b', expected 'a'"):
        model.update({"a": WHOLE[0]}, future_covariates={"b": WHOLE[1]})
