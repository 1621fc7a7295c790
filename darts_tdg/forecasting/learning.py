"""How the default method learns. `fit` replays the training periods in order, with the step that `update` takes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.folds import folds
from darts_tdg.forecasting.bases.training_set import TrainedBase
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.prompts.clock import Clock
from darts_tdg.forecasting.prompts.inputs import MIN_SPREAD, Inputs, as_rows
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.forecasting.prompts.mixed import KINDS, MixedPrompts, Sampling
from darts_tdg.forecasting.serving import centre
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.calendar import CalendarPrompts
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.heads import HeadInputs, Heads
from darts_tdg.prompting.training import Runner
from darts_tdg.prompting.trees import Trees

BATCH_SIZE = 512
CHUNK_VALUES = 2**16  # labels that are read at a time
MAX_LABELS = 1_500_000  # of a fit, unless that leaves a series fewer than `MIN_WINDOWS`
MIN_WINDOWS = 48
MAX_REPLAYED = 72  # periods
RECORDED = 60  # periods
TREE_LABELS = 60_000
MIN_TREE_LABELS = 500
# Errors count in full up to these multiples of the usual one, and beyond that by their size and not its square.
HEAD_TOLERANCE = 1.5
MIX_TOLERANCE = 4
ABSOLUTE_TOLERANCE = 0.2
IN_SAMPLE_TRUST = 0.1  # what the mix makes of a window on which the base has trained


@dataclass(frozen=True)
class Examples:
    """The windows at `rows` with the base's point forecasts: `bare`, and `coded` with the prompts inside it."""

    state: ModelState
    windows: Windows
    rows: np.ndarray
    in_sample: np.ndarray
    bare: np.ndarray
    coded: np.ndarray

    @classmethod
    def of(
        cls,
        state: ModelState,
        windows: Windows,
        rows: np.ndarray,
        runner: Runner,
        trained: TrainedBase,
    ) -> Self:
        """Where a row has a stand-in, that forecasts in place of the base."""
        bare, left = np.zeros((len(rows), state.base.shape.horizon, windows.values["series"].shape[1])), rows
        for base, own in [*trained.stand_ins, (state.base, rows)]:
            chosen, left = np.intersect1d(left, own), np.setdiff1d(left, own)
            if len(chosen):
                bare[np.searchsorted(rows, chosen)] = _centres(
                    replace(state, base=base), windows, chosen, runner, False
                )
        return cls(state, windows, rows, np.isin(rows, trained.in_sample), bare, bare)

    def with_codes(self, state: ModelState, runner: Runner) -> Self:
        """With the forecasts of a state that has codes."""
        return replace(self, coded=_centres(state, self.windows, self.rows, runner, True))

    def periods(self, step: int, sampling: Sampling) -> np.ndarray:
        """The merged period in which this step of each window lies."""
        return self.windows.periods[self.rows + step] // sampling.merged

    def chunks(self, positions: np.ndarray, layout: Layout | None) -> Iterator["_Chunk"]:
        """The examples at `positions`, as many at a time as fit in memory."""
        size = max(CHUNK_VALUES // self.bare[0].size, 1)
        return (_Chunk(self, own, layout) for own in np.split(positions, range(size, len(positions), size)))


class _Chunk:
    """Some examples as rows: the base's `errors`, which are zero where there is no label, and the labels' `weights`."""

    def __init__(self, examples: Examples, positions: np.ndarray, layout: Layout | None) -> None:
        self.rows, bare = examples.rows[positions], examples.bare[positions]
        batch: Any = examples.windows.batch(self.rows, context=layout.context if layout else 0)
        units, errors = batch.moments(examples.state.scaling), np.nan_to_num(batch.future_target - bare)
        self.in_sample = examples.in_sample[positions].repeat(bare.shape[2])[:, None]
        self.weights, self.coded = as_rows(batch.sample_weight).astype(np.float32), examples.coded[positions] - bare
        self.inputs: Any = Inputs(layout, batch, bare, units) if layout else None
        if self.inputs is None:
            errors, self.coded = (as_rows(one / units["series"].scale) for one in (errors, self.coded))
        else:
            errors, self.weights = self.inputs.in_rows(errors), self.weights * self.inputs.ready[:, None]
        self.errors = np.where(self.weights > 0, errors, 0)
        self.sizes = np.sqrt(np.square(self.errors, dtype=np.float64).mean(axis=1, keepdims=True))


def sampled(windows: Windows, rows: np.ndarray, share: float) -> np.ndarray:
    """About this share of `rows`. Each is chosen by its series and its time alone."""
    if share >= 1:
        return rows
    times, names = windows.times[rows], pd.util.hash_array(windows.names.astype(str).astype(object))
    keys = (times.astype("M8[ns]") if times.dtype.kind == "M" else times).astype(np.uint64)
    return rows[pd.util.hash_array(keys + names[windows.series_of(rows)]) < share * 2.0**64]


def plan_sampling(windows: Windows, rows: np.ndarray, limit: int | None, absolute: bool) -> Sampling:
    """How a model that is fitted on these windows learns, if its base may be called on at most `limit` of them."""
    series, width, horizon = len(windows.names), windows.values["series"].shape[1], windows.shape.horizon
    share = min((limit or max(MAX_LABELS // (horizon * width), MIN_WINDOWS * series)) / len(rows), 1)
    weights, merged = windows.label_weights, math.ceil((windows.periods[rows].max() + 1) / MAX_REPLAYED)
    evidence = 1 / max(horizon * share * (series * width) ** 0.5, 1)
    return Sampling(share, merged, evidence, usual_weight=float(weights[weights > 0].mean()), absolute=absolute)


def with_usual_error(mixed: MixedPrompts, examples: Examples) -> MixedPrompts:
    """With the size of error from which on one counts as an outlier."""
    chunks = examples.chunks(np.arange(len(examples.rows))[:: len(examples.rows) // 2048 + 1], mixed.layout)
    sizes = np.concatenate([chunk.sizes[chunk.sizes > 0] for chunk in chunks])
    return replace(mixed, sampling=replace(mixed.sampling, usual_error=float(np.median(sizes)) if len(sizes) else 1.0))


def with_days(mixed: MixedPrompts, state: ModelState, panel: Panel, new: list[int]) -> MixedPrompts:
    """With the series of `panel` numbered, and their days in the calendar. `new` holds each one's first new step."""
    mixed = replace(mixed, names=list(dict.fromkeys([*mixed.names, *panel.names])))
    if (layout := mixed.layout) is None or not layout.slots:
        return mixed
    clocks = [Clock.of(series.time_index.to_numpy(), layout.tz) for series in panel.series]
    start, stop = min(clock.days[0] for clock in clocks), max(clock.days[-1] for clock in clocks) + 1
    means = np.empty((len(panel), panel.series[0].width, (stop - start) * layout.slots), np.float32)
    for at, (series, clock) in enumerate(zip(panel.series, clocks, strict=True)):
        values, cells = series.values(copy=False), (clock.days - start) * layout.slots + clock.slots(layout.slots)
        units = state.scaling.moments([panel.names[at]], {"series": values[None]})["series"]
        values, real = units.apply(values)[0], ~np.isnan(values) & panel.has_weight(at)
        for column, own, known in zip(means[at], values.T, real.T, strict=True):
            sums, counts = (np.bincount(cells[known], one, len(column)) for one in (own[known], None))
            column[:] = np.where(counts > 0, sums / counts.clip(1), np.nan)
    means = means.reshape(*means.shape[:2], -1, layout.slots)
    calendar = mixed.calendar or CalendarPrompts.empty(means, int(start))
    first_new = np.array([clock.days[step] for clock, step in zip(clocks, new, strict=True)])
    return replace(
        mixed, calendar=calendar.learned(mixed.numbers(panel.names), means, int(start), first_new, MIN_SPREAD)
    )


def fit_trees(mixed: MixedPrompts, examples: Examples) -> tuple[Trees, list[tuple[Trees, np.ndarray]]] | None:
    """Trees on all examples, and for each fold trees that never saw it, for the mix to judge. None on little data."""
    random, horizon, parts = np.random.default_rng(0), examples.bare.shape[1], []
    rows_each, steps = examples.bare.shape[2], min(horizon, 8)
    chosen = np.sort(random.permutation(len(examples.rows))[: 2 * TREE_LABELS // (steps * rows_each) + 1])
    for chunk in examples.chunks(chosen, mixed.layout):
        inputs = chunk.inputs
        kept = (chunk.weights > 0) & (random.random(chunk.weights.shape) < steps / horizon)
        rows = np.broadcast_to(inputs.for_rows(chunk.rows)[:, None], kept.shape)
        table, labels = (
            mixed.tree_inputs(inputs, mixed.calendar_effects(inputs)),
            chunk.errors + inputs.base - inputs.usual,
        )
        parts.append([one[kept] for one in (table, labels, chunk.weights, rows)])
    table, labels, weights, rows = map(np.concatenate, zip(*parts, strict=True))
    pairs = [(np.isin(rows, train), own) for train, own in folds(examples.windows, examples.rows, None, count=2)]
    if min(train.sum() for train, _ in pairs) < MIN_TREE_LABELS:
        return None
    stand_ins = [(Trees.fit(table[train], labels[train], weights[train]), own) for train, own in pairs]
    return Trees.fit(table, labels, weights), stand_ins


def updated(mixed: MixedPrompts, state: ModelState, windows: Windows, rows: np.ndarray, runner: Runner) -> MixedPrompts:
    """After learning the windows at `rows`, which are new."""
    rows = sampled(windows, rows, mixed.sampling.share)
    if not len(rows) or not state.forecasts_values:
        return replace(mixed, calendar=mixed.calendar and mixed.calendar.trimmed())
    examples = Examples.of(state, windows, rows, runner, TrainedBase(state.base))
    return learn(mixed, examples.with_codes(state, runner) if state.prompts else examples, [])


def learn(
    mixed: MixedPrompts, examples: Examples, tree_stand_ins: list[tuple[Trees, np.ndarray]], progress: Callable = iter
) -> MixedPrompts:
    """Take in examples, period by period. Each belongs to the period in which its last label arrives."""
    first, last = (examples.periods(step, mixed.sampling) for step in (0, examples.bare.shape[1] - 1))
    fold = sum((at * np.isin(examples.rows, own) for at, (_, own) in enumerate(tree_stand_ins, 1)), 0 * first)
    trees = [mixed.trees, *(one for one, _ in tree_stand_ins)]
    for period in progress(np.unique(last).tolist()):
        mixed, own = _advanced(mixed, examples, period), np.flatnonzero(last == period)
        groups = pd.DataFrame({"first": first[own], "fold": fold[own]})
        for (issued, number), positions in groups.groupby(list(groups)).indices.items():
            month = examples.state.timeline.month(int(issued) * mixed.sampling.merged)
            for chunk in examples.chunks(own[positions], mixed.layout):
                mixed = _with_chunk(mixed, chunk, period, int(issued), month, trees[number])
    record, path = (
        {p: one for p, one in kept.items() if p > mixed.period - RECORDED} for kept in (mixed.record, mixed.path)
    )
    return replace(mixed, record=record, path=path, calendar=mixed.calendar and mixed.calendar.trimmed())


def _advanced(mixed: MixedPrompts, examples: Examples, period: int) -> MixedPrompts:
    """Issue the prompt of a period that has just begun, and age the sums, which are then this call's own to add to."""
    issued, age = mixed.issued, max(period - mixed.period, 0)
    if age:
        timeline, shape, merged = examples.state.timeline, examples.windows.shape, mixed.sampling.merged
        waiting = timeline.period_at(timeline.period_start(period * merged) - shape.horizon * timeline.freq) // merged
        issued = {earlier: one for earlier, one in issued.items() if earlier >= waiting}
        prompt = mixed.heads.prompt(timeline.month(period * merged)) if mixed.heads else None
        issued[period] = prompt, mixed.weights
        if prompt is not None:
            mixed = replace(mixed, path=mixed.path | {period: prompt.window[..., 1:].mean(axis=1) @ mixed.weights[1:3]})
    heads = mixed.heads and mixed.heads.aged(age, len(mixed.names) * examples.bare.shape[2])
    return replace(mixed, heads=heads, mix=mixed.mix.aged(age), issued=issued, period=mixed.period + age)


def _with_chunk(
    mixed: MixedPrompts, chunk: _Chunk, period: int, issued: int, month: int, trees: Trees | None
) -> MixedPrompts:
    """First the mix judges what was issued for these windows, and then the heads learn them."""
    sampling, age, inputs = mixed.sampling, mixed.period - period, chunk.inputs
    weights, (prompt, served) = chunk.weights / sampling.usual_weight, mixed.issued.get(issued, (None, None))
    if inputs is None:
        proposals = chunk.coded[..., None]
    else:
        read: HeadInputs = mixed.head_inputs(inputs)
        if mixed.heads is None:
            mixed = replace(mixed, heads=Heads.empty(read, len(mixed.names) * inputs.width))
        assert mixed.heads is not None
        tempered = weights * _tempering(chunk.sizes, HEAD_TOLERANCE * sampling.usual_error)
        mixed.heads.add(read, chunk.errors, tempered, month, age)
        if prompt is None:
            return mixed
        proposals = mixed.proposals(inputs, prompt.corrections(read), trees, chunk.coded)
    if served is None:
        return mixed
    applied = proposals @ served
    tolerance = (ABSOLUTE_TOLERANCE if sampling.absolute else MIX_TOLERANCE) * sampling.usual_error
    trust = np.where(chunk.in_sample, IN_SAMPLE_TRUST, 1) * (weights > 0)
    tempered = weights * trust * _tempering(np.abs(chunk.errors - applied), tolerance)
    mix = mixed.mix.learned(proposals, chunk.errors, tempered, sampling.evidence * float(trust.mean(1).sum()), age)
    # The fall in squared error is the sum of these terms, one for each correction.
    weights = weights * ~chunk.in_sample * (1 if inputs is None else inputs.spread**2)
    saved = served * np.tensordot(weights * (2 * chunk.errors - applied), proposals, 2)
    sums = [
        (weights * np.square(chunk.errors, dtype=np.float64)).sum(),
        *(saved @ np.equal(mix.kinds, kind) for kind in KINDS),
    ]
    return replace(mixed, mix=mix, record=mixed.record | {issued: mixed.record.get(issued, 0) + np.array(sums)})


def _tempering(sizes: np.ndarray, tolerance: float) -> np.ndarray:
    """Huber's weights."""
    return (1 / np.maximum(sizes / tolerance, 1)).astype(np.float32)


def _centres(state: ModelState, windows: Windows, rows: np.ndarray, runner: Runner, coded: bool) -> np.ndarray:
    options = ForecastOptions(state.base.shape.horizon, Hardware.of(runner.trainer_kwargs), BATCH_SIZE)
    batches = (windows.batch(own) for own in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)))
    with state.base.running(options):
        return np.concatenate([centre(state, batch, options, coded) for batch in batches])
