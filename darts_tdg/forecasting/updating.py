"""`update`: from a model's state and new data to the next state. The base stays as it is."""

from dataclasses import replace

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.forecasting import learning
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.fitting import check_period_count, long_enough, note_gaps, real_spans
from darts_tdg.forecasting.panel.names import Name, Unnamed
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.state import OWN_SCALING_WINDOWS, ModelState, Spans
from darts_tdg.prompting.training import Runner, seeded

# Tiny values are no outage once they fill a look-back, or are this many and span this long.
LASTING_VALUES, LASTING_TIME = 12, pd.Timedelta(weeks=3)


def update(state: ModelState, given: Panel, runner: Runner) -> ModelState:
    """Learn the prompts of whatever is new in a panel.

    Parameters
    ----------
    state
        The model so far, which does not change.
    given
        The new data. It may also hold what the model has seen.
    runner
        Chooses the device, and shows progress.
    """
    state, windows, rows = take_in(state, given)
    if windows is None:
        return state
    with runner.timed("Last update"), seeded(0):
        if state.prompts is not None and (network := state.base.network) is not None:
            samples = WindowSource.of(windows.only(state.base_roles), state.scaling, network.dtype).by_period(rows)
            state = replace(
                state, prompts=state.prompts.updated(network, network.backbone.budget.for_update(samples), runner)
            )
        if state.mixed is not None:
            state = replace(state, mixed=learning.updated(state.mixed, state, windows, rows, runner))
    seconds = state.report.seconds | {"Last update": runner.seconds["Last update"]}
    return replace(state, report=replace(state.report, seconds=seconds))


def take_in(state: ModelState, given: Panel) -> tuple[ModelState, Windows | None, np.ndarray]:
    """Check new data and record it, without learning from its windows yet.

    Returns
    -------
    tuple
        The state with the data remembered and counted as seen; its windows, if it has a new label; and the rows of
        those that hold one.
    """
    check_identified(state, given)
    given = given.with_weights().with_covariates_of(state.history, lend=False)
    state.schema.check(given)
    _check_dates(state, given)
    names, shape, history = state.names.with_series(given.names, given.series), state.base.shape, state.history
    if added := [name for name in names.labels if name not in state.names.labels]:
        wording.note(f"New series: {wording.names(added)}.")
    # In the model's own order, so that the caller's makes no difference.
    panel = given.take([given.positions[name] for name in names.labels if name in given.positions]).continued(history)
    if history is not None and (revised := _count_revisions(history, panel)):
        wording.note(f"Took in {wording.count(revised, 'late or revised value')}, which the next forecast may read.")
    lowest = state.lowest and state.lowest | _lowest(state.lowest, panel)
    everything = panel if history is None else history.replacing(panel)
    state = replace(state, names=names, lowest=lowest).remembering(everything)
    panel = long_enough(panel, shape, "series", required=history is None)
    return _new_windows(replace(state, scaling=_with_new_series(state, panel)), panel)


def check_identified(state: ModelState, panel: Panel) -> None:
    """Raise unless each series of `panel` has a name of its own, without which no record of it can be kept."""
    if len(panel.positions) < len(panel) or any(isinstance(name, Unnamed) for name in panel.names):
        raise ValueError(
            f"Cannot tell which of the model's series ({wording.names(state.names.labels)}) each of these "
            f"{len(panel)} continues. Pass them under those names in a mapping, or all of them in that order."
        )


def has_units(state: ModelState, panel: Panel, position: int, values: np.ndarray, lasting: int) -> bool:
    """Whether new `values` suit the scaling that a series borrows. If they do not suit its own, that is an error."""
    foreign = state.scaling.is_foreign(name := panel.names[position], values, lasting)
    if foreign and name in state.scaling:
        raise ValueError(
            f"The new values of {panel.describe(position)} are far outside anything in the training data. Check their "
            "units, or fit again if they are right."
        )
    return not foreign


