"""Which series each row of a long table belongs to."""

from collections.abc import Iterable

import pandas as pd

from darts_tdg.reading.messages import refuse
from darts_tdg.reading.names import fold
from darts_tdg.wording import names

Name = tuple[str, ...]


def number_groups(frame: pd.DataFrame, times: pd.Series, notes: list[str]) -> tuple[pd.Series, list[Name]]:
    """For each row the number of its series, and the names of those in alphabetical order."""
    if frame.columns.empty:
        return pd.Series(0, index=frame.index), [()]
    labels = pd.DataFrame({name: _labels(str(name), cells, times, notes) for name, cells in frame.items()})
    groups = labels.groupby(list(labels.columns))
    return groups.ngroup(), list(groups.size().index.to_frame().itertuples(index=False, name=None))


def respelled(names: list[Name], known: Iterable[Name]) -> list[Name]:
    """`names`, each in the spelling that it is `known` by, if there is just one."""
    spellings: dict[Name, list[Name]] = {}
    for name in known:
        spellings.setdefault(tuple(map(_key, name)), []).append(name)
    usual = {key: found[0] for key, found in spellings.items() if len(found) == 1 and found[0] not in names}
    return [usual.get(tuple(map(_key, name)), name) for name in names]


def _key(label: str) -> str:
    return fold(label).rstrip(".")


def _labels(column: str, cells: pd.Series, times: pd.Series, notes: list[str]) -> pd.Series:
    refuse(pd.Series("", cells.index[cells.isna()]), f"The column {column!r} names no series", "Fill it in", skip=True)
    positions, distinct = pd.factorize(cells.convert_dtypes())
    texts = pd.Series(distinct.astype(str).str.normalize("NFC")[positions], index=cells.index)
    spellings: dict[str, list[str]] = {}
    for text in texts.value_counts().sort_index().sort_values(ascending=False, kind="stable").index:
        spellings.setdefault(_key(text), []).append(text)
    usual: dict[str, str] = {}
    for alike in (alike for alike in spellings.values() if len(alike) > 1):
        rows = pd.DataFrame({"text": texts, "time": times})[texts.isin(alike)]
        # Spellings that share most of their times are different series, as identifiers can be.
        rare = rows[rows["text"] != alike[0]]
        if rare["time"].isin(rows["time"][rows["text"] == alike[0]]).mean() < 0.5 or len(rare) < 0.01 * len(rows):
            usual |= dict.fromkeys(alike[1:], alike[0])
            notes.append(f"In the column {column!r}, read {names(alike[1:])} as {alike[0]!r}.")
    return texts.replace(usual) if usual else texts
