"""From a file or a DataFrame to the cells of its table, by column name and row number."""

import csv
import io
import os
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import clevercsv
import pandas as pd
from bs4 import UnicodeDammit
from pandas.io.common import get_handle

from darts_tdg.files import PARQUET_ENDINGS, is_workbook
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.messages import refuse
from darts_tdg.reading.names import HEAD_ROWS, find_header, fold, positions
from darts_tdg.wording import names, option

Source: TypeAlias = str | os.PathLike | pd.DataFrame

_VERBATIM: dict[str, Any] = {"header": None, "na_filter": False, "dtype": object}


@dataclass(frozen=True)
class Cells:
    """The columns that are read, the `others`, and the `spare` ones beyond the header.

    Each index holds row numbers: a spreadsheet's for a text file or a workbook, else positions from 0.
    """

    frame: pd.DataFrame
    others: pd.DataFrame
    spare: pd.DataFrame
    time: tuple[str, ...]
    separator: str | None


def read_cells(source: Source, layout: Layout, notes: list[str]) -> Cells:
    """The cells of a file or a DataFrame, in the columns that `layout` names."""
    rows, separator = (source, None) if isinstance(source, pd.DataFrame) else _read_file(source, layout, notes)
    if not layout.time and not isinstance(rows.index, pd.DatetimeIndex | pd.PeriodIndex):
        raise ValueError(f"Name the column of times with {option('time')}.")
    layout = replace(layout, time=layout.time or (str(rows.index.name or ""),))
    if separator is None:
        wanted = set(map(fold, layout.columns)) - set(map(fold, rows.columns))  # these may be levels of the index
        levels = rows.index.to_frame(index=False).rename(columns=lambda name: name or "")
        rows = pd.concat([levels.loc[:, levels.columns.map(fold).isin(wanted)], rows.reset_index(drop=True)], axis=1)
        header = list(map(str, rows.columns))
    else:
        header, first = find_header(rows, layout)
        rows = rows.set_axis(rows.index + 1).iloc[first:]
    found = positions(header, layout)
    if unknown := [row for row in layout.skip_rows if row not in rows.index]:
        raise ValueError(f"{option('skip_rows')} names row {unknown[0]}, which is not a row of the table.")
    rows = rows.drop(index=list(layout.skip_rows)).set_axis(range(rows.shape[1]), axis=1)
    if (
        frame := pd.DataFrame({name: tidied(rows[at]) for name, at in found.items()}, copy=False).dropna(how="all")
    ).empty:
        raise ValueError("The table has no rows below its header.")
    others = rows.iloc[:, : len(header)].drop(columns=list(found.values()))
    return Cells(frame, others, rows.iloc[:, len(header) :].apply(tidied), layout.time, separator)


def tidied(column: pd.Series) -> pd.Series:
    """Text without the space around it, and missing where that leaves nothing. Numbers and times keep their type."""
    if column.dtype.kind in "biufM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("string").str.strip().replace("", None)
    typed = Real | Decimal | pd.Timestamp
    return column.astype(object).map(lambda x: x if isinstance(x, typed) else str(x).strip() or None, "ignore")


def _read_file(name: str | os.PathLike, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, str | None]:
    """The rows and their separator, which is empty for a workbook and None for Parquet."""
    if not (path := Path(name).expanduser()).is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        if path.suffix.lower() in PARQUET_ENDINGS:
            return pd.read_parquet(path), None
        return (_read_sheet(path, layout), "") if is_workbook(path) else _read_text(path, layout, notes)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not {error.encoding} text. Give its {option('encoding')}.") from error
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).partition("C error: ")[2].strip() or error
        raise ValueError(f"{path} is not one table: {cause}. Look there for a stray separator or quote.") from error
    except Exception as error:  # every kind of archive and workbook has errors of its own
        if type(error) is ValueError:
            raise
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error


def _read_sheet(path: Path, layout: Layout) -> pd.DataFrame:
    """The only sheet that has cells, or else the one that `layout` names, or else the only one with its columns."""
    sheets = pd.read_excel(path, sheet_name=None, engine="calamine", **_VERBATIM)
    found = [name for name, sheet in sheets.items() if not sheet.empty] or list(sheets)[:1]
    wanted = set(map(fold, layout.required))
    fitting = (name for name in found if wanted <= set(map(fold, sheets[name][:HEAD_ROWS].to_numpy().flat)))
    named = (name for name in found if fold(name) == fold(layout.sheet))
    if len(found) > 1 and len(found := list(named if layout.sheet else fitting)) != 1:
        raise ValueError(f"{path} has the sheets {names(sheets)}. Name one with {option('sheet')}.")
    return sheets[found[0]]


def _read_text(path: Path, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """The rows, and the separator between their cells."""
    with get_handle(path, "rb", compression="infer", is_text=False) as file:
        data = file.handle.read() or b"\n"
    encoding = layout.encoding or UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).original_encoding or "utf-8"
    if not layout.encoding and not encoding.startswith("utf"):
        notes.append(f"Read the file as {encoding} text. {option('encoding')} names another.")
    text = io.TextIOWrapper(io.BytesIO(data), encoding)
    sample = "\n".join(line[:1000].rstrip("\n").replace("\0", "") for line in islice(text, HEAD_ROWS))[:20_000]
    dialect = clevercsv.Detector().detect(sample, delimiters=[",", ";", "\t", "|"])
    separator = layout.separator or (dialect and dialect.delimiter) or ","
    text.seek(0)
    width = max(map(len, csv.reader(text, delimiter=separator, skipinitialspace=True)), default=0) or 1
    options = _VERBATIM | {"dtype": str, "skip_blank_lines": False, "skipinitialspace": True}
    rows = pd.read_csv(io.BytesIO(data), names=range(width), sep=separator, encoding=encoding, **options)
    for _, cells in rows.items():  # two lone quotes, such as ditto marks, make one cell of all rows between them
        ending = cells[cells.str.endswith(separator)].rename(lambda row: row + 1)
        refuse(ending[ending.str.contains(r"[\r\n]")], "There is a lone quote", "Remove it, as it joins the next rows")
    return rows.mask(rows.isin(["-   ", " -   "]), "0"), separator  # zero, as Excel's "Comma Style" pads it
