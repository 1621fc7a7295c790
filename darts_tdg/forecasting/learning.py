"""How the default method learns. `fit` replays the training periods in order, with the step that `update` takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from darts_tdg.forecasting import calls
from darts_tdg.forecasting.bases.folds import folds
from darts_tdg.forecasting.bases.training_set import TrainedBase
from darts_tdg.forecasting.examples import Chunk, Examples, sampled, sizes
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.parallel import in_parts
from darts_tdg.forecasting.prompts import days, scoreboard, volatility
from darts_tdg.forecasting.prompts.flags import Flags
from darts_tdg.forecasting.prompts.inputs import Proposal
from darts_tdg.forecasting.prompts.kinds import KINDS
from darts_tdg.forecasting.prompts.mixed import MixedPrompts
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.heads import Heads
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.spread import Spread
from darts_tdg.prompting.training import Runner
from darts_tdg.prompting.trees import Trees

RECORDED = 60  # periods
TREE_LABELS = 120_000
MIN_TREE_LABELS = 500
# Errors count in full up to these multiples of the usual one, and beyond that by their size and not its square.
HEAD_TOLERANCE = 2
MIX_TOLERANCE = 4
CALENDAR_TOLERANCE = 10
ABSOLUTE_TOLERANCE = 0.2
GLITCH = 50  # Beyond this multiple an error counts ever less, or it would pass for noise that hides all evidence.
IN_SAMPLE_TRUST = 0.1  # what the mix makes of a window on which the base has trained


def with_days(mixed: MixedPrompts, state: ModelState, panel: Panel, new: list[int]) -> MixedPrompts:
    """With the series of `panel` numbered, and their days and flags learned. `new` holds each one's first new step."""
    mixed = replace(mixed, names=list(dict.fromkeys([*mixed.names, *panel.names])))
    if (layout := mixed.layout) and "future_covariates" in layout.covariates:
        mixed = replace(mixed, flags=Flags.learned(mixed.flags, panel, mixed.numbers(panel.names), new, layout.cycle))
    if layout is None or not layout.slots:
        return mixed
    calendar = days.learned(mixed.calendar, layout, state.scaling, panel, mixed.numbers(panel.names), new)
    return replace(mixed, calendar=calendar, calendar_mix=mixed.calendar_mix or days.first_mix())


