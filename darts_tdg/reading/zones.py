"""Local times, and the changes of the clock."""

import datetime
import zoneinfo
from dataclasses import replace

import numpy as np
import pandas as pd

from darts_tdg.periods import on_wall_clock
from darts_tdg.reading import grid, messages
from darts_tdg.reading.layout import Layout, is_zone
from darts_tdg.reading.stamps import Stamps
from darts_tdg.wording import option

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
_IN_ORDER = 0.8  # of a series' rows


def index_times(
    stamps: Stamps, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> tuple[pd.DataFrame, Layout]:
    """For each row the `time` of the index and the `instant`, and `layout` with its zone and clock settled.

    Steps of up to an hour go on in UTC, where a change of the clock neither repeats nor skips one. Longer steps
    follow the wall clock, unless they are more regular in UTC.
    """
    written, tz = stamps.times, layout.tz
    if stamps.offsets is not None:
        tz = tz or _zone(written, stamps.offsets, stamps.zone, notes)
        utc = written - stamps.offsets
    elif tz is not None and (stamps.zone == "unix" or layout.utc):
        utc = written
    elif tz is None or _keeps_to_wall_clock(written, groups, layout):
        return pd.DataFrame({"time": written, "instant": written}), replace(layout, clock="local")
    else:
        utc = _to_utc(written, groups, values, cells, layout).dropna()  # without empty rows in the skipped hour
    wall, step = on_wall_clock(pd.DatetimeIndex(utc), tz).to_series(utc.index), grid.step(utc, groups, layout)
    in_utc = step <= _HOUR or (layout.off_grid != "mean" and grid.regularity(utc, step) > grid.regularity(wall, step))
    clock = layout.clock or ("utc" if in_utc else "local")
    return pd.DataFrame({"time": utc if clock == "utc" else wall, "instant": utc}), replace(layout, tz=tz, clock=clock)


def _keeps_to_wall_clock(times: pd.Series, groups: pd.Series, layout: Layout) -> bool:
    step = grid.step(times, groups, layout)
    return layout.clock != "utc" and step > _HOUR and grid.regularity(times, step) == len(times)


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
        if (on_wall_clock(utc, name) == utc + table["offset"].to_numpy()).all():
            notes.append(
                f"Took the time zone to be {name}, whose offsets the stamps have. {option('tz')} names another."
            )
            return name
    notes.append(f"The offsets of the stamps fit no one time zone, so months follow UTC. {option('tz')} names another.")
    return "UTC"


def _to_utc(wall: pd.Series, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout) -> pd.Series:
    earlier, later = (
        wall.dt.tz_localize(layout.tz, ambiguous=np.full(len(wall), summer), nonexistent="NaT").dt.tz_convert(None)
        for summer in (True, False)
    )
    if len(skipped := cells[earlier.isna() & values.notna().any(axis=1)]):
        raise ValueError(
            f"The clocks in {layout.tz} skipped the time in {messages.rows(skipped)}. If the times are in UTC, give "
            f"{option('utc', True)}; if they ignore summer time, leave out {option('tz')}; or else give "
            f"{messages.skipping(skipped)}."
        )
    earlier, later = earlier.where(earlier < later, later), later.where(earlier < later, earlier)
    if not (repeated := earlier < later).any():
        return earlier
    rows = pd.DataFrame({"group": groups, "wall": wall, "repeated": repeated})
    rows["kind"] = pd.util.hash_pandas_object(values, index=False)
    second = pd.concat([_second_pass(own) for _, own in rows.groupby("group") if own["repeated"].any()]).sort_index()
    if second.isna().any() and layout.duplicates is None:
        raise ValueError(
            f"The clocks showed the time in {messages.rows(cells[second.index[second.isna()]])} twice, and the rows "
            f"are not in order, so nothing says which came first. Sort them, or give {option('duplicates', 'mean')}."
        )
    return earlier.mask(second.eq(1).reindex(wall.index, fill_value=False), later)


def _second_pass(rows: pd.DataFrame) -> pd.Series:
    """For one series' rows in a repeated hour: 1 after the clocks went back, 0 before, and NaN if nothing says."""
    moves = rows["wall"].diff()[~(rows["repeated"] & rows["repeated"].shift(fill_value=False))].dropna()
    moves = moves[moves != pd.Timedelta(0)]
    rising = (moves > pd.Timedelta(0)).mean() if len(moves) else 1.0
    rows = rows if rising >= 0.5 else rows[::-1]
    own = rows[rows["repeated"]]
    kinds = own.groupby("wall")["kind"]
    differing = kinds.transform("nunique") > 1
    second = (
        (kinds.transform(lambda kind: pd.factorize(kind)[0]) > 0).where(differing, kinds.cumcount() > 0).astype(float)
    )
    if 1 - _IN_ORDER < rising < _IN_ORDER:
        return second.mask(differing)
    for _, run in own.groupby([(~rows["repeated"]).cumsum()[own.index], own["wall"].dt.year]):
        back = (run["wall"].diff() <= pd.Timedelta(0)).cumsum()
        if back.iloc[-1] == 1:
            second[run.index] = back
        elif back.iloc[-1] == 0:  # one pass: the second if the series starts with it and goes on
            second[run.index] = float(run.index[0] == rows.index[0] and len(run) < len(rows))
    return second
