"""Windows for training and for prediction, cut from flat arrays one batch at a time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.utils import generate_index
from numpy.lib.stride_tricks import sliding_window_view

from darts_tdg.forecasting.panel.batch import FIELDS, WindowBatch
from darts_tdg.forecasting.panel.panel import Panel, forward_fill
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.schema import check_values, own_columns
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.views import EarlierViews
from darts_tdg.forecasting.panel.young import Young
from darts_tdg.periods import Timeline

HELD_OUT_EVERY = 10
MIN_HELD_OUT = 16


@dataclass(frozen=True)
class Windows:
    """All series of a panel, filled from the past and laid end to end. A window is known by its first label's row.

    Attributes
    ----------
    values, observed
        For each role, the filled values and which of them were real, in the shape (rows, components).
    spans
        For each role and series, its first row and the row after its last.
    weights
        The user's weights, if there are any.
    widths
        For each role, how many columns are the user's own. Those of the encoders follow, and are known ahead.
    earlier
        The target's steps before each series starts, as (series, steps, components), as far as the prompts read them.
    views
        Where glitches have been replaced in `values`: what the windows of earlier origins read there.
    """

    shape: WindowShape
    names: np.ndarray
    values: dict[str, np.ndarray]
    observed: dict[str, np.ndarray]
    spans: dict[str, np.ndarray]
    weights: np.ndarray | None
    static: np.ndarray | None
    times: np.ndarray
    periods: np.ndarray
    widths: dict[str, int]
    earlier: np.ndarray | None = None
    views: EarlierViews | None = None
    young: Young | None = None
    is_screened: bool = False

    @classmethod
    def of(
        cls,
        panel: Panel,
        shape: WindowShape,
        timeline: Timeline,
        static: bool,
        steps: int = 0,
        young: Young | None = None,
    ) -> Self:
        """Lay out a panel.

        Parameters
        ----------
        panel
            The series, with the encoders' columns among their covariates.
        shape, timeline
            The size of a window, and the calendar that numbers the periods.
        static
            Whether the base reads static covariates.
        steps
            For prediction, how many steps are forecast. Rows are then added around each series, so that a window can
            end with it. For training it is 0, and the covariates must cover every window.
        young
            For prediction, the series that may be forecast from their first step on.
        """
        head = shape.look_back - (1 if young else shape.min_look_back) if steps else shape.padding
        tail = shape.shift + max(steps, shape.horizon) if steps else 0
        lengths = np.array([len(series) for series in panel.series])
        edges = np.concatenate([[0], np.cumsum(head + lengths + tail)])
        values, observed, spans = {}, {}, {}
        for role, group in panel.roles():
            values[role] = np.full((edges[-1], group[0].width), np.nan, np.result_type(*{s.dtype for s in group}))
            observed[role], spans[role] = np.zeros(values[role].shape, bool), np.zeros((len(panel), 2), np.int64)
            for position, (series, target) in enumerate(zip(group, panel.series, strict=True)):
                own, rows = _placed(series, target, edges[position] + head, edges[position + 1])
                raw = series.values(copy=False)[: own.stop]
                values[role][rows], observed[role][rows] = forward_fill(raw)[own], ~np.isnan(raw[own])
                spans[role][position] = rows.start, rows.stop
        widths = {role: len(own_columns(group[0])) for role, group in panel.roles()}
        for role, before in young.encoded.items() if young else ():
            for position, columns in before.items():
                values[role][edges[position] : edges[position] + head, widths[role] :] = columns[1:]
        if not steps:
            _check_covered(panel, shape, spans)
        keys = [(series.start_time(), len(series)) for series in panel.series]  # which most series share
        distinct = {key: _times(one, head, tail) for key, one in dict(zip(keys, panel.series, strict=True)).items()}
        times = np.concatenate([distinct[key] for key in keys])
        return cls(
            shape,
            np.array(panel.names, dtype=object),
            values,
            observed,
            spans,
            _weights(panel.sample_weight, panel, shape) if isinstance(panel.sample_weight, list) else None,
            np.array([s.static_covariates_values(copy=False) for s in panel.series], np.float64) if static else None,
            times,
            timeline.periods(pd.Index(times, copy=False)).astype(np.int32),
            widths,
            young=young,
        )

    def batch(self, rows: np.ndarray, steps: int = 0, context: int = 0) -> WindowBatch:
        """The windows at `rows`: with `steps`, the inputs for a forecast of so many, and else with their labels.

        With a `context`, they also hold so many steps of the target for the prompts.
        """
        shape, series = self.shape, self.series_of(rows)
        first = rows - shape.lead
        future = rows[:, None] + np.arange(max(steps, shape.horizon))
        fields: dict[str, Any] = {
            FIELDS[role][0]: _cut(one, first, shape.look_back) for role, one in self.values.items()
        }
        if "future_covariates" in self.values:
            fields["future_covariates"] = self.values["future_covariates"].take(future, axis=0)
            if shape.shift:
                skipped = rows[:, None] + np.arange(-shape.shift, 0)
                fields["skipped_future_covariates"] = self.values["future_covariates"].take(skipped, axis=0)
        if "past_covariates" in self.values and steps > shape.horizon:
            ahead = self.values["past_covariates"].take(future[:, : steps - shape.horizon], axis=0)
            known = np.arange(ahead.shape[2]) >= self.widths["past_covariates"]
            fields["future_past_covariates"] = np.where(known, ahead, fields["past_covariates"][:, -1:])
        if self.static is not None:
            fields["static_covariates"] = self.static[series]
        if context:
            fields["context"], fields["times"] = self._context(rows - shape.shift, series, context), self.times[future]
            fields["past_times"] = sliding_window_view(self.times, shape.lead)[rows - shape.lead]
        for name in fields.keys() & {"past_target", "context"}:
            if self.views:
                self.views.restore(fields[name], rows - shape.shift - 1)
            if self.young:  # the prompts repeat a short context, once it has a cycle
                needed = fields[name][:, -(len(self.young.profile) if name == "context" else shape.min_look_back) :]
                needed[:] = self.young.completed(needed, series, rows - shape.shift - self.spans["series"][series, 0])
        if not steps:
            fields["future_target"] = self.values["series"].take(future, axis=0)
            fields["sample_weight"] = self.label_weights.take(future, axis=0)
        return WindowBatch(
            self.names[series], self.times[rows - shape.shift], self.periods[rows].astype(np.int64), **fields
        )

    def _context(self, origins: np.ndarray, series: np.ndarray, steps: int) -> np.ndarray:
        """The target's `steps` before each origin. What precedes its series comes from `earlier`."""
        target, ages = self.values["series"], origins - self.spans["series"][series, 0]
        context, short = np.empty((len(origins), steps, target.shape[1]), target.dtype), ages < steps
        if not short.all():
            context = _cut(target, (origins - steps).clip(0), steps)
        if short.any():
            read = ages[short, None] + np.arange(-steps, 0)
            earlier = np.nan if self.earlier is None else self.earlier[series[short, None], read.clip(max=-1)]
            own = target.take(origins[short, None] + np.arange(-steps, 0), axis=0, mode="clip")
            context[short] = np.where(read[..., None] < 0, earlier, own)
        return context

    def only(self, roles: Collection[str]) -> Self:
        """Without the values of the other kinds of input."""
        return replace(self, values={role: values for role, values in self.values.items() if role in roles})

    def scaled(self, scaling: Scaling, dtype: str) -> Self:
        """All values in the units of the base and this number type, for training, which reads them many times."""
        values = {role: np.full(array.shape, np.nan, dtype) for role, array in self.values.items()}
        for name, (start, stop) in zip(self.names, self.spans["series"], strict=True):
            own = {role: array[None, start:stop] for role, array in self.values.items()}
            for role, units in scaling.units([name], own).items():
                if not np.abs(scaled := units.apply(own[role])[0]).max() < np.finfo(dtype).max:
                    raise FloatingPointError(f"The series {name!r} has values too extreme to compute with.")
                values[role][start:stop] = scaled
        return replace(self, values=values, static=None if self.static is None else scaling.scale_static(self.static))

    def raw(self, position: int) -> dict[str, np.ndarray]:
        """One series' values by role, on the times of its target and with NaN where they are missing."""
        return {role: self.given(role, *self.spans["series"][position]) for role in self.values}

    def given(self, role: str, start: int, stop: int) -> np.ndarray:
        """Some rows of one role, with NaN where they are missing."""
        return np.where(self.observed[role][start:stop], self.values[role][start:stop], np.nan)

    def held(self, scaling: Scaling) -> Self:
        """With the covariates cut off at the range that the base has been trained on."""
        values = self.values | {role: self.values[role].copy() for role in scaling.bounds.keys() & self.values}
        stops = [*self.spans["series"][1:, 0], len(self.times)]
        for name, start, stop in (
            zip(self.names, self.spans["series"][:, 0], stops, strict=True) if scaling.bounds else ()
        ):
            own = {role: array[None, start:stop] for role, array in values.items()}
            for role, limits in scaling.limits([name], own).items():
                own[role][:] = limits.clip(own[role])
        return replace(self, values=values)

    def series_of(self, rows: np.ndarray) -> np.ndarray:
        """The position of each window's series."""
        return np.searchsorted(self.spans["series"][:, 0], rows - self.shape.shift - 1, side="right") - 1

    def count_missing(self, role: str, flagged: np.ndarray) -> int:
        """How many values of one role are NaN in the flagged rows. Those that it does not cover do not count."""
        starts, stops = self.spans[role].T
        return int((~self.observed[role][flagged & cover(starts, stops, len(flagged))]).sum())

    # Prediction

    def rows_at(self, series: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """The windows of the series at these positions that know so many of their steps."""
        return self.spans["series"][series, 0] + origins + self.shape.shift

    def read_rows(self, role: str, rows: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """The first row that each forecast of `steps` reads of one role, and the row after the last."""
        first = np.maximum(rows - self.shape.lead, self.spans["series"][self.series_of(rows), 0])
        return first, rows + (max(steps, self.shape.horizon) if role == "future_covariates" else -self.shape.shift)

    def lacking(self, rows: np.ndarray, steps: int) -> dict[str, np.ndarray]:
        """For each role, the windows that it does not cover for a forecast of `steps`."""
        lacking = {}
        for role, spans in self.spans.items():
            (first, stop), own = self.read_rows(role, rows, steps), spans[self.series_of(rows)]
            least = (
                np.where(self.young.series[self.series_of(rows)], 1, self.shape.min_look_back)
                if self.young
                else self.shape.min_look_back
            )
            short = stop - first < least if role == "series" else first < own[:, 0]
            lacking[role] = short | (stop > own[:, 1])
        return lacking

    @cached_property
    def lowest(self) -> np.ndarray:
        """For each row, the lowest target value of its series so far, of those that were never in doubt."""
        values = self.values["series"]
        if self.views:
            values = values.copy()
            values[self.views.rows, self.views.columns] = np.nan
        pieces = np.split(values, self.spans["series"][1:, 0])
        return np.concatenate([np.fmin.accumulate(piece) for piece in pieces])

    # Training

    @cached_property
    def label_weights(self) -> np.ndarray:
        """The weight of every target value as a label."""
        return self.observed["series"] if self.weights is None else self.observed["series"] * self.weights

    def rows(self, stride: int = 1, limit: int | None = None) -> np.ndarray:
        """Every `stride`th window back from the last, and of each series at most `limit`, spread evenly."""
        lead, horizon = self.shape.lead - self.shape.padding, self.shape.horizon
        dtype = _counting_type(len(self.times))
        own = [
            np.arange(stop - horizon, start + lead - 1, -stride, dtype=dtype) for start, stop in self.spans["series"]
        ]
        own = [one[np.arange(limit) * len(one) // limit] if limit and limit < len(one) else one for one in own]
        return np.concatenate([latest_first[::-1] for latest_first in own])

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """Which windows have something real to read and something real to forecast."""
        reads = _count(self.observed["series"].any(axis=1), rows - self.shape.lead, self.shape.look_back)
        return (reads > 0) & (self.label_count(self.label_weights.any(axis=1), rows) > 0)

    def label_count(self, flags: Any, rows: np.ndarray) -> np.ndarray:
        """How many of each window's labels are flagged."""
        return _count(flags, rows, self.shape.horizon)

    def within_period(self, rows: np.ndarray) -> np.ndarray:
        """Those of the windows that have a real label in their own period."""
        steps = np.arange(len(self.periods), dtype=rows.dtype)
        steps[~self.label_weights.any(axis=1)] = len(steps) - 1
        np.minimum.accumulate(steps[::-1], out=steps[::-1])  # now the next step with a label
        return rows[(self.periods[steps] == self.periods)[rows]]

    def split(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Training and held-out windows with no label in common.

        Every tenth block of steps is held out, so that both parts span the whole history and the latest steps
        are trained on. Too short a history holds nothing out.
        """
        horizon, (starts, stops) = self.shape.horizon, self.spans["series"].T
        block = max(horizon + 3, min(4 * horizon, (stops - starts).max() // 50))
        lengths = np.diff(stops, prepend=0)
        from_end = np.arange(lengths.max()) // block % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
        held = self.label_count(np.concatenate([from_end[:length][::-1] for length in lengths]), rows)
        train, held_out = rows[held == 0], rows[held == horizon]
        return (rows, rows[:0]) if len(held_out) < MIN_HELD_OUT or len(train) < len(held_out) else (train, held_out)


def cover(starts: np.ndarray, stops: np.ndarray, length: int) -> np.ndarray:
    """Which of `length` rows lie in any of the ranges."""
    return np.cumsum(np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1))[:length] > 0


def _cut(values: np.ndarray, starts: np.ndarray, steps: int) -> np.ndarray:
    """So many rows from each of `starts`, as (windows, steps, columns). Each window is copied in one piece."""
    return sliding_window_view(values, (steps, values.shape[1]))[starts, 0]


def _count(flags: Any, starts: np.ndarray, length: int) -> np.ndarray:
    totals: np.ndarray = np.zeros(len(flags) + 1, _counting_type(len(flags)))
    np.cumsum(flags, dtype=totals.dtype, out=totals[1:])
    return (totals[length:] - totals[: len(totals) - length])[starts]


def _counting_type(rows: int) -> type:
    """On long data, the numbers of rows take more memory than the values."""
    return np.int32 if rows < 2**30 else np.int64


def _placed(series: TimeSeries, target: TimeSeries, start: int, stop: int) -> tuple[slice, slice]:
    """The steps of `series` that fall on the rows from `start`, where `target` begins, to `stop`; and those rows."""
    skipped = late = 0
    if series.start_time() != target.start_time():
        skipped = int(series.time_index.searchsorted(target.start_time()))
        late = int(target.time_index.searchsorted(series.start_time()))
        if skipped == len(series) or late == len(target) or series.time_index[skipped] != target.time_index[late]:
            return slice(0, 0), slice(start, start)
    length = min(len(series) - skipped, stop - start - late)
    return slice(skipped, skipped + length), slice(start + late, start + late + length)


def _times(series: TimeSeries, head: int, tail: int) -> np.ndarray:
    """The time of each row. Those that are added in front take the first."""
    times = series.time_index.to_numpy()
    ahead = generate_index(series.end_time(), length=tail + 1, freq=series.freq).to_numpy()[1:] if tail else times[:0]
    return np.concatenate([times[:1].repeat(head), times, ahead])


def _check_covered(panel: Panel, shape: WindowShape, spans: dict[str, np.ndarray]) -> None:
    for role, group in panel.roles():
        unread, (late, early) = shape.unread(role), (spans[role] - spans["series"]).T
        for position in np.flatnonzero((late > 0) | (early < -unread)).tolist():
            raise _uncovered(panel.describe(position, role), group[position], panel.series[position], 0, unread)


def _uncovered(what: str, series: TimeSeries, target: TimeSeries, head: int, tail: int) -> ValueError:
    return ValueError(
        f"{what} run from {series.start_time()} to {series.end_time()}, but must cover every step from "
        f"{target.time_index[head]} to {target.time_index[-1 - tail]}."
    )


def _weights(given: list[TimeSeries], panel: Panel, shape: WindowShape) -> np.ndarray:
    aligned = []
    for position, (weights, series) in enumerate(zip(given, panel.series, strict=True)):
        check_values(what := panel.describe(position, "sample_weight"), weights, series.freq)
        if weights.width not in (1, series.width):
            raise ValueError(f"{what} has {weights.width} columns, expected 1 or {series.width}.")
        own, rows = _placed(weights, series, 0, len(series))
        # An update reaches back before the new data by up to a window, where weights need not be given.
        if rows.start > shape.length - 1 or rows.stop < len(series):
            raise _uncovered(what, weights, series, shape.length - 1, 0)
        aligned += [np.zeros((shape.padding, series.width)), values := np.zeros((len(series), series.width))]
        values[rows] = np.nan_to_num(weights.values(copy=False)[own])
        if (values < 0).any():
            raise ValueError(f"{what} must not be negative, received {values.min()}.")
    return np.concatenate(aligned)
