"""From cells to numbers, with a decimal point or a decimal comma."""

import re
import unicodedata
from dataclasses import replace
from numbers import Number

import numpy as np
import pandas as pd

from darts_tdg.reading.cells import Cells, tidied
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.messages import named_rows, refuse
from darts_tdg.reading.names import HEAD_ROWS
from darts_tdg.wording import names, option

MISSING = ["na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nd", "null", "none", "missing"]
MISSING += ["-", "--", ".", "..", "...", ":"]
_CODES = [float(sign + "9" * count + end) for sign in "-+" for count in range(3, 8) for end in ("", ".9", ".99")]
_CODES += [-99, -99.9, -99.99, -7777, -8888, -32767, -32768, 32767, 65535, 1e20, 9.96921e36]
_CURRENCY = r"(?:[a-z]{0,2}\$|[€£¥₹₩₽₺₪])"
_RESPELLED = {
    r"[\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}]": "-",
    rf"^{_CURRENCY} *-+$|^-+ *{_CURRENCY}$|^false$": "0",  # a spreadsheet's accounting format writes zero as a dash
    r"^true$": "1",
    rf"(?<=\d)[ '\u2019](?=\d{{3}}(?!\d))|^[<>≤≥]=? *| *(?:{_CURRENCY}|%) *": "",
    r"^\(([\d.,]+)\)$|^([\d.,]+)-$": r"-\1\2",
}


def read_numbers(frame: pd.DataFrame, cells: Cells, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, Layout]:
    """The columns that hold numbers or are named, as floats, and `layout` with its decimal marks and flags."""
    columns = {name: _readings(column, layout) for name, column in frame.items()}
    named, covariates = layout.components(layout.columns), layout.covariates
    if texts := [name for name, readings in columns.items() if _is_text(readings) and name not in named]:
        notes.append(f"Left out the columns without numbers: {names(texts)}.")
        columns = {name: readings for name, readings in columns.items() if name not in texts}
    shown = {next(iter(readings)) for readings in columns.values() if len(readings) == 1} | set(layout.marks)
    usual = {"," if cells.separator == ";" else "."}
    if cells.separator != ",":  # columns that are not read may be no numbers at all, so they only raise a doubt
        others = (_readings(tidied(column), layout) for _, column in cells.others.iloc[:HEAD_ROWS, :20].items())
        usual = usual.intersection(*(readings for readings in others if not _is_text(readings)))
        usual -= {"."} if re.match(r"\d\d?\.\d\d?\.", str(cells.frame.at[frame.index[0], layout.time[0]])) else set()
    numbers, marks = {}, set(layout.marks)
    for name, readings in columns.items():
        values = readings[mark := _decimal_mark(frame[name], readings, shown, set() if layout.marks else usual)]
        marks |= {mark} if len(readings) == 1 or not readings["."].equals(readings[","]) else set()
        if len(bad := frame[name][np.isinf(values)]):
            advice = f"Correct it, or if it means no value, give {option('missing', [str(bad.iloc[0])])}"
            cause = f"The column {name!r} holds no finite number{' with a decimal comma' * (mark == ',')}"
            if _is_text(readings) or re.search("[1-9]", str(bad.iloc[0])):
                advice = "Write all values as numbers, and alike"
            advice += f". If the column holds categories, give {option('categorical', [name])}" * (name in covariates)
            refuse(bad, cause, advice)
        numbers[name] = _checked(values, frame[name], notes)
    flags = [name for name in covariates if name in numbers and set(numbers[name].dropna()) in ({0}, {1}, {0, 1})]
    layout = replace(layout, marks="".join(sorted(marks)), flags=layout.flags if layout.clock else flags)
    return pd.DataFrame(numbers, index=frame.index), layout


