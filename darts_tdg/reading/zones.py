"""Local times, and the changes of the clock."""

import datetime
import zoneinfo
from dataclasses import replace

import numpy as np
import pandas as pd

from darts_tdg.reading import grid, wording
from darts_tdg.reading.layout import Layout, is_zone
from darts_tdg.reading.stamps import Stamps

_HOUR = pd.Timedelta(hours=1)
_WELL_KNOWN = (
    "CET",
    "EET",
    "Europe/London",
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Australia/Sydney",
)
_IN_ORDER = 0.9  # of a series' rows


def index_times(
    stamps: Stamps, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> tuple[pd.Series, Layout]:
    """The times that the series are indexed by, and `layout` with its zone and clock settled.

    Steps of up to an hour go on in UTC, where a change of the clock neither repeats nor skips one. Longer steps
    follow the wall clock, unless they are more regular in UTC.
    """
    written, tz = stamps.times, layout.tz
    if stamps.offsets is not None:
        tz = tz or _zone(stamps.times, stamps.offsets, stamps.zone, notes)
    if tz is None:
        return written, replace(layout, clock="local")
    if stamps.offsets is not None or stamps.zone == "unix" or layout.utc:
        utc = written if stamps.offsets is None else written - stamps.offsets
        wall = utc.dt.tz_localize("UTC").dt.tz_convert(tz).dt.tz_localize(None)
        step = grid.step(utc, groups, layout)
        in_utc = step <= _HOUR or grid.regularity(utc, step) > grid.regularity(wall, step)
        clock = layout.clock or ("utc" if in_utc else "local")
        return utc if clock == "utc" else wall, replace(layout, tz=tz, clock=clock)
    clock = layout.clock or ("utc" if grid.step(written, groups, layout) <= _HOUR else "local")
    layout = replace(layout, clock=clock)
    return _to_utc(written, groups, values, cells, layout) if clock == "utc" else written, layout


def _zone(times: pd.Series, offsets: pd.Series, named: str | None, notes: list[str]) -> str:
    """A zone whose clock shows the stamps as they are written."""
    if named and is_zone(named):
        return named
    if offsets.nunique() == 1:
        return str(datetime.timezone(offsets.iloc[0]))
    table = pd.DataFrame({"utc": times - offsets, "offset": offsets}).sort_values("utc")
    changes = table["offset"].ne(table["offset"].shift()) | table["offset"].ne(table["offset"].shift(-1))
    table = table[changes].head(1000)
    utc = pd.DatetimeIndex(table["utc"])
    for name in (*_WELL_KNOWN, *sorted(zoneinfo.available_timezones())):
        if (utc.tz_localize("UTC").tz_convert(name).tz_localize(None) == utc + table["offset"].to_numpy()).all():
            notes.append(f"Took the time zone to be {name}, whose offsets the stamps have. `tz` names another.")
            return name
    notes.append("The offsets of the stamps fit no one time zone, so months follow UTC. `tz` names another.")
    return "UTC"


def _to_utc(wall: pd.Series, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout) -> pd.Series:
    earlier, later = (
        wall.dt.tz_localize(layout.tz, ambiguous=np.full(len(wall), summer), nonexistent="NaT").dt.tz_convert(None)
        for summer in (True, False)
    )
    if len(skipped := cells[earlier.isna() & values.notna().any(axis=1)]):
        raise ValueError(
            f"The clocks in {layout.tz} skipped the time in {wording.rows(skipped)}. If the times are in UTC, give "
            f"`utc=True`; if they ignore summer time, leave out `tz`; or else give {wording.skipping(skipped)}."
        )
    earlier, later = earlier.where(earlier < later, later), later.where(earlier < later, earlier)
    if not (repeated := earlier < later).any():
        return earlier
    # Only the order of the rows says which of two equal stamps came first.
    rising = wall.groupby(groups).diff().dropna()
    rising = (rising[rising != pd.Timedelta(0)] > pd.Timedelta(0)).groupby(groups).mean()
    rising = groups[repeated].map(rising).fillna(1)
    keys = [groups[repeated], wall[repeated]]
    kinds = pd.util.hash_pandas_object(values[repeated], index=False).groupby(keys)
    nth, differing = kinds.transform(lambda own: pd.factorize(own)[0]), kinds.transform("nunique") > 1
    unsorted = differing & rising.between(1 - _IN_ORDER, _IN_ORDER, inclusive="neither")
    if unsorted.any() and layout.duplicates is None:
        raise ValueError(
            f"The clocks showed the time in {wording.rows(cells[repeated][unsorted])} twice, and the rows are not in "
            "order, so nothing says which came first. Sort them, or give `duplicates='mean'`."
        )
    second = ((nth > 0) == (rising > 0.5)).where(differing, kinds.cumcount() > 0) & ~unsorted
    return earlier.mask(second.astype(bool).reindex(wall.index, fill_value=False), later)
