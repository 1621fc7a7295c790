"""Tell the pieces of one series from many series, and join the pieces."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from darts import TimeSeries
from darts.utils.utils import generate_index, n_steps_between

from darts_tdg.forecasting.defaults import default_period
from darts_tdg.forecasting.panel import levels
from darts_tdg.periods import Period, make_calendar, time_zone

Pieces: TypeAlias = Sequence[TimeSeries] | Mapping[Any, TimeSeries]
SeriesInput: TypeAlias = TimeSeries | Pieces | Sequence[Pieces] | Mapping[Any, Pieces | None]

MAX_GAP_STEPS = 10_000_000


def whole_series(role: str, given: SeriesInput, period: Period | None, count: int | None = None) -> list[TimeSeries]:
    """The whole series in an argument.

    Parameters
    ----------
    role
        The name of the argument, for messages.
    given
        One series, its pieces, many series, or many lists of pieces.
    period
        The model's period. Gaps at its edges suggest pieces.
    count
        How many series there must be, where that is known. A single one is then shared by all.
    """
    items = _items(role, given)
    if not all(isinstance(item, TimeSeries) for item in items):
        whole = [_join(role, _items(role, item)) for item in items]
    elif len(items) == count:
        whole = items
    else:
        whole = [_join(role, items)] if count == 1 or _are_pieces(items, period) else items
    if empty := [position for position, series in enumerate(whole) if len(series) == 0]:
        raise ValueError(f"`{role}` is empty{f' at position {empty[0]}' if len(whole) > 1 else ''}.")
    if count is None or len(whole) == count:
        return whole
    if len(whole) > 1:
        raise ValueError(f"`{role}` holds {len(whole)} series, expected one for each of the {count} targets.")
    return whole * count


def on_grid(series: TimeSeries, freq: Any) -> TimeSeries:
    """`series` with `freq`, if that is another name for its own steps, as "7D" is for "W-SUN". Else it is unchanged."""
    if series.freq == freq or not len(series) or not series.has_datetime_index or isinstance(freq, int):
        return series
    start, length = series.start_time(), max(len(series), 14)  # a few steps could agree by chance
    times, own = (
        generate_index(start, length=length, freq=one, name=series.time_index.name) for one in (freq, series.freq)
    )
    return (
        series.with_times_and_values(times[: len(series)], series.all_values(copy=False))
        if times.equals(own)
        else series
    )


def overlay(what: str, layers: Sequence[TimeSeries]) -> TimeSeries:
    """One series that spans all `layers`, with NaN where none has a value. Later layers win, with their labels too."""
    top, first, end = layers[-1], min(layers, key=TimeSeries.start_time), max(map(TimeSeries.end_time, layers))
    if obstacle := _mismatch(layers):
        raise ValueError(f"The pieces of {what} cannot be joined: {obstacle}.")
    times = first.time_index
    if first.end_time() < end:
        length = n_steps_between(end, first.start_time(), first.freq) + 1
        if (missing := length - sum(map(len, layers))) > MAX_GAP_STEPS:
            raise ValueError(
                f"The pieces of {what} run from {first.start_time()} to {end} with {missing:,} steps missing between "
                f"them; the limit is {MAX_GAP_STEPS:,}. Check them for a stray date."
            )
        times = generate_index(first.start_time(), length=length, freq=first.freq, name=times.name)
    values = np.full((len(times), top.width), np.nan, np.result_type(*{layer.dtype for layer in layers}))
    metadata: dict[Any, Any] = {}
    static = None
    for layer in layers:
        start = min(int(times.searchsorted(layer.start_time())), len(times) - 1)
        if times[start] != layer.start_time():
            raise ValueError(
                f"The pieces of {what} cannot be joined: {layer.start_time()} is off the {first.freq_str} grid that "
                f"starts at {first.start_time()}."
            )
        own = layer.values(copy=False)
        np.copyto(values[start : start + len(own)], own, where=~np.isnan(own))
        metadata |= layer.metadata or {}
        static = layer.static_covariates if layer.has_static_covariates else static
    labels = {"static_covariates": static, "hierarchy": top.hierarchy, "metadata": metadata or None}
    return TimeSeries(times, values, components=top.components, **labels, copy=False)


def _items(role: str, given: Any) -> list[Any]:
    if isinstance(given, TimeSeries):
        given = [given]
    if not isinstance(given, Sequence | Mapping) or isinstance(given, str):
        raise TypeError(
            f"`{role}` must be a TimeSeries, or a list or mapping of them, received {type(given).__name__}."
        )
    items = list(given.values() if isinstance(given, Mapping) else given)
    if not items:
        raise ValueError(f"`{role}` is empty.")
    return [on_grid(item, items[0].freq) for item in items] if all(isinstance(i, TimeSeries) for i in items) else items


def _are_pieces(items: list[TimeSeries], period: Period | None) -> bool:
    """Pieces share their labels and never overlap.

    Either each lies within one period, or their levels are alike and any gap looks like a cut by the calendar.
    """
    items = [item for item in items if len(item)]
    if not items or _mismatch(items) or _overlap(items) or not all(_same_labels(items[0], item) for item in items):
        return not items
    first, *_ = items = sorted(items, key=TimeSeries.start_time)
    gaps = [(a.end_time(), b.start_time()) for a, b in pairwise(items) if a.end_time() + a.freq != b.start_time()]
    alike = not any(_plainly_differ(*pair) for pair in pairwise(items))
    if (alike and not gaps) or (period is None and not first.has_datetime_index):
        return alike and not gaps
    period = period or default_period(first.freq)
    for unit in [period, "month"] if first.has_datetime_index else [period]:
        number = make_calendar(unit, first.start_time(), first.freq, time_zone(first)).number_at
        within = all(number(item.start_time()) == number(item.end_time()) for item in items)
        edges = [edge for end, start in gaps for edge in (end + first.freq, start)]
        if within or (alike and all(number(edge - first.freq) != number(edge) for edge in edges)):
            return True
    return False


def _plainly_differ(earlier: TimeSeries, later: TimeSeries) -> bool:
    """Whether every level of one is over four times every level of the other."""
    steps = levels.level_steps(earlier.freq)
    (low, high), (later_low, later_high) = (
        levels.level_range(one.values(copy=False), steps) for one in (earlier, later)
    )
    return bool(((later_low > levels.FACTOR * high) | (low > levels.FACTOR * later_high)).any())


def _same_labels(one: TimeSeries, other: TimeSeries) -> bool:
    static, other_static = one.static_covariates, other.static_covariates
    same_static = static is other_static if static is None else static.equals(other_static)
    return same_static and repr(one.metadata) == repr(other.metadata)


def _mismatch(pieces: Sequence[TimeSeries]) -> str | None:
    first = pieces[0]
    for piece in pieces:
        if piece.freq != first.freq:
            return f"their frequencies differ ({first.freq_str} and {piece.freq_str})"
        if not piece.components.equals(first.components):
            return f"their columns differ ({list(first.components)} and {list(piece.components)})"
        if piece.is_stochastic:
            return "they hold several samples"
    return None


def _overlap(pieces: list[TimeSeries]) -> str | None:
    for earlier, later in pairwise(sorted(pieces, key=TimeSeries.start_time)):
        if later.start_time() <= earlier.end_time():
            return f"they overlap at {later.start_time()}"
    return None


def _join(role: str, pieces: list[TimeSeries]) -> TimeSeries:
    if not all(isinstance(piece, TimeSeries) for piece in pieces):
        raise TypeError(f"`{role}` is nested too deeply: the pieces of a series must be TimeSeries.")
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if obstacle := _mismatch(pieces) or _overlap(pieces):
        raise ValueError(f"The pieces of `{role}` cannot be joined: {obstacle}.")
    return overlay(f"`{role}`", sorted(pieces, key=TimeSeries.start_time, reverse=True))
