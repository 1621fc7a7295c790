"""`update`: from a model's state and new data to the next state. The base stays as it is."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.forecasting import learning
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.fitting import check_period_count, long_enough, note_gaps, real_spans
from darts_tdg.forecasting.panel import levels
from darts_tdg.forecasting.panel.names import Name, Unnamed
from darts_tdg.forecasting.panel.notes import HELD_IN_RANGE, note_changes, note_glitches, note_units
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.revisions import OPEN_PERIODS, Checkpoint
from darts_tdg.forecasting.state import OWN_SCALING_WINDOWS, ModelState, Spans
from darts_tdg.prompting.training import Runner, seeded
from darts_tdg.relabelling import sliced

LONG_GAP = pd.Timedelta(days=330)  # which a wrong year makes


def update(state: ModelState, given: Panel, runner: Runner, served: bool = True) -> ModelState:
    """Learn the prompts of whatever is new or corrected in a panel.

    Parameters
    ----------
    state
        The model so far, which does not change.
    given
        The new data. It may also hold what the model has seen.
    runner
        Chooses the device, and shows progress.
    served
        Whether to watch the data, and keep a checkpoint from which it can be corrected. A backtest needs neither.
    """
    old, checkpoint = state, state.checkpoint or Checkpoint.of(state)
    state, panel = recorded(state, given)
    assert state.history is not None
    everything, checkpoint = state.history, checkpoint.with_weights(panel)
    recent, older = (0, 0) if old.history is None else checkpoint.count_revisions(old.history, panel)
    if older:
        wording.note(
            f"Took in {wording.count(older, 'late or revised value')} from the training data or from over "
            f"{OPEN_PERIODS} periods ago. Forecasts read them, and only a new fit learns from them."
        )
    with runner.timed("Last update"):
        if recent:
            wording.note(f"Learning again with {wording.count(recent, 'late or revised value')}.")
            state, panel = replace(state, **checkpoint.learned), checkpoint.weighted(everything)
        state = _learned(state, panel, runner, served)
        kept = _moved_on(checkpoint, state, runner) if served else None
    changed = recent or state.report.windows > old.report.windows
    seconds = old.report.seconds | ({"Last update": runner.seconds["Last update"]} if changed else {})
    report = replace(state.report, seconds=seconds, revised=old.report.revised + recent)
    return replace(state, report=report, checkpoint=kept).remembering(everything)


def recorded(state: ModelState, given: Panel) -> tuple[ModelState, Panel]:
    """Check new data and lay it over the history. Returns the state with that, and the series that were given."""
    check_identified(state, given)
    given = given.with_weights().with_covariates_of(state.history, lend=False)
    state.schema.check(given)
    _check_dates(state, given)
    names, history = state.names.with_series(given.names, given.series), state.history
    if added := [name for name in names.labels if name not in state.names.labels]:
        wording.note(f"New series: {wording.names(added)}.")
    # In the model's own order, so that the caller's makes no difference.
    panel = given.take([given.positions[name] for name in names.labels if name in given.positions]).continued(history)
    if history is None:  # which would have supplied the look-back
        with wording.muted():
            long_enough(panel, state.base.shape, "series")
    return replace(state, names=names, history=(history or panel).replacing(panel)), panel


def take_in(state: ModelState, panel: Panel, watched: bool = False) -> tuple[ModelState, Windows | None, np.ndarray]:
    """Count what is new in a `recorded` panel as seen, without learning from its windows yet.

    Returns
    -------
    tuple
        The state; the windows, if there is a new label to learn; and the rows of those that hold one.
    """
    given = panel
    if state.screen is not None:
        screen, panel = state.screen.cleaned(given)
        note_glitches(given, panel, state.timeline, {name: spans[-1][1] for name, spans in state.seen.items() if spans})
        state = replace(state, screen=screen)
    if watched:
        _, news = _news(given, state.seen)
        state = replace(state, watch=state.watch.checked(given, panel, news, state.scaling, state.timeline))
    settled = panel.take([at for at, name in enumerate(panel.names) if name not in _unsettled(state)])
    state = replace(state, lowest=state.lowest and state.lowest | _lowest(state.lowest, settled))
    panel = long_enough(panel, state.base.shape, "series", required=False)
    return _new_windows(replace(state, scaling=_with_new_series(state, panel)), panel)


def check_identified(state: ModelState, panel: Panel) -> None:
    """Raise unless each series of `panel` has a name of its own, without which no record of it can be kept."""
    if len(panel.positions) < len(panel) or any(isinstance(name, Unnamed) for name in panel.names):
        raise ValueError(
            f"Cannot tell which of the model's series ({wording.names(state.names.labels)}) each of these "
            f"{len(panel)} continues. Pass them under those names in a mapping, or all of them in that order."
        )


def _learned(state: ModelState, panel: Panel, runner: Runner, watched: bool = True) -> ModelState:
    state, windows, rows = take_in(state, panel, watched)
    if windows is None:
        return state
    with seeded(0):
        if state.prompts is not None and (network := state.base.network) is not None:
            samples = WindowSource.of(windows.only(state.base_roles), state.scaling, network.dtype).by_period(rows)
            prompts = state.prompts.updated(network, network.backbone.budget.for_update(samples), runner)
            state = replace(state, prompts=prompts)
        return replace(state, mixed=state.mixed and learning.updated(state.mixed, state, windows, rows, runner))


def _moved_on(checkpoint: Checkpoint, state: ModelState, runner: Runner) -> Checkpoint:
    """Once it has grown old, the checkpoint learns all but the open periods, so that the history stays short."""
    assert state.history is not None
    then, now = (state.timeline.period_at(one.cutoff) for one in (checkpoint.learned["report"], state.report))
    if now - then <= 2 * OPEN_PERIODS:
        return checkpoint
    settled = checkpoint.weighted(state.history).before(state.timeline.period_start(now - OPEN_PERIODS))
    with wording.muted():
        earlier = replace(state, **checkpoint.learned)
        return Checkpoint.of(_learned(earlier, settled, replace(runner, verbose=False)), checkpoint.weights)


def _new_windows(state: ModelState, panel: Panel) -> tuple[ModelState, Windows | None, np.ndarray]:
    shape, seen, report = state.base.shape, dict(state.seen), state.report
    outsides, news = _news(panel, seen)
    suspects = _suspects(state, panel, news) | {*_unsettled(state)}
    positions, stretches, unseen, longer, firsts = [], [], [], [], []
    for position, (first, last) in news.items():
        name, series = panel.names[position], panel.series[position]
        stretch = sliced(series, start := max(first - shape.length + 1, 0), last + shape.horizon)
        seen[name] = _merged(seen.get(name, []) + real_spans(stretch, shape.min_length))
        report = replace(report, cutoff=max(report.cutoff, seen[name][-1][1]))
        if name not in suspects:
            positions.append(position)
            stretches.append(stretch)
            unseen += [np.zeros(shape.padding, bool), outsides[position][start : start + len(stretch)]]
            longer.append(sliced(series, max(first - state.memory, 0), last + state.memory))
            firsts.append(min(first, state.memory))
    if not positions:
        return replace(state, seen=seen, report=report), None, np.zeros(0, np.int64)
    around = replace(panel.take(positions), series=longer)
    given = state.windows(replace(around, series=stretches).encoded(state.encoders), earlier=around)
    windows = given.held(state.scaling)
    outside, candidates = np.concatenate(unseen), windows.rows()
    candidates = candidates[windows.label_count(outside & windows.observed["series"].any(axis=1), candidates) > 0]
    rows = candidates[windows.usable(candidates) & (windows.periods[candidates] >= 0)]
    periods = np.union1d(report.periods_with_data, windows.periods[windows.within_period(rows)])
    check_period_count(int(periods[-1]) + 1)
    missing = {role: windows.count_missing(role, outside) for role in windows.values}
    note_changes(
        HELD_IN_RANGE, given, windows, dict.fromkeys(state.scaling.bounds, outside), state.schema, state.timeline
    )
    note_gaps(missing, len(candidates) - len(rows), len(candidates))
    report = replace(
        report,
        periods_with_data=periods.tolist(),
        windows=report.windows + len(rows),
        skipped_windows=report.skipped_windows + len(candidates) - len(rows),
        missing={role: count + missing[role] for role, count in report.missing.items()},
    )
    mixed = state.mixed and learning.with_days(state.mixed, state, around, firsts)
    return replace(state, seen=seen, report=report, mixed=mixed), windows, rows


def _news(panel: Panel, seen: dict[Name, Spans]) -> tuple[list[np.ndarray], dict[int, list[int]]]:
    """Each series' steps that have not been `seen`; and by position, the first and last of those with a value."""
    outsides = [_outside(series, seen.get(name, [])) for name, series in zip(panel.names, panel.series, strict=True)]
    return outsides, {
        position: np.flatnonzero(new)[[0, -1]].tolist()
        for position, (series, outside) in enumerate(zip(panel.series, outsides, strict=True))
        if (new := outside & ~np.isnan(series.values(copy=False)).all(axis=1)).any()
    }


