import csv
import os
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg import read_series, read_table
from tests.reading.tables import CLEAN, FRAME, TIMES, VALUES, assert_same, with_line

GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
SAVED = {
    "clean": CLEAN,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "german": GERMAN,
    "german with a title": "Last, stündlich, in MW\nStand: 1.2.2021, 10:00\n\n" + GERMAN,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "title": "Load by date, in mw\n\n" + CLEAN,
    "title with a quote": 'Load on the 5" line\n' + CLEAN,
    "wide title": "exported,by,the,grid,operator\n" + CLEAN,
    "details": "Date,2021-05-01\nUser,ops\n\n" + CLEAN,
    "empty first lines": "\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n") + ",\n,\n  \n",
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "letter case": with_line(1, " DATE ,Mw"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "unsorted": FRAME.sample(frac=1, random_state=0),
    "other columns": FRAME.assign(remark='a, "b"\nc')[["remark", "mw", "date"]],
    "pandas' index": FRAME.to_csv(),
    "thousands": FRAME.assign(mw=[f"{value:,.2f}" for value in VALUES]),
    "swiss thousands": FRAME.assign(mw=[f"{value:,.2f}".replace(",", "'") for value in VALUES]),
    "french thousands": FRAME.assign(mw=[f"{v:,.2f}".replace(",", "\u202f").replace(".", ",") for v in VALUES]),
    "accounts": FRAME.assign(mw=[f"({-value})" if value < 0 else value for value in VALUES]),
    "currency": FRAME.assign(mw=[f"{'-' * (value < 0)}${abs(value):,.2f}" for value in VALUES.tolist()]),
    "a null character": FRAME.assign(remark="fine\0"),
    "typeset minus": CLEAN.replace(",-", ",\u2212"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(read, name):
    table = read(SAVED[name])
    assert_same(table.series[0])
    assert table.notes == []


@pytest.mark.parametrize(
    ("text", "note"),
    [
        (CLEAN + "Total,74400\n", "row 62 ('Total')"),
        (CLEAN + "\nSource: the 2021 yearbook\n", "row 63 ('Source: the 2021 yearbook')"),
        (with_line(1, "date,mw\n,MW"), "row 2 ('')"),
        (CLEAN + "\n" * 200 + "Source: a, b, c, and 2 more", "row 262 ('Source: a')"),
        (CLEAN + CLEAN, "row 62 ('date')"),
    ],
)
def test_rows_around_the_data_are_left_out_and_named(read, text, note):
    table = read(text)
    assert_same(table.series[0])
    assert note in table.notes[0]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a [1].zip", "A.CSV.GZ", "a.parquet"])
def test_compressed_and_parquet_files(tmp_path, name):
    getattr(FRAME, "to_parquet" if "parquet" in name else "to_csv")(tmp_path / name, index=False)
    assert_same(read_series(tmp_path / name, time="date", target="mw"))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:150])
    with pytest.raises(ValueError, match="cannot be read"):
        read_series(tmp_path / name, time="date", target="mw")


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (FRAME, {"time": "date"}),
        (FRAME.set_index("date"), {}),
        (FRAME.set_index("date").rename_axis(None), {}),
        (FRAME.set_index("date", drop=False), {"target": "mw"}),
        (FRAME.set_index("date").to_period(), {}),
        (FRAME.astype(str), {"time": "date"}),
        (FRAME.astype(object).set_axis([0] * 60), {"time": "date"}),
        (FRAME.astype({"mw": "Float64", "date": "category"}), {"time": "date"}),
        (FRAME.convert_dtypes(dtype_backend="pyarrow"), {"time": "date"}),
        (FRAME.assign(day=TIMES.date, clock=TIMES.time).drop(columns="date"), {"time": ["day", "clock"]}),
        (FRAME.assign(day=TIMES.normalize(), clock=TIMES.time).drop(columns="date"), {"time": ["day", "clock"]}),
    ],
)
def test_data_frames(frame, options):
    before = frame.copy()
    assert_same(read_series(frame, **options))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("date,mw\n", {}, "no rows below"),
        (CLEAN, {"target": "load"}, "no column 'load'. The table has 'date', 'mw'"),
        ("Title\n" + CLEAN, {"time": "a", "target": "b"}, "The table has 'date', 'mw'"),
        (CLEAN, {"time": None}, "Name the column of times"),
        (CLEAN, {"past_covariates": "MW"}, "the same column"),
        (FRAME[["date", "mw", "mw"]], {}, "columns 2 and 3 are both called 'mw'"),
        (with_line(5, f"{TIMES[3]},108,14"), {}, r"more cells than column names in row 5 \('14'\)"),
        (with_line(5, f'{TIMES[3]},"108'), {}, "stray separator or quote"),
        (with_line(5, f"{TIMES[3]},n.v."), {}, r"'mw' holds no finite number in row 5 \('n.v.'\).*missing=\['n.v.'\]"),
        (with_line(5, f"{TIMES[3]},inf"), {}, r"row 5 \('inf'\)"),
        (with_line(5, f'{TIMES[3]},"108,14"'), {}, r"row 5 \('108,14'\)"),
        (CLEAN + "\n" * 200 + f"{TIMES[0]},1,2,3,4", {}, r"more cells .* row 262 .*skip_rows=\[262\]"),
        (FRAME.assign(x=["?", "?"] + [""] * 58).to_csv().replace("?", '"'), {}, "lone quote in row 2"),
        ("date,mw,x\n2021-01-01,1,2\ndate,x,mw\n2021-01-02,2,1", {}, "no date in row 3"),
        ("date\tmw\tx\n2021-01-01\t1.234\t2,5\n2021-01-02\t987\t3,5", {}, "decimals or thousands"),
        (CLEAN, {"time_format": "%H - %H"}, "each field once"),
        ("date,mw\n" + "x" * 200_000, {}, "not one table"),
        (FRAME.assign(mw=np.nan), {}, "no number in 'mw'"),
        (("Zähler\n" + CLEAN).encode("cp1252"), {"encoding": "utf-8"}, "not utf-8 text.*`encoding`"),
        (("Дата,mw\n" + CLEAN[8:]).encode("cp1251"), {"time": "Дата"}, "letters are wrong.*`encoding`"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN, {"past_covariates": "mw"}, "the same column"),
        (CLEAN[8:], {}, "Row 1 holds data.*`header="),
        (CLEAN[8:], {"time": str(TIMES[0]), "target": None}, "Row 1 holds data.*`header="),
        (FRAME.assign(mw="yes"), {}, "Write all values as numbers"),
        ("year,term,mw\n2021,1,5\n2021,2,6", {"time": ["year", "term"]}, "part of the year is not known"),
        (CLEAN, {"empty_as_zero": "promo"}, "names 'promo', which is not read"),
        (CLEAN, {"tz": "Berlin"}, "Unknown `tz`"),
        (CLEAN, {"freq": "hourly"}, "Unknown `freq`"),
        (CLEAN, {"duplicates": "max"}, "`duplicates` must be one of"),
        (CLEAN, {"skip_rows": 99}, "names row 99"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_message_names_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("", {}),
        ("N/A", {}),
        ("-", {}),
        (".", {}),
        ("..", {}),
        ("ND", {}),
        ("n.v.", {"missing": "n.v."}),
        ("-999.0", {"missing": -999}),
        ("?", {"skip_rows": 5}),
        ("1,2,3,4", {"skip_rows": 5}),
    ],
)
def test_a_cell_without_a_value_is_missing_and_counted(read, cell, options):
    table = read(with_line(5, f"{TIMES[3]},{cell}"), **options)
    np.testing.assert_array_equal(table.series[0].values().ravel(), np.where(np.arange(60) == 3, np.nan, VALUES))
    assert "1 of 60 values" in table.notes[-1]