def _readings(cells: pd.Series, layout: Layout) -> dict[str, pd.Series]:
    """The numbers for each decimal mark that explains the most cells, with infinity where a cell is no number."""
    missing = [*MISSING, *map(_plain, layout.missing)]
    codes = [float(code.replace(",", ".")) for code in missing if re.fullmatch(r"-?(\d+[.,]?\d*|inf)", code)]
    if cells.dtype.kind in "biuf":
        values = cells.astype(float)
        codes += [*np.array(codes, np.float32).tolist(), *[-np.inf] * ("inf" in missing)]
        return dict.fromkeys(layout.decimal or ".,", values.mask(values.isin(codes)))
    positions, distinct = pd.factorize(cells.astype("string"), use_na_sentinel=False)
    texts = pd.Series(distinct)
    if len(odd := texts[~texts.str.fullmatch(r"-?[0-9.,]+", na=True)]):
        texts[odd.index] = odd.map(_plain).astype("string")
    texts = texts.mask(texts.isin(missing))

    def numbers(mark: str) -> pd.Series:
        return pd.Series(_numbers(texts, mark).to_numpy()[positions], cells.index, name=cells.name, copy=False)

    readings = {mark: numbers(mark) for mark in layout.decimal or ".,"}
    if cells.dtype == object:  # a cell that is a number already has no mark to doubt
        typed = cells.map(lambda cell: isinstance(cell, Number))
        readings = {mark: read.mask(typed, numbers(".")) for mark, read in readings.items()}
    least = min(np.isinf(read).sum() for read in readings.values())
    return {mark: read.mask(read.isin(codes)) for mark, read in readings.items() if np.isinf(read).sum() == least}


def _plain(text: str) -> str:
    """In ASCII, with any minus sign in front, and without other signs or spaces between thousands."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    for pattern, replacement in _RESPELLED.items():
        text = re.sub(pattern, replacement, text)
    return text


def _numbers(texts: pd.Series, mark: str) -> pd.Series:
    thousands = "," if mark == "." else "."
    whole = rf"\d+|[1-9]\d{{0,2}}(?:(?:[{thousands}]\d\d)*[{thousands}]\d{{3}})+"  # pairs too, as in India
    valid = texts.str.fullmatch(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", na=True)
    return texts.where(valid, "inf").str.replace(thousands, "").str.replace(mark, ".").astype(float)


def _is_text(readings: dict[str, pd.Series]) -> bool:
    return all(np.isfinite(values).sum() <= np.isinf(values).sum() for values in readings.values())


def _decimal_mark(cells: pd.Series, readings: dict[str, pd.Series], shown: set[str], usual: set[str]) -> str:
    """Where a column's cells, such as 1.234, allow both marks: the one that other cells showed, or the usual one."""
    if len(readings) == 1:
        return next(iter(readings))
    point, comma = readings["."], readings[","]
    if (unclear := cells[(point != comma) & np.isfinite(point) & np.isfinite(comma)]).empty or len(shown) == 1:
        return min(shown, default=".")
    # Beside 718, or beside 0 where the zero of 1.970 is kept, three digits are more likely thousands.
    bare = point[(point == comma) & (point > -999) & (point != -99)]
    grouped = bare.any() or (len(bare) > 0 and unclear.str.endswith("0").any())
    if grouped or not usual or not unclear.str.contains(min(usual), regex=False).all():
        advice = f"Give the decimal mark: {option('decimal', '.')} or {option('decimal', ',')}"
        refuse(unclear, f"The mark in the column {cells.name!r} may set off decimals or thousands", advice)
    return min(usual)


def _checked(values: pd.Series, cells: pd.Series, notes: list[str]) -> pd.Series:
    """Name numbers such as -999 that may be codes, refuse mixed units, and take a limit such as <1 as half of it."""
    coded = values.isin([*_CODES, *np.array(_CODES, np.float32).tolist()])
    for code in values[coded].unique():
        if not (values[~coded] / code > 0.5).any():
            shown = str(np.float32(code) if np.float32(code).item() == code else code).removesuffix(".0")
            where = f"In the column {cells.name!r}, {shown} in {named_rows(cells[values == code])}"
            notes.append(f"{where} stands out. If it means no value, give {option('missing', [shown])}.")
    if cells.dtype.kind in "biuf" or not (texts := cells.astype("string")).str.contains(f"{_CURRENCY}|[%<>≤≥]").any():
        return values
    units = texts[values.abs() > 0].str.lower().str.extract(f"({_CURRENCY}|%)")[0]
    if (units := units.fillna("") if units.eq("%").any() else units.dropna()).nunique() > 1:
        refuse(cells[units.drop_duplicates().index], f"The column {cells.name!r} mixes units", "Write all values alike")
    if len(limits := cells[texts.str.match("[<>≤≥]", na=False)]):
        notes.append(f"Read an upper limit as half of it, and a lower one as itself, in {named_rows(limits)}.")
    return values.mask(texts.str.match("[<≤]", na=False) & (values > 0), values / 2)
