import numpy as np
import pandas as pd
import pytest

from darts_tdg import split_by_period
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.pieces import whole_series
from tests.helpers import daily, tiny, with_values_at


@pytest.mark.parametrize(
    "arrange",
    [
        list,
        tuple,
        lambda pieces: pieces[::-1],
        lambda pieces: {str(p.start_time()): p for p in pieces},
        lambda p: [p],
    ],
    ids=["list", "tuple", "reversed", "mapping", "nested"],
)
def test_pieces_give_the_same_model_as_the_whole(train, arrange):
    whole = {"series": train, "past_covariates": daily(182, seed=1), "future_covariates": daily(200, seed=2)}
    pieces = {role: arrange(split_by_period(series)) for role, series in whole.items()}
    assert tiny().fit(**pieces).predict(6) == tiny().fit(**whole).predict(6)


def test_a_missing_month_keeps_its_place(train):
    january, _, march, *_ = split_by_period(train)
    [joined] = whole_series("series", [january, march[:10]], "month")
    assert len(joined) == 31 + 29 + 10
    assert np.flatnonzero(np.isnan(joined.values())).tolist() == list(range(31, 60))


@pytest.mark.parametrize(
    "many",
    [
        [daily(60), daily(60, seed=1)],
        [daily(60), daily(60, start="2021-01-10")],
        [daily(91), daily(91, start="2020-04-01") * 1000],
        [daily(31), daily(29, start="2020-02-01", columns=("other",))],
        [daily(9, start=f"2020-0{shop}-01").with_static_covariates(pd.Series({"shop": shop})) for shop in (1, 2)],
    ],
    ids=["overlapping", "long and apart", "other levels", "other columns", "other static covariates"],
)
def test_many_series_stay_apart(many):
    assert whole_series("series", many, "month") == many


def test_a_closed_month_or_a_glitch_splits_no_series():
    months = split_by_period(daily(182))
    assert len(whole_series("series", [*months[:3], months[3] / 100], "month")) == 1
    assert len(whole_series("series", [daily(91), with_values_at(daily(91, start="2020-04-01"), 0, 5e4)], "month")) == 1


def test_many_series_can_share_covariates_and_come_in_pieces(train):
    many, weather = [train, daily(182, seed=1)], daily(200, seed=2)
    expected = tiny().fit(many, future_covariates=[weather] * 2).predict(3, many, future_covariates=[weather] * 2)
    model = tiny().fit([split_by_period(series) for series in many], future_covariates=weather)
    assert model.predict(3, many, future_covariates=[weather] * 2) == expected


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ([], ValueError, "is empty"),
        (pd.DataFrame({"y": [1.0]}), TypeError, "received DataFrame"),
        ([[daily(40), daily(40, start="2020-02-01")]], ValueError, "overlap at 2020-02-01"),
        ([[daily(9), daily(9, start="2020-02-01 12:00")]], ValueError, "off the D grid"),
    ],
)
def test_bad_pieces(given, error, message):
    with pytest.raises(error, match=message):
        whole_series("series", given, "month")


def test_a_stray_date_is_refused():
    seconds = [
        daily(3).with_times_and_values(pd.date_range(year, periods=3, freq="s"), np.ones((3, 1)))
        for year in ("1970", "2020")
    ]
    with pytest.raises(ValueError, match="stray date"):
        whole_series("series", seconds, "month")


def test_quarters_with_one_missing_are_pieces():
    quarters = split_by_period(daily(456), "quarter")
    assert [len(series) for series in whole_series("series", quarters[:2] + quarters[3:], "month")] == [456]


def test_mappings_of_many_series_are_paired_by_key():
    a, b, for_a, for_b = (daily(60, seed=seed) for seed in range(4))
    assert Panel.gather({"a": a, "b": b}, {"b": for_b, "a": for_a}).past_covariates == [for_a, for_b]
    with pytest.raises(ValueError, match="has the keys"):
        Panel.gather({"a": a, "b": b}, {"a": for_a, "c": for_b})


def test_an_empty_series_is_no_piece_but_an_error_among_many(train):
    assert whole_series("series", [train[:31], train[:0], train[31:]], "month") == [train]
    with pytest.raises(ValueError, match="empty at position 1"):
        whole_series("series", [train, train[:0], train], "month")
