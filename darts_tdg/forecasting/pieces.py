"""Tell the pieces of one series from many series, and join the pieces."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from darts import TimeSeries
from darts.utils.utils import generate_index, n_steps_between

from darts_tdg.periods import Period, make_calendar, time_zone

Pieces: TypeAlias = Sequence[TimeSeries] | Mapping[Any, TimeSeries]
SeriesInput: TypeAlias = TimeSeries | Pieces | Sequence[Pieces] | Mapping[Any, Pieces]

MAX_GAP_STEPS = 10_000_000


def gather(name: str, given: SeriesInput, period: Period, count: int | None = None) -> list[TimeSeries]:
    """The whole series in `given`.

    Covariates and weights pass the `count` of target series, which settles how they are read. A single one
    is shared by all targets.
    """
    items = _items(name, given)
    if not all(isinstance(item, TimeSeries) for item in items):
        whole = [_join(name, _items(name, item)) for item in items]
    elif len(items) == count:
        whole = items
    else:
        whole = [_join(name, items)] if count == 1 or _are_pieces(items, period) else items
    if empty := [position for position, series in enumerate(whole) if len(series) == 0]:
        raise ValueError(f"`{name}` is empty{f' at position {empty[0]}' if len(whole) > 1 else ''}.")
    if count is None or len(whole) == count:
        return whole
    if len(whole) > 1:
        raise ValueError(f"`{name}` holds {len(whole)} series, expected one for each of the {count} targets.")
    return whole * count


def in_order_of(name: str, given: SeriesInput, series: SeriesInput) -> SeriesInput:
    """Where many series and what goes with them are both mappings, they are paired by key."""
    if not (isinstance(given, Mapping) and isinstance(series, Mapping)) or len(given) != len(series):
        return given
    if given.keys() != series.keys():
        raise ValueError(f"`{name}` has the keys {list(given)}, expected those of `series`: {list(series)}.")
    return [given[key] for key in series]


def overlay(name: str, old: TimeSeries, new: TimeSeries | None) -> TimeSeries:
    """`new`, and `old` wherever `new` has no value."""
    if new is None:
        return old
    before = old.time_index.searchsorted(new.start_time())
    after = old.time_index.searchsorted(new.end_time(), side="right")
    kept = [old[start:stop] for start, stop in ((0, int(before)), (int(after), len(old))) if start < stop]
    joined = _join(name, [new, *kept])
    values, rows = joined.values(), joined.time_index.get_indexer(old.time_index)
    if (rows < 0).any():
        raise ValueError(f"`{name}` starts at {new.start_time()}, off the grid of the training data.")
    values[rows] = np.where(np.isnan(values[rows]), old.values(copy=False), values[rows])
    return joined.with_values(values)


def _items(name: str, given: Any) -> list[Any]:
    if isinstance(given, TimeSeries):
        given = [given]
    if not isinstance(given, Sequence | Mapping) or isinstance(given, str):
        raise TypeError(
            f"`{name}` must be a TimeSeries, or a list or mapping of them, received {type(given).__name__}."
        )
    items = list(given.values() if isinstance(given, Mapping) else given)
    if not items:
        raise ValueError(f"`{name}` is empty.")
    return items


def _are_pieces(items: list[TimeSeries], period: Period) -> bool:
    """Pieces share their labels and never overlap, and any gap between them looks like a cut by the calendar."""
    items = [item for item in items if len(item)]
    if not items or _obstacle(items) or not all(_same_labels(items[0], item) for item in items):
        return not items
    first, *_ = items = sorted(items, key=TimeSeries.start_time)
    gaps = [(a.end_time(), b.start_time()) for a, b in pairwise(items) if a.end_time() + a.freq != b.start_time()]
    if not gaps:
        return True
    for unit in [period, "month"] if first.has_datetime_index else [period]:
        number = make_calendar(unit, first.start_time(), first.freq, time_zone(first)).number_at
        within = all(number(item.start_time()) == number(item.end_time()) for item in items)
        edges = [edge for end, start in gaps for edge in (end + first.freq, start)]
        if within or all(number(edge - first.freq) != number(edge) for edge in edges):
            return True
    return False


def _same_labels(one: TimeSeries, other: TimeSeries) -> bool:
    static, other_static = one.static_covariates, other.static_covariates
    same_static = static is other_static if static is None else static.equals(other_static)
    return same_static and repr(one.metadata) == repr(other.metadata)


def _obstacle(pieces: list[TimeSeries]) -> str | None:
    """Why `pieces` cannot be one series."""
    first = pieces[0]
    for piece in pieces:
        if piece.freq != first.freq:
            return f"their frequencies differ ({first.freq_str} and {piece.freq_str})"
        if not piece.components.equals(first.components):
            return f"their columns differ ({list(first.components)} and {list(piece.components)})"
        if piece.is_stochastic:
            return "they hold several samples"
    for earlier, later in pairwise(sorted(pieces, key=TimeSeries.start_time)):
        if later.start_time() <= earlier.end_time():
            return f"they overlap at {later.start_time()}"
    return None


def _join(name: str, pieces: list[TimeSeries]) -> TimeSeries:
    """One series, with NaN wherever no piece has a value."""
    if not all(isinstance(piece, TimeSeries) for piece in pieces):
        raise TypeError(f"`{name}` is nested too deeply: the pieces of a series must be TimeSeries.")
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if obstacle := _obstacle(pieces):
        raise ValueError(f"The pieces of `{name}` cannot be joined: {obstacle}.")
    first, *_, last = sorted(pieces, key=TimeSeries.start_time)
    length = n_steps_between(last.end_time(), first.start_time(), first.freq) + 1
    if (missing := length - sum(map(len, pieces))) > MAX_GAP_STEPS:
        raise ValueError(
            f"The pieces of `{name}` run from {first.start_time()} to {last.end_time()} with {missing:,} steps "
            f"missing between them; the limit is {MAX_GAP_STEPS:,}. Check them for a stray date."
        )
    times = generate_index(first.start_time(), length=length, freq=first.freq, name=first.time_index.name)
    values = np.full((length, first.width), np.nan, np.result_type(*{piece.dtype for piece in pieces}))
    for piece in pieces:
        start = times.get_indexer([piece.start_time()])[0]
        if start < 0:
            raise ValueError(
                f"The pieces of `{name}` cannot be joined: {piece.start_time()} is off the "
                f"{first.freq_str} grid that starts at {first.start_time()}."
            )
        values[start : start + len(piece)] = piece.values(copy=False)
    return first.with_times_and_values(times, values)