@pytest.mark.parametrize(
    ("encoding", "name", "options"),
    [
        *[(encoding, "Zähler €", {}) for encoding in ("cp1252", "utf-8-sig", "utf-16", "utf-8")],
        ("utf-16-le", "Zähler", {"encoding": "utf-16-le"}),
        ("cp1251", "Нагрузка", {"encoding": "cp1251"}),
    ],
)
def test_encodings(read, encoding, name, options):
    table = read(GERMAN.replace("mw", name).encode(encoding), target=name, **options)
    np.testing.assert_array_equal(table.series[0].values().ravel(), VALUES)


def test_a_header_of_several_rows(read):
    text = "Field,mw,price\nPlant,A,A\ndate,,\n" + FRAME.assign(price=3).to_csv(index=False, header=False)
    assert_same(read(text).series[0])
    assert read(text, target=None).layout.target == ("mw", "price")


@pytest.mark.parametrize("name", ["2024", "Mar 24 stamp", "1999-2021"])
def test_a_column_of_times_whose_name_is_like_a_date(read, name):
    assert_same(read(with_line(1, f"{name},mw"), time=name).series[0])


def test_a_row_far_down_may_be_the_longest(read):
    days = pd.date_range("2020", periods=400).strftime("%F")
    text = "date,mw\n" + "".join(f"{day},2\n" for day in days) + "Source,,,,,,"
    assert len(read(text).series[0]) == 400


