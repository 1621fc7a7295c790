import datetime

import numpy as np
import pandas as pd
import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg.tabular.domains import Domains

MONTHS = pd.date_range("2023-11-01", periods=6, freq="MS")
NAMES = ["Nov", "Dec", "Jan", "Feb", "Mar", "Apr"]
SPELLINGS = {
    "years": range(2019, 2025),
    "angles": np.arange(6) * 7.5 - 15,
    "nullable integers": pd.array(range(6), "Int64"),
    "month starts": MONTHS,
    "zoned": MONTHS.tz_localize("Australia/Melbourne"),
    "dates": [datetime.date(m.year, m.month, 1) for m in MONTHS],
    "periods": MONTHS.to_period("M"),
    "text months": MONTHS.strftime("%Y-%m"),
    "unpadded months": [f"{m.year}-{m.month}" for m in MONTHS],
    "slashed days": MONTHS.strftime("%Y/%m/%d"),
    "quarters": ["2023Q3", "2023Q4", "2024Q1", "2024-Q2", "2024q3", "2024Q4"],
    "numbered names": [f"batch {n}" for n in range(8, 14)],
    "hyphenated names": [f"d-{n}" for n in range(8, 14)],
    "year and month": [202309, 202310, 202311, 202312, 202401, 202402],
    "year and week": [202349, 202350, 202351, 202352, 202401, 202402],
    "year and quarter": [20231, 20232, 20233, 20234, 20241, 20242],
    "eight digits": MONTHS.strftime("%Y%m%d").astype(int),
    "arrow dates": pd.array(MONTHS, "timestamp[us][pyarrow]"),
    "arrow text": pd.array(MONTHS.strftime("%Y-%m"), pd.ArrowDtype(pyarrow.string())),
    "letters": list("abcdef"),
    "ordered": pd.Categorical(NAMES, NAMES, ordered=True),
    "unordered numbers": pd.Categorical(range(8, 14), categories=range(13, 7, -1)),
}


def numbers(seen, asked, period=None):
    return Domains.fit(pd.Series(seen), period).number(pd.Series(asked), len(asked)).tolist()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_labels_are_ordered_and_later_ones_are_counted(spelling):
    labels = pd.Series(SPELLINGS[spelling])
    assert numbers(labels[[2, 0, 3, 1]].tolist() if spelling == "years" else labels[[2, 0, 3, 1]], labels) == [
        *range(6)
    ]
    assert numbers(labels[:4], labels[5:]) == [5]


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=10, unique=True))
def test_uneven_labels_are_ranked(labels):
    assert numbers(labels, labels) == np.argsort(np.argsort(labels)).tolist()
    assert numbers(labels, [min(labels) - 1, max(labels) + 1]) == [0, len(labels)]


def test_periods_keep_their_gaps_and_follow_the_local_calendar():
    local = ["2024-01-31 23:30+11:00", "2024-02-01 00:30+11:00", "2024-05-01 00:30+10:00"]
    zoned = pd.to_datetime(local, utc=True).tz_convert("Australia/Melbourne")
    assert numbers(local, local, "month") == numbers(zoned, zoned, "month") == [0, 1, 4]
    assert numbers(zoned, ["2020-01-01", "2025-01-15"], "month") == [0, 12]
    assert numbers(zoned, zoned, ["2024-03-01"]) == [0, 0, 1]
    assert numbers([3, 12, 13, 40], [3, 12, 13, 40], 10) == [0, 0, 1, 3]


def test_periods_that_are_never_filled_do_not_count():
    quarters = pd.date_range("2022-01-15", periods=5, freq="91D")
    assert numbers(quarters[:4], quarters, "month") == [0, 1, 2, 3, 4]
    assert Domains.fit(pd.Series(quarters), "month").per_year == 4


def test_a_date_belongs_to_the_domain_that_began_before_it():
    assert numbers(MONTHS[:4], ["2023-12-30", "2024-02-02", "2024-02-29", "2024-03-01"]) == [1, 3, 3, 4]
    mondays = pd.date_range("2024-01-01", periods=3, freq="7D")
    assert numbers(mondays, ["2024-01-07", "2024-01-19", "2024-01-22"]) == [0, 2, 3]


def test_later_timestamps_are_read_in_the_zone_of_fit():
    stamps = pd.to_datetime(["2024-01-10 00:00", "2024-01-31 20:00"], utc=True)
    assert numbers(stamps, stamps.tz_convert("Asia/Tokyo"), "month") == [0, 0]


def test_new_domains_extend_the_old():
    known, _ = Domains.fit(pd.Series([10, 20, 30]), None).extended(None, 1)
    known, found = known.extended(pd.Series([30, 60, 61, 40]), 4)
    assert found.tolist() == [2, 5, 5, 3]
    assert known.next == 6
    with pytest.raises(ValueError, match="5 is before the first"):
        known.extended(pd.Series([5]), 1)
    early = Domains.fit(pd.Series(pd.Categorical(NAMES[:3], NAMES[:3], ordered=True)), None)
    assert early.extended(pd.Series(SPELLINGS["ordered"][4:]), 2)[0].next == 6
    months = Domains.fit(pd.Series(MONTHS[:3]), None).extended(None, 1)[0].extended(None, 1)[0]
    assert months.extended(pd.Series(MONTHS[3:]), 3)[1].tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    ("seen", "asked", "period", "message"),
    [
        (NAMES, NAMES, None, "cannot be told from their names"),
        (["01/02/2024", "02/01/2024"], [], "month", "cannot be told from their names"),
        (["Q1 2024", "Q4 2023"], [], None, "cannot be told from their names"),
        (["2024-02-30"], [], "month", "'2024-02-30' is not a date"),
        ([1, "a"], [], None, "have no order"),
        ([1, np.inf], [], None, "have no order"),
        ([2311, 2312], [2401], None, "89 steps after the last one.*pass them as dates"),
        (["12.2019", "01.2020"], [], None, "cannot be told from their names"),
        (["122019", "012020"], [], None, "cannot be told from their names"),
        (MONTHS, [3], None, "were dates in `fit`, and are now numbers"),
        (SPELLINGS["ordered"], ["May"], None, "'May' is not among the categories"),
        ([1, 2], [], "month", "does not apply to domains that are numbers"),
        (MONTHS, [], 30, "does not apply to domains that are dates"),
        (pd.date_range("2024", periods=50, freq="h"), [], None, "most hold one.*`period`"),
        (["1900-01-01", "2024-01-01"], [], "month", "1900-01-01 to 2024-01-01 there are 1,489 domains"),
    ],
)
def test_doubtful_domains_are_refused(seen, asked, period, message):
    with pytest.raises(ValueError, match=message):
        numbers(seen, asked, period)
