"""Finding the table in a text file."""

import csv
import re
from pathlib import Path
from typing import Any

import clevercsv
import pandas as pd

from darts_tdg.reading import messages
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.names import fold, positions
from darts_tdg.wording import option

HEAD_LINES = 200  # the header must be among them
_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_LINE, _SAMPLE = 1000, 20_000  # characters
_MAX_COLUMNS = 100_000


def read_text(path: Path, layout: Layout) -> tuple[pd.DataFrame, pd.Series, str]:
    """The rows below the header, by their number; the first cell that each has beyond the header; and the separator."""
    lines = _read(path, layout, 1, sep="\x1f", quoting=csv.QUOTE_NONE, nrows=HEAD_LINES)[0].tolist()
    if not any(map(str.strip, lines)):
        raise pd.errors.EmptyDataError
    separator = layout.separator or _separator(lines)
    head = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    wanted, widths = set(map(fold, layout.columns)), [len(row) for row in head]
    fits = [(len(wanted.intersection(map(fold, row))), sum(map(bool, row))) for row in head]
    above = fits.index(max(fits)) if max(fits)[0] else widths.index(max(widths))
    header = head[above]
    positions(header, layout)  # a wrong name is the likelier cause of whatever else would fail
    frame = _read(path, layout, max(widths), sep=separator, skipinitialspace=True).iloc[above + 1 :]
    frame.index += 1
    _check_quotes(frame, separator)
    named = max(position for position, name in enumerate(header) if name.strip() or not position) + 1
    spare = pd.concat(
        [pd.Series(dtype=str), *(cells[cells.str.strip() != ""] for _, cells in frame.iloc[:, named:].items())]
    )
    return (
        frame.iloc[:, :named].set_axis(header[:named], axis=1),
        spare[~spare.index.duplicated()].sort_index(),
        separator,
    )


def _read(path: Path, layout: Layout, width: int, **options: Any) -> pd.DataFrame:
    """Every cell as it is written, in as many columns as the longest row has."""
    verbatim: dict[str, Any] = {"header": None, "dtype": str, "na_filter": False, "skip_blank_lines": False}
    try:
        return pd.read_csv(path, encoding=layout.encoding, names=range(width), **verbatim, **options)
    except pd.errors.ParserError as error:
        if (longer := re.search(r"saw (\d+)", str(error))) is None or int(longer[1]) > _MAX_COLUMNS:
            raise
        return _read(path, layout, int(longer[1]), **options)


def _separator(lines: list[str]) -> str:
    sample = "\n".join(line[:_SAMPLE_LINE] for line in lines)[:_SAMPLE]
    if (dialect := clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)) is None:
        raise ValueError(f"Cannot tell what separates the columns. Give it, as in {option('separator', ';')}.")
    return dialect.delimiter or ","


def _check_quotes(frame: pd.DataFrame, separator: str) -> None:
    """Two lone quotes, such as ditto marks, make one cell of all the rows between them."""
    cells = pd.concat([column for _, column in frame.items()])
    ending = cells[cells.str.endswith(separator)]
    if len(swallowing := ending[ending.str.contains(r"[\r\n]")].sort_index()):
        raise ValueError(f"A lone quote in {messages.rows(swallowing)} joins the next rows into one cell. Remove it.")
