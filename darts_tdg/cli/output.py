"""Writing a table of forecasts."""

import re
from pathlib import Path
from typing import IO, Any

import pandas as pd

from darts_tdg.files import PARQUET_ENDINGS, replacing

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FORMULA = re.compile(r"\s*[=+\-@\t\r\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH COMMERCIAL AT}]")


def write(frame: pd.DataFrame, path: Path) -> None:
    """In the format that the file's name promises."""
    suffix = path.suffix.lower()
    names = {"archive_name": path.stem} if suffix == ".zip" else {}
    with replacing(path) as file:
        if suffix in PARQUET_ENDINGS:
            frame.to_parquet(file, index=False)
        else:
            write_csv(frame, file, {"method": _COMPRESSIONS.get(suffix), **names})


def write_csv(frame: pd.DataFrame, file: IO[Any], compression: Any = None) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> import sys
    >>> write_csv(pd.DataFrame({"shop": ["=1+1", "North"], "-x": [-1.5, 2.0]}), sys.stdout)
    shop,'-x
    '=1+1,-1.5
    North,2
    """
    texts = {name: column.map(_as_text) for name, column in frame.items() if pd.api.types.is_string_dtype(column)}
    safe = frame.assign(**texts).rename(columns=_as_text)
    safe.to_csv(file, index=False, float_format="%.10g", lineterminator="\n", compression=compression)


def _as_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
