"""Forecasts from a model's state, as arrays: which windows can be forecast, their batches, and the floor at zero."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.utils import n_steps_between
from tqdm.auto import tqdm

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.panel import levels
from darts_tdg.forecasting.panel.notes import GLITCHES, HELD_IN_RANGE, note_changes, note_empty_steps, note_units
from darts_tdg.forecasting.panel.panel import Panel, between
from darts_tdg.forecasting.panel.windows import Windows, cover
from darts_tdg.forecasting.parallel import in_parts
from darts_tdg.forecasting.serving import SharedWork, served
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.prompts import Ablation
from darts_tdg.units import location_outputs


def encode(state: ModelState, panel: Panel, steps: int, every_origin: bool = True) -> Panel:
    """Check a panel, and add the encoders' columns for forecasts of `steps` from every origin or from the last."""
    state.schema.check(panel)
    if panel.past_covariates is not None and (beyond := steps - state.base.shape.horizon) > 0:
        pairs = zip(panel.past_covariates, panel.series, strict=True)
        panel = replace(panel, past_covariates=[_extended(*pair, beyond) for pair in pairs])
    return replace(panel, sample_weight=None).encoded(state.encoders, steps, every_origin)


def forecast(state: ModelState, windows: Windows, rows: np.ndarray, options: ForecastOptions) -> np.ndarray:
    """Forecast from many windows, in batches.

    Parameters
    ----------
    state
        The model.
    windows, rows
        The data, from `state.windows`, and the windows to forecast from.
    options
        What to forecast, and where.

    Returns
    -------
    np.ndarray
        In the shape (windows, steps, outputs, samples) and the user's units. NaN where a window lacks some input.
    """
    return forecast_ablations(state, ["all"], windows, rows, options)[0]


def forecast_ablations(
    state: ModelState, ablations: Sequence[Ablation], windows: Windows, rows: np.ndarray, options: ForecastOptions
) -> np.ndarray:
    """Like `forecast`, along a first axis for each of `ablations`. Several cost little more than one."""
    targets, windows = windows.values["series"], state.screened(windows, rows)
    outputs = targets.shape[1] * (state.likelihood.num_parameters if options.parameters else 1)
    shape = (len(ablations), len(rows), options.steps, outputs, 1 if options.median else options.num_samples)
    forecasts = np.full(shape, np.nan, targets.dtype)
    ready = np.flatnonzero(~np.any(list(windows.lacking(rows, options.steps).values()), axis=0))
    batches = [ready[start : start + options.batch_size] for start in range(0, len(ready), options.batch_size)]
    # Darts' loader draws one number first. So that a seed gives the samples that it gives there, this does too.
    torch.empty((), dtype=torch.int64).random_()
    work = partial(_forecast_batches, ablations, windows, rows, options)
    for chosen, values in zip(batches, chain(*in_parts(work, state, batches, options.n_jobs)), strict=True):
        forecasts[:, chosen] = values
    return forecasts


def _forecast_batches(
    ablations: Sequence[Ablation],
    windows: Windows,
    rows: np.ndarray,
    options: ForecastOptions,
    state: ModelState,
    batches: Sequence[np.ndarray],
) -> list[np.ndarray]:
    variants, found = list(map(state.ablated, ablations)), []
    shown = options.verbose and len(batches) > 1
    with state.base.running(options):
        for chosen in tqdm(batches, "Forecasting", leave=None) if shown else batches:
            batch, lowest = windows.batch(own := rows[chosen], options.steps, state.context), windows.lowest
            work = SharedWork(state, batch.held(state.scaling), options)
            values = np.array([floored(one, work, lowest[own - windows.shape.shift - 1]) for one in variants])
            values = np.median(values, axis=1, keepdims=True) if options.median else values
            found.append(np.moveaxis(values, 1, -1).astype(lowest.dtype))
    return found


