"""Which rows of a table hold data."""

from dataclasses import replace

import pandas as pd

from darts_tdg.reading import messages
from darts_tdg.reading.cells import Cells
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.names import fold
from darts_tdg.reading.stamps import Stamps, read_stamps
from darts_tdg.wording import option

MAX_REMARKS = 20  # rows of units, totals or remarks, below the header and at the end


def dated_rows(cells: Cells, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, pd.Series, Stamps]:
    """The rows that hold data, their times as written, and as read."""
    frame, written = cells.frame, _written(cells.frame, layout)
    stamps = read_stamps(written, layout, notes)
    dated = stamps.times.notna()
    if len(spare := cells.spare[cells.spare.index.isin(frame.index[dated])]):
        raise ValueError(
            f"There are more cells than column names in {messages.rows(spare)}. Look there for a {cells.separator!r} "
            f"in a value that has no quotes, or give {messages.skipping(spare)}."
        )
    if dated.all():
        return frame, written, stamps
    texts = written[~dated].astype("string").fillna("")
    at_edge = dated.cumsum().eq(0) | dated[::-1].cumsum().eq(0)
    remark = ~texts.str.contains(r"\d") | frame[~dated].drop(columns=list(layout.time)).isna().all(axis=1)
    remark |= texts.index.isin(cells.spare.index) & ~texts.str.match(r"\d")
    harmless = remark & at_edge[~dated] & (at_edge.sum() <= MAX_REMARKS) & dated.any()
    header = [fold(name) for name in frame.columns]  # it recurs in files that were laid end to end
    for row in texts.index[texts.str.casefold().str.startswith(layout.time[0].casefold()) & ~harmless][:1000]:
        harmless[row] = frame.loc[row].astype("string").fillna("").map(fold).tolist() == header
    if len(bad := texts[~harmless]):
        order = f" in the order {stamps.date_order!r} of the others" if stamps.date_order else ""
        raise ValueError(
            f"The column {layout.time[0]!r} holds no date{order} in {messages.rows(bad)}. Give its pattern, as in "
            f"{option('time_format', '%d.%m.%Y %H:%M')}, or give {messages.skipping(bad)}."
        )
    notes.append(f"Left out {messages.rows(texts)}, without a date.")
    offsets = None if stamps.offsets is None else stamps.offsets[dated]
    return frame[dated], written[dated], replace(stamps, times=stamps.times[dated], offsets=offsets)


def _written(frame: pd.DataFrame, layout: Layout) -> pd.Series:
    """The time columns as one. A bare number after a date is its hour."""
    if len(layout.time) == 1:
        return frame[layout.time[0]]
    first, *rest = (frame[name].astype("string") for name in layout.time)
    if len(rest) == 1 and layout.time_format is None and not first.str.fullmatch(r"\d{4}").any():
        rest = [rest[0].str.replace(r"^(\d\d?)$", r"\1:00", regex=True)]
    return first.str.cat(rest, sep=" ")
