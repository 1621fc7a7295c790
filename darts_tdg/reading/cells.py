"""From a file or a DataFrame to the cells of its table, by column name and row number."""

import csv
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import clevercsv
import pandas as pd
import pyarrow

from darts_tdg.reading import wording
from darts_tdg.reading.layout import Layout

Source: TypeAlias = str | os.PathLike | pd.DataFrame

HEAD_LINES = 200  # the header must be among them
_SEPARATORS = [",", ";", "\t", "|"]
_DIALECT_SAMPLE = 50_000  # characters
_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, pyarrow.ArrowException, OSError)


@dataclass(frozen=True)
class Cells:
    """`frame` has the row numbers as its index: a spreadsheet's for a text file, else positions from 0."""

    frame: pd.DataFrame
    separator: str | None = None


def read_cells(source: Source, layout: Layout) -> Cells:
    """The columns that `layout` names, under those names, and all others too if it names no target."""
    if isinstance(source, pd.DataFrame):
        cells = _of_frame(source, layout)
    elif not isinstance(source, str | os.PathLike):
        raise TypeError(f"Expected the path of a file, or a DataFrame, received {type(source).__name__}.")
    else:
        cells = _of_file(Path(source).expanduser(), layout)
    frame = cells.frame
    if unknown := sorted(set(layout.skip_rows).difference(frame.index)) if layout.skip_rows else []:
        raise ValueError(f"`skip_rows` names row {unknown[0]}, which is not a row of the table.")
    frame = _named(frame.drop(index=list(layout.skip_rows)), layout)
    frame = frame.apply(_tidied) if len(frame) else frame
    frame = frame.dropna(how="all")
    if frame.empty:
        raise ValueError("The table has no rows below its header.")
    return Cells(frame, cells.separator)


def fold(text: str) -> str:
    """What is left of a name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _of_frame(frame: pd.DataFrame, layout: Layout) -> Cells:
    columns = [str(name) for name in frame.columns]
    levels = {
        str(name or ""): frame.index.get_level_values(level)
        for level, name in enumerate(frame.index.names)
        if name not in columns and (str(name or "") in layout.columns or (name and fold(str(name)) in _folded(layout)))
    }
    frame = frame.set_axis(columns, axis=1).reset_index(drop=True)
    return Cells(pd.concat([pd.DataFrame(levels, index=frame.index), frame], axis=1))


def _of_file(path: Path, layout: Layout) -> Cells:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _of_frame(pd.read_parquet(path), layout)
        return _of_text(path, layout)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {layout.encoding} text. Save it as CSV in UTF-8, or name its encoding: Excel on Windows "
            "often writes `encoding='cp1252'` or `encoding='utf-16'`."
        ) from error
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty.") from None
    except pd.errors.ParserError as error:
        cause = str(error).partition("C error: ")[2].strip() or error
        raise ValueError(f"{path} is not one table: {cause}. Look there for a stray separator or quote.") from error
    except _DAMAGED as error:
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error


def _of_text(path: Path, layout: Layout) -> Cells:
    def read(**options: Any) -> pd.DataFrame:
        verbatim: dict[str, Any] = {"header": None, "dtype": str, "na_filter": False, "skip_blank_lines": False}
        return pd.read_csv(path, encoding=layout.encoding, **verbatim, **options)

    lines = read(sep="\x1f", quoting=csv.QUOTE_NONE, names=[0], nrows=HEAD_LINES)[0].tolist()
    if not any(map(str.strip, lines)):
        raise pd.errors.EmptyDataError
    separator = layout.separator or _separator(lines)
    head = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    wanted = _folded(layout)
    fits = [(len(wanted.intersection(map(fold, row))), sum(map(bool, row))) for row in head]
    above = fits.index(max(fits)) if max(fits)[0] else [len(row) for row in head].index(max(map(len, head)))
    header = head[above]
    _positions(header, layout)  # a wrong name is the likelier cause of whatever else would fail
    width = max(map(len, head)) + 1
    frame = read(sep=separator, skipinitialspace=True, names=range(width)).iloc[above + 1 :]
    frame.index += 1
    named = max(position for position, name in enumerate(header) if name.strip() or not position) + 1
    spare = frame.iloc[:, named:].apply(_tidied).stack().dropna().droplevel(1) if len(frame) else pd.Series()
    if len(spare := spare[~spare.index.duplicated() & ~spare.index.isin(layout.skip_rows)]):
        raise ValueError(
            f"There are more cells than column names in {wording.rows(spare)}. Look there for a {separator!r} in a "
            f"value that has no quotes, or give {wording.skipping(spare)}."
        )
    return Cells(frame.iloc[:, :named].set_axis(header[:named], axis=1), separator)


def _separator(lines: list[str]) -> str:
    dialect = clevercsv.Detector().detect("\n".join(lines)[:_DIALECT_SAMPLE], delimiters=_SEPARATORS)
    if dialect is None:
        raise ValueError("Cannot tell what separates the columns. Give it, as in `separator=';'`.")
    return dialect.delimiter or ","


def _folded(layout: Layout) -> set[str]:
    return set(map(fold, layout.columns))


def _named(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    header = list(frame.columns)
    positions = _positions(header, layout)
    if not layout.target:
        rest = [name.strip() for at, name in enumerate(header) if name.strip() and at not in positions.values()]
        positions |= {name: _position(name, header) for name in rest}
    return frame.iloc[:, list(positions.values())].set_axis(list(positions), axis=1)


def _positions(header: list[str], layout: Layout) -> dict[str, int]:
    positions = {name: _position(name, header) for name in layout.columns}
    if twice := [name for name, at in positions.items() if list(positions.values()).count(at) > 1]:
        raise ValueError(f"{wording.names(twice)} are the same column, which can have only one role.")
    return positions


def _position(name: str, header: list[str]) -> int:
    found = [at for at, column in enumerate(header) if column.strip() == name]
    found = found or [at for at, column in enumerate(header) if fold(column) == fold(name)]
    if not found:
        hint = " If that is several columns, give their `separator`." if len(header) == 1 else ""
        raise ValueError(f"There is no column {name!r}. The table has {wording.names(header)}.{hint}")
    if len(found) > 1 and name:
        raise ValueError(f"The columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. Rename one.")
    return found[0]


def _tidied(column: pd.Series) -> pd.Series:
    """Text without the space around it, and missing where that leaves nothing. Other types stay."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if not pd.api.types.is_string_dtype(column.dtype):
        return column
    text = column.astype("string").str.strip()
    return text.mask(text == "")
