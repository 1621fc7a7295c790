"""Orders, events, absent days, and times as publishers write them."""

import numpy as np
import pandas as pd
import pytest

from darts_tdg import read_series, read_table
from tests.reading.tables import later

DAYS = pd.date_range("2023-05-01", periods=40)
ORDERS = pd.DataFrame({"date": DAYS.repeat(3), "mw": 2, "price": 9.5, "order": range(120)})


def events(unit):
    """A log without a single event on its eleventh day."""
    times = DAYS[0] + pd.to_timedelta(np.random.default_rng(0).uniform(0, 40, 500), unit="D").round(unit)
    return pd.DataFrame({"date": times[times.normalize() != DAYS[10]], "mw": 1})


@pytest.mark.parametrize("orders", [ORDERS, ORDERS.drop(columns="order").assign(mw=1)], ids=["numbered", "counted"])
def test_equal_orders_are_not_duplicates(read, orders):
    with pytest.raises(ValueError, match="`duplicates='sum'`"):
        read(orders)
    table = read(orders, duplicates="sum", past_covariates="price")
    assert set(table.series[0].values().flat) == {3 * orders["mw"][0]}
    assert set(table.past_covariates[0].values().flat) == {9.5}


@pytest.mark.parametrize(("unit", "freq"), [("ms", "6h"), ("s", "D"), ("min", "D"), ("min", "W"), ("s", "MS")])
def test_events_are_added_up_in_their_steps(unit, freq):
    log = events(unit)
    with pytest.raises(ValueError, match="`freq='D'` with `duplicates='sum'` and `absent_as_zero=True`"):
        read_series(log, "date", "mw")
    series = read_series(log, "date", "mw", freq=freq, duplicates="sum", absent_as_zero=True)
    assert series.to_series().to_dict() == log.set_index("date")["mw"].resample(freq).sum().to_dict()


def test_events_are_added_up_by_local_days():
    log = events("s").assign(date=lambda log: log["date"].dt.tz_localize("UTC"))
    series = read_series(log, "date", "mw", freq="D", duplicates="sum", tz="Asia/Tokyo", absent_as_zero=True)
    expected = log.set_index("date").tz_convert("Asia/Tokyo").resample("D").sum()
    assert series.values().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize("unit", ["s", "D"])
@pytest.mark.parametrize("rule", ["duplicates", "off_grid"])
def test_a_step_without_rows_is_zero_only_on_request(read, unit, rule):
    log = events("s").assign(date=lambda log: log["date"].dt.floor(unit))
    options = {"freq": "D", "duplicates": "sum", rule: "sum"}
    table = read(log, **options)
    assert np.flatnonzero(np.isnan(table.series[0].values())).tolist() == [10]
    assert "`absent_as_zero=True`" in table.notes[-1]
    assert read(log, **options, absent_as_zero=True).series[0].values()[10] == 0


def test_absent_months_stay_missing_in_sums(read):
    months = pd.DataFrame({"date": pd.date_range("2018", periods=40, freq="BME"), "mw": 3}).drop(index=[20, 21])
    assert np.flatnonzero(np.isnan(read(months, duplicates="sum").series[0].values())).tolist() == [20, 21]


@pytest.mark.parametrize("column", ["price", "open", "remark"])
def test_a_repeated_row_may_leave_cells_empty(read, column):
    rows = pd.DataFrame({"date": DAYS, "mw": 8, "price": 2.5, "open": 1, "remark": "ok"})
    table = read(pd.concat([rows[:2].assign(**{column: None}), rows]), past_covariates=["price", "open"])
    assert table.series[0].values().tolist() == [[8]] * 40
    assert table.past_covariates[0].values().tolist() == [[2.5, 1]] * 40


def test_a_day_without_meter_readings_is_not_zero():
    hours = pd.DataFrame({"date": pd.date_range("2023", periods=72, freq="h"), "mw": 2}).drop(index=range(24, 48))
    series = read_series(hours, "date", "mw", freq="D", off_grid="sum")
    np.testing.assert_array_equal(series.values().ravel(), [48, np.nan, 48])


def test_absent_days_as_zero():
    sales = pd.DataFrame({"date": DAYS[[0, 2, 5, 7, 11, 3, 6]], "item": [*"aaaaabb"], "sold": [1, 2, None, 4, 5, 6, 7]})
    options = {"time": "date", "target": "sold", "group": "item"}
    assert "`absent_as_zero=True`" in read_table(sales, **options).notes[-1]
    a, b = read_series(sales, **options, absent_as_zero=True)
    np.testing.assert_array_equal(a.values().ravel(), [1, 0, 2, 0, 0, np.nan, 0, 4, 0, 0, 0, 5])
    assert b.values().ravel().tolist() == [6, 0, 0, 7, 0, 0, 0, 0, 0]


