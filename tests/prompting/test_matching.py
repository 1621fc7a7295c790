import datetime

import holidays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg.prompting.matching import NO_DAY, RULES, Holidays


def day(text):
    return np.array([np.datetime64(text, "D").astype(int)])


def last_year(given, date, rule):
    found = Holidays.of(given).matches(day(date))[0, RULES.index(rule), 0]
    return None if found == NO_DAY else str(np.datetime64(int(found), "D"))


@pytest.mark.parametrize(
    ("given", "date", "rule", "expected"),
    [
        (None, "2024-07-04", "date", "2023-07-04"),
        (None, "2024-02-29", "date", "2023-02-28"),
        (None, "2024-01-01", "date", None),  # a Monday, against a Sunday
        (None, "2024-11-28", "nth weekday", "2023-11-23"),
        (None, "2017-11-30", "nth weekday", None),  # the fifth Thursday, which 2016 did not have
        (None, "2021-05-31", "nth last weekday", "2020-05-25"),
        (None, "2024-11-28", "nearest weekday", "2023-11-30"),
        (None, "2024-03-29", "Easter", "2023-04-07"),
        (None, "2024-10-01", "Easter", None),
        (None, "2024-11-28", "holiday", None),
        ("US", "2024-11-28", "holiday", "2023-11-23"),
        ("US", "2024-11-29", "holiday", "2023-11-24"),
        ("US", "2024-11-28", "nearest weekday", None),
        ("US", "2024-11-21", "nearest weekday", None),  # which would be last year's Thanksgiving
        (["2023-04-21", "2024-04-10"], "2024-04-10", "holiday", "2023-04-21"),
        ({"2023-04-21": "a", "2023-04-11": "b", "2024-04-10": "a"}, "2024-04-10", "holiday", "2023-04-21"),
    ],
)
def test_matches(given, date, rule, expected):
    assert last_year(given, date, rule) == expected


@given(date=st.dates(datetime.date(1900, 1, 1), datetime.date(2200, 1, 1)), place=st.sampled_from([None, "US", "SA"]))
def test_a_match_is_always_long_past(date, place):
    matches = Holidays.of(place).matches(day(date))
    assert (day(date) - matches).min() >= 320


@pytest.mark.parametrize(
    "given", ["AU-VIC", "au-vic", ("AU", "VIC"), ["AU", "VIC"], holidays.AU(subdiv="VIC")], ids=str
)
def test_the_forms_of_a_place(given):
    assert Holidays.of(given).falls_on(day("2024-11-05")).all()  # the Melbourne Cup
    assert not Holidays.of("AU").falls_on(day("2024-11-05")).any()


@pytest.mark.parametrize("form", [list, pd.to_datetime, lambda dates: np.array(dates, "M8[D]"), set])
def test_the_forms_of_dates(form):
    found = Holidays.of(form(["2024-03-01", "2023-12-24"]))
    assert found.argument() == {"2023-12-24": "", "2024-03-01": ""}
    assert Holidays.of(found.argument()) == found


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("Atlantis", "Unknown `holidays` 'Atlantis'"),
        ("US-XX", "Unknown `holidays` 'US-XX'"),
        ("", "Unknown `holidays`"),
        ("2024-12-25", "Unknown `holidays`"),
        (["01/02/2024"], "holds '01/02/2024', expected a date"),
        ([20240101], "holds 20240101"),
        ([pd.NaT], "holds NaT"),
        (True, "must be a country's code or a list of dates"),
    ],
)
def test_bad_holidays(given, message):
    with pytest.raises(ValueError, match=message):
        Holidays.of(given)
