"""Training windows, cut from flat arrays one batch at a time."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from darts import TimeSeries
from darts.utils.data.torch_datasets.utils import FEATURE_FIELDS, TorchTrainingBatch, TorchTrainingSample
from torch import Tensor

from darts_tdg.forecasting.inputs import Inputs, check_values
from darts_tdg.forecasting.scaling import Scaling, forward_fill
from darts_tdg.periods import Timeline
from darts_tdg.prompting.task import Samples

HELD_OUT_EVERY = 10
MIN_HELD_OUT = 16


@dataclass(slots=True)
class PeriodBatch(TorchTrainingBatch):
    period: Tensor | None = None


@dataclass(frozen=True)
class Shape:
    """The steps that a window reads, skips and forecasts."""

    look_back: int
    shift: int
    horizon: int

    @classmethod
    def of(cls, model: Any) -> Self:
        return cls(model.input_chunk_length, model.output_chunk_shift, model.output_chunk_length)

    @property
    def lead(self) -> int:
        return self.look_back + self.shift

    @property
    def length(self) -> int:
        return self.lead + self.horizon

    def unread(self, role: str) -> int:
        """How many steps at the end of a series no window reads from this kind of input."""
        return self.shift + self.horizon if role == "past_covariates" else 0


def aligned_values(inputs: Inputs, shape: Shape, static: bool) -> dict[str, list[np.ndarray]]:
    """Every input as float64 on the time index of its target. What lies outside it is never looked at."""
    values = {}
    for role, group in inputs.roles():
        pairs = zip(group, inputs.series, strict=True)
        values[role] = [_align(role, *pair, 0, shape.unread(role)) for pair in pairs]
    if static:
        rows = [series.static_covariates_values().ravel() for series in inputs.series]
        values["static_covariates"] = [np.array(rows, np.float64)]
    return values


@dataclass(frozen=True)
class Windows:
    """All series, filled, scaled and laid end to end. A window is known by the row of its first label."""

    shape: Shape
    values: dict[str, Tensor]
    weights: Tensor  # zero wherever the target was filled
    static: Tensor | None
    observed: np.ndarray  # the rows with any real target value
    periods: np.ndarray
    ends: np.ndarray  # the row after each series
    within_period: bool = False

    @classmethod
    def cut(
        cls,
        inputs: Inputs,
        shape: Shape,
        scaling: Scaling,
        identities: list[int],
        timeline: Timeline,
        dtype: torch.dtype,
    ) -> Self:
        """`identities` says which training series' scaling each of the series takes."""
        raw = aligned_values(inputs, shape, static=False)
        values = {}
        for role, arrays in raw.items():
            pairs = zip(identities, arrays, strict=True)
            scaled = [scaling.units(role, i).apply(forward_fill(array)) for i, array in pairs]
            values[role] = torch.from_numpy(np.concatenate(scaled)).to(dtype)
        weights = np.concatenate([~np.isnan(array) for array in raw["series"]]) * _user_weights(inputs, shape)
        static = None
        if "static_covariates" in scaling.stats:
            stacked = np.array([series.static_covariates_values() for series in inputs.series], np.float64)
            static = torch.from_numpy(scaling.scale_static(stacked)).to(dtype)
        periods = np.concatenate([timeline.periods(series.time_index) for series in inputs.series])
        ends = np.cumsum([len(series) for series in inputs.series])
        observed = np.concatenate([~np.isnan(array).all(axis=1) for array in raw["series"]])
        return cls(shape, values, torch.from_numpy(weights).to(dtype), static, observed, periods, ends)

    def __getitem__(self, rows: np.ndarray) -> PeriodBatch:
        past = torch.from_numpy(rows[:, None] - self.shape.lead + np.arange(self.shape.look_back))
        future = rows[:, None] + np.arange(self.shape.horizon)
        weights = self.weights[future]
        if self.within_period:
            weights = weights * torch.from_numpy(self.periods[future] == self.periods[rows, None])[..., None]

        def take(role: str, steps: Any) -> Tensor | None:
            return self.values[role][steps] if role in self.values else None

        return PeriodBatch(
            past_target=take("series", past),
            past_covariates=take("past_covariates", past),
            historic_future_covariates=take("future_covariates", past),
            future_covariates=take("future_covariates", future),
            static_covariates=None if self.static is None else self.static[self._series_of(rows)],
            future_target=take("series", future),
            sample_weight=weights,
            period=torch.from_numpy(self.periods[rows]),
        )

    def rows(self, stride: int = 1, limit: int | None = None) -> np.ndarray:
        """Every `stride`th window, and the latest `limit` of each series, as Darts counts them."""
        starts = np.concatenate([[0], self.ends[:-1]]) + self.shape.lead
        latest_first = (
            np.arange(end - self.shape.horizon, start - 1, -stride)[:limit]
            for start, end in zip(starts, self.ends, strict=True)
        )
        return np.concatenate([rows[::-1] for rows in latest_first])

    def usable(self, rows: np.ndarray) -> np.ndarray:
        """Which windows have something real to read and something real to forecast."""
        labelled = (self.weights > 0).any(dim=1).numpy()
        reads = _count(self.observed, rows - self.shape.lead, self.shape.look_back)
        return (reads > 0) & (self.label_count(labelled, rows) > 0)

    def label_count(self, flags: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """How many of each window's labels are flagged."""
        return _count(flags, rows, self.shape.horizon)

    def samples(self, rows: np.ndarray) -> Samples:
        return Samples(self, rows, self.periods[rows])

    def by_period(self, rows: np.ndarray) -> Samples:
        """The windows with a label in their own period, and only those labels."""
        labelled = np.append(np.flatnonzero((self.weights > 0).any(dim=1).numpy()), len(self.periods) - 1)
        first_label = labelled[np.searchsorted(labelled, rows)]
        return replace(self, within_period=True).samples(rows[self.periods[first_label] == self.periods[rows]])

    def split(self, rows: np.ndarray) -> tuple[Samples, Samples]:
        """Training and held-out windows with no label in common.

        Every tenth block of steps is held out, so that both parts span the whole history and the latest steps
        are trained on. Too short a history holds nothing out.
        """
        horizon, lengths = self.shape.horizon, np.diff(self.ends, prepend=0)
        block = max(horizon + 3, min(4 * horizon, lengths.max() // 50))
        from_end = np.repeat(self.ends, lengths) - 1 - np.arange(self.ends[-1])
        held = self.label_count(from_end // block % HELD_OUT_EVERY == HELD_OUT_EVERY // 2, rows)
        train, held_out = rows[held == 0], rows[held == horizon]
        if len(held_out) < MIN_HELD_OUT or len(train) < len(held_out):
            train, held_out = rows, rows[:0]
        return self.samples(train), self.samples(held_out)

    def example(self, row: int) -> TorchTrainingSample:
        """A window of zeros, from which Darts reads the sizes of a new network."""
        batch = self[np.array([row])]
        tensors = {name: getattr(batch, name) for name in FEATURE_FIELDS}
        return TorchTrainingSample(**{k: np.zeros_like(v[0].numpy()) for k, v in tensors.items() if v is not None})

    def _series_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.ends, rows, side="right")


def _count(flags: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    totals = np.concatenate([[0], np.cumsum(flags)])
    return totals[starts + length] - totals[starts]


def _align(role: str, other: TimeSeries, target: TimeSeries, unread_head: int, unread_tail: int) -> np.ndarray:
    """The values of `other` at the times of `target`, which it must cover but for the steps nothing reads."""
    if other is target:
        return target.values(copy=False).astype(np.float64)
    positions = other.time_index.get_indexer(target.time_index)
    read = slice(unread_head, max(len(target) - unread_tail, 0))
    if (positions[read] < 0).any():
        needed = target.time_index[read]
        raise ValueError(
            f"`{role}` run from {other.start_time()} to {other.end_time()}, but must cover every step from "
            f"{needed[0]} to {needed[-1]}."
        )
    return np.where(positions[:, None] < 0, np.nan, other.values(copy=False)[positions].astype(np.float64))


def _user_weights(inputs: Inputs, shape: Shape) -> np.ndarray:
    if inputs.sample_weight is None:
        return np.ones(1)
    aligned = []
    for weights, series in zip(inputs.sample_weight, inputs.series, strict=True):
        check_values("sample_weight", weights, series.freq)
        if weights.width not in (1, series.width):
            raise ValueError(f"`sample_weight` has {weights.width} columns, expected 1 or {series.width}.")
        # An update reaches back before the new data by up to a window, where weights need not be given.
        values = np.nan_to_num(_align("sample_weight", weights, series, shape.length - 1, 0))
        if (values < 0).any():
            raise ValueError(f"`sample_weight` must not be negative, received {values.min()}.")
        aligned.append(np.broadcast_to(values, (len(series), series.width)))
    return np.concatenate(aligned)
