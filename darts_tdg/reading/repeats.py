"""One row for each series and step."""

import pandas as pd

from darts_tdg import wording
from darts_tdg.reading import messages
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option


def one_row_a_step(
    values: pd.DataFrame, keys: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> pd.DataFrame:
    """`values`, sorted and indexed by the `group` and `position` in `keys`. Messages quote `cells`."""
    if layout.off_grid != "mean":
        return _merged(values, keys[["group", "position"]], cells, layout, notes)
    return _merged(values, keys[["group", "position", "instant"]], cells, layout, notes).groupby(level=[0, 1]).mean()


def _merged(
    values: pd.DataFrame, keys: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> pd.DataFrame:
    indexed, levels = values.set_axis(pd.MultiIndex.from_frame(keys)), list(range(keys.shape[1]))
    if not (repeated := indexed.index.duplicated(keep=False)).any():
        return indexed.sort_index()
    rows, extra, rule = indexed[repeated], int(indexed.index.duplicated().sum()), layout.duplicates
    if rule == "sum":  # two equal sales on one day are both real
        notes.append(f"Added {wording.count(extra, 'row')} to an earlier one with the same time.")
        return pd.concat([indexed[~repeated], rows.groupby(level=levels).sum(min_count=1)]).sort_index()
    exact = pd.concat([keys[repeated], values[repeated]], axis=1, ignore_index=True)
    exact = exact.duplicated(keep="last" if rule == "last" else "first").to_numpy()
    if exact.any():
        notes.append(f"Dropped {wording.count(exact.sum(), 'exact duplicate row')}.")
    steps = rows[~exact].groupby(level=levels)
    if rule is None and (conflicts := (steps.transform("nunique") > 1).any(axis=1).to_numpy()).any():
        at_odds = keys[repeated][~exact][conflicts].sort_values(
            ["position", *keys.columns.drop("position")], kind="stable"
        )
        raise ValueError(_conflict(cells[at_odds.index], len(values), layout))
    if merged := extra - exact.sum():
        how = "which filled its empty cells" if rule is None else f"keeping the {rule}"
        notes.append(f"Merged {wording.count(merged, 'row')} into another with the same time, {how}.")
    return pd.concat([indexed[~repeated], steps.agg(rule or "first")]).sort_index()


def _conflict(cells: pd.Series, total: int, layout: Layout) -> str:
    if len(cells) > total / 2:
        cause = f"If the table holds several series, name the column that tells them apart with {option('group')}. "
    elif layout.tz is None:
        cause = f"If the clocks went back then, give the time zone, as in {option('tz', 'Europe/Berlin')}. "
    else:
        cause = ""
    return (
        f"The same time has different values in {messages.rows(cells)}. {cause}To keep one value, give "
        f"{option('duplicates', 'last')}, or 'first', 'mean' or 'sum'."
    )
