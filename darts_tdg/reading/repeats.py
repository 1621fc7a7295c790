"""One row for each series and step."""

import pandas as pd

from darts_tdg.reading.cells import tidied
from darts_tdg.reading.layout import AGGREGATES, Layout
from darts_tdg.reading.messages import refuse
from darts_tdg.wording import count, option


def one_row_a_step(
    values: pd.DataFrame, keys: pd.DataFrame, others: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> pd.DataFrame:
    """`values`, sorted and indexed by the `group` and `position` in `keys`. Messages quote `cells`."""
    keys = keys if layout.off_grid in AGGREGATES else keys.drop(columns="instant")
    if (repeated := keys.duplicated(keep=False)).any() and layout.duplicates != "sum":  # two equal sales are both real
        rest = others.loc[keys.index[repeated]].apply(tidied).astype("string")
        if values[list(layout.target)].eq(1).all(axis=None):  # the rows are there to be counted, so each is its own
            rest = rest.index.to_frame()
        copies = pd.concat([keys[repeated], values[repeated], rest], axis=1, ignore_index=True)
        copies = copies.duplicated(keep="last" if layout.duplicates == "last" else "first")
        if layout.duplicates is None:
            _check_rows(values[repeated], rest, keys[repeated][~copies], cells, layout)
        if copies.any():
            notes.append(f"Dropped {count(copies.sum(), 'exact duplicate row')}.")
        values, keys = values.drop(index=copies.index[copies]), keys.drop(index=copies.index[copies])
    values = values.set_axis(pd.MultiIndex.from_frame(keys))
    if repeated.any() and (merged := values.index.duplicated().sum()):
        how = f"keeping the {layout.duplicates}" if layout.duplicates else "which filled its empty cells"
        notes.append(f"Merged {count(merged, 'row')} into another with the same time, {how}.")
        values = _aggregated(values, list(keys), layout.duplicates or "first", layout)
    if layout.off_grid in AGGREGATES:
        return _aggregated(values, ["group", "position"], layout.off_grid, layout)
    return values.sort_index()


def _aggregated(values: pd.DataFrame, levels: list[str], rule: str, layout: Layout) -> pd.DataFrame:
    steps = values.groupby(level=levels)
    if rule != "sum":
        return steps.agg(rule)
    summed = list(layout.target if layout.average_covariates else values)
    return steps.mean().assign(**steps[summed].sum(min_count=1))


def _check_rows(values: pd.DataFrame, rest: pd.DataFrame, keys: pd.DataFrame, cells: pd.Series, layout: Layout) -> None:
    """Rows with one time may only fill each other's empty cells. The `rest` of the columns tells equal orders apart."""
    steps, others = (frame.loc[keys.index].groupby([keys[name] for name in keys]) for frame in (values, rest))
    clashing = (steps[list(layout.target)].transform("count") > 1).any(axis=1)
    clashing &= (others.transform("nunique") > 1).any(axis=1)
    clashing |= (steps.transform("nunique") > 1).any(axis=1)
    rows = cells[keys[clashing].sort_values(["position", "group"], kind="stable").index]
    advice = "" if layout.tz else f"If the clocks went back then, give the zone, like {option('tz', 'Europe/Berlin')}. "
    if len(rows) > len(cells) / 2:
        advice = f"If the table holds several series, name the column that tells them apart with {option('group')}. "
    advice += f"For orders or events, give {option('duplicates', 'sum')}; for corrections, 'first', 'last' or 'mean'"
    refuse(rows, "The same time has different values, in this or another column,", advice)