def test_a_rare_weekend_row_among_business_days(read):
    days = pd.bdate_range("2022-03-01", periods=90)
    table = read(pd.DataFrame({"date": [*days, *pd.to_datetime(["2022-04-03", "2022-05-14"])], "mw": range(92)}))
    assert table.series[0].time_index.tolist() == days.tolist()
    assert "2022-04-03, 2022-05-14" in table.notes[0]
    assert read(pd.DataFrame({"date": DAYS[DAYS.weekday < 6], "mw": 2})).layout.freq == "D"


def steps_around(day, zone, freq):
    first = pd.Timestamp(day) - pd.Timedelta(days=1)
    return pd.date_range(first, first + pd.Timedelta(days=3), freq=freq, tz=zone, inclusive="left")


def assert_counts(table, times):
    assert table.series[0].time_index.tolist() == times.tz_convert(None).tolist()
    assert table.series[0].values().ravel().tolist() == list(range(len(times)))


@pytest.mark.parametrize("day", ["2022-03-13", "2022-11-06", "2022-07-14"])
@pytest.mark.parametrize(("freq", "order"), [("h", 1), ("15min", -1)])
def test_stamps_at_the_end_of_their_step(read, day, freq, order):
    starts = steps_around(day, "America/New_York", freq)
    frame = pd.DataFrame({"date": starts.tz_localize(None) + starts.freq, "mw": range(len(starts))})
    assert_counts(read(frame[::order], tz="America/New_York"), starts + starts.freq)


@pytest.mark.parametrize("day", ["2022-03-27", "2022-10-30"])
@pytest.mark.parametrize(("freq", "first"), [("30min", 1), ("15min", 1), ("30min", 0), ("h", 1)])
def test_numbered_periods_count_from_local_midnight(read, day, freq, first):
    starts = steps_around(day, "Europe/Madrid", freq)
    frame = pd.DataFrame({"day": starts.date, "mw": range(len(starts))})
    frame["period"] = frame.groupby("day").cumcount() + first
    options = {"freq": freq, "time_of_day": "period1" if freq == "h" else None}
    assert_counts(read(frame.sample(frac=1), time=["day", "period"], tz="Europe/Madrid", **options), starts)


HALVES = pd.date_range("2022-06-01", periods=144, freq="30min")
MINUTES = HALVES.hour * 60 + HALVES.minute