def _new_windows(state: ModelState, panel: Panel) -> tuple[ModelState, Windows | None, np.ndarray]:
    shape, seen, report = state.base.shape, dict(state.seen), state.report
    positions, stretches, unseen, longer, firsts = [], [], [], [], []
    for position, (name, series) in enumerate(zip(panel.names, panel.series, strict=True)):
        outside = _outside(series, seen.get(name, []))
        if not (new := outside & ~np.isnan(series.values(copy=False)).all(axis=1)).any():
            continue
        if not has_units(
            state, panel, position, series.values(copy=False)[new], _lasting(series, new, shape.min_look_back)
        ):
            continue  # it is learned once it has a scaling of its own
        first, last = np.flatnonzero(new)[[0, -1]].tolist()
        stretch = slice(max(first - shape.length + 1, 0), last + shape.horizon)
        positions.append(position)
        stretches.append(series[stretch])
        unseen += [np.zeros(shape.padding, bool), outside[stretch]]
        longer.append(series[max(first - state.memory, 0) : last + state.memory])
        firsts.append(min(first, state.memory))
        seen[name] = _merged(seen.get(name, []) + real_spans(stretches[-1], shape.min_length))
    if not positions:
        return state, None, np.zeros(0, np.int64)
    around = replace(panel.take(positions), series=longer)
    windows = state.windows(replace(around, series=stretches).encoded(state.encoders), earlier=around)
    outside, candidates = np.concatenate(unseen), windows.rows()
    candidates = candidates[windows.label_count(outside & windows.observed["series"].any(axis=1), candidates) > 0]
    rows = candidates[windows.usable(candidates) & (windows.periods[candidates] >= 0)]
    periods = np.union1d(report.periods_with_data, windows.periods[windows.within_period(rows)])
    check_period_count(int(periods[-1]) + 1)
    missing = {role: windows.count_missing(role, outside) for role in windows.values}
    note_gaps(missing, len(candidates) - len(rows), len(candidates))
    report = replace(
        report,
        cutoff=max(report.cutoff, *(seen[name][-1][1] for name in windows.names)),
        periods_with_data=periods.tolist(),
        windows=report.windows + len(rows),
        skipped_windows=report.skipped_windows + len(candidates) - len(rows),
        missing={role: count + missing[role] for role, count in report.missing.items()},
    )
    mixed = state.mixed and learning.with_days(state.mixed, state, around, firsts)
    return replace(state, seen=seen, report=report, mixed=mixed), windows, rows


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
    return state.scaling.with_series({name: own for name, own in values.items() if counts[name] >= enough})


def _check_dates(state: ModelState, panel: Panel) -> None:
    """No series may start long after the model's data, and all the new data before it, have ended."""
    end, shown, seen = state.report.cutoff, state.timeline.shown, state.report.cutoff - state.timeline.start
    for position, series in sorted(enumerate(panel.series), key=lambda pair: pair[1].start_time()):
        if (start := series.start_time()) > end + series.freq:
            if start - end > seen:
                raise ValueError(
                    f"The new data of {panel.describe(position)} starts at {shown(start)}, and what precedes it ends "
                    f"at {shown(end)}: a gap longer than all that the model has seen. Check the dates, or fit again."
                )
            wording.note(f"There is no data between {shown(end)} and {shown(start)}.")
        end = max(end, series.end_time())


def _lasting(series: TimeSeries, new: np.ndarray, look_back: int) -> int:
    first, last = series.time_index[np.flatnonzero(new)[[0, -1]]]
    return min(look_back, LASTING_VALUES) if series.has_datetime_index and last - first >= LASTING_TIME else look_back


def _lowest(so_far: dict[Name, np.ndarray], panel: Panel) -> dict[Name, np.ndarray]:
    pairs = zip(panel.names, panel.series, strict=True)
    return {name: np.fmin(so_far.get(name, np.nan), np.fmin.reduce(one.values(copy=False))) for name, one in pairs}


def _count_revisions(history: Panel, continued: Panel) -> int:
    count = 0
    for name, series in zip(continued.names, continued.series, strict=True):
        if name in history.positions:
            old = history.series[history.positions[name]]
            now = series.values(copy=False)[series.time_index.searchsorted(old.start_time()) :][: len(old)]
            count += int((~np.isclose(old.values(copy=False), now, equal_nan=True)).sum())
    return count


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
