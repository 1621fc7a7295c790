"""How messages name rows."""

import pandas as pd

from darts_tdg.wording import option, shortened

SHOWN = 3
_SKIPPED = 12


def rows(cells: pd.Series) -> str:
    """The first of some cells, whose index holds their row numbers.

    >>> rows(pd.Series(["n.v.", "?", "?", "?", "?"], index=[7, 9, 10, 11, 40]))
    "rows 7 ('n.v.'), 9 ('?'), 10 ('?') and 2 more"
    """
    listed = [f"{row} ({shortened(str(cell))!r})" for row, cell in cells.iloc[:SHOWN].items()]
    listed += [f"{len(cells) - SHOWN:,} more"] * (len(cells) > SHOWN)
    return f"row {listed[0]}" if len(cells) == 1 else f"rows {', '.join(listed[:-1])} and {listed[-1]}"


def skipping(cells: pd.Series) -> str:
    """The option that leaves these rows out."""
    if len(cells) > _SKIPPED:
        return f"their numbers as {option('skip_rows')}"
    return option("skip_rows", cells.index.tolist())
