"""Finding columns by their names, however those are typed."""

import unicodedata

from darts_tdg import wording
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option


def fold(text: str) -> str:
    """What is left of a name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def positions(header: list[str], layout: Layout) -> dict[str, int]:
    """Where the columns are that `layout` names and, if it names no target, all others that have a name."""
    exact: dict[str, list[int]] = {}
    folded: dict[str, list[int]] = {}
    for at, name in enumerate(header):
        exact.setdefault(name.strip(), []).append(at)
        folded.setdefault(fold(name), []).append(at)

    def position(name: str) -> int:
        if not (found := exact.get(name) or folded.get(fold(name))):
            hint = f" If that is several columns, give their {option('separator')}." if len(header) == 1 else ""
            raise ValueError(f"There is no column {name!r}. The table has {wording.names(header)}.{hint}")
        if len(found) > 1 and name:
            raise ValueError(f"The columns {found[0] + 1} and {found[1] + 1} are both called {name!r}. Rename one.")
        return found[0]

    named = {name: position(name) for name in layout.columns}
    if len(taken := set(named.values())) < len(named):
        twice = [name for name, at in named.items() if list(named.values()).count(at) > 1]
        raise ValueError(f"{wording.names(twice)} are the same column, which can have only one role.")
    rest = [] if layout.target else [name.strip() for at, name in enumerate(header) if at not in taken]
    return named | {name: position(name) for name in rest if name}