def _unsettled(state: ModelState) -> tuple[Name, ...]:
    return state.screen.unsettled if state.screen else ()


def _suspects(state: ModelState, panel: Panel, news: dict[int, list[int]]) -> set[Name]:
    """The series that may have changed units, and so must not teach the prompts that the others share.

    `news` holds the first and the last new step of each. A change in most of the model's series is learned.
    """
    scaling, steps, ratios, launched = state.scaling, levels.level_steps(state.schema.freq), {}, set()
    for position, (first, last) in news.items():
        if (name := panel.names[position]) in scaling:
            values = panel.series[position].values(copy=False)[: last + 1]
            values = values[-math.ceil((last + 1 - first) / steps) * steps :]
            if ratio := levels.change(values, steps, scaling.level_range(name)):
                ratios[name] = ratio
            elif scaling.was_zero(name) and np.nan_to_num(values).any():
                launched.add(name)  # so its scaling says nothing
    note_units(ratios, many=len(state.names.labels) > 1)
    suspects = {*ratios, *launched}
    return suspects if 2 * len(suspects) <= len(scaling.names) else set()


def _with_new_series(state: ModelState, panel: Panel) -> Scaling:
    """A new series gets a scaling of its own once there is enough of it. Until then it borrows one."""
    enough = OWN_SCALING_WINDOWS * state.base.shape.min_length
    pairs = enumerate(zip(panel.names, panel.series, strict=True))
    new = panel.take([at for at, (name, series) in pairs if name not in state.scaling and len(series) >= enough])
    if not len(new):
        return state.scaling
    windows = state.windows(replace(new, sample_weight=None).encoded(state.encoders))
    values = {name: windows.raw(position) for position, name in enumerate(new.names)}
    counts = {name: min((~np.isnan(array)).sum(axis=0).min() for array in own.values()) for name, own in values.items()}
    return state.scaling.with_series(
        {name: own for name, own in values.items() if counts[name] >= enough}, state.schema.freq
    )


