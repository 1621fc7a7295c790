"""From cells to numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import pandas as pd

from darts_tdg.reading import wording
from darts_tdg.reading.layout import Layout

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class _Column:
    """`readings` hold the numbers for each decimal mark, and infinity where a cell is no number."""

    cells: pd.Series
    readings: dict[str, pd.Series]

    @property
    def faults(self) -> dict[str, int]:
        return {mark: int(np.isinf(values).sum()) for mark, values in self.readings.items()}

    @property
    def marks(self) -> list[str]:
        """Those that explain the most cells."""
        faults = self.faults
        return [mark for mark, count in faults.items() if count == min(faults.values())]


def read_numbers(frame: pd.DataFrame, layout: Layout, separator: str | None, notes: list[str]) -> pd.DataFrame:
    """The columns of `frame` as floats. Of those that `layout` does not name, the ones without numbers are left out."""
    columns = {str(name): _parse(cells, layout) for name, cells in frame.items()}
    if texts := [name for name, column in columns.items() if name not in layout.numbers and _is_text(column)]:
        notes.append(f"Left out the columns without numbers: {wording.names(texts)}.")
        columns = {name: column for name, column in columns.items() if name not in texts}
    shown = {marks[0] for column in columns.values() if len(marks := column.marks) == 1}
    numbers = {}
    for name, column in columns.items():
        mark = _decimal_mark(name, column, shown, separator)
        if len(bad := column.cells[np.isinf(column.readings[mark])]):
            raise ValueError(
                f"The column {name!r} must hold finite numbers{' with a decimal comma' * (mark == ',')}, but does not "
                f"in {wording.rows(bad)}. If that means no value, give `missing={[str(bad.iloc[0])]}`."
            )
        numbers[name] = column.readings[mark]
    return pd.DataFrame(numbers, index=frame.index)


def _parse(cells: pd.Series, layout: Layout) -> _Column:
    missing = pd.Series([*MISSING, *map(_plain, layout.missing)], dtype="string")
    codes = _numbers(missing, layout.decimal or ".")
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.astype(float)
        readings = dict.fromkeys(".,", values.mask(np.isinf(values) & missing.eq("inf").any()))
    else:
        texts = cells.astype("string")
        odd = texts[~texts.str.fullmatch(r"-?[0-9.,]+", na=True)]
        texts[odd.index] = odd.map({text: _plain(text) for text in odd.unique()}).astype("string")
        texts = texts.mask(texts.isin(missing))
        readings = {mark: _numbers(texts, mark) for mark in layout.decimal or ".,"}
    return _Column(cells, {mark: read.mask(read.isin(codes[np.isfinite(codes)])) for mark, read in readings.items()})


def _plain(text: str) -> str:
    """In ASCII, with any minus sign in front and no spaces or apostrophes between thousands."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)
    return _TRUTHS.get(text) or re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)


def _numbers(texts: pd.Series, mark: str) -> pd.Series:
    thousands = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{thousands}]\d\d)*[{thousands}]\d{{3}})+"  # pairs too, as in India
    valid = texts.str.fullmatch(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", na=True)
    return texts.where(valid, "inf").str.replace(thousands, "").str.replace(mark, ".").astype(float)


def _is_text(column: _Column) -> bool:
    values = column.readings[column.marks[0]]
    return bool(np.isfinite(values).sum() <= np.isinf(values).sum())


def _decimal_mark(name: str, column: _Column, shown: set[str], separator: str | None) -> str:
    """Where a column's cells, such as 1.234, allow both marks: the one that other columns show, or the usual one."""
    if len(marks := column.marks) == 1:
        return marks[0]
    point, comma = column.readings["."], column.readings[","]
    unclear = column.cells[(point != comma) & np.isfinite(point) & np.isfinite(comma)]
    if unclear.empty or len(shown) == 1:
        return min(shown, default=".")
    usual = "," if separator == ";" else "."
    if all(usual in cell for cell in unclear):
        return usual
    raise ValueError(
        f"In the column {name!r}, the mark in {wording.rows(unclear)} may set off decimals or thousands. Give the "
        "decimal mark: `decimal='.'` or `decimal=','`."
    )
