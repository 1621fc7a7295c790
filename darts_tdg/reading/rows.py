"""The time of each row, from one column or several, and the rows that have none."""

import re
from dataclasses import replace

import pandas as pd

from darts_tdg.periods import step_length
from darts_tdg.reading.cells import Cells
from darts_tdg.reading.dates import to_times
from darts_tdg.reading.layout import AGGREGATES, Layout
from darts_tdg.reading.messages import named_rows, refuse
from darts_tdg.reading.names import fold
from darts_tdg.reading.stamps import Stamps, read_stamps
from darts_tdg.wording import option

MAX_REMARKS = 20  # rows of units, totals or remarks, below the header and at the end
_HOURS, _MINUTES = r"h|hh|hr|he|hour|time|stunde|heure|hora", r"mi|mn|min|minute"
# The parts of a time in the order of ISO 8601, each with the text before it, its digits, and the names of its column.
_PARTS = [
    ("", 2, r"y|yr|yy|yyyy|(\w+[ _])?year|jahr|ann[ée]e|a[ñn]o"),
    ("-", 3, r"doy|yday|day.?of.?(the.)?year|julian.*|jday"),
    ("q", 1, r"q|qtr|quart\w+|trimestre"),
    ("w", 2, r"w|wk|kw|(iso.?)?week(.?n\w+)?|woche"),
    ("-", 2, r"m|mo|mm|mon|mnth|month(.?n\w+)?|monat|mois|m[eê]s"),
    ("-", 2, r"d|dd|dy|day(.?of.?month)?|date|tag|jour|d[ií]a"),
    (" ", 2, _HOURS),
    (":", 2, _MINUTES),
    (":", 2, r"s|ss|sec|second"),
]
# As typed numbers and dates are printed, and hours such as HE02, the repeated 02X or 02*, and the interval 02 - 03.
_PADDED = r"^(?:HE ?)?(\d+)(?:\.0|[X*]|[ \xa0]-[ \xa0]\d\d)?$|^([\d-]{10}) 00:00:00$"
_HOUR, _MINUTE = pd.Timedelta(hours=1), pd.Timedelta(minutes=1)


def dated_rows(cells: Cells, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, pd.Series, Stamps, Layout]:
    """The rows that hold data, their times as written and as read, and `layout` with its `time_of_day`."""
    frame = cells.frame
    written, stamps, layout = _read_time_columns(frame, layout, notes)
    stamps = _with_ends_of_days(stamps, written, notes)
    dated, longer = stamps.times.notna(), cells.spare.dropna(how="all")
    spare = longer[longer.index.isin(frame.index[dated])].stack().dropna().groupby(level=0).first()
    advice = "Name every column, and put quotes around values that hold the separator"
    refuse(spare, "There are more cells than column names", advice, skip=True)
    if dated.all():
        return frame, written, stamps, layout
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
    return frame[dated], written[dated], replace(stamps, times=stamps.times[dated], offsets=offsets), layout


def _with_ends_of_days(stamps: Stamps, written: pd.Series, notes: list[str]) -> Stamps:
    """A day ends with 24:00, or with 00:00 under its own date if that reading puts the rows in far better order."""
    midnight = (clock := stamps.times - stamps.times.dt.normalize()) == pd.Timedelta(0)
    moved = stamps.times + midnight * 24 * _HOUR
    before, after = (times.diff().dt.total_seconds().abs().sum() for times in (stamps.times, moved))
    if clock.nunique() > 2 and after < 0.7 * before:
        notes.append(f"Read 00:00 as the end of its date, in {named_rows(written[midnight])}.")
        return replace(stamps, times=moved, ending=True)
    ends = written[midnight & (clock.nunique() > 1)].astype("string").str.contains(r"[ T]24:00|\d 24(?:00)?$")
    return replace(stamps, ending=bool(ends.any()))