@pytest.mark.parametrize(
    ("name", "numbers"),
    [("n", MINUTES // 30), ("n", MINUTES // 30 + 1), ("n", HALVES.hour * 100 + HALVES.minute), ("minute", MINUTES)],
)
def test_a_later_file_numbers_its_times_like_the_first(read, name, numbers):
    frame = pd.DataFrame({"date": HALVES.date, name: numbers, "mw": 2})
    table = read(frame[:96], time=["date", name], freq="30min")
    assert table.series[0].time_index.tolist() == HALVES[:96].tolist()
    for part in (slice(96, 101), slice(108, 116)):
        assert later(frame[part], table).series[0].time_index.tolist() == HALVES[part].tolist()


def test_hours_stay_hours_on_a_finer_grid(read):
    frame = pd.DataFrame({"date": HALVES.date, "hour": HALVES.hour, "mw": 2})[::2]
    assert read(frame, time=["date", "hour"], freq="15min").series[0].end_time() == HALVES[-2]


@pytest.mark.parametrize(("numbers", "kind"), [(HALVES.hour, "hour"), (MINUTES, "minute")])
def test_numbers_that_may_count_several_things(read, numbers, kind):
    frame = pd.DataFrame({"date": HALVES.date, "n": numbers, "mw": 2})[::2]
    with pytest.raises(ValueError, match=r"what the number after the date counts .*`time_of_day="):
        read(frame, time=["date", "n"], freq="30min")
    assert read(frame, time=["date", "n"], freq="30min", time_of_day=kind).series[0].end_time() == HALVES[-2]


@pytest.mark.parametrize(("freq", "message"), [(None, "length of a period"), ("h", "outside its day")])
def test_periods_need_their_length(read, freq, message):
    frame = pd.DataFrame({"date": HALVES.date, "period": MINUTES // 30 + 1, "mw": 2})
    with pytest.raises(ValueError, match=message):
        read(frame, time=["date", "period"], freq=freq)


@pytest.mark.parametrize("day", ["2022-03-13", "2022-11-06"])
def test_hours_numbered_by_the_clock(read, day):
    starts = steps_around(day, "America/Denver", "h")
    frame = pd.DataFrame({"day": starts.date, "HE": starts.hour + 1, "mw": range(len(starts))})
    assert_counts(read(frame, time=["day", "HE"], tz="America/Denver"), starts + starts.freq)


@pytest.mark.parametrize(
    ("freq", "columns"),
    [
        ("MS", {"Year": "%Y", "Month": "%-m"}),
        ("MS", {"month": "%B", "year": "%Y"}),
        ("MS", {"Jahr": "%Y", "Monat": "%m"}),
        ("MS", {"Year": "%Y", "Month": "M%m"}),
        ("W-MON", {"year": "%G", "week": "%-V"}),
        ("D", {"YEAR": "%Y", "DOY": "%-j"}),
        ("D", {"day": "%-d", "month": "%-m", "year": "%Y"}),
        ("D", {"year": "%Y", "month": "%b", "day": "%-d"}),
        ("h", {"YEAR": "%Y", "MO": "%-m", "DY": "%-d", "HR": "%-H"}),
        ("h", {"year": "%Y", "doy": "%j", "hour": "%H"}),
        ("30min", {"date": "%F", "hour": "%-H", "minute": "%-M"}),
        ("30min", {"YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"}),
        ("30min", {"date": "%F", "hh": "%H", "mm": "%M"}),
        ("D", {"period": "%Y-%m", "day": "%-d"}),
        ("30min", {"date": "%F", "clock": "%-H%M"}),
        ("MS", {"Year": "%Y", "Period": "M%m"}),
        ("h", {"date": "%F", "hours": "%H - 00"}),
    ],
)
def test_a_time_in_several_columns(read, freq, columns):
    times = pd.date_range("2020-12-30", periods=70, freq=freq)
    frame = pd.DataFrame({name: times.strftime(pattern) for name, pattern in columns.items()}).assign(mw=2)
    assert read(frame, time=list(columns)).series[0].time_index.tolist() == times.tolist()


def test_years_and_quarters():
    times = pd.date_range("2019", periods=9, freq="QS")
    frame = pd.DataFrame({"year": times.year * 1.0, "quarter": times.quarter, "mw": 2})
    assert read_series(frame, ["year", "quarter"]).time_index.tolist() == times.tolist()


@pytest.mark.parametrize(("start", "units"), [("2023", ("s", "ms")), ("2023", ("us", "ms")), ("1969-12", ("ms", "ms"))])
def test_unix_stamps_that_change_their_unit(read, start, units):
    times = pd.date_range(start, periods=3000)
    counts = [*times[:1000].as_unit(units[0]).asi8, *times[1000:].as_unit(units[1]).asi8]
    assert read(pd.DataFrame({"date": counts, "mw": 2})).series[0].time_index.tolist() == times.tolist()


@pytest.mark.parametrize("day", ["2022-03-13", "2022-11-06", "2022-07-14"])
@pytest.mark.parametrize(("rule", "time"), [("off_grid", "stamp"), ("duplicates", ["day", "hour"])])
def test_the_hour_that_ends_a_day_is_added_to_that_day(read, day, rule, time):
    starts = steps_around(day, "America/New_York", "h")
    frame = pd.DataFrame({"day": starts.date, "hour": starts.hour + 1, "mw": range(len(starts))})
    frame["stamp"] = frame["day"].astype(str) + frame["hour"].map(" {:02}:00".format)
    [series] = read(frame, time=time, tz="America/New_York", freq="D", **{rule: "sum"}).series
    assert dict(zip(series.time_index.date, series.values().flat, strict=True)) == dict(
        frame.groupby("day")["mw"].sum()
    )


@pytest.mark.parametrize("order", [1, -1])
def test_a_day_that_ends_with_00_00_under_its_own_date(read, order):
    ends = HALVES + HALVES.freq
    frame = pd.DataFrame({"date": HALVES.strftime("%F ") + ends.strftime("%H:%M"), "mw": range(144)})
    table = read(pd.concat([frame.assign(meter=meter) for meter in "ab"])[::order], group="meter")
    assert table.series[1].to_series().to_dict() == dict(zip(ends, range(144), strict=True))
    assert "00:00 as the end of its date" in table.notes[0]
    assert read(frame, freq="h", off_grid="sum").series[0].to_series()[HALVES[0]] == 0 + 1


@pytest.mark.parametrize(
    ("pattern", "repeated"), [("{}", "25"), ("{:02}", "02X"), ("{:02}", "02*"), ("HE{:02}", "HE02")]
)
def test_names_of_the_repeated_hour(read, pattern, repeated):
    starts = steps_around("2022-11-06", "America/Denver", "h")
    frame = pd.DataFrame({"day": starts.date, "HE": (starts.hour + 1).map(pattern.format), "mw": range(73)})
    frame.loc[26, "HE"] = repeated
    assert_counts(read(frame, time=["day", "HE"], tz="America/Denver"), starts + starts.freq)


def test_the_advice_for_hours_that_count_to_23_gives_the_right_times(read):
    starts = steps_around("2022-03-27", "Europe/Rome", "h")
    frame = pd.DataFrame({"day": starts.date, "mw": range(71)})
    frame["hour"], options = frame.groupby("day").cumcount() + 1, {"time": ["day", "hour"], "tz": "Europe/Rome"}
    with pytest.raises(ValueError, match="`time_of_day='period1'`"):
        read(frame, **options)
    with pytest.raises(ValueError, match="`freq='60min'`"):
        read(frame, **options, time_of_day="period1")
    assert_counts(read(frame, **options, time_of_day="period1", freq="60min"), starts)
