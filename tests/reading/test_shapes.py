import numpy as np
import pandas as pd
import pytest

from darts_tdg import read_series
from tests.helpers import tiny
from tests.reading.tables import FRAME, TIMES, VALUES, assert_same

LONG = pd.concat([FRAME.assign(zone="South", mw=2 * VALUES), FRAME.assign(zone="North")], ignore_index=True)


def test_a_long_table_gives_labelled_series_in_alphabetical_order():
    north, south = read_series(LONG, "date", "mw", group="zone")
    assert_same(north)
    assert_same(south, north * 2)
    assert [north.metadata, south.metadata] == [{"zone": "North"}, {"zone": "South"}]


def test_a_forgotten_group_is_named_as_the_cause(read):
    with pytest.raises(ValueError, match="with `group`"):
        read(LONG)


def test_names_are_text(read):
    table = pd.concat([FRAME.assign(zone=name, shop=7) for name in ("007", "7", "NA", "a", "A")])
    assert read(table, group=["zone", "shop"]).names == [(name, "7") for name in ("007", "7", "A", "NA", "a")]


def test_a_name_that_is_sometimes_typed_otherwise_is_one_series(read):
    table = read(LONG.assign(zone=LONG["zone"].mask(LONG.index.isin([70, 80]), " NORTH")), group="zone")
    assert_same(table.series[0])
    assert table.notes == ["In the column 'zone', read 'NORTH' as 'North'."]


def test_a_row_without_a_series(read):
    with pytest.raises(ValueError, match="'zone' names no series in row 5 "):
        read(LONG.assign(zone=LONG["zone"].mask(LONG.index == 3)), group="zone")


def test_a_wide_table_is_one_series_or_many(read):
    wide = FRAME.assign(late=np.where(np.arange(60) < 10, np.nan, 1), remark="fine", unused=np.nan)
    table = read(wide, target=None)
    assert table.series[0].components.tolist() == ["mw", "late"]
    assert table.notes[0] == "Left out the columns without numbers: 'remark', 'unused'."
    first, late = read_series(wide, "date", wide=True)
    assert_same(first)
    assert (late.start_time(), late.metadata) == (TIMES[10], {"column": "late"})


def test_future_covariates_run_past_the_target_and_all_goes_into_fit():
    frame = LONG.assign(mw=LONG["mw"].mask(LONG["date"] > TIMES[55]), temp=1.5, open=["TRUE", "false"] * 60)
    data = read_series(frame, "date", "mw", "zone", past_covariates="temp", future_covariates="open")
    assert {role: len(group[0]) for role, group in data.items()} == {
        "series": 56,
        "past_covariates": 56,
        "future_covariates": 60,
    }
    assert data["future_covariates"][0].values()[:2].ravel().tolist() == [1, 0]
    forecasts = tiny().fit(**data).predict(4, **data)
    assert [forecast.end_time() for forecast in forecasts] == [TIMES[-1]] * 2


def test_too_many_values_are_refused():
    hours = pd.date_range("2000", periods=10, freq="h")
    times = pd.DataFrame({"date": [*hours, *hours + pd.DateOffset(years=20)], "mw": 2.5})
    with pytest.raises(ValueError, match="values; the limit is 300,000,000"):
        read_series(times.merge(pd.DataFrame({"meter": range(2000)}), how="cross"), "date", "mw", "meter")


def test_one_reading_shares_nothing_with_the_next():
    frame = pd.DataFrame({"day": pd.date_range("2020", periods=5), "y": range(5)})
    read_series(frame, time="day", target="y").components.name = "renamed"
    assert read_series(frame, time="day", target="y").components.name is None
