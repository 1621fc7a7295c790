"""From the date part of a stamp to a date, with one order of day and month for the whole column."""

import re
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.reading import messages
from darts_tdg.wording import option

_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *"
_THREE_NUMBERS = r"^(\d{1,4})(?:[/ -]|\. ?)(\d{1,2})(?:[/ -]|\. ?)(\d{1,4})\.?$"
_PLAIN = re.compile(
    r"(?=.*\d{4})[^:]*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[^:]*|\d{8}|\d{4}[/.-]\d\d?|\d{4}Q[1-4]"
)
_SHORT_YEAR = r"^(\d\d?)[ -]([a-z]+)[ -](\d\d)$"
_RESPELLED: dict[str, Any] = {
    r"^(\d{4})[ -]?q([1-4])$": r"\1Q\2",
    r"^q([1-4])[ /-]?(\d{4})$": r"\2Q\1",
    r"^(\d\d?)[/.-](\d{4})$": r"\2-\1",
    _SHORT_YEAR: lambda match: f"{match[1]} {match[2]} {(int(match[3]) - 69) % 100 + 1969}",
}
_FORMATS = {"dmy": ("%d/%m/%Y", "%d/%m/%y"), "mdy": ("%m/%d/%Y", "%m/%d/%y"), "ymd": ("%Y/%m/%d", "%y/%m/%d")}
_EXPLAINED = 0.95  # of the dates: an order that fails on fewer may fail on typing errors


def read_dates(texts: pd.Series, cells: pd.Series, order: str | None) -> tuple[pd.Series, str | None]:
    """The dates, NaT where there is none, and their order if it matters. Messages quote `cells`."""
    positions, distinct = pd.factorize(texts.fillna(""))
    dates = pd.Series(distinct, dtype=object).str.replace(_WEEKDAY, "", regex=True)
    numeric = dates.str.fullmatch(_THREE_NUMBERS)
    slashed = dates.str.replace(_THREE_NUMBERS, r"\1/\2/\3", regex=True).where(numeric)
    spelled = dates.where(~numeric, "")
    for pattern, plain in _RESPELLED.items():
        spelled = spelled.str.replace(pattern, plain, regex=True)
    weeks = to_times(dates.str.replace(r"^(\d{4})-?w(\d\d)$", r"\1-w\2-1", regex=True), "%G-w%V-%u")
    clear = to_times(spelled.where(spelled.str.fullmatch(_PLAIN)), "mixed").mask(_are_fiscal_years(dates))
    clear = _in_one_run(clear, dates.str.fullmatch(_SHORT_YEAR)).fillna(to_times(slashed, "%Y/%m/%d")).fillna(weeks)

    def in_rows(values: pd.Series) -> pd.Series:
        return pd.Series(values.to_numpy()[positions], index=texts.index)

    if not (unclear := slashed.where(clear.isna() & ~slashed.str.match(r"\d{3}", na=False))).count():
        return in_rows(clear), order
    readings = {
        name: to_times(unclear, long).fillna(_in_one_run(to_times(unclear, short), unclear.notna()))
        for name, (long, short) in _FORMATS.items()
    }
    if order is None:
        possible = _possible_orders(readings)
        order = _only_order({name: in_rows(readings[name]) for name in possible}, cells)
    return in_rows(clear.fillna(readings[order or "dmy"])), order


def to_times(texts: pd.Series, pattern: str) -> pd.Series:
    """NaT where a text does not fit, as "now" and "today" do not, which pandas takes whatever the pattern."""
    times = pd.to_datetime(texts.mask(texts.isin(["now", "today"])), format=pattern, errors="coerce", utc=True)
    return times.dt.tz_convert(None).dt.as_unit("us")


def _are_fiscal_years(dates: pd.Series) -> pd.Series:
    """2010/11, followed by 2011/12, is no month."""
    years = dates.str.extract(r"^\d\d(\d\d)[/-](\d\d)$").astype(float)
    following = years[1] == years[0] + 1
    return following & (following.sum() == years[0].count() > 1)


def _in_one_run(times: pd.Series, short: pd.Series) -> pd.Series:
    """Two-digit years count from 1969. Data that starts before then would end in the 2060s, and is moved back."""
    years = np.unique(times[short].dropna().dt.year)
    if len(years) < 2 or np.diff(years).max() <= years[0] + 100 - years[-1]:
        return times
    return times.mask(short & (times.dt.year > years[np.diff(years).argmax()]), times - pd.DateOffset(years=100))


def _possible_orders(readings: dict[str, pd.Series]) -> list[str]:
    most = max(reading.count() for reading in readings.values())
    possible = [name for name, reading in readings.items() if reading.count() >= _EXPLAINED * most]
    # 31/01/24 can also be read year first, but then the days of a month lie decades apart.
    spans = {name: readings[name].max() - readings[name].min() + pd.Timedelta(days=366) for name in possible}
    return [name for name in possible if name != "ymd" or not spans[name] > 2 * min(spans.values())]


def _only_order(readings: dict[str, pd.Series], cells: pd.Series) -> str | None:
    """None if it makes no difference."""
    (name, first), *rest = readings.items()
    if not rest:
        return name
    differing = pd.concat([(first != other) & first.notna() for _, other in rest], axis=1).any(axis=1)
    if not differing.any():
        return None
    options = " or ".join(option("date_order", name) for name in readings)
    raise ValueError(
        f"Day and month cannot be told apart in {messages.rows(cells[differing].drop_duplicates())}. Give {options}."
    )
