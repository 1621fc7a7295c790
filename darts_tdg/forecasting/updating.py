"""Taking in new data without touching the base."""

import copy
from dataclasses import replace

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.forecasting.fitting import check_period_count
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.notices import warn_of_training_gaps
from darts_tdg.forecasting.windows import Shape, Windows
from darts_tdg.periods import Time
from darts_tdg.prompting.training import Runner


def update(fitted: Fitted, inputs: Inputs, runner: Runner) -> Fitted:
    """`fitted` after the windows of `inputs` that it has not seen. It is returned as it is if there are none."""
    fitted.schema.check(inputs)
    new = new_windows(fitted, inputs)
    if new is None:
        return fitted
    windows, seen_until, missing = new
    candidates = windows.rows()
    rows = candidates[windows.usable(candidates) & (windows.periods[candidates] >= 0)]
    samples = windows.by_period(rows)
    periods = np.union1d(fitted.report.periods_with_data, samples.periods)
    check_period_count(int(periods[-1]) + 1)
    warn_of_training_gaps(missing, len(candidates) - len(rows), len(candidates))
    prompts = fitted.prompts
    with runner.timed("Last update"):
        if prompts is not None and len(samples):
            prompts = prompts.updated(fitted.network, samples, runner)
    old = fitted.report
    report = replace(
        old,
        cutoff=max(old.cutoff, *seen_until),
        periods_with_data=periods.tolist(),
        windows=old.windows + len(rows),
        skipped_windows=old.skipped_windows + len(candidates) - len(rows),
        missing={role: count + missing.get(role, 0) for role, count in old.missing.items()},
        seconds=old.seconds | {"Last update": runner.seconds["Last update"]},
    )
    return replace(fitted, prompts=prompts, seen_until=seen_until, report=report)


def new_windows(fitted: Fitted, inputs: Inputs) -> tuple[Windows, list[Time], dict[str, int]] | None:
    """The windows whose last label is new, how far each series is then seen, and the new missing values."""
    shape, seen_until = Shape.of(fitted.network.base), list(fitted.seen_until)
    positions, identities, tails = [], [], []
    missing = dict.fromkeys(fitted.report.missing, 0)
    for position, identity in enumerate(fitted.scaling.assign(inputs.series)):
        series = inputs.series[position]
        first_new = int(series.time_index.searchsorted(fitted.seen_until[identity], side="right"))
        if first_new == len(series):
            continue
        if len(series) < shape.length:
            raise ValueError(
                f"`series`{f' {position}' if len(inputs.series) > 1 else ''} is too short: it has {len(series)} steps, "
                f"and one window needs {shape.length}. Pass the {shape.length - 1} steps before the new data with it."
            )
        positions.append(position)
        identities.append(identity)
        tails.append(series[max(first_new - shape.length + 1, 0) :])
        seen_until[identity] = max(seen_until[identity], series.end_time())
        for role, group in inputs.roles():
            missing[role] += _missing_during(group[position], series[first_new:])
    if not tails:
        return None
    inputs = replace(inputs.take(positions), series=tails).encoded(copy.deepcopy(fitted.encoders))
    dtype = next(fitted.network.parameters()).dtype
    return Windows.cut(inputs, shape, fitted.scaling, identities, fitted.timeline, dtype), seen_until, missing


def _missing_during(series: TimeSeries, span: TimeSeries) -> int:
    return int(np.isnan(series.values(copy=False)[series.time_index.isin(span.time_index)]).sum())
