"""A table that has been read."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.periods import TIME_ZONE
from darts_tdg.reading.groups import Name
from darts_tdg.reading.layout import Layout
from darts_tdg.wording import option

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
        steps = wording.count(sum(map(len, self.series)), "step")
        what = wording.names(list(self.layout.target), 4) + f" in {len(self.series):,} series" * (len(self.series) > 1)
        return f"{what}, {steps} of {self.layout.freq!r} from {first} to {last}"

    def without_plans(self) -> Self:
        if not self.series:
            raise ValueError(f"There is no number in {wording.names(list(self.layout.target))}.")
        empty = f"Left out the series without any value: {wording.names(list(map(label, self.plans)))}."
        return replace(self, notes=self.notes + [empty] * bool(self.plans), plans={})

    def take(self, positions: list[int]) -> Self:
        groups: dict[str, Any] = {role: [group[at] for at in positions] for role, group in self.inputs.items()}
        return replace(self, names=[self.names[at] for at in positions], **groups)


def label(name: Name) -> str:
    return " / ".join(name)


def metadata(name: Name, layout: Layout) -> dict[str, str] | None:
    """By this a model tells the series apart, and knows their calendar."""
    columns = [*layout.group, *["column"] * layout.wide]
    zone = {TIME_ZONE: layout.tz} if layout.clock == "utc" and layout.tz not in (None, "UTC") else {}
    return dict(zip(columns, name, strict=True)) | zone or None  # type: ignore[operator]


def build_table(
    values: pd.DataFrame, times: pd.DatetimeIndex, groups: list[Name], layout: Layout, notes: list[str]
) -> Table:
    """`values` are indexed by the number of their group, and their position in `times`."""
    spans = values.index.to_frame(index=False).groupby("group")["position"].agg(["min", "max"])
    if (size := int((spans["max"] - spans["min"] + 1).sum()) * values.shape[1]) > MAX_VALUES:
        raise ValueError(
            f"On their grid the series would hold {size:,} values; the limit is {MAX_VALUES:,}. Read fewer, or give a "
            f"longer step, as in {option('freq', 'h')} with {option('off_grid', 'mean')}."
        )
    found: dict[Name, list[TimeSeries | None]] = {}
    plans: dict[Name, TimeSeries | None] = {}
    place = {column: at for at, column in enumerate(values.columns)}
    numbers, positions = (values.index.get_level_values(level).to_numpy() for level in (0, 1))
    cuts = np.flatnonzero(np.diff(numbers, prepend=-1))
    for number, steps, rows in zip(
        numbers[cuts], np.split(positions, cuts[1:]), np.split(values.to_numpy(), cuts[1:]), strict=True
    ):
        part = partial(_Part, times, steps, rows, place)
        past, future = part(layout.past_covariates), part(layout.future_covariates)
        for targets in [(column,) for column in layout.target] if layout.wide else [layout.target]:
            name, target = groups[number] + targets * layout.wide, part(targets)
            if not len(known := target.known()):
                plans[name] = future.series(planned) if len(planned := future.known()) else None
                continue
            # Rows after the last target are there for their future covariates.
            ahead = np.union1d(known, future.known())
            found[name] = [target.series(known, metadata(name, layout)), past.series(known), future.series(ahead)]
    series, *covariates = ([one for roles in found.values() if (one := roles[at]) is not None] for at in range(3))
    notes.extend(_gaps(series, layout))
    return Table(layout, list(found), series, covariates[0] or None, covariates[1] or None, notes, plans)


@dataclass(frozen=True)
class _Part:
    """Some `columns` of one group's `rows`, which lie at `steps` of the grid `times`."""

    times: pd.DatetimeIndex
    steps: np.ndarray
    rows: np.ndarray
    place: dict[str, int]
    columns: tuple[str, ...]

    @property
    def values(self) -> np.ndarray:
        return self.rows[:, [self.place[column] for column in self.columns]]

    def known(self) -> np.ndarray:
        return self.steps[~np.isnan(self.values).all(axis=1)]

    def series(self, span: np.ndarray, labels: dict | None = None) -> TimeSeries | None:
        if not self.columns:
            return None
        first, stop = span[0], span[-1] + 1
        values, inside = np.full((stop - first, len(self.columns)), np.nan), (first <= self.steps) & (self.steps < stop)
        values[self.steps[inside] - first] = self.values[inside]
        return TimeSeries(self.times[first:stop], values, components=list(self.columns), metadata=labels)


def _gaps(group: list[TimeSeries], layout: Layout) -> list[str]:
    missing, longest, since = 0, 0, None
    for series in group:
        gaps = np.isnan(series.values(copy=False))
        missing += int(gaps.sum())
        real = np.flatnonzero(~gaps.all(axis=1))
        if len(real) > 1 and (lengths := np.diff(real) - 1).max() > longest:
            longest, since = int(lengths.max()), series.time_index[real[lengths.argmax()] + 1]
    if not missing:
        return []
    total = sum(len(series) * series.width for series in group)
    gap = f" The longest gap is {wording.count(longest, 'step')}, from {layout.shown(since)}." if longest else ""
    return [f"Missing from the target: {missing:,} of {total:,} values.{gap}"]
