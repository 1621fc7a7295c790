"""Finding the header, and columns by their names, however those are typed."""

import unicodedata
from collections import Counter

import pandas as pd

from darts_tdg.reading.layout import Layout
from darts_tdg.wording import names, option

HEAD_ROWS = 200  # the header must be among them


def fold(text: object) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().split())


def find_header(rows: pd.DataFrame, layout: Layout) -> tuple[list[str], int]:
    """The names of the columns, and the position of the first row below them."""
    head = [[str(cell).strip() for cell in row] for row in rows.head(HEAD_ROWS).to_numpy()]
    if not any(map(any, head)):
        raise ValueError("The file is empty.")
    wanted = set(map(fold, layout.columns))
    fits = [(len(wanted.intersection(map(fold, row))), sum(map(bool, row))) for row in head]
    if layout.header and max(fits)[0] < len(set(map(fold, layout.required))):
        return list(layout.header[: rows.shape[1]]), 0
    last = fits.index(max(fits))
    header, lone = head[last], fits[last] == (1, 1)
    for at in range(max(last - 2, 0), min(last + 3, len(head))):  # pandas writes one row for each level of names
        absent = wanted - set(map(fold, header))
        if absent.intersection(map(fold, head[at])) or (lone and at < last):
            header = [new if fold(new) in absent else old or new for old, new in zip(header, head[at], strict=True)]
            last = max(last, at)
    times = [at for at, name in enumerate(header) if fold(name) in map(fold, layout.time)] or range(len(header))[:2]
    shapes = rows.iloc[last : last + 2, times].map(fold).replace({"[a-z]+": "a", r"\d\d?": "0"}, regex=True)
    if any("0" in column.iloc[0] and column.duplicated().any() for _, column in shapes.items()):  # spelled as a date
        example = option("header", ["date", "value"])
        raise ValueError(f"Row {last + 1} holds data, not a header. Name all the columns, as in {example}.")
    return header[: max((at for at, name in enumerate(header) if name), default=0) + 1], last + 1


def positions(header: list[str], layout: Layout) -> dict[str, int]:
    """Where the columns are that `layout` names and, if it names no target, all others that have a name."""
    exact, folded = (pd.RangeIndex(len(header)).groupby(pd.Index(header).map(key)) for key in (str.strip, fold))

    def position(name: str) -> int:
        if not (found := list(exact.get(name, folded.get(fold(name), [])))):
            hint = f" For several, give the {option('separator')} or the {option('encoding')}." * (len(header) == 1)
            hint += f" If letters are wrong there, give the {option('encoding')}." * (not "".join(header).isascii())
            raise ValueError(f"There is no column {name!r}. The table has {names(header)}.{hint}")
        if len(found) > 1 and name:
            raise ValueError(f"The columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. Rename one.")
        return found[0]

    present = [name for name in layout.columns if name in layout.required or fold(name) in folded]
    named = {name: position(name) for name in present}
    taken = Counter(named[name] for name in present)
    if twice := [name for name, at in named.items() if taken[at] > 1]:
        raise ValueError(f"{names(twice)} name the same column twice, but it can have only one role.")
    rest = [] if layout.target else [name.strip() for at, name in enumerate(header) if at not in taken]
    return named | {name: position(name) for name in rest if name}
