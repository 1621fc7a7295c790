"""Signs in numbers, codes for no value, flags and text covariates."""

import numpy as np
import pandas as pd
import pytest

from darts_tdg import read_table
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.reader import read_with_plans
from tests.reading.tables import later

NAN = np.nan


def days(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(date=pd.date_range("2023-03-13", periods=len(frame)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", " $ -   ", "$(30.00)", "($4.00)"], [1200.5, 0, -30, -4]),
        (["1.200,50 €", "- €", "7,00 €"], [1200.5, 0, 7]),
        (["R$ 1.200,50", "R$ -", "R$ 7,00"], [1200.5, 0, 7]),
        (["₹1,20,000.50", "...", "₹7"], [120000.5, NAN, 7]),
        ([" 1,200.50 ", " -   ", "-", " 7.00 "], [1200.5, 0, NAN, 7]),
        (["12%", "0", "7.5 %"], [12, 0, 7.5]),
        (["<1", "< 0.2", "5", ">100"], [0.5, 0.1, 5, 100]),
        (["3", "-999.0", "-12", "-9999", "4"], [3, -999, -12, -9999, 4]),
        (["-800", "-999", "250"], [-800, -999, 250]),
        (["0", "1.234", "0"], [0, 1.234, 0]),
    ],
)
def test_cells_with_signs_and_codes(read, cells, expected):
    np.testing.assert_array_equal(read(days(mw=cells)).series[0].values().ravel(), expected)


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["<1", "3"], "half of it"),
        ([4, -999, 5], "-999 in row 3 ('-999') stands out"),
        (np.float32([4, -999.9, 5]).tolist(), "`missing=['-999.9']`"),
        ([4, 9999, 5], "`missing=['9999']`"),
        ([4, -99999.99, 5], "`missing=['-99999.99']`"),
        ([4, -32768, 5], "`missing=['-32768']`"),
        ([4, -99, -5], "`missing=['-99']`"),
    ],
)
def test_limits_and_codes_are_named(read, cells, note):
    assert note in read(days(mw=cells)).notes[0]


@pytest.mark.parametrize("cells", [["45%", "0.45"], ["$4", "€4"], ["US$4", "R$4"]])
def test_mixed_units_are_refused(read, cells):
    with pytest.raises(ValueError, match=r"mixes units in rows 2 .* and 3"):
        read(days(mw=cells))


@pytest.mark.parametrize(
    ("cells", "options", "decimal"),
    [
        (["2.417", "655"], {"sep": "\t"}, ","),
        (["2.417", "655"], {}, ","),
        (["2,417", "655"], {"sep": ";"}, "."),
        (["2.417", "0", "1.250"], {}, ","),
        (["2.417", "-655"], {}, ","),
        (["2.417", "3.001"], {"sep": "\t", "date_format": "%d.%m.%Y"}, ","),
    ],
)
def test_likely_thousands_are_not_taken_for_decimals(read, cells, options, decimal):
    text = days(mw=cells).to_csv(index=False, **options)
    with pytest.raises(ValueError, match="`decimal="):
        read(text)
    assert read(text, decimal=decimal).series[0].first_value() == 2417


@pytest.mark.parametrize(
    ("on", "off"),
    [
        (1, ""),
        ("x", ""),
        ("TRUE", ""),
        ("Yes", "no"),
        ("Y", "N"),
        ("on", "off"),
        ("x", "-"),
        (1, "NULL"),
        ("yes", "NA"),
        ("Sale", ""),
    ],
)
def test_flags(read, on, off):
    table = read(days(mw=range(5), promo=[on, off, off, on, off]), future_covariates="promo")
    assert table.future_covariates[0].values().ravel().tolist() == [1, 0, 0, 1, 0]
    quiet = later(days(mw=[1, 2], promo=off), table)
    assert quiet.future_covariates[0].values().ravel().tolist() == [0, 0]


@pytest.mark.parametrize(("on", "off"), [(1, 0), ("yes", "no")])
@pytest.mark.parametrize("unknown", ["NA", -7])
def test_a_flag_may_have_no_value(read, on, off, unknown):
    table = read(days(mw=range(4), promo=[on, unknown, "", off]), past_covariates="promo", missing=-7)
    np.testing.assert_array_equal(table.past_covariates[0].values().ravel(), [1, NAN, 0, 0])


def test_a_flag_may_be_left_empty_in_a_later_file_only(read):
    table = read(days(mw=range(3), promo=[0, 1, 0], rain=[0, 2.5, 1]), past_covariates=["promo", "rain"])
    new = later(days(mw=range(3), promo=[1, None, None], rain=[1, None, 0]), table)
    np.testing.assert_array_equal(new.past_covariates[0].values().T, [[1, 0, 0], [1, NAN, 0]])
    with pytest.raises(ValueError, match="'rain' holds no finite number"):
        later(days(mw=[1, 2], promo=1, rain=["T", None]), table)


