"""How messages name rows and count things."""

import pandas as pd

SHOWN = 3
_SKIPPED = 12
_LONGEST = 40


def rows(cells: pd.Series) -> str:
    """The first of some cells, whose index holds their row numbers.

    >>> rows(pd.Series(["n.v.", "?", "?", "?", "?"], index=[7, 9, 10, 11, 40]))
    "rows 7 ('n.v.'), 9 ('?'), 10 ('?') and 2 more"
    """
    listed = [f"{row} ({_short(str(cell))!r})" for row, cell in cells.iloc[:SHOWN].items()]
    listed += [f"{len(cells) - SHOWN:,} more"] * (len(cells) > SHOWN)
    return f"row {listed[0]}" if len(cells) == 1 else f"rows {', '.join(listed[:-1])} and {listed[-1]}"


def skipping(cells: pd.Series) -> str:
    """The option that leaves these rows out."""
    return f"`skip_rows={cells.index.tolist()}`" if len(cells) <= _SKIPPED else "their numbers as `skip_rows`"


def names(items: list[str], limit: int = 12) -> str:
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(repr(_short(item)) for item in items[:limit]) + more


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
