"""Local times, and the changes of the clock."""

import datetime
import zoneinfo
from dataclasses import replace

import pandas as pd

from darts_tdg.periods import on_wall_clock
from darts_tdg.reading import grid
from darts_tdg.reading.layout import AGGREGATES, Layout, is_zone
from darts_tdg.reading.messages import refuse
from darts_tdg.reading.stamps import Stamps
from darts_tdg.wording import option

_HOUR = pd.Timedelta(hours=1)
_AMERICAN = [f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")]
_WELL_KNOWN = ["CET", "EET", "Europe/London", *_AMERICAN, "Australia/Sydney"]


def index_times(
    stamps: Stamps, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout, notes: list[str]
) -> tuple[pd.DataFrame, Layout]:
    """For each row the `time` of the index and the `instant`, and `layout` with its zone and clock settled.

    Steps of up to an hour go on in UTC, where a change of the clock neither repeats nor skips one. Longer steps
    follow the wall clock, unless they are more regular in UTC.
    """
    written, tz = stamps.times, layout.tz
    step = grid.step(written, groups, layout) if tz or stamps.offsets is not None else _HOUR
    if stamps.offsets is not None:
        tz = tz or _zone(written, stamps.offsets, stamps.zone, notes)
        utc = written - stamps.offsets
    elif tz is not None and (stamps.zone == "unix" or layout.utc):
        utc = written
    elif tz is None or (layout.clock != "utc" and step > _HOUR and grid.regularity(written, step) == len(written)):
        return pd.DataFrame({"time": written, "instant": written}, copy=False), replace(layout, clock="local")
    else:
        utc = _to_utc(stamps, groups, values, cells, layout).dropna()  # without empty rows in the skipped hour
    wall = on_wall_clock(pd.DatetimeIndex(utc), tz).to_series(utc.index)
    regular = grid.regularity(utc, step) > max(grid.regularity(wall, step), len(utc) / 2)
    clock = layout.clock or ("utc" if step <= _HOUR or (regular and layout.off_grid not in AGGREGATES) else "local")
    return pd.DataFrame({"time": utc if clock == "utc" else wall, "instant": utc}), replace(layout, tz=tz, clock=clock)


def _zone(times: pd.Series, offsets: pd.Series, named: str | None, notes: list[str]) -> str:
    """A zone whose clock shows the stamps as they are written."""
    if named and is_zone(named):
        return named
    if offsets.nunique() == 1:
        return str(datetime.timezone(offsets.iloc[0]))
    offsets = offsets.set_axis(times - offsets).sort_index()
    changes = offsets[offsets.ne(offsets.shift()) | offsets.ne(offsets.shift(-1))].head(1000)
    for name in (*_WELL_KNOWN, *sorted(zoneinfo.available_timezones())):
        if (on_wall_clock(changes.index, name) == changes.index + changes.to_numpy()).all():
            notes.append(f"Took the time zone to be {name}, going by the offsets. {option('tz')} names another.")
            return name
    notes.append(f"The offsets of the stamps fit no one time zone, so months follow UTC. {option('tz')} names another.")
    return "UTC"


def _to_utc(stamps: Stamps, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout) -> pd.Series:
    """Stamps may show the clock at the start of their step plus its length, as "hour ending" ones do.

    Such a stamp is an hour off at a change of the clock. They are read so if fewer are then skipped or repeated.
    """
    wall, filled = stamps.times, values.notna().any(axis=1)
    own = replace(layout, freq=None, duplicates=None) if stamps.ending else layout  # whatever they are added up to

    def faults(utc: pd.Series) -> int:
        return (utc[filled].isna() | pd.concat([groups, utc], axis=1)[filled].duplicated()).sum()

    utc = _localised(wall, groups, values, cells, layout)
    if own.duplicates != "sum" and (found := faults(utc)) and (step := grid.step(wall, groups, own)) <= _HOUR:
        ending = _localised(wall - step, groups, values, cells, layout) + step
        utc = ending if faults(ending) < found else utc
    advice = f"If the times are in UTC, give {option('utc', True)}; if they ignore summer time, give no {option('tz')}"
    advice += f"; if that day's hours count to 23, {option('time_of_day', 'period1')}" * (layout.time_of_day == "hour")
    refuse(cells[utc.isna() & filled], f"The clocks in {layout.tz} skipped the time", advice)
    return utc


def _localised(wall: pd.Series, groups: pd.Series, values: pd.DataFrame, cells: pd.Series, layout: Layout) -> pd.Series:
    """The times in UTC, and NaT where the clocks skipped them."""
    summer, winter = (wall.dt.tz_localize(layout.tz, flag, "NaT").dt.tz_convert(None) for flag in (True, False))
    earlier, later = summer.where(summer < winter, winter), winter.where(summer < winter, summer)
    rows = pd.DataFrame({"group": groups, "wall": wall, "repeated": earlier < later})
    for _, own in rows[groups.isin(groups[rows["repeated"]])].groupby("group"):
        moves = own["wall"][~own["repeated"]].drop_duplicates().diff().dropna()
        rising = (moves > pd.Timedelta(0)).mean() if len(moves) else 1
        own = own if rising >= 0.5 else own[::-1]
        twice = own["wall"][own["repeated"]]
        kinds = pd.util.hash_pandas_object(values.loc[twice.index], index=False)
        differing = kinds.groupby(twice).transform("nunique") > 1
        if 0.2 < rising < 0.8:
            unclear = twice.index[differing & (layout.duplicates is None)]
            refuse(cells[unclear], "The rows are not in order, and the clocks showed the time twice", "Sort the rows")
            second = twice.duplicated() & ~differing
        else:  # the second pass starts where the clock steps back, or with the series if it never does
            runs = twice.groupby([(~own["repeated"]).cumsum()[twice.index], twice.dt.year])
            second = twice <= runs.transform(lambda run: run.cummax().shift())
            second = second.mask(differing, second.groupby([twice, kinds]).transform("first"))  # copies stay together
            if own["repeated"].iloc[0] and not own["repeated"].all() and not second[runs.ngroup() == 0].any():
                second[runs.ngroup() == 0] = True
        earlier[second.index[second]] = later[second.index[second]]
    return earlier
