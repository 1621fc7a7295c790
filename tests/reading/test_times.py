import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg import read_series, split_by_period
from tests.reading.tables import CLEAN, FRAME, TIMES, VALUES, assert_same, with_line

PATTERNS = [
    "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M UTC", "%Y-%m-%dT%H", "%Y-%m-%d %H", "%Y%m%dT%H%M%SZ",
    "%Y/%m/%d %H:%M", "%Y.%m.%d %H:%M", "%Y-%m-%d_%H:%M", "%Y%m%d %H:%M", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S",
    "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%Y, %H:%M", "%d-%m-%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%m/%d/%y %H:%M",
    "%d %b %Y %H:%M", "%d-%b-%Y %H:%M", "%d-%b-%y %H:%M", "%b %d, %Y %I %p", "%A, %B %d, %Y %I:%M:%S %p",
    "%a %d/%m/%Y %H:%M", "%a, %d %b %Y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y",
]  # fmt: skip
SECONDS = (TIMES - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
SPELLINGS = {pattern: TIMES.strftime(pattern) for pattern in PATTERNS} | {
    "unix": SECONDS,
    "unix as floats": SECONDS.astype(float),
    "unix ms": SECONDS * 10**3,
    "unix ns": SECONDS * 10**9,
    "serial days": (SECONDS / 86_400 + 25_569).round(5),
    "no zeros": [f"{time.month}/{time.day}/{time.year} {time.hour}:00" for time in TIMES],
    "bare midnight": TIMES.astype(str).str.removesuffix(" 00:00:00"),
    "24:00": [f"{time - pd.Timedelta(days=1):%F} 24:00" if time.hour == 0 else str(time) for time in TIMES],
    "intervals": [f"{time:%d.%m.%Y %H:%M} - {time + TIMES.freq:%d.%m.%Y %H:%M}" for time in TIMES],
    "hour ranges": [f"{time:%F %H}:00-{time.hour + 1:02}:00" for time in TIMES],
    "a zone's name": TIMES.strftime("%F %T CET"),
    "the year last": TIMES.strftime("%a %b %d %T +0000 %Y"),
    "two spellings": [*TIMES[:20].astype(str), *TIMES[20:].strftime("%d.%m.%Y %H:%M")],
}


def dated(times):
    return pd.DataFrame({"date": times, "mw": np.arange(len(times), dtype=float)})


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_usual_spellings(name):
    assert_same(read_series(FRAME.assign(date=list(map(str, SPELLINGS[name]))), "date", "mw"))


@pytest.mark.parametrize(
    ("freq", "pattern"),
    [
        *[(freq, "%F") for freq in ("D", "2D", "30D", "B", "W-WED", "2W-SUN", "MS", "ME", "2MS", "QS-JAN", "YE-DEC")],
        *[("MS", pattern) for pattern in ("%Y-%m", "%Y%m", "%m/%Y", "%m.%Y", "%b %Y", "%B %Y")],
        *[("MS", pattern) for pattern in ("%b-%y", "%b '%y", "%B %y", "%Y-%b", "%YM%m", "%YM%-m")],
        *[("D", pattern) for pattern in ("%Y%m%d", "%d/%m/%y", "%F 06:00", "%Y-%j", "%Y%j", "%d%b%Y", "%b. %dth, %Y")],
        ("YS-JAN", "%Y"),
        ("W-MON", "%G-W%V"),
        ("250ms", "%F %T.%f"),
    ],
)
def test_the_step_is_found_in_spite_of_gaps(freq, pattern):
    times = pd.date_range("2001-01-01 06:00" if "06" in pattern else "2001-01-01", periods=40, freq=freq)
    series = read_series(dated(times.strftime(pattern)).drop(index=[1, 7, 8]), "date", "mw")
    assert series.time_index.tolist() == times.tolist()
    assert np.flatnonzero(np.isnan(series.values())).tolist() == [1, 7, 8]


@pytest.mark.parametrize(
    ("times", "freq"),
    [
        (pd.date_range("2020", periods=30, freq="MS") + pd.Timedelta(days=14), "MS"),
        (pd.date_range("2020", periods=30, freq="BME"), "ME"),
        (pd.period_range("2020", periods=30, freq="Q").astype(str), "QS"),
        (pd.period_range("2020", periods=30, freq="Q").strftime("%qQ%Y"), "QS"),
    ],
)
def test_monthly_values_get_one_step_each(read, times, freq):
    [series] = read(dated(times)).series
    assert series.time_index.tolist() == pd.date_range("2020", periods=30, freq=freq).tolist()


def test_day_and_month_that_cannot_be_told_apart(read):
    table = dated([f"01/{month:02}/2024" for month in range(1, 13)])
    with pytest.raises(ValueError, match=r"rows 3 \('01/02/2024'\).*`date_order='dmy'` or `date_order='mdy'`"):
        read(table)
    assert [read(table, date_order=order).series[0].freq_str for order in ("dmy", "mdy")] == ["MS", "D"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(5, "2021-13-01 01:00,1"), r"no date in row 5 \('2021-13-01 01:00'\).*skip_rows=\[5\]"),
        (with_line(5, "2021-02-30 01:00,1"), "no date in row 5"),
        (with_line(5, "2021-01-12 25:00,1"), "no date in row 5"),
        (with_line(5, "today,1"), "no date in row 5"),
        (with_line(5, "12 Jan 01:00,1"), "no date in row 5"),
        (with_line(5, ",1"), "no date in row 5"),
        (with_line(5, "2021-01-12 01:00+01:00,1"), "offset from UTC in row 5"),
        (with_line(5, "2021-01-12 01:07,1"), r"off the grid .* row 5 \('2021-01-12 01:07'\).*`off_grid="),
        (with_line(2, "2021-01-11 21:53,1"), r"off the grid .* in row 2 "),
        (with_line(5, "9999-12-31 00:00,1"), r"row 5 \('9999-12-31 00:00'\).*skip_rows=\[5\]"),
        (with_line(5, "0021-01-12 01:00,1"), "row 5"),
        (with_line(5, "1970-01-01 00:00,1"), "lies far .* row 5"),
        (with_line(5, "01/13/2021 01:00,1", FRAME.to_csv(index=False, date_format="%d/%m/%Y %H:%M")), "'dmy'.* row 5"),
        (dated(range(60)), "do not look like dates"),
        (dated(["1.61041E+12"] * 9), "spreadsheet has rounded"),
        (dated([20201, 20202, 20203, 20204, 20211]), "do not look like dates"),
        (dated(["2020-1", "2020-2", "2020-3", "2020-4", "2021-1"]), "a quarter or a month in rows 2"),
        (dated(["2009/10", "2010/11", "2011/12"]), "no date in rows 2"),
        (dated([f"01/01/{year}" for year in range(15, 25)]), "date_order='ymd'"),
        (dated([*pd.date_range("2020", periods=36, freq="MS").strftime("%m/%d/%Y"), "13/01/2023"]), "told apart"),
        (dated([*TIMES[:2], "2204-01-01"]), "lies far .* row 4"),
        (dated(pd.date_range("2021", periods=200, tz="CET").as_unit("s").asi8), "give the zone with `tz`"),
        (dated(pd.date_range("2021", periods=50).strftime("%b-%d")), "a day or a year in rows 2"),
        (dated(["x", "y"]), "no date in rows 2"),
        (dated(["2021-01-01"]), "the step is not known"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_message_names_the_rows(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_grid_of_billions_is_refused_before_it_is_built(read):
    seconds = pd.date_range("2021", periods=50, freq="s")
    with pytest.raises(ValueError, match="the limit is 30,000,000"):
        read(dated([*seconds, *seconds + pd.DateOffset(years=100)]))


def test_a_pattern_settles_any_other_spelling(read):
    pattern = "%Hh on day %j of %Y"
    assert_same(read(FRAME.assign(date=TIMES.strftime(pattern)), time_format=pattern).series[0])


def test_the_options_settle_times_off_the_grid(read):
    late = pd.to_timedelta(np.random.default_rng(0).integers(-90, 90, 60), unit="s")
    assert_same(read(FRAME.assign(date=TIMES + late), freq="h", off_grid="nearest").series[0])
    extra = CLEAN + "2021-01-11 22:30,100"
    table = read(extra, off_grid="drop")
    assert_same(table.series[0])
    assert table.notes == ["Dropped: 1 row off the grid of one step every 'h'."]
    assert read(extra, off_grid="mean").series[0].first_value() == 40
    daily = read(CLEAN, freq="D", off_grid="mean").series[0]
    np.testing.assert_allclose(daily.values().ravel(), FRAME.set_index("date").resample("D").mean()["mw"])


def test_exact_duplicates_are_dropped_and_counted(read, caplog):
    assert_same(read_series(pd.concat([FRAME, FRAME[:7]]), "date", "mw"))
    assert caplog.messages == ["Dropped 7 exact duplicate rows."]


def test_conflicting_duplicates(read):
    text = CLEAN + f"{TIMES[0]},100\n{TIMES[0]},100"
    with pytest.raises(ValueError, match=r"different values.* in rows 2 \(.*\) and 62 .*`duplicates="):
        read(text)
    kept = {rule: read(text, duplicates=rule).series[0].first_value() for rule in ("first", "last", "mean", "sum")}
    assert kept == {"first": -20, "last": 100, "mean": 40, "sum": 180}
    assert_same(read(CLEAN + f"{TIMES[0]},").series[0])


@pytest.mark.parametrize("freq", ["ME", "MS", "W", "QE"])
def test_means_are_those_of_pandas(freq):
    table = dated(pd.date_range("2024", "2024-07-10", freq="6h"))
    found = read_series(pd.concat([table, table[:3]]), "date", "mw", freq=freq, off_grid="mean", duplicates="last")
    assert found.to_series().to_dict() == table.set_index("date")["mw"].resample(freq).mean().to_dict()


def test_a_mean_hides_no_conflict(read):
    with pytest.raises(ValueError, match="with `group`"):
        read(pd.concat([FRAME, FRAME.assign(mw=0)]), freq="D", off_grid="mean")


def test_jitter_does_not_invent_a_step():
    times = pd.date_range("2024", periods=300, freq="min")
    jitter = pd.to_timedelta(np.random.default_rng(0).integers(-2000, 2000, 300), unit="ms")
    assert read_series(dated(times + jitter), "date", "mw", off_grid="nearest").time_index.tolist() == times.tolist()


@pytest.mark.parametrize(("start", "freq"), [("2021", "YS"), ("2021-07", "MS"), ("2024", "QS"), ("2023-02", "MS")])
def test_a_few_calendar_steps_are_not_taken_for_days(start, freq):
    times = pd.date_range(start, periods=2 if start == "2023-02" else 3, freq=freq)
    table = pd.concat([dated(times).assign(shop=shop) for shop in "abc"])
    series = read_series(table, "date", "mw", "shop")[0]
    assert series.end_time() + series.freq == times[-1] + times.freq


@pytest.mark.parametrize(
    ("pattern", "years"),
    [
        ("%m/%d/%y", ("1960", "2020")),
        ("%d-%b-%y", ("1948", "1962")),
        ("%d-%b-%y", ("1925", "2020")),
        ("%m/%d/%y", ("2015", "2036")),
        ("%d-%b-%y", ("2019", "2060")),
    ],
)
def test_short_years_form_one_run_that_starts_in_the_past(read, pattern, years):
    times = pd.date_range(*years, freq="QE")
    assert read(dated(times.strftime(pattern)), date_order="mdy").series[0].time_index.tolist() == times.tolist()


def test_a_month_with_a_number_that_may_be_a_day(read):
    times = pd.date_range("2008-06", periods=9, freq="YS-JUN")
    with pytest.raises(ValueError, match=r"a day or a year .*`time_format='%b-%y'`"):
        read(dated(times.strftime("%b-%y")))
    assert read(dated(times.strftime("%b-%y")), time_format="%b-%y").series[0].time_index.tolist() == times.tolist()
    assert read(dated(["Jun-99", "Jun-00", "Jun-01"])).series[0].time_index.year.tolist() == [1999, 2000, 2001]


def test_a_column_of_hours_from_1_to_24():
    before = TIMES - TIMES.freq
    table = FRAME.assign(date=before.strftime("%d.%m.%Y"), hour=before.hour + 1)
    assert_same(read_series(table, ["date", "hour"], "mw"))


def test_a_pattern_keeps_its_offsets(read):
    days = pd.date_range("2021", periods=200, tz="Europe/Berlin")
    table = read(dated(days.strftime("%z %F")), time_format="%z %Y-%m-%d")
    assert table.series[0].time_index.tolist() == days.tz_localize(None).tolist()


@given(st.integers(0, 10), st.sets(st.integers(1, 19), max_size=1), st.booleans(), st.booleans())
def test_the_repeated_hour_with_gaps_and_edges(first, gaps, backwards, revised):
    times = pd.date_range("2021-10-30 23:00", periods=21, freq="15min", tz="UTC")
    table = dated(times.tz_convert("Europe/Berlin").tz_localize(None)).drop(index=list(gaps - {7, 8})).loc[first:]
    table = table[::-1] if backwards else table
    written = pd.concat([table.assign(mw=-1.0), table]) if revised and first < 4 else table
    found = read_series(written, "date", "mw", tz="Europe/Berlin", duplicates="last").to_series().dropna()
    assert found.to_dict() == {times[row].tz_convert(None): row for row in table.index}


def local_year(zone, freq="h"):
    return pd.date_range("2021-01-01", "2022-01-01", freq=freq, tz=zone, inclusive="left")


def assert_is_local(series, times):
    np.testing.assert_array_equal(series.values().ravel(), np.arange(len(times)))
    assert series.time_index.tolist() == times.tz_convert(None).tolist()
    assert [len(month) for month in split_by_period(series, "month")] == np.bincount(
        times.month - times.month[0]
    ).tolist()


@pytest.mark.parametrize(
    ("zone", "freq", "start", "end"),
    [
        ("Europe/Berlin", "h", "2021-03-26", "2021-04-02"),
        ("Australia/Melbourne", "30min", "2021-03-30", "2021-04-06"),
        ("America/Havana", "h", "2021-10-30", "2021-11-09"),
        ("Europe/Dublin", "h", "2021-10-29", "2021-11-03"),
        ("Asia/Kolkata", "h", "2021-01-30", "2021-02-03"),
    ],
)
def test_local_times_keep_every_value_and_months_follow_them(read, zone, freq, start, end):
    times = pd.date_range(start, end, freq=freq, tz=zone)
    wall = dated(times.tz_localize(None))
    for table in (
        wall,
        wall[::-1],
        wall.sort_values("date", kind="stable"),
        pd.concat([wall, wall]),
        wall.loc[wall.index.repeat(2)],
    ):
        assert_is_local(read_series(table, "date", "mw", tz=zone), times)
    assert_is_local(read(dated(times)).series[0], times)  # with offsets
    assert_is_local(read_series(dated(times).sample(frac=1), "date", "mw"), times)
    assert_is_local(read_series(dated(times.tz_convert(None)), "date", "mw", tz=zone, utc=True), times)
    assert_is_local(read_series(dated(times.as_unit("s").asi8), "date", "mw", tz=zone), times)


def test_equal_values_in_the_repeated_hour_are_both_kept():
    wall = dated(local_year("Europe/Berlin").tz_localize(None)).assign(mw=1.0)
    assert read_series(wall.sample(frac=1), "date", "mw", tz="Europe/Berlin").values().sum() == len(wall)


def test_what_local_times_leave_open(read):
    wall = dated(local_year("Europe/Berlin")[7200:7400].tz_localize(None))
    with pytest.raises(ValueError, match=r"2021-10-31 02:00:00.*`tz="):
        read(wall)
    with pytest.raises(ValueError, match=r"not in order.* twice .*2021-10-31 02:00:00"):
        read(wall.sample(frac=1), tz="Europe/Berlin")
    assert "1 of 200" in read(wall.sample(frac=1), tz="Europe/Berlin", duplicates="mean").notes[-1]
    with pytest.raises(ValueError, match=r"skipped the time in row 2068 \('2021-03-28 02:00:00'\).*`utc=True`"):
        read(dated(local_year(None)[:2100]), tz="Europe/Berlin")


@pytest.mark.parametrize("freq", ["D", "6h", "MS"])
def test_longer_steps_follow_the_wall_clock(read, freq):
    wall = local_year(None, freq)
    for times in (wall, wall.tz_localize("Europe/Berlin"), wall.tz_localize("Europe/Berlin").tz_convert("UTC")):
        assert read(dated(times), tz="Europe/Berlin").series[0].time_index.tolist() == wall.tolist()
    hours = dated(local_year("Europe/Berlin").tz_localize(None))
    means = read_series(hours, "date", "mw", tz="Europe/Berlin", freq=freq, off_grid="mean")
    assert means.values().ravel().tolist() == hours.set_index("date")["mw"].resample(freq).mean().tolist()


def test_longer_steps_that_are_regular_only_in_utc(read):
    elapsed = local_year("UTC", "3h").tz_convert("Europe/Berlin").tz_localize(None)
    assert len(read(dated(elapsed), tz="Europe/Berlin").series[0]) == len(elapsed)
    assert read(dated(local_year("UTC", "6h")), tz="Europe/Berlin").series[0].freq_str == "6h"


@given(st.permutations(range(60)), st.sets(st.integers(1, 58), max_size=15), st.sampled_from(PATTERNS[:13]))
def test_order_and_gaps_change_nothing_else(order, gaps, pattern):
    table = FRAME.assign(date=TIMES.strftime(pattern)).iloc[order].drop(index=list(gaps))
    values = np.where(np.isin(np.arange(60), list(gaps)), np.nan, VALUES)
    assert_same(read_series(table, "date", "mw"), TimeSeries.from_times_and_values(TIMES, values, columns=["mw"]))


@pytest.mark.parametrize(
    ("start", "periods", "freq"),
    [("2022", 20, "D"), ("2022", 400, "D"), ("2022", 12, "MS"), ("2015", 100, "MS"), ("1990", 30, "ME")],
)
def test_a_short_year_before_a_months_name_is_not_taken_for_the_day(read, start, periods, freq):
    times = pd.date_range(start, periods=periods, freq=freq)
    with pytest.raises(ValueError, match=r"The year may come before the month in rows 2 .*date_order='ymd'"):
        read(dated(times.strftime("%y-%b-%d")))
    for pattern, order in (("%y-%b-%d", "ymd"), ("%d-%b-%y", None)):
        assert read(dated(times.strftime(pattern)), date_order=order).series[0].time_index.equals(times)


@pytest.mark.parametrize(
    ("start", "end", "freq", "stray"),
    [
        ("2024-10-07", "2025-03-01", "W-MON", "2024 1"),
        ("2024-10-07", "2024-12-31", "W-MON", "2024 1"),
        ("2021-10-03", "2022-03-01", "W-SUN", "2022 52"),
        ("2020-10-04", "2021-03-01", "W-SUN", "2021 53"),
    ],
)
def test_an_iso_week_needs_the_iso_year(read, start, end, freq, stray):
    times = pd.date_range(start, end, freq=freq)
    frame = times.isocalendar().assign(mw=range(len(times)))
    for order in (1, -1):
        with pytest.raises(ValueError, match=r"paired with the calendar year in row \d+ \('\d{4}") as refusal:
            read(frame.assign(year=times.year)[::order], time=["year", "week"])
        assert stray.replace(" ", "w") in str(refusal.value).replace("w0", "w")
        assert len(read(frame[::order], time=["year", "week"]).series[0]) == len(times)


def test_series_that_each_fill_one_year_of_weeks_are_no_stray(read):
    frame = pd.DataFrame({"date": [f"2023-W{week:02}" for week in range(1, 53)], "mw": 2.0})
    table = read(pd.concat([frame.assign(shop="a"), frame.assign(shop="b")]), group="shop")
    assert list(map(len, table.series)) == [52, 52]
