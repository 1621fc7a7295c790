"""From the cells of the time column to times."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from darts_tdg.reading import messages
from darts_tdg.reading.dates import read_dates, to_times
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]m"
_ISO_CLOCK = r"(?<=\dt)\d{2,6}|(?<=\d{4}-\d\d-\d\d )\d\d"  # without colons
_ZONE = r"z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?"
_PARTS = rf"^(?P<date>.*?)(?:(?:t|,? +|_)(?P<clock>{_CLOCK}|{_ISO_CLOCK}) *(?P<zone>{_ZONE})?)?$"
_RESPELLED = {
    r"(:\d\d)(?: \(\w+\))? [-\N{EN DASH}] .*\d:\d\d.*$": r"\1",  # the start of an interval
    rf" ({_CLOCK})( \S+)? (\d{{4}})$": r" \3 \1\2",  # the year after the time
    r" \(?(?:[cew]es?t|[cemp][ds]t|ae[ds]t)\)?$": "",  # such names are not unique, so `tz` must give the zone
}
_DIGITS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_UNIX = {"ns": 1e17, "us": 1e14, "ms": 1e11, "s": 1e8}  # the least of each that is taken for a time: 1973
_SERIALS = (25_569, 75_000)  # 1970 to 2105
_DAY = pd.Timedelta(days=1)
_EPOCH = pd.Timestamp(0).as_unit("us")
NUMERIC_FORMATS = (*(f"unix_{unit}" for unit in _UNIX), "excel")


@dataclass(frozen=True)
class Stamps:
    """The `times` as they are written, NaT where a cell holds none, and their `offsets` from UTC where stated.

    `zone` is the one that a typed column names, and "unix" for numbers that count from the epoch.
    """

    times: pd.Series
    offsets: pd.Series | None = None
    zone: str | None = None
    date_order: str | None = None


def read_stamps(cells: pd.Series, layout: Layout, notes: list[str]) -> Stamps:
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        times = pd.Series(pd.DatetimeIndex(cells).as_unit("us"), index=cells.index)
        if times.dt.tz is None:
            return Stamps(times)
        wall = times.dt.tz_localize(None)
        return Stamps(wall, wall - times.dt.tz_convert(None), str(times.dt.tz))
    texts = cells.astype("string")
    if layout.time_format and layout.time_format not in NUMERIC_FORMATS:
        return _by_format(texts, layout.time_format)
    numeric = texts.str.fullmatch(r"-?\d+([.,]\d*)?([eE]\+?\d+)?", na=False)
    numeric &= ~texts.str.fullmatch(r"\d\d?\.[12]\d{3}", na=False)  # a month and a year
    if layout.time_format or numeric.sum() > texts.count() / 2:
        return _of_numbers(texts.where(numeric).str.replace(",", "."), layout.time_format, notes)
    positions, distinct = pd.factorize(texts.fillna(""))
    plain = pd.Series([unicodedata.normalize("NFKC", text).lower() for text in distinct.tolist()], dtype=object)
    for pattern, replacement in _RESPELLED.items():
        plain = plain.str.replace(pattern, replacement, regex=True)
    parts = plain.str.extract(_PARTS, flags=re.DOTALL).iloc[positions].set_axis(cells.index)
    dates, order = read_dates(parts["date"], cells, layout.date_order)
    clocks = _each_once(parts["clock"].fillna("00:00"), _times_of_day)
    times, offsets = dates + clocks, _each_once(parts["zone"].fillna("z"), _offsets)
    # In 13:00-14:00, what looks like an offset keeps its distance from the time.
    intervals = clocks[times.notna()].nunique() > 2 and ((clocks + offsets)[times.notna()] % _DAY).nunique() == 1
    if intervals or parts["zone"].isna().all():
        return Stamps(times, date_order=order)
    if len(bare := cells[parts["zone"].isna() & times.notna()]):
        stated = cells[parts["zone"].notna()]
        raise ValueError(
            f"There is an offset from UTC in {messages.rows(stated)}, but none in {messages.rows(bare)}. Write all "
            f"times alike, or give {messages.skipping(min(stated, bare, key=len))}."
        )
    return Stamps(times, offsets, date_order=order)


def _each_once(texts: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> pd.Series:
    positions, distinct = pd.factorize(texts)
    return pd.Series(parse(pd.Series(distinct, dtype=object)).to_numpy()[positions], index=texts.index)


def _times_of_day(clocks: pd.Series) -> pd.Series:
    next_day = clocks.str.startswith("24:")  # as meters write the end of a day
    plain = clocks.str.replace("^24:", "00:", regex=True).str.replace(",", ".").str.replace(".m.", "m")
    stamps = "1970-01-01" + plain.str.isdigit().map({True: "T", False: " "}) + plain
    return to_times(stamps, "mixed") - _EPOCH + next_day * _DAY


def _offsets(zones: pd.Series) -> pd.Series:
    parts = zones.str.extract(r"([+-])(\d\d?):?(\d\d)?$")
    minutes = 60 * parts[1].astype(float).fillna(0) + parts[2].astype(float).fillna(0)
    return pd.to_timedelta(minutes.mask(parts[0] == "-", -minutes), unit="min").dt.as_unit("us")


def _by_format(texts: pd.Series, pattern: str) -> Stamps:
    if not (fields := re.findall("%[^%]", pattern)) or len(set(fields)) < len(fields):
        raise ValueError(
            f"{option('time_format')} must be a pattern with each field once, such as '%d.%m.%Y %H:%M', or one of "
            f"{list(NUMERIC_FORMATS)}, received {pattern!r}."
        )
    if "%z" not in fields:
        return Stamps(to_times(texts, pattern))
    times, offsets = {}, {}
    for text in texts.dropna().unique():  # one at a time, since a column of pandas has one offset
        with suppress(ValueError):
            time = datetime.strptime(text, pattern)
            times[text], offsets[text] = time.replace(tzinfo=None), time.utcoffset()
    return Stamps(pd.to_datetime(texts.map(times)).dt.as_unit("us"), pd.to_timedelta(texts.map(offsets)))


def _of_numbers(texts: pd.Series, pattern: str | None, notes: list[str]) -> Stamps:
    if len(rounded := texts[texts.str.fullmatch(r"\d(\.\d{1,5})?E\+\d\d").fillna(False)]) > texts.count() / 2:
        raise ValueError(f"A spreadsheet has rounded the times in {messages.rows(rounded)}. Export them in full.")
    numbers = texts.astype(float)
    if pattern is None:
        digits, typical = texts.str.replace(r"\.0*$", "", regex=True), numbers.median()
        if (packed := _DIGITS.get(len(f"{typical:.0f}"))) is not None:
            times = to_times(digits.where(digits.str.len() == len(f"{typical:.0f}")), packed)
            if times.dt.year.between(1700, 2200).sum() > 0.9 * numbers.count():
                return Stamps(times)
        if (pattern := _numeric_format(texts, numbers)) == "excel":
            notes.append("Took the times to be a spreadsheet's serial days.")
    if pattern == "excel":  # days from 1899-12-30, of which a spreadsheet shows about five decimals
        return Stamps(_from_epoch((numbers - 25_569) * 86_400, "s"))
    unit = pattern.removeprefix("unix_")
    return Stamps(_from_epoch(numbers * (_UNIX["ms"] / _UNIX[unit]), "ms"), zone="unix")


def _numeric_format(texts: pd.Series, numbers: pd.Series) -> str:
    typical = numbers.median()
    if unit := next((unit for unit, least in _UNIX.items() if typical >= least), None):
        return f"unix_{unit}"
    if _SERIALS[0] < typical < _SERIALS[1]:
        return "excel"
    raise ValueError(
        f"The time column holds numbers that do not look like dates, in {messages.rows(texts.dropna())}. Name a column "
        f"of dates, or say what they count: {option('time_format', 'unix_s')} or {option('time_format', 'excel')}."
    )


def _from_epoch(counts: pd.Series, unit: str) -> pd.Series:
    microseconds = counts.round() * (pd.Timedelta(1, unit) / pd.Timedelta(1, "us"))
    known = microseconds.abs() < 2e17  # the years that have four digits
    return pd.Series(np.where(known, microseconds, 0).astype("int64").view("datetime64[us]"), counts.index).where(known)
