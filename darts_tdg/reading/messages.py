"""How messages name rows."""

import pandas as pd

from darts_tdg.wording import option, shortened


def named_rows(cells: pd.Series) -> str:
    """The first of some cells, whose index holds their row numbers.

    >>> named_rows(pd.Series(["n.v.", "?", "?", "?", "?"], index=[7, 9, 10, 11, 40]))
    "rows 7 ('n.v.'), 9 ('?'), 10 ('?') and 2 more"
    """
    listed = [f"{row} ({shortened(str(cell))!r})" for row, cell in cells.iloc[:3].items()]
    listed += [f"{len(cells) - 3:,} more"] * (len(cells) > 3)
    return f"row {listed[0]}" if len(cells) == 1 else f"rows {', '.join(listed[:-1])} and {listed[-1]}"


def refuse(cells: pd.Series, cause: str, advice: str, skip: bool = False) -> None:
    """Raise an error that names these cells, if there are any. With `skip`, offer to leave out a few."""
    if len(cells):
        if skip and len(cells) <= 12:
            advice += f", or give {option('skip_rows', cells.index.tolist())}"
        raise ValueError(f"{cause} in {named_rows(cells)}. {advice}.")
