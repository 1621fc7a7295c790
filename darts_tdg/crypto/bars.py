"""Tables of bars as exchanges and Kaggle publish them, put on a grid of minutes."""

from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

Bars: TypeAlias = pd.DataFrame | Mapping[Hashable, pd.DataFrame]

MAX_YEARS = 20
MIN_RETURNS = 120  # of an asset, for it to be used
_TIME_NAMES = ("timestamp", "time", "datetime", "date", "open_time", "open time")
_ASSET_NAMES = ("asset_id", "asset", "symbol", "ticker")
_UNIX_UNITS = {"s": 1e11, "ms": 1e14, "us": 1e17}  # with the stamp up to which each is meant; above, nanoseconds


def split_by_asset(bars: Bars) -> Iterator[tuple[Hashable, pd.DataFrame]]:
    """Each asset with its own table, from a mapping or from one table with a column of assets."""
    if isinstance(bars, Mapping):
        if wrong := [table for table in bars.values() if not isinstance(table, pd.DataFrame)]:
            raise TypeError(f"Each asset's bars must be a DataFrame, received {type(wrong[0]).__name__}.")
        # An asset is known by how its name prints, which for NumPy's numbers differs from Python's.
        return ((name.item() if isinstance(name, np.generic) else name, table) for name, table in bars.items())
    if not isinstance(bars, pd.DataFrame):
        raise TypeError(f"`bars` must be a DataFrame or a mapping of them, received {type(bars).__name__}.")
    if (column := _find(bars, _ASSET_NAMES)) is None:
        return iter([("asset", bars)])
    if column.hasnans:
        raise ValueError(f"Column {column.name!r} names no asset in row {column.index[column.isna()][0]}.")
    names = sorted(column.unique().tolist(), key=lambda name: (isinstance(name, str), name))
    return ((name, bars[column == name]) for name in names)


def to_minute_grid(asset: Hashable, table: pd.DataFrame, columns: tuple[str, ...]) -> pd.DataFrame:
    """`columns` for every minute from the first trade to the last bar, in UTC. Without a trade, prices are NaN."""
    table = table.dropna(how="all")
    bars = pd.DataFrame({name: _numbers(asset, table, name) for name in columns} | {"time": _times(asset, table)})
    traded = (bars["close"] > 0) & (bars["volume"] != 0)
    last, bars = bars["time"].max(), bars[traded]
    if bars.empty:
        return bars.set_index("time")
    if bars["time"].duplicated().any():
        bars = bars.drop_duplicates()
        if (twice := bars["time"][bars["time"].duplicated()]).size:
            raise ValueError(
                f"{asset!r} has different bars for {twice.iloc[0]}. If the table holds several assets, name their "
                f"column one of {list(_ASSET_NAMES)}."
            )
    bars = bars.set_index("time").sort_index()
    first = bars.index[0]
    if last - first > pd.Timedelta(days=366 * MAX_YEARS):
        raise ValueError(f"The bars of {asset!r} run from {first} to {last}, and the limit is {MAX_YEARS} years.")
    if len(bars) >= MIN_RETURNS and (step := np.diff(bars.index).min()) > np.timedelta64(1, "m"):
        raise ValueError(f"The bars of {asset!r} are at least {pd.Timedelta(step)} apart, expected one minute.")
    return bars.reindex(pd.date_range(first, last, freq="min", name="time"))


def _find(table: pd.DataFrame, names: tuple[str, ...]) -> pd.Series | None:
    spellings = {str(column).strip().lower(): column for column in table.columns}
    return next((table[spellings[name]] for name in names if name in spellings), None)


def _numbers(asset: Hashable, table: pd.DataFrame, name: str) -> np.ndarray:
    if (column := _find(table, (name,))) is None:
        raise ValueError(f"The bars of {asset!r} have no column {name!r}. Theirs are {list(table.columns)}.")
    try:
        values = pd.to_numeric(column).to_numpy(float, na_value=np.nan)
    except ValueError as error:
        raise ValueError(f"Column {column.name!r} of {asset!r} must hold numbers: {error}.") from error
    return np.where(np.isfinite(values), values, np.nan)


def _times(asset: Hashable, table: pd.DataFrame) -> pd.DatetimeIndex:
    stamps = table.index if isinstance(table.index, pd.DatetimeIndex) else _find(table, _TIME_NAMES)
    if stamps is None:
        raise ValueError(f"The bars of {asset!r} need a DatetimeIndex, or a column named one of {list(_TIME_NAMES)}.")
    stamps = pd.Index(stamps)
    if is_numeric_dtype(stamps):
        finite = stamps.where(np.isfinite(stamps))
        unit = next((unit for unit, limit in _UNIX_UNITS.items() if finite.max() < limit), "ns")
        times = pd.to_datetime(finite, unit=unit, utc=True, errors="coerce")
    else:
        spelling = None if is_datetime64_any_dtype(stamps) else "ISO8601"
        times = pd.to_datetime(stamps, format=spelling, utc=True, errors="coerce")
    if (odd := times != times.floor("min")).any():
        raise ValueError(
            f"The time {stamps[odd][0]} of {asset!r} is not a whole minute. Pass the start of each bar, as a "
            "timestamp, a Unix time or year-month-day text."
        )
    return times.tz_localize(None).as_unit("us")
