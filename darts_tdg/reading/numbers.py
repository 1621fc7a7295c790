"""From cells to numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Self

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.reading import messages
from darts_tdg.reading.cells import Cells
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option

MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "-", "--", "\N{EN DASH}", "\N{EM DASH}")
_TRUTHS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class _Column:
    """`readings` hold the numbers for each decimal mark, and infinity where a cell is no number."""

    cells: pd.Series
    readings: dict[str, pd.Series]

    @cached_property
    def marks(self) -> list[str]:
        """Those that explain the most cells."""
        faults = {mark: np.isinf(values.to_numpy()).sum() for mark, values in self.readings.items()}
        return [mark for mark, count in faults.items() if count == min(faults.values())]


@dataclass(frozen=True)
class _Missing:
    """The `texts` and the `codes`, such as -999, that stand for no value."""

    texts: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, layout: Layout) -> Self:
        texts = pd.Series([*MISSING, *map(_plain, layout.missing)], dtype="string")
        point, comma = (_numbers(texts, mark).to_numpy() for mark in ".,")
        codes = np.where(np.isfinite(point), point, comma)
        return cls(texts.tolist(), codes[np.isfinite(codes)])


def read_numbers(frame: pd.DataFrame, cells: Cells, layout: Layout, notes: list[str]) -> pd.DataFrame:
    """The columns of `frame` as floats. Of those that `layout` does not name, the ones without numbers are left out."""
    missing = _Missing.of(layout)
    columns = {str(name): _parse(column, layout, missing) for name, column in frame.items()}
    if texts := [name for name, column in columns.items() if name not in layout.numbers and _is_text(column)]:
        notes.append(f"Left out the columns without numbers: {wording.names(texts)}.")
        columns = {name: column for name, column in columns.items() if name not in texts}
    shown = {marks[0] for column in columns.values() if len(marks := column.marks) == 1}
    usual = {"," if cells.separator == ";" else "."}
    if cells.separator != ",":  # columns that are not read may be no numbers at all, so they only raise a doubt
        others = (_parse(column, layout, missing) for _, column in cells.others.items())
        usual -= {mark for other in others if not _is_text(other) for mark in ".," if mark not in other.marks}
    numbers = {}
    for name, column in columns.items():
        mark = _decimal_mark(name, column, shown, usual)
        if len(bad := column.cells[np.isinf(column.readings[mark])]):
            raise ValueError(
                f"The column {name!r} must hold finite numbers{' with a decimal comma' * (mark == ',')}, but does not "
                f"in {messages.rows(bad)}. If that means no value, give {option('missing', [str(bad.iloc[0])])}."
            )
        numbers[name] = column.readings[mark]
    return pd.DataFrame(numbers, index=frame.index)


def _parse(cells: pd.Series, layout: Layout, missing: _Missing) -> _Column:
    if cells.dtype.kind in "biuf":
        values = cells.astype(float)
        codes = [*missing.codes, *missing.codes.astype(np.float32), *[np.inf, -np.inf] * ("inf" in missing.texts)]
        return _Column(cells, dict.fromkeys(layout.decimal or ".,", values.mask(values.isin(codes))))
    texts = cells.astype("string")
    if len(odd := texts[~texts.str.fullmatch(r"-?[0-9.,]+", na=True)]):
        texts[odd.index] = odd.map({text: _plain(text) for text in odd.unique()}).astype("string")
    texts = texts.mask(texts.isin(missing.texts))
    readings = {mark: _numbers(texts, mark) for mark in layout.decimal or ".,"}
    if cells.dtype == object:  # a cell that is a number already has no mark to doubt
        typed = cells.map(lambda cell: isinstance(cell, Number))
        readings = {mark: read.mask(typed, _numbers(texts, ".")) for mark, read in readings.items()}
    return _Column(cells, {mark: read.mask(np.isin(read, missing.codes)) for mark, read in readings.items()})


def _plain(text: str) -> str:
    """In ASCII, with any minus sign in front, and without currency signs, or spaces between thousands."""
    text = unicodedata.normalize("NFKC", text).strip().lower().replace("\N{MINUS SIGN}", "-")
    text = re.sub(r"(?<=\d)[ '\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))", "", text)
    text = re.sub(r"^([-(]?)[$€£¥] ?|(?<=\d) ?[$€£¥%]$", r"\1", text)
    return _TRUTHS.get(text) or re.sub(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2", text)


def _numbers(texts: pd.Series, mark: str) -> pd.Series:
    thousands = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{thousands}]\d\d)*[{thousands}]\d{{3}})+"  # pairs too, as in India
    valid = texts.str.fullmatch(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", na=True)
    return texts.where(valid, "inf").str.replace(thousands, "").str.replace(mark, ".").astype(float)


def _is_text(column: _Column) -> bool:
    values = column.readings[column.marks[0]]
    return bool(np.isfinite(values).sum() <= np.isinf(values).sum())


def _decimal_mark(name: str, column: _Column, shown: set[str], usual: set[str]) -> str:
    """Where a column's cells, such as 1.234, allow both marks: the one that other columns show, or the usual one."""
    if len(marks := column.marks) == 1:
        return marks[0]
    point, comma = column.readings["."], column.readings[","]
    unclear = column.cells[(point != comma) & np.isfinite(point) & np.isfinite(comma)]
    if unclear.empty or len(shown) == 1:
        return min(shown, default=".")
    if usual and all(min(usual) in cell for cell in unclear):
        return min(usual)
    raise ValueError(
        f"In the column {name!r}, the mark in {messages.rows(unclear)} may set off decimals or thousands. Give the "
        f"decimal mark: {option('decimal', '.')} or {option('decimal', ',')}."
    )
