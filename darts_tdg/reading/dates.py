"""From the date part of a stamp to a date, with one order of day and month for the whole column."""

import re

import pandas as pd

from darts_tdg.reading import wording

_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *"
_THREE_NUMBERS = r"^(\d{1,4})(?:[/ -]|\. ?)(\d{1,2})(?:[/ -]|\. ?)(\d{1,4})\.?$"
_PLAIN = re.compile(
    r"(?=.*\d{4}|\d\d?[ -][a-z]+[ -]\d\d$).*(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).*"
    r"|\d{8}|\d{4}[/.-]\d\d?|\d\d?[/.-]\d{4}|\d{4}[ -]?q[1-4]"
)
_FORMATS = {"dmy": ("%d/%m/%Y", "%d/%m/%y"), "mdy": ("%m/%d/%Y", "%m/%d/%y"), "ymd": ("%Y/%m/%d", "%y/%m/%d")}


def read_dates(texts: pd.Series, cells: pd.Series, order: str | None) -> tuple[pd.Series, str | None]:
    """The dates, NaT where there is none, and their order if it matters. Messages quote `cells`."""
    positions, distinct = pd.factorize(texts.fillna(""))
    dates = pd.Series(distinct, dtype=object).str.replace(_WEEKDAY, "", regex=True)
    numeric = dates.str.fullmatch(_THREE_NUMBERS)
    slashed = dates.str.replace(_THREE_NUMBERS, r"\1/\2/\3", regex=True).where(numeric)
    spelled = dates.where(~numeric & dates.str.fullmatch(_PLAIN)).str.replace(r"(?<=\d)[ -]?q", "Q", regex=True)
    spelled = spelled.str.replace(r"^(\d\d?)[/.-](\d{4})$", r"\2-\1", regex=True)
    spelled = spelled.str.replace(r"^(\d\d?)[ -]([a-z]+)[ -](\d\d)$", _with_century, regex=True)
    clear = to_times(spelled, "mixed").fillna(to_times(slashed, "%Y/%m/%d"))

    def in_rows(values: pd.Series) -> pd.Series:
        return pd.Series(values.to_numpy()[positions], index=texts.index)

    if not (unclear := slashed.where(clear.isna() & ~slashed.str.match(r"\d{3}", na=False))).count():
        return in_rows(clear), order
    readings = {
        name: to_times(unclear, long).fillna(to_times(unclear, short)) for name, (long, short) in _FORMATS.items()
    }
    order = order or _order({name: in_rows(reading) for name, reading in readings.items()}, cells)
    return in_rows(clear.fillna(readings[order or "dmy"])), order


def to_times(texts: pd.Series, pattern: str) -> pd.Series:
    return pd.to_datetime(texts, format=pattern, errors="coerce").dt.as_unit("us")


def _with_century(match: re.Match) -> str:
    return f"{match[1]} {match[2]} {pd.to_datetime(match[3], format='%y').year}"


def _order(readings: dict[str, pd.Series], cells: pd.Series) -> str | None:
    """The one order that explains the most dates. None if it makes no difference."""
    most = max(reading.count() for reading in readings.values())
    possible = {name: reading for name, reading in readings.items() if reading.count() == most}
    # 31/01/24 can also be read year first, but then the days of a month lie decades apart.
    spans = {name: reading.max() - reading.min() + pd.Timedelta(days=366) for name, reading in possible.items()}
    if most and "ymd" in possible and len(possible) > 1:
        others = min(span for name, span in spans.items() if name != "ymd")
        if spans["ymd"] > 2 * others:
            del possible["ymd"]
        elif others > 2 * spans["ymd"]:
            return "ymd"
    (name, first), *rest = possible.items()
    if not rest:
        return name
    differing = pd.concat([(first != other) & first.notna() for _, other in rest], axis=1).any(axis=1)
    if not differing.any():
        return None
    options = " or ".join(f"`date_order={name!r}`" for name in possible)
    raise ValueError(
        f"Day and month cannot be told apart in {wording.rows(cells[differing].drop_duplicates())}. Give {options}."
    )
