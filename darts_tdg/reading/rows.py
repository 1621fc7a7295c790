"""The time of each row, from one column or several, and the rows that have none."""

import re
from dataclasses import replace

import pandas as pd

from darts_tdg.periods import step_length
from darts_tdg.reading.cells import Cells
from darts_tdg.reading.layout import AGGREGATES, Layout
from darts_tdg.reading.messages import named_rows, refuse
from darts_tdg.reading.names import fold
from darts_tdg.reading.stamps import Stamps, read_stamps
from darts_tdg.wording import option

MAX_REMARKS = 20  # rows of units, totals or remarks, below the header and at the end
# The parts of a time in the order of ISO 8601, each with the text before it, its digits, and the names of its column.
_PARTS = [
    ("", 2, r"y|yr|yyyy|(\w+[ _])?year|jahr|ann[ée]e|a[ñn]o"),
    ("-", 3, r"doy|yday|day.?of.?(the.)?year|julian.*|jday"),
    ("q", 1, r"q|qtr|quart\w+|trimestre"),
    ("w", 2, r"w|wk|kw|(iso.?)?week(.?n\w+)?|woche"),
    ("-", 2, r"m|mo|mm|mon|mnth|month(.?n\w+)?|monat|mois|m[eê]s"),
    ("-", 2, r"d|dd|dy|day(.?of.?month)?|date|tag|jour|d[ií]a"),
    (" ", 2, r"h|hh|hr|hour|time|stunde|heure|hora"),
    (":", 2, r"mi|mn|min|minute"),
    (":", 2, r"s|ss|sec|second"),
]
_PADDED = r"^(\d+)\.0$|^([\d-]{10}) 00:00:00$"  # as typed numbers and dates are printed
_MINUTES_BY_PERIODS = {46: 30, 48: 30, 50: 30, 92: 15, 96: 15, 100: 15, 144: 10, 276: 5, 288: 5, 300: 5}
_HOUR = pd.Timedelta(hours=1)


def dated_rows(cells: Cells, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, pd.Series, Stamps]:
    """The rows that hold data, their times as written, and as read."""
    frame = cells.frame
    written, stamps = _read_time_columns(frame, layout, notes)
    if cells.separator == "" and (rounded := stamps.times.dt.round("s")).nunique() == stamps.times.nunique():
        stamps = replace(stamps, times=rounded)  # times that a spreadsheet has added up drift by milliseconds
    dated, longer = stamps.times.notna(), cells.spare.dropna(how="all")
    spare = longer[longer.index.isin(frame.index[dated])].stack().dropna().groupby(level=0).first()
    advice = "Name every column, and put quotes around values that hold the separator"
    refuse(spare, "There are more cells than column names", advice, skip=True)
    if dated.all():
        return frame, written, stamps
    texts = written[~dated].astype("string").fillna("")
    at_edge = dated.cumsum().eq(0) | dated[::-1].cumsum().eq(0)
    remark = ~texts.str.contains(r"\d") | frame[~dated].drop(columns=list(layout.time)).isna().all(axis=1)
    remark |= texts.index.isin(longer.index) & ~texts.str.match(r"\d")
    harmless = remark & at_edge[~dated] & (at_edge.sum() <= MAX_REMARKS) & dated.any()
    header = [fold(name) for name in frame.columns]  # it recurs in files that were laid end to end
    for row in texts.index[texts.str.casefold().str.startswith(layout.time[0].casefold()) & ~harmless][:1000]:
        harmless[row] = frame.loc[row].astype("string").fillna("").map(fold).tolist() == header
    order = f" in the order {stamps.date_order!r} of the others" if stamps.date_order else ""
    advice = f"Correct it, or describe it as in {option('time_format', '%d.%m.%Y %H:%M')}"
    refuse(texts[~harmless], f"The column {layout.time[0]!r} holds no date{order}", advice, skip=dated.any())
    notes.append(f"Left out {named_rows(texts)}, without a date.")
    offsets = None if stamps.offsets is None else stamps.offsets[dated]
    return frame[dated], written[dated], replace(stamps, times=stamps.times[dated], offsets=offsets)


def _read_time_columns(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> tuple[pd.Series, Stamps]:
    """The time of each row, as one text and as read."""
    if len(layout.time) == 1:
        return frame[layout.time[0]], read_stamps(frame[layout.time[0]], layout, notes)
    texts = {name: frame[name].astype("string").str.replace(_PADDED, r"\1\2", regex=True) for name in layout.time}
    first, *rest = texts.values()
    written = joined = first.str.cat(rest, sep=" ")
    numbers = rest[0].where(rest[0].str.fullmatch(r"\d{1,4}", na=False)).astype(float)
    numbered = len(rest) == 1 and numbers[first.str.contains(r"\d.{4,}\d", na=False)].count() > len(first) / 2
    if numbered and not layout.time_format:
        dates = read_stamps(first, layout, notes)
        stamps = read_stamps(_numbered_steps(dates.times, numbers, written, layout), layout, notes)
        return written, replace(stamps, date_order=dates.date_order)
    parts = [
        before + texts[name].str.replace(r"^[QWMqwm](\d)", r"\1", regex=True).str.zfill(digits)
        for before, digits, pattern in _PARTS
        for name in texts
        if re.fullmatch(pattern, fold(name))
    ]
    if not layout.time_format and len(parts) == len(texts):
        joined = parts[0].str.lstrip("-").str.cat(parts[1:]).str.replace(r"(\d{4}.* \d\d)$", r"\1:00", regex=True)
    elif not layout.time_format and len(rest) == 1:
        advice = f"Give the columns names such as year and month, or give {option('time_format', '%Y %m')} if it fits"
        refuse(written[written.str.fullmatch(r"\d{4} \d+", na=False)], "The part of the year is not known", advice)
    return written, read_stamps(joined, layout, notes)


def _numbered_steps(days: pd.Series, numbers: pd.Series, written: pd.Series, layout: Layout) -> pd.Series:
    """A number after a date is an hour, a time such as 2330, or a period that counts from local midnight."""
    if (most := numbers.max()) > 300:
        return days + pd.to_timedelta(numbers // 100 * 60 + numbers % 100, unit="min")
    midnight, end = ((days + hours * _HOUR).dt.tz_localize(layout.tz, True, "shift_forward") for hours in (0, 24))
    step = step_length(layout.freq) if layout.freq and layout.off_grid not in AGGREGATES else _HOUR
    if most <= 25 and step >= _HOUR:  # on a day when the clocks change, hours are counted if the last is its length
        hours = (end - midnight) / _HOUR
        counted = numbers.min() > 0 and (hours.ne(24) & hours.eq(numbers.groupby(days).transform("max"))).any()
        return (midnight if counted else days) + numbers.where(numbers <= (hours if counted else 24)) * _HOUR
    numbers = numbers - min(numbers.min(), 1)
    if step >= _HOUR and not (step := pd.Timedelta(minutes=_MINUTES_BY_PERIODS.get(numbers.max() + 1, 0))):
        refuse(written.tail(1), "The period has no known length", f"Give it, as in {option('freq', '30min')}")
    return midnight + numbers * step
