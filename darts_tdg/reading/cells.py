"""From a file or a DataFrame to the cells of its table, by column name and row number."""

import csv
import lzma
import os
import tarfile
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from numbers import Number
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow

from darts_tdg.files import PARQUET_ENDINGS, WORKBOOK_ENDINGS
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.names import fold, positions
from darts_tdg.reading.text import HEAD_LINES, read_text
from darts_tdg.wording import option

Source: TypeAlias = str | os.PathLike | pd.DataFrame

_DAMAGED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError, pyarrow.ArrowException, OSError)
_OTHERS_KEPT = 20


@dataclass(frozen=True)
class Cells:
    """Every index holds row numbers: a spreadsheet's for a text file, else positions from 0.

    Attributes
    ----------
    frame
        The columns that are read, under the names that they were asked for by.
    time
        The columns that hold the times.
    others
        The first cells of some other columns.
    spare
        For each row that is longer than the header, its first cell too many.
    """

    frame: pd.DataFrame
    time: tuple[str, ...]
    separator: str | None = None
    spare: pd.Series = field(default_factory=pd.Series)
    others: pd.DataFrame = field(default_factory=pd.DataFrame)


def read_cells(source: Source, layout: Layout) -> Cells:
    if isinstance(source, pd.DataFrame):
        cells = _of_frame(source, layout)
    elif isinstance(source, str | os.PathLike):
        cells = _of_file(Path(source).expanduser(), layout)
    else:
        raise TypeError(f"Expected the path of a file, or a DataFrame, received {type(source).__name__}.")
    if unknown := [row for row in layout.skip_rows if row not in cells.frame.index]:
        raise ValueError(f"{option('skip_rows')} names row {unknown[0]}, which is not a row of the table.")
    whole = cells.frame.drop(index=list(layout.skip_rows))
    found = positions(list(whole.columns), replace(layout, time=cells.time))
    frame = pd.DataFrame({name: _tidied(whole.iloc[:, at]) for name, at in found.items()}).dropna(how="all")
    if frame.empty:
        raise ValueError("The table has no rows below its header.")
    rest = sorted(set(range(whole.shape[1])) - set(found.values()))[:_OTHERS_KEPT]
    return replace(cells, frame=frame, others=pd.DataFrame({at: _tidied(whole.iloc[:HEAD_LINES, at]) for at in rest}))


def _of_frame(frame: pd.DataFrame, layout: Layout) -> Cells:
    dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    time = layout.time or ((str(frame.index.name or ""),) if dated else _no_time())
    columns = [str(name) for name in frame.columns]
    wanted = set(map(fold, [*time, *layout.columns])) - set(map(fold, columns))
    names = [str(name or "") for name in frame.index.names]
    levels = {name: frame.index.get_level_values(level) for level, name in enumerate(names) if fold(name) in wanted}
    frame = frame.set_axis(columns, axis=1).reset_index(drop=True)
    return Cells(pd.concat([pd.DataFrame(levels, index=frame.index), frame], axis=1), time)


def _no_time() -> tuple[str, ...]:
    raise ValueError(f"Name the column of times with {option('time')}.")


def _of_file(path: Path, layout: Layout) -> Cells:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    if path.suffix.lower() in WORKBOOK_ENDINGS:
        raise ValueError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        if path.suffix.lower() in PARQUET_ENDINGS:
            return _of_frame(pd.read_parquet(path), layout)
        time = layout.time or _no_time()
        frame, spare, separator = read_text(path, layout)
        return Cells(frame, time, separator, spare)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {layout.encoding} text. Save it as CSV in UTF-8, or name its encoding: Excel on Windows "
            f"often writes {option('encoding', 'cp1252')} or {option('encoding', 'utf-16')}."
        ) from error
    except pd.errors.EmptyDataError:
        raise ValueError(f"{path} is empty.") from None
    except (pd.errors.ParserError, csv.Error) as error:
        cause = str(error).partition("C error: ")[2].strip() or error
        raise ValueError(f"{path} is not one table: {cause}. Look there for a stray separator or quote.") from error
    except _DAMAGED as error:
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error


def _tidied(column: pd.Series) -> pd.Series:
    """Text without the space around it, and missing where that leaves nothing. Numbers and times keep their type."""
    if column.dtype.kind in "biufM" or isinstance(column.dtype, pd.PeriodDtype):
        return column
    if isinstance(column.dtype, pd.StringDtype) or pd.api.types.infer_dtype(column) == "string":
        text = column.astype("string").str.strip()
        return text.mask(text == "")
    return column.astype(object).map(_tidied_cell, na_action="ignore")


def _tidied_cell(cell: Any) -> Any:
    typed = isinstance(cell, Number | np.bool_ | pd.Timestamp) and not isinstance(cell, complex)
    return cell if typed else str(cell).strip() or None