def test_a_file_without_a_header_keeps_its_first_row(read):
    assert_same(read(CLEAN[8:], header=["date", "mw"]).series[0])
    assert_same(read(FRAME[["mw", "date"]], header=["date", "mw"]).series[0])


def test_one_of_several_sheets_must_be_named(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "load.xlsx") as book:
        pd.DataFrame({"date": ["of export"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="North", startrow=3, startcol=2, index=False)
    assert_same(read_series(path, "date", "mw"))
    with pd.ExcelWriter(path, mode="a") as book:
        FRAME.assign(mw=0).to_excel(book, sheet_name="South")
    for sheet in (None, "West"):
        with pytest.raises(ValueError, match=r"'Notes', 'North', 'South'. Name one with `sheet`"):
            read_series(path, "date", "mw", sheet=sheet)
    assert_same(read_series(path, "date", "mw", sheet="north"))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="cannot be read"):
        read_series(path, "date", "mw")


def test_typed_dates_and_times_in_a_workbook(tmp_path):
    drifting = TIMES - pd.to_timedelta(np.arange(60), unit="ms")
    FRAME.assign(date=drifting, day=TIMES.date, clock=TIMES.time).to_excel(tmp_path / "load.xlsx")
    assert_same(read_series(tmp_path / "load.xlsx", "date", "mw", freq="h", off_grid="nearest"))
    assert_same(read_series(tmp_path / "load.xlsx", ["day", "clock"], "mw"))


def test_text_under_the_ending_of_a_workbook(tmp_path):
    FRAME.to_csv(tmp_path / "load.xls", sep="\t", index=False)
    assert_same(read_series(tmp_path / "load.xls", "date", "mw"))


@pytest.mark.parametrize(
    ("row", "options", "expected"),
    [
        ("{},1.234,0", {}, 1.234),
        ("{};1,234;0", {}, 1.234),
        ("{};1.234;0,5", {"past_covariates": "x"}, 1234),
        ("{};1.234;0", {"decimal": ","}, 1234),
        ('{},"1,234",0', {"decimal": "."}, 1234),
        ("{};1.234;0", {}, None),
        ('{},"1,234",0', {}, None),
    ],
)
def test_a_mark_that_may_set_off_thousands(read, row, options, expected):
    text = "\n".join([(";" if ";" in row else ",").join(["date", "mw", "x"]), *map(row.format, TIMES)])
    if expected is None:
        with pytest.raises(ValueError, match=r"decimals or thousands in rows 2 .*`decimal="):
            read(text, **options)
    else:
        assert read(text, **options).series[0].first_value() == expected


def test_cells_that_are_typed_already(tmp_path):
    def values(cells, **options):
        return read_series(pd.DataFrame({"mw": cells}, TIMES[:3]), **options).values().ravel().tolist()

    assert values([1.234, "2,5", Decimal("3.125")]) == [1.234, 2.5, 3.125]
    assert values(np.float32([1, 2, -999.9]), missing=-999.9) == [1, 2]
    assert values(["1,5", "2", "-999,9"], missing=-999.9, decimal=",") == [1.5, 2]
    with pytest.raises(ValueError, match="no finite number"):
        values([1j, 2, 3], target="mw")
    FRAME.set_index("date").rename_axis(None).assign(blob=b"\xff").to_parquet(tmp_path / "a.parquet")
    assert_same(read_series(tmp_path / "a.parquet"))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=20), st.sampled_from(".,"))
def test_any_number_comes_back_exactly(values, mark):
    frame = pd.DataFrame({"date": TIMES[: len(values)], "mw": [repr(value).replace(".", mark) for value in values]})
    assert read_series(frame, "date", "mw", decimal=mark).values().ravel().tolist() == values


@pytest.mark.skipif("DARTS_TDG_DATA" not in os.environ, reason="DARTS_TDG_DATA names no data folder")
@pytest.mark.parametrize(
    ("name", "time", "freq"),
    [
        ("nyc_load", "date_time", "h"),
        ("vic_electricity", "Time", "30min"),
        ("bike_sharing", "date_time", "h"),
        ("ETTh1", "date", "h"),
        ("valencia_air", "datetime", "h"),
    ],
)
def test_the_public_series_are_read_as_they_are(name, time, freq):
    path = Path(os.environ["DARTS_TDG_DATA"], "series", f"{name}.csv.gz")
    [series] = read_table(path, time=time).series
    expected = (
        pd.read_csv(path, float_precision="round_trip", na_values="MISSING")
        .select_dtypes(["number", "bool"])
        .astype(float)
    )
    assert series.freq_str == freq
    assert series.components.tolist() == expected.columns.tolist()
    np.testing.assert_array_equal(series.values(), expected)
