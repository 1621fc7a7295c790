import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries, concatenate
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg import split_by_period
from darts_tdg.periods import make_calendar
from tests.helpers import daily


@pytest.mark.parametrize(
    ("period", "lengths"),
    [
        ("month", [31, 29, 31, 9]),
        (" Months ", [31, 29, 31, 9]),
        ("2 months", [60, 40]),
        ("2M", [60, 40]),
        ("quarter", [91, 9]),
        ("year", [100]),
        ("week", [5, *[7] * 13, 4]),
        (40, [40, 40, 20]),
        (["2020-01-11", pd.Period("2020-03")], [10, 50, 40]),
        (pd.DatetimeIndex(["2020-01-01", "2020-02-01"]), [31, 69]),
    ],
)
def test_piece_lengths(period, lengths):
    assert [len(piece) for piece in split_by_period(daily(100), period)] == lengths


@pytest.mark.parametrize(("period", "lengths"), [(4, [4, 4, 2]), ([11, 20], [3, 5, 2])])
def test_integer_index_with_a_step(period, lengths):
    series = TimeSeries.from_times_and_values(pd.RangeIndex(5, 25, 2), np.arange(10.0))
    assert [len(piece) for piece in split_by_period(series, period)] == lengths


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_resolution_of_the_index_does_not_matter(unit):
    times = pd.date_range("1969-12-30", periods=96, freq="h", unit=unit)
    series = TimeSeries.from_times_and_values(times, np.zeros(96))
    assert [len(piece) for piece in split_by_period(series)] == [48, 48]


@given(
    period=st.sampled_from(["day", "week", "3 weeks", "month", "5 months", "quarter", "2 years", 9]),
    start=st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2100").date()),
    length=st.integers(1, 200),
)
def test_pieces_add_up_and_begin_where_periods_begin(period, start, length):
    series = daily(length, start=str(start))
    pieces = split_by_period(series, period)
    calendar = make_calendar(period, series.start_time(), series.freq)
    assert concatenate(pieces) == series
    for piece in pieces[1:]:
        assert calendar.start(calendar.number_at(piece.end_time())) == piece.start_time()


@pytest.mark.parametrize(
    ("period", "message"),
    [
        ("fortnight", "Unknown `period`"),
        ("0 months", "Unknown `period`"),
        (0, "at least 1 step"),
        (1.5, "must be a name"),
        ([], "must be a name"),
        (["2020-03-01", "2020-02-01"], "must increase"),
        ([3, "2020-02-01"], "mix integers and dates"),
        ([3, 9], "indexed by dates"),
    ],
)
def test_bad_periods(period, message):
    with pytest.raises(ValueError, match=message):
        split_by_period(daily(10), period)


def test_months_need_dates():
    with pytest.raises(ValueError, match="integer index"):
        split_by_period(TimeSeries.from_values(np.zeros(5)))


def test_importing_the_package_loads_neither_torch_nor_darts():
    code = "import sys, darts_tdg; print(sorted({'torch', 'darts'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