def fit_trees(mixed: MixedPrompts, examples: Examples) -> tuple[Trees, list[tuple[Trees, np.ndarray]]] | None:
    """Trees on all examples, and for each fold trees that never saw it, for the mix to judge. None on little data."""
    random, horizon, parts = np.random.default_rng(0), examples.bare.shape[1], []
    rows_each, steps = examples.bare.shape[2], min(horizon, 8)
    chosen = np.sort(random.permutation(len(examples.rows))[: TREE_LABELS // (steps * rows_each) + 1])
    for chunk in examples.chunks(chosen, mixed.layout):
        inputs = chunk.inputs
        kept = (chunk.weights > 0) & (random.random(chunk.weights.shape) < steps / horizon)
        rows = np.broadcast_to(inputs.for_rows(chunk.rows)[:, None], kept.shape)
        table, labels = (
            mixed.tree_inputs(inputs, mixed.calendar_effects(inputs)),
            chunk.errors + inputs.base - inputs.anchor,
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
    _, importance = calls.chosen(mixed, examples := Examples.of(state, windows, rows))
    examples = examples.with_bare(TrainedBase(state.base), importance, runner)
    return learn(mixed, examples.with_prompted(state, runner), [], n_jobs=runner.n_jobs)


def learn(
    mixed: MixedPrompts,
    examples: Examples,
    tree_stand_ins: list[tuple[Trees, np.ndarray]],
    progress: Callable = iter,
    n_jobs: int = 1,
) -> MixedPrompts:
    """Take in examples, period by period. Each belongs to the period in which its last label arrives."""
    first, last = (examples.periods(step, mixed.sampling) for step in (0, examples.bare.shape[1] - 1))
    fold = sum((at * np.isin(examples.rows, own) for at, (_, own) in enumerate(tree_stand_ins, 1)), 0 * first)
    trees = [mixed.trees, *(one for one, _ in tree_stand_ins)]
    for period in progress(np.unique(last).tolist()):
        mixed, own = _advanced(mixed, examples, period), np.flatnonzero(last == period)
        groups = pd.DataFrame({"first": first[own], "fold": fold[own]})
        batches = [
            (int(issued), trees[number], batch)
            for (issued, number), positions in groups.groupby(list(groups)).indices.items()
            for batch in examples.batches(own[positions])
        ]
        if mixed.layout is not None and mixed.heads is None:
            read, count = mixed.head_inputs(Chunk(examples, own[:1], mixed.layout).inputs), len(mixed.names)
            mixed = replace(mixed, heads=Heads.empty(read, count * examples.bare.shape[2]))
        work = partial(_sums, replace(examples, state=None), mixed.period - period)  # type: ignore[arg-type]
        mixed = reduce(MixedPrompts.plus, in_parts(work, replace(examples.state, mixed=mixed), batches, n_jobs), mixed)
    record, path = (
        {p: one for p, one in kept.items() if p > mixed.period - RECORDED} for kept in (mixed.record, mixed.path)
    )
    scores = {p: one for p, one in mixed.scores.items() if p > mixed.period - scoreboard.KEPT_PERIODS}
    return replace(mixed, record=record, path=path, scores=scores, calendar=mixed.calendar and mixed.calendar.trimmed())


def _sums(examples: Examples, age: int, state: ModelState, batches: Sequence[tuple]) -> MixedPrompts:
    """What some batches add to the sums. Each has its period of issue, the trees to judge, and its positions."""
    assert state.mixed is not None
    mixed, examples = state.mixed.blank(), replace(examples, state=state)
    for issued, trees, positions in batches:
        chunk = Chunk(examples, positions, mixed.layout)
        if issued in mixed.issued:
            mixed = _judged(mixed, chunk, issued, trees, age)
        if mixed.layout is not None:
            _teach(mixed, chunk, state.timeline.month(issued * mixed.sampling.merged), age)
    return mixed


def _advanced(mixed: MixedPrompts, examples: Examples, period: int) -> MixedPrompts:
    """Issue the prompt of a period that has just begun, and age the sums."""
    issued, age = mixed.issued, max(period - mixed.period, 0)
    if mixed.layout is not None and mixed.spread is None:
        mixed = replace(mixed, spread=Spread.empty(volatility.COUNT, mixed.sampling.usual_error))
    if age:
        timeline, shape, merged = examples.state.timeline, examples.windows.shape, mixed.sampling.merged
        waiting = timeline.period_at(timeline.period_start(period * merged) - shape.horizon * timeline.freq) // merged
        issued = {earlier: one for earlier, one in issued.items() if earlier >= waiting}
        issue = issued[period] = mixed.issue(timeline.month(period * merged))
        if issue.heads is not None:
            moving = (
                issue.heads.window[..., 1:].mean(axis=1) @ (issue.weights if issue.local is None else issue.local)[1:3]
            )
            mixed = replace(mixed, path=mixed.path | {period: moving})
    heads = mixed.heads and mixed.heads.aged(age, len(mixed.names) * examples.bare.shape[2])
    mixes = {name: mix.aged(age) for name in ("mix", "calendar_mix", "local_mix") if (mix := getattr(mixed, name))}
    spread = mixed.spread and mixed.spread.aged(age, len(mixed.names) * examples.bare.shape[2])
    return replace(mixed, **mixes, heads=heads, spread=spread, issued=issued, period=mixed.period + age)


def _teach(mixed: MixedPrompts, chunk: Chunk, month: int, age: int) -> None:
    """Add to the heads' sums some windows that were forecast in `month`, and completed `age` periods ago."""
    assert mixed.heads is not None
    read, sampling = mixed.head_inputs(chunk.inputs), mixed.sampling
    tempering = _tempering(sizes(chunk.errors), HEAD_TOLERANCE * sampling.usual_error)
    mixed.heads.add(read, chunk.errors, tempering * chunk.weights / sampling.usual_weight, month, age)


def _judged(mixed: MixedPrompts, chunk: Chunk, issued: int, trees: Trees | None, age: int) -> MixedPrompts:
    """After the mixes have seen how the prompts of the period `issued` did on some windows."""
    sampling, inputs, issue, errors = mixed.sampling, chunk.inputs, mixed.issued[issued], chunk.bare_errors
    weights = chunk.weights / sampling.usual_weight

    def learned(mix: Mix, proposals: np.ndarray, served: Any, of_base: bool, tolerance: float = MIX_TOLERANCE) -> Mix:
        """The base's errors are known where it was called, and mislead where it has trained."""
        own, trust, worth = chunk.errors, np.ones(1), sampling.evidence
        if of_base:
            own, worth = errors, min(worth / sampling.calls, 1)
            trust = np.where(chunk.in_sample, IN_SAMPLE_TRUST, 1) * chunk.importance
        tolerance = (ABSOLUTE_TOLERANCE if sampling.absolute else tolerance) * sampling.usual_error
        left = np.abs(own - proposals @ served)
        tempered = trust * weights * _tempering(left, tolerance) * _tempering(left, GLITCH * sampling.usual_error) ** 2
        return mix.learned(proposals, own, tempered, worth * (trust * (weights > 0)).mean(1).sum(), age)

    if inputs is None:
        proposals = chunk.prompted[..., None]
    elif issue.heads is None:
        return mixed
    else:
        read, effects = mixed.head_inputs(inputs), mixed.calendar_effects(inputs)
        familiarity = issue.heads.familiarity(read)
        found = mixed.corrections(inputs, issue.heads.corrections(read), familiarity, effects, issue.calendar, trees)
        proposals = mixed.proposals(inputs, found, familiarity, issue.local, chunk.prompted)
        if mixed.calendar_mix is not None:  # a base learns little of the calendar, even where it has trained
            mix = learned(mixed.calendar_mix, effects, issue.calendar, of_base=False, tolerance=CALENDAR_TOLERANCE)
            mixed = replace(mixed, calendar_mix=mix)
        if mixed.local_mix is not None:
            mixed = replace(mixed, local_mix=learned(mixed.local_mix, found, issue.local, of_base=False))
    mix, served = learned(mixed.mix, proposals, issue.weights, of_base=True), mixed.by_row(issue.weights, inputs)
    left = errors - np.vecdot(proposals, served)
    series, covered = mixed.components(chunk.names, chunk.width), np.nan
    if inputs is not None and mixed.spread is not None and (spread := issue.spread) is not None:
        proposal, point = Proposal(proposals, effects, familiarity), inputs.bare + (errors - left)
        signs = volatility.signs(inputs, proposal, point, chunk.own_width, chunk.in_sample)
        worth = weights * chunk.importance * min(sampling.evidence / sampling.calls, 1)
        mixed = replace(mixed, spread=mixed.spread.learned(spread, signs, series, left, worth))
        covered = spread.covers(left / spread.sizes(signs, series)) | (np.abs(left) < 1e-6)
    period, count = mixed.period - age, len(mixed.names) * chunk.width
    seen = (weights * chunk.importance, chunk.actuals, left * chunk.scale, errors * chunk.scale, covered)
    mixed = replace(
        mixed, scores=mixed.scores | {period: scoreboard.scored(mixed.scores.get(period), count, series, *seen)}
    )

    # The fall in squared error is the sum of these terms, one for each correction.
    counted = weights * ~chunk.in_sample * chunk.importance * chunk.unit**2
    saved = np.tensordot(counted * (errors + left), proposals * served, 2)
    sums = np.append((counted * np.square(errors, dtype=np.float64)).sum(), np.equal.outer(KINDS, mix.kinds) @ saved)
    return replace(mixed, mix=mix, record=mixed.record | {issued: mixed.record.get(issued, 0) + sums})


def _tempering(errors: np.ndarray, tolerance: float) -> np.ndarray:
    """Huber's weights."""
    return (1 / np.maximum(errors / tolerance, 1)).astype(np.float32)