def floored(state: ModelState, work: SharedWork, lowest: np.ndarray) -> np.ndarray:
    """The forecasts for one batch in the user's units, as (samples, windows, steps, outputs).

    `lowest` holds each window's lowest target values before its origin. A component that has never been negative,
    there or in any data that the model has seen, is not forecast so.
    """
    values, batch, options = served(state, work), work.batch, work.options
    if state.lowest is None or not (negative := values < 0).any():
        return values
    places, names = pd.factorize(batch.series)
    seen = np.array([state.lowest.get(name, np.full(lowest.shape[1], np.nan)) for name in names])[places]
    has_floor = np.fmin(np.fmin(lowest, seen), np.fmin.reduce(batch.past_target, axis=1)) >= 0
    if options.parameters:  # of which only those count that are values of the target
        located = np.resize(location_outputs(state.likelihood), values.shape[-1] // has_floor.shape[1])
        has_floor = (has_floor[..., None] & located).reshape(len(has_floor), -1)
    return np.where(has_floor[:, None] & negative, 0, values)


def last_windows(state: ModelState, given: Panel, steps: int, skip: bool) -> tuple[Panel, Windows, np.ndarray]:
    """The window at the end of each series. What a known series lacks for it comes from the model's history.

    Parameters
    ----------
    state, given, steps
        The model, the series to continue, and how many steps are to be forecast.
    skip
        Whether a series that still lacks an input is left out, with a note. Otherwise it is an error.

    Returns
    -------
    tuple
        The series that can be forecast, all windows, and the row of the last one for each of those series.
    """
    shape, panel = state.base.shape, given.with_covariates_of(state.history)
    windows, rows, lacking = _last_rows(state, panel, steps, skip)
    young = [state.is_young(name) and name in state.names.labels for name in panel.names]  # which may hold more
    incomplete = np.flatnonzero(np.any([*lacking.values(), _could_read_more(state, panel), np.array(young)], axis=0))
    if len(incomplete) and state.history is not None:
        short, panel = lacking["series"], panel.continued(state.history, incomplete.tolist())
        cut = [between(a, None, b.end_time() + b.freq) for a, b in zip(panel.series, given.series, strict=True)]
        windows, rows, lacking = _last_rows(state, panel := replace(panel, series=cut), steps, skip)
        for position in np.flatnonzero(short & ~lacking["series"]).tolist():
            look_back = panel.series[position].values(copy=False)[-shape.min_training_look_back :]
            lacking["series"][position] = np.isnan(look_back).all(axis=1).mean() > 0.5
    ready = np.ones(len(panel), bool)
    for role, lacks in lacking.items():
        positions, ready = np.flatnonzero(lacks & ready).tolist(), ready & ~lacks
        if positions and not (skip and ready.any()):
            raise ValueError(_why_not(state, panel, positions[0], role, steps))
        if positions:
            what = f"the {shape.min_look_back} steps before it" if role == "series" else role.replace("_", " ")
            wording.note(f"No forecast, for lack of {what}: {wording.names(panel.labels[at] for at in positions)}.")
    return panel.take(np.flatnonzero(ready).tolist()), windows, rows[ready]


def noted(state: ModelState, windows: Windows, rows: np.ndarray, steps: int) -> Windows:
    """The `screened` windows, after telling the user what forecasts of `steps` from `rows` fill in or assume."""
    read = {role: cover(*windows.read_rows(role, rows, steps), len(windows.times)) for role in windows.values}
    counts = {role: windows.count_missing(role, flagged) for role, flagged in read.items()}
    if found := [f"{count:,} in {wording.option(role)}" for role, count in counts.items() if count]:
        wording.note(f"The forecasts read missing values ({', '.join(found)}), which are filled from the past.")
    screened, shown = state.screened(windows, rows), (state.schema, state.timeline)
    first = np.maximum(rows - windows.shape.shift - state.context, windows.spans["series"][windows.series_of(rows), 0])
    read["series"] |= cover(first, rows - windows.shape.shift, len(windows.times))
    note_changes(GLITCHES, windows, screened, read, *shown)
    note_changes(
        HELD_IN_RANGE, screened, screened.held(state.scaling), {k: read[k] for k in state.scaling.bounds}, *shown
    )
    note_empty_steps(windows, rows, steps, state.timeline)
    unknown = [name for name in windows.names[np.unique(windows.series_of(rows))] if name not in state.scaling]
    if unknown and len(state.names.labels) > 1:
        wording.note(f"New series borrow the scale of the most similar known one: {wording.names(unknown)}.")
    if "past_covariates" in state.schema.columns and steps > state.base.shape.horizon:
        wording.note(
            "The horizon exceeds `output_chunk_length`, so forecasts are fed back as inputs, with `past_covariates` "
            "held at their last known values."
        )
    return screened


def note_ends(state: ModelState, panel: Panel, ragged: bool) -> None:
    """Tell the user of series that end in other units, or before what the model has seen or, if `ragged`, early."""
    ends = {name: series.end_time() for name, series in zip(panel.names, panel.series, strict=True)}
    latest, shown = panel.end, state.timeline.shown
    steps, ratios = levels.level_steps(state.schema.freq), {}
    for name, series in zip(panel.names, panel.series, strict=True):
        last = series.values(copy=False)[-steps:]
        if name in state.scaling and (ratio := levels.change(last, steps, state.scaling.level_range(name))):
            ratios[name] = ratio
    note_units(ratios, many=len(state.names.labels) > 1)
    if early := [name for name, end in ends.items() if state.seen.get(name) and end < state.seen[name][-1][1]]:
        wording.note(
            f"The model has seen what follows {shown(ends[early[0]])} in {panel.describe(panel.positions[early[0]])}"
            f"{f' and {len(early) - 1:,} more' * (len(early) > 1)}, so the forecast is in-sample."
        )
    if ragged and (behind := [name for name, end in ends.items() if end < latest]):
        wording.note(f"Forecast from their own last value, which is before {shown(latest)}: {wording.names(behind)}.")


def _could_read_more(state: ModelState, panel: Panel) -> np.ndarray:
    """Which series continue the history, and are shorter than what a foundation model's class reads."""
    shape, history = state.base.shape, state.history
    if history is None or not (shape.padding and state.spec.takes_defaults):
        return np.zeros(len(panel), bool)
    short = np.array([len(series) < shape.look_back for series in panel.series])
    return short & ~np.isnan(history.leading_to(panel, 1)).all(axis=(1, 2))


def _last_rows(state: ModelState, panel: Panel, steps: int, strict: bool) -> tuple[Windows, np.ndarray, dict]:
    """With `strict`, a future covariate that has no value over the whole forecast counts as lacking too."""
    windows = state.windows(encode(state, panel, steps, every_origin=False), steps)
    rows = windows.rows_at(np.arange(len(panel)), np.array([len(series) for series in panel.series]))
    lacking = windows.lacking(rows, steps)
    if strict and "future_covariates" in lacking:
        ahead = windows.observed["future_covariates"][rows[:, None] + np.arange(steps)]
        lacking["future_covariates"] |= ~ahead.any(axis=1).all(axis=1)
    return windows, rows, lacking


def _why_not(state: ModelState, panel: Panel, position: int, role: str, steps: int) -> str:
    shape, series, shown = state.base.shape, panel.series[position], state.timeline.shown
    if role == "series":
        return (
            f"{panel.describe(position)} is too short: a forecast reads the {shape.min_look_back} steps before it, and "
            f"the model does not hold those before this data. Pass at least {shape.min_look_back} steps."
        )
    first, last = series.time_index[max(len(series) - shape.look_back, 0)], series.end_time()
    if role == "future_covariates":
        last += (shape.shift + max(steps, shape.horizon)) * series.freq
    given, advice = getattr(panel, role)[position], ""
    if role == "future_covariates" and given.start_time() <= first:
        first, advice = series.end_time() + series.freq, " In a table, add those rows with the target left empty."
    return (
        f"A forecast of {panel.describe(position)} needs {wording.option(role)} "
        f"{wording.names(state.schema.columns[role][0])} from {shown(first)} to {shown(last)}.{advice}"
    )


def _extended(covariates: TimeSeries, target: TimeSeries, steps: int) -> TimeSeries:
    """Past covariates with room for the encoders' columns after the last origin. The padding itself is never read."""
    ahead = n_steps_between(covariates.end_time(), target.end_time(), target.freq)
    if 0 <= ahead < steps:
        return covariates.append_values(covariates.all_values(copy=False)[[-1] * (steps - ahead)])
    return covariates
