"""From the date part of a stamp to a date, with one order of day and month for the whole column."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.reading.messages import refuse
from darts_tdg.wording import option

# These leave numbers and short month names with one space between them, which is how the patterns are written.
_RESPELLED: dict[str, Any] = {
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b": "",
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*": r" \1 ",
    r"(?<!\w)(?:q([1-4])|([1-4])q)\W*(\d{4})": r"\3q\1\2",
    r"(\d{4})\W*q([1-4])": lambda match: f"{match[1]} {3 * int(match[2]) - 2}",
    r"(\d{4})\W*w(\d\d?)$": r"\1 w\2 1",
    r"^(\d{4})\W(\d{3})$": r"\1 d\2",
    r"^(\d{4})\W?m(\d\d?)$": r"\1 \2",
    r"^(\d{4})(\d\d)(\d\d)$": r"\1 \2 \3",
    r"[\s/.,'-]+": " ",
}
_CLEAR = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%Y %m", "%m %Y", "%b %Y", "%Y %b", "%G w%V %u", "%Y d%j")
_ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
_CENTURY = pd.DateOffset(years=100)


def read_dates(texts: pd.Series, cells: pd.Series, order: str | None) -> tuple[pd.Series, str | None]:
    """The dates, NaT where there is none, and their order if it matters. Messages quote `cells`."""
    positions, distinct = pd.factorize(texts.fillna(""))
    dates = pd.Series(distinct, dtype=object)
    for pattern, plain in _RESPELLED.items():
        dates = dates.str.replace(pattern, plain, regex=True).str.strip()
    months = dates.str.extract(r"^([a-z]{3}) (?:[012]\d|3[01])$")[0]  # Jan-11 followed by Jan-12 may be a day
    if months.eq(months.shift()).sum() >= months.count() / 2 and not dates.str.fullmatch(r"\D+ ([4-9]\d|3[2-9])").any():
        advice = f"If it is a year, give a pattern such as {option('time_format', '%b-%y')}"
        refuse(cells[months.notna().to_numpy()[positions]], "The number may be a day or a year", advice)
    if texts.str.fullmatch(r"\d{4}\W[1-4]|[1-4]\W\d{4}", na=True).all() and len(dates) > 4:
        advice = f"Write quarters as in 2024Q1, or for months give a pattern such as {option('time_format', '%Y-%m')}"
        refuse(cells[texts.notna()], "The number may be a quarter or a month", advice)
    years = dates.str.extract(r"^\d\d(\d\d) (\d\d)$").astype(float)
    fiscal = years[1] == years[0] + 1  # 2010/11 followed by 2011/12 is no month
    dates = dates.mask(fiscal & (fiscal.sum() == years[0].count() > 1))

    def read(*patterns: str) -> pd.Series:
        times = reduce(pd.Series.fillna, (to_times(dates, pattern) for pattern in patterns))
        return pd.Series(times.to_numpy()[positions], index=texts.index)

    _check_weeks(dates, positions, cells)
    if order is None:
        _check_day_first(read("%d %b %y"), read("%y %b %d"), cells)
    clear = read(*_CLEAR, "%y %b %d" if order == "ymd" else "%d %b %y", "%b %d %y", "%b %y")
    if not dates.str.fullmatch(r"\d\d? \d\d? \d+", na=False).any():
        return clear, order
    readings = {name: read(*patterns) for name, patterns in _ORDERS.items()}
    order = order or _only_order(readings, cells)
    return clear.fillna(readings[order or "dmy"]), order


def to_times(texts: pd.Series, pattern: str) -> pd.Series:
    """NaT where a text does not fit, as "now" and "today" do not, which pandas takes whatever the pattern."""
    times = pd.to_datetime(texts.mask(texts.isin(["now", "today"])), format=pattern, errors="coerce", utc=True)
    times = times.dt.tz_convert(None).dt.as_unit("us")
    return _in_their_century(times) if "%y" in pattern else times


def _in_their_century(times: pd.Series) -> pd.Series:
    """Two-digit years form one run, which starts by next year."""
    years = np.unique(times.dropna().dt.year)
    if len(years) > 1 and np.diff(years).max() > years[0] + 100 - years[-1]:
        times = times.mask(times.dt.year > years[np.diff(years).argmax()], times - _CENTURY)
    return times - _CENTURY if times.dt.year.min() > pd.Timestamp.now().year + 1 else times


def _check_day_first(day_first: pd.Series, year_first: pd.Series, cells: pd.Series) -> None:
    """Refuse dates such as 22-Jan-01 if, with the year first, they start or end months, or lie closer together."""

    def rank(times: pd.Series) -> tuple[bool, pd.Timedelta]:
        edges = (times.dt.is_month_start | times.dt.is_month_end).sum()
        return edges == times.count(), times.min() - times.max()

    if year_first.count() > 0.95 * day_first.count() and (day_first.isna().all() or rank(year_first) > rank(day_first)):
        advice = f"If it does, give {option('date_order', 'ymd')}, and otherwise {option('date_order', 'dmy')}"
        refuse(cells[year_first.notna()].drop_duplicates(), "The year may come before the month", advice)


def _check_weeks(dates: pd.Series, positions: np.ndarray, cells: pd.Series) -> None:
    """Where rows are in order, refuse a week at New Year that lies a year from both of its neighbours."""
    parts = dates.str.extract(r"^(\d{4}) w(\d\d?) 1$").astype(float).iloc[positions].set_axis(cells.index).dropna()
    weeks = (52 * parts[0] + parts[1]).loc[lambda weeks: weeks.diff() != 0]
    if len(weeks) > 1 and weeks.diff().abs().median() == 1:
        away = pd.concat([weeks.diff(), weeks.diff(-1)], axis=1).mul(parts[1].map({1: -1, 52: 1, 53: 1}), axis=0)
        strays = away.index[(away.min(axis=1) >= 50) & (away.max(axis=1) <= 54)]
        advice = "Write the ISO year, to which the week belongs: 30 December 2024 is in week 1 of 2025"
        refuse(cells[strays], "An ISO week seems to be paired with the calendar year", advice)


def _only_order(readings: dict[str, pd.Series], cells: pd.Series) -> str | None:
    """The order that explains the dates, but for a few typing errors. None if it makes no difference."""
    most = max(reading.count() for reading in readings.values())
    spans = {name: read.max() - read.min() for name, read in readings.items() if read.count() >= 0.95 * most}
    # 31/01/24 can also be read year first, but then the days of a month lie decades apart.
    first, *rest = [n for n in spans if n != "ymd" or not spans[n] > 2 * min(spans.values()) + pd.Timedelta(days=366)]
    advice = "Give " + " or ".join(option("date_order", name) for name in [first, *rest])
    for name in rest:
        differing = cells[(readings[first] != readings[name]) & readings[first].notna()]
        refuse(differing.drop_duplicates(), "Day and month cannot be told apart", advice)
    return None if rest else first
