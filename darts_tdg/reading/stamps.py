"""From the cells of the time column to times."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from darts_tdg.reading.dates import read_dates, to_times
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.messages import refuse
from darts_tdg.wording import option

_USUAL = r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3])[:\d]*)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]m"
_ISO_CLOCK = r"(?<=\dt)\d{2,6}|(?<=\d{4}-\d\d-\d\d )\d\d"  # without colons
_ZONE = r"z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?"
_PARTS = rf"(?s)^(?P<date>.*?)(?:(?:t|,? +|_)(?P<clock>{_CLOCK}|{_ISO_CLOCK}) *(?P<zone>{_ZONE})?)?$"
_RESPELLED = {
    r"(:\d\d)(?: \(\w+\))? [-\N{EN DASH}] .*\d:\d\d.*$": r"\1",  # the start of an interval
    rf" ({_CLOCK})( \S+)? (\d{{4}})$": r" \3 \1\2",  # the year after the time
    r" \(?(?:[cew]es?t|[cemp][ds]t|ae[ds]t|[bd]st)\)?$|\*$": "",  # such names are not unique, so `tz` gives the zone
}
_DIGITS = {4: "%Y", 6: "%Y%m", 7: "%Y%j", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_PER_SECOND = {"unix_s": 1, "unix_ms": 1e3, "unix_us": 1e6, "unix_ns": 1e9}
_SERIAL_1970 = 25_569
_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Stamps:
    """The `times` as they are written, NaT where a cell holds none, and their `offsets` from UTC where stated.

    `zone` is the one that a typed column names, or "unix". Stamps are `ending` if their days run up to 24:00.
    """

    times: pd.Series
    offsets: pd.Series | None = None
    zone: str | None = None
    date_order: str | None = None
    ending: bool = False


def read_stamps(cells: pd.Series, layout: Layout, notes: list[str]) -> Stamps:
    """The time that each row's cells stand for."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        times = pd.Series(pd.DatetimeIndex(cells).as_unit("us"), index=cells.index)
        wall = times.dt.tz_localize(None)
        return Stamps(wall, wall - times.dt.tz_convert(None), str(times.dt.tz)) if times.dt.tz else Stamps(wall)
    texts = cells.astype("string")
    if layout.time_format and layout.time_format not in (*_PER_SECOND, "excel"):
        return _by_format(texts, layout.time_format)
    positions, distinct = pd.factorize(texts, use_na_sentinel=False)
    if not layout.time_format and pd.Series(distinct).str.fullmatch(_USUAL, na=True).all():  # which is made quick
        return Stamps(pd.Series(to_times(pd.Series(distinct), "ISO8601").to_numpy()[positions], texts.index))
    numeric = texts.str.fullmatch(r"-?\d+([.,]\d*)?([eE]\+?\d+)?", na=False)
    numeric &= ~texts.str.fullmatch(r"\d\d?\.[12]\d{3}", na=False)  # a month and a year
    if layout.time_format or numeric.sum() > texts.count() / 2:
        return _of_numbers(texts.where(numeric).str.replace(",", "."), layout.time_format, notes)
    return _of_texts(texts, layout.date_order)


def _of_texts(texts: pd.Series, order: str | None) -> Stamps:
    positions, distinct = pd.factorize(texts.fillna(""))
    plain = pd.Series(distinct, dtype=object).str.normalize("NFKC").str.lower()
    for pattern, replacement in _RESPELLED.items():
        plain = plain.str.replace(pattern, replacement, regex=True)
    parts = plain.str.extract(_PARTS).iloc[positions].set_axis(texts.index)
    dates, order = read_dates(parts["date"], texts, order)
    clocks = _since_midnight(parts["clock"].fillna("00:00"))
    times, stated = dates + clocks, parts["zone"].notna()
    offsets = -_since_midnight("00:00" + parts["zone"].fillna(""))
    # In 13:00-14:00, what looks like an offset keeps its distance from the time.
    if not stated.any() or (clocks.nunique() > 2 and ((clocks + offsets) % _DAY)[times.notna()].nunique() == 1):
        return Stamps(times, date_order=order)
    if (~stated & times.notna()).any():
        refuse(texts[stated], "Only some times have an offset from UTC", "Write all times alike", skip=True)
    return Stamps(times.where(offsets.notna()), offsets, date_order=order)


def _since_midnight(clocks: pd.Series) -> pd.Series:
    positions, distinct = pd.factorize(clocks)
    plain = pd.Series(distinct, dtype=object).str.replace(r"utc|gmt", "", regex=True).str.replace(".m.", "m")
    next_day = plain.str.startswith("24:")  # as meters write the end of a day
    plain = plain.str.replace("^24:", "00:", regex=True).str.replace(",", ".").str.upper()
    times = to_times("1970-01-01" + plain.str.isdigit().map({True: "T", False: " "}) + plain, "mixed")
    return pd.Series((times - np.datetime64(0, "us") + next_day * _DAY).to_numpy()[positions], index=clocks.index)


def _by_format(texts: pd.Series, pattern: str) -> Stamps:
    if not (fields := re.findall("%[^%]", pattern)) or len(set(fields)) < len(fields):
        raise ValueError(f"{option('time_format')} must have each field once, as '%d.%m.%Y' has, received {pattern!r}.")
    if "%z" not in fields:
        return Stamps(to_times(texts, pattern))
    wall = to_times(texts.str.replace(r"[+-](0\d|1[0-4]):?[034][05]\b", "+0000", regex=True), pattern)
    return Stamps(wall, wall - to_times(texts, pattern))


def _of_numbers(texts: pd.Series, pattern: str | None, notes: list[str]) -> Stamps:
    if len(rounded := texts[texts.str.fullmatch(r"\d(\.\d{1,5})?E\+\d\d", na=False)]) > texts.count() / 2:
        refuse(rounded, "A spreadsheet has rounded the times", "Export them in full")
    numbers = texts.astype(float)
    if pattern is None and (length := len(f"{numbers.median():.0f}")) in _DIGITS:
        digits = texts.str.replace(r"\.0*$", "", regex=True)
        times = to_times(digits.where(digits.str.len() == length), _DIGITS[length])
        if times.dt.year.between(1700, 2200).sum() > 0.9 * numbers.count():
            return Stamps(times)
    if pattern is None and _SERIAL_1970 < numbers.median() < 75_000:
        pattern = "excel"
        notes.append("Took the times to be a spreadsheet's serial days.")
    if pattern is None and not numbers.median() >= 1e8:
        advice = f"Name the column or columns of dates, or say what the numbers count with {option('time_format')}"
        refuse(texts.dropna(), "The times are numbers that do not look like dates", advice)
    if pattern is None:  # each stamp has its own unit if that gives 1973 to 2096, as files change theirs midway
        units = 1000 ** (np.log10(numbers.clip(1e8) / 1e8) // 3)
        seconds = numbers / (units if (numbers / units).dropna().between(1e8, 4e9).all() else units.mode().iloc[0])
    elif pattern == "excel":  # a spreadsheet shows about five decimals of a day
        seconds = ((numbers - _SERIAL_1970) * 86_400).round()
    else:
        seconds = numbers / _PER_SECOND[pattern]
    known = seconds.abs() < 2e11  # the years that have four digits
    times = (seconds.where(known, 0) * 1000).round().astype("int64").astype("datetime64[ms]").dt.as_unit("us")
    return Stamps(times.where(known), zone=None if pattern == "excel" else "unix")
