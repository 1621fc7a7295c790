"""A table that has been read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.periods import TIME_ZONE
from darts_tdg.reading.groups import Name
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import count, names, option

MAX_VALUES = 300_000_000  # steps x columns, over all series


@dataclass(frozen=True)
class Table:
    """What `read_table` found.

    Attributes
    ----------
    names
        For each series, its values of the `group` columns and, in a wide table, its column.
    series, past_covariates, future_covariates
        One Darts series for each name. The covariates are None where no column is one.
    layout
        The options, with what reading has settled: the step, the time zone and the order of day and month.
    notes
        What was dropped, merged or assumed, in sentences.
    plans
        The names that have no target value, and so no series, each with its future covariates if it has any.
        `read_table` leaves this empty, and lists them in a note.
    """

    layout: Layout
    names: list[Name]
    series: list[TimeSeries]
    past_covariates: list[TimeSeries] | None = None
    future_covariates: list[TimeSeries] | None = None
    notes: list[str] = field(default_factory=list)
    plans: dict[Name, TimeSeries | None] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, Any]:
        """The arguments for `fit`, `update` and `compare`."""
        roles = ("series", "past_covariates", "future_covariates")
        return {role: group for role in roles if (group := getattr(self, role)) is not None}

    def describe(self) -> str:
        first = self.layout.shown(min(series.start_time() for series in self.series))
        last = self.layout.shown(max(series.end_time() for series in self.series))
        steps = count(sum(map(len, self.series)), "step")
        what = names(list(self.layout.target), 4) + f" in {len(self.series):,} series" * (len(self.series) > 1)
        return f"{what}, {steps} of {self.layout.freq!r} from {first} to {last}"

    def without_plans(self) -> Self:
        """The same table, with a note in place of the series that have no target value."""
        if not self.series:
            raise ValueError(f"There is no number in {names(list(self.layout.target))}.")
        empty = f"Left out the series without any value: {names(list(map(label, self.plans)))}."
        return replace(self, notes=self.notes + [empty] * bool(self.plans), plans={})


def label(name: Name) -> str:
    """The name by which a model knows a series of a table."""
    return " / ".join(name)


def build_table(
    values: pd.DataFrame,
    static: pd.DataFrame,
    times: pd.DatetimeIndex,
    groups: list[Name],
    layout: Layout,
    notes: list[str],
) -> Table:
    """`values` are indexed by the number of their group, and their position in `times`; `static` by the first."""
    keys = values.index.to_frame(index=False)
    spans = keys.groupby("group")["position"].agg(["min", "max"])
    end = keys["position"].to_numpy().max(initial=0, where=values[list(layout.target)].notna().any(axis=1).to_numpy())
    spans["max"] = spans["max"].clip(lower=end if layout.absent_as_zero else 0)
    if (size := int((spans["max"] - spans["min"] + 1).sum()) * values.shape[1]) > MAX_VALUES:
        raise ValueError(f"The series would hold {size:,} values; the limit is {MAX_VALUES:,}. Read fewer series.")
    found: dict[Name, list[TimeSeries | None]] = {}
    plans: dict[Name, TimeSeries | None] = {}
    past, future = layout.components(layout.past_covariates), layout.components(layout.future_covariates)
    is_target = values.columns.isin(layout.target)
    zeroed = values.columns.isin(layout.empty_as_zero) | (is_target & layout.absent_as_zero)  # at steps without a row
    numbers, positions, rows = keys["group"].to_numpy(), keys["position"].to_numpy(), values.to_numpy()
    columns, index_of = values.columns.tolist(), cache(pd.Index)  # which is slow to make of text, so series share it
    roles = [*layout.group, *["column"] * layout.wide]  # by these a model tells the series apart
    zone = {TIME_ZONE: layout.tz} if layout.clock == "utc" and layout.tz not in (None, "UTC") else {}
    for number, first, last in spans.itertuples():
        own = slice(*numbers.searchsorted([number, number + 1]))
        observed = np.arange(first, last + 1)[:, None] <= end
        filled = np.where(zeroed & (observed | ~is_target), 0, np.nan)
        filled[positions[own] - first] = rows[own]
        steps = dict(zip(columns, filled.T, strict=True))
        cut, planned = partial(_series, index_of, times[first : last + 1], steps), _known(steps, future)
        for targets in [[column] for column in layout.target] if layout.wide else [list(layout.target)]:
            name = groups[number] + tuple(targets) * layout.wide
            if len(known := _known(steps, targets)):
                ahead = np.union1d(known[[0, -1]], planned)  # rows after the last target hold future covariates
                metadata = dict(zip(roles, name, strict=True)) | zone
                own_static = static.loc[[number]].reset_index(drop=True) if static.shape[1] else None
                target = cut(targets, known, metadata=metadata or None, static_covariates=own_static)
                found[name] = [target, cut(past, known), cut(future, ahead)]
            else:
                plans[name] = cut(future, planned) if len(planned) else None
    series, *covariates = ([one for roles in found.values() if (one := roles[at]) is not None] for at in range(3))
    notes.extend(_gaps(series, layout, size > values.size and not layout.absent_as_zero))
    return Table(layout, list(found), series, covariates[0] or None, covariates[1] or None, notes, plans)


def _known(steps: dict[str, np.ndarray], columns: list[str]) -> np.ndarray:
    return np.flatnonzero(~np.isnan([steps[column] for column in columns]).all(axis=0))


def _series(
    index_of: Callable, times: pd.Index, steps: dict, columns: list[str], at: np.ndarray, **labels: Any
) -> TimeSeries | None:
    """These columns, from the first position in `at` to the last."""
    if not columns:
        return None
    span = slice(at[0], at[-1] + 1)
    values = np.column_stack([steps[column][span] for column in columns])
    return TimeSeries(times[span], values, components=index_of(tuple(columns)), **labels, copy=False)


def _gaps(group: list[TimeSeries], layout: Layout, lacks_rows: bool) -> list[str]:
    if not (missing := sum(np.isnan(series.values(copy=False)).sum() for series in group)):
        return []
    longest, gap, total = 0, "", sum(len(series) * series.width for series in group)
    for series in group:
        real = np.flatnonzero(~np.isnan(series.values(copy=False)).all(axis=1))
        if (lengths := np.diff(real) - 1).max(initial=0) > longest:
            longest, since = lengths.max(), layout.shown(series.time_index[real[lengths.argmax()] + 1])
            gap = f" The longest gap is {count(longest, 'step')}, from {since}."
    zero = f" If a step without a row means 0, give {option('absent_as_zero', True)}." * lacks_rows
    return [f"Missing from the target: {missing:,} of {total:,} values.{gap}{zero}"]