def _check_dates(state: ModelState, panel: Panel) -> None:
    """No series may start long after the model's data, and all the new data before it, have ended."""
    end, shown, seen = state.report.cutoff, state.timeline.shown, state.report.cutoff - state.timeline.start
    end = max(end, state.history.end) if state.history else end
    for position, series in sorted(enumerate(panel.series), key=lambda pair: pair[1].start_time()):
        if (start := series.start_time()) > end + series.freq:
            if start - end > seen or (
                panel.series[0].has_datetime_index and end + 4 * series.freq < start > end + LONG_GAP
            ):
                raise ValueError(
                    f"The new data of {panel.describe(position)} starts at {shown(start)}, and what precedes it ends "
                    f"at {shown(end)}: a gap of about a year, or longer than all that the model has seen. Check the "
                    "dates. If they are right, fit again, or pass the gap as NaN."
                )
            wording.note(f"There is no data between {shown(end)} and {shown(start)}.")
        end = max(end, series.end_time())


def _lowest(so_far: dict[Name, np.ndarray], panel: Panel) -> dict[Name, np.ndarray]:
    pairs = zip(panel.names, panel.series, strict=True)
    return {name: np.fmin(so_far.get(name, np.nan), np.fmin.reduce(one.values(copy=False))) for name, one in pairs}


def _outside(series: TimeSeries, spans: Spans) -> np.ndarray:
    outside, times = np.ones(len(series), bool), series.time_index
    for first, last in spans:
        outside[times.searchsorted(first) : times.searchsorted(last, side="right")] = False
    return outside


def _merged(spans: Spans) -> Spans:
    result: Spans = []
    for first, last in sorted(spans):
        if result and first <= result[-1][1]:
            result[-1] = (result[-1][0], max(result[-1][1], last))
        else:
            result.append((first, last))
    return result