def test_a_rate_that_is_seldom_published_is_no_flag(read):
    table = read(days(mw=range(5), rate=[3.75, None, None, None, 3.75]), past_covariates="rate")
    np.testing.assert_array_equal(table.past_covariates[0].values().ravel(), [3.75, NAN, NAN, NAN, 3.75])


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        (["1.870,5", "990,0"], ["1.400", "2.050"], [1400, 2050]),
        (["4.125", "4.5"], ["4.125", "4", "3.875"], [4.125, 4, 3.875]),
        (["4.125", "4.375"], ["4.125", "4"], [4.125, 4]),
        (["1.870,5", "990,0"], ["1.5", "2.25"], [1.5, 2.25]),
    ],
)
def test_the_decimal_mark_is_remembered(read, first, then, expected):
    assert later(days(mw=then), read(days(mw=first))).series[0].values().ravel().tolist() == expected


def test_a_later_file_that_shows_the_other_mark(read):
    table, new = read(days(mw=["7,5", "8"], x=2), past_covariates="x"), days(mw=["1.400", "2.050"], x="0.5")
    with pytest.raises(ValueError, match="decimals or thousands"):
        later(new, table)
    assert later(new, table, decimal=".").series[0].first_value() == 1.4


@pytest.mark.parametrize(
    "cells", [["EUR 12", "EUR 14"], ["kr 12", "kr 12"], [21, 21, "k.A."], [6, 6, "inf"], ["0.0", "T", "0.0"]]
)
def test_numbers_become_categories_only_on_request(read, cells):
    frame = days(mw=range(len(cells)), x=cells)
    with pytest.raises(ValueError, match=r"no finite number .*`categorical=\['x'\]`"):
        read(frame, past_covariates="x")
    assert read(frame, past_covariates="x", categorical="x").past_covariates[0].width == len(set(cells))


def test_an_ordinal_number_is_text(read):
    table = read(days(mw=range(3), holiday=["", "1st of May", ""]), future_covariates="holiday")
    assert table.future_covariates[0].values().ravel().tolist() == [0, 1, 0]


def test_an_empty_measurement_stays_missing_unless_it_is_said_to_be_zero(read):
    frame = days(mw=range(5), spend=[40, None, None, None, 25])
    table = read(frame, past_covariates="spend")
    assert np.isnan(table.past_covariates[0].values()).sum() == 3
    assert "`empty_as_zero=['spend']`" in table.notes[0]
    zeroed = read(frame, past_covariates="spend", empty_as_zero="spend")
    assert zeroed.past_covariates[0].values().ravel().tolist() == [40, 0, 0, 0, 25]


def test_rows_for_the_future_get_no_zero_target(read):
    table = read(days(mw=[4, None, 5, None], spend=7), future_covariates="spend", empty_as_zero="mw")
    assert table.series[0].values().ravel().tolist() == [4, 0, 5]


def test_categories_are_remembered(read):
    table = read(days(mw=range(4), sky=["Sun", "rain", "sun ", ""]), future_covariates="sky")
    assert table.future_covariates[0].components.tolist() == ["sky=rain", "sky=sun"]
    assert table.future_covariates[0].values().tolist() == [[0, 1], [1, 0], [0, 1], [0, 0]]
    new = later(days(mw=[1, 2], sky=["snow", "SUN"]), table)
    assert new.future_covariates[0].values().tolist() == [[0, 0], [0, 1]]
    assert "'snow'" in new.notes[0]


def test_categories_may_include_a_number(read):
    frame = days(mw=range(6), holiday=["0", "0", "a", "0", "0", "0"])
    table = read(frame, target=None, future_covariates="holiday", categorical="holiday")
    assert (table.layout.target, table.layout.categories) == (("mw",), {"holiday": ["0", "a"]})


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["remark " + "e" * n for n in range(101)], "over 100 different texts"), (["4 kg", "5 kg"], "values as numbers")],
)
def test_text_that_is_no_category(read, cells, message):
    with pytest.raises(ValueError, match=message):
        read(days(mw=range(len(cells)), x=cells), past_covariates="x")


def test_a_saved_layout_without_the_newer_fields_gives_the_series_that_it_gave():
    saved = {"time": ["date"], "target": ["mw"], "past_covariates": ["x"], "freq": "D", "duplicates": "sum"}
    frame = pd.concat([days(mw=[1, 2, 3], x=[1, None, 1])] * 2)
    old = read_with_plans(frame, Layout(**saved, encoding="utf-8", clock="local"))
    np.testing.assert_array_equal(old.past_covariates[0].values().ravel(), [2, NAN, 2])
    assert read_table(frame, **saved).past_covariates[0].values().ravel().tolist() == [1, 0, 1]


def test_a_flag_that_is_always_on_keeps_a_stray_unknown_cell(read):
    table = read(days(mw=range(4), open=[1, "NA", 1, 1]), past_covariates="open")
    np.testing.assert_array_equal(table.past_covariates[0].values().ravel(), [1, NAN, 1, 1])