def _read_time_columns(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> tuple[pd.Series, Stamps, Layout]:
    """The time of each row, as one text and as read."""
    if len(layout.time) == 1:
        return frame[layout.time[0]], read_stamps(frame[layout.time[0]], layout, notes), layout
    texts = {name: frame[name].astype("string").str.replace(_PADDED, r"\1\2", regex=True) for name in layout.time}
    first, *rest = texts.values()
    written = joined = first.str.cat(rest, sep=" ")
    numbers = rest[0].where(rest[0].str.fullmatch(r"\d{1,4}", na=False))
    days = first.str.contains(r"\d.{4,}\d", na=False) & ~first.str.fullmatch(r"\d{4}\D?\d\d?|\d+\D\d{4}", na=False)
    if len(rest) == 1 and numbers[days].count() > len(first) / 2 and not layout.time_format:
        around = (counts := numbers.astype(float)).shift() + counts.shift(-1)
        numbers = numbers.mask((counts == 25) & (counts.max() == 25) & (around == 2 + 3), "2")  # the repeated hour
        dates = read_stamps(first, layout, notes)
        layout = replace(layout, time_of_day=layout.time_of_day or _time_of_day(numbers, written, layout))
        times = _numbered_steps(dates.times, numbers.astype(float), written, layout)
        return written, replace(read_stamps(times, layout, notes), date_order=dates.date_order), layout
    called = re.sub(rf"\b({_HOURS})\nmm\b", r"\1\nminute", "\n".join(map(fold, texts))).split("\n")
    parts = [
        before + cells.str.replace(r"^[QWMqwm](\d)", r"\1", regex=True).str.zfill(digits)
        for before, digits, pattern in _PARTS
        for name, cells in zip(called, texts.values(), strict=True)
        if re.fullmatch(pattern, name)
    ]
    if len(parts) == len(texts) and not layout.time_format:
        start = to_times(parts[0], "%y").dt.strftime("%Y").astype("string").fillna(parts[0]).str.lstrip("-")
        joined = start.str.cat(parts[1:]).str.replace(r"(\d{4}.* \d\d)$", r"\1:00", regex=True)
    elif len(rest) == 1 and not layout.time_format:
        advice = f"Give the columns names such as year and month, or give {option('time_format', '%Y %m')} if it fits"
        refuse(written[written.str.fullmatch(r"\d{4} \d+", na=False)], "The part of the year is not known", advice)
    return written, read_stamps(joined, layout, notes), layout


def _time_of_day(texts: pd.Series, cells: pd.Series, layout: Layout) -> str:
    """What the numbers after a date are, going by the name of their column and their range."""
    name, numbers = fold(layout.time[1]), texts.dropna().astype(int)
    finer = layout.freq is not None and step_length(layout.freq) < _HOUR
    if re.fullmatch(_MINUTES, name):
        return "minute"
    if numbers.max() > 1440 or texts.str.fullmatch(r"0\d{3}").any():
        return "hhmm"
    if numbers.max() <= 24 and (re.match(rf"({_HOURS})\b", name) or not finer):
        return "hour"
    if "period" not in name and not (finer and 25 < numbers.max() <= 300):
        advice = f"Give {option('time_of_day', 'hour')}, 'minute' or 'hhmm', or for periods 'period0' or 'period1'"
        refuse(cells[[numbers.idxmax()]], "It is not known what the number after the date counts", advice)
    return "period0" if numbers.min() == 0 else "period1"


def _numbered_steps(days: pd.Series, numbers: pd.Series, cells: pd.Series, layout: Layout) -> pd.Series:
    """Hours, minutes and times such as 2330 show the clock. Periods count from local midnight."""
    hhmm = (numbers // 100 * 60 + numbers % 100).where(numbers % 100 < 60)
    if (minutes := {"hour": 60 * numbers, "minute": numbers, "hhmm": hhmm}.get(str(layout.time_of_day))) is not None:
        return days + minutes.where(minutes <= 24 * 60) * _MINUTE
    if layout.freq is None or layout.off_grid in AGGREGATES:
        likely = next((f"{length}min" for length in (60, 30, 15, 10) if numbers.max() * length <= 25 * 60), "5min")
        raise ValueError(f"Give the length of a period, as in {option('freq', likely)}, and no {option('off_grid')}.")
    midnight, end = ((days + hours * _HOUR).dt.tz_localize(layout.tz, True, "shift_forward") for hours in (0, 24))
    times = midnight + (numbers - (layout.time_of_day == "period1")) * step_length(layout.freq)
    advice = f"If the clocks changed, give {option('tz')}; if the numbers count otherwise, {option('time_of_day')}"
    refuse(cells[(times < midnight) | (times >= end)], f"A period of {layout.freq!r} lies outside its day", advice)
    return times
