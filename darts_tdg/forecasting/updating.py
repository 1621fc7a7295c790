"""Taking in new data without touching the base."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.forecasting.coverage import merged, real_spans, series_names, unseen
from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.forecasting.fitting import check_period_count
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.notices import warn_of_training_gaps
from darts_tdg.forecasting.scaling import label_key
from darts_tdg.forecasting.windows import Shape, Windows, aligned_values
from darts_tdg.prompting.training import Runner

OWN_SCALING_WINDOWS = 10
# Tiny values are no outage once they fill a look-back, or are this many and span this long.
LASTING_VALUES, LASTING_TIME = 12, pd.Timedelta(weeks=3)


@dataclass(frozen=True)
class News:
    """The `rows` of `windows` that hold a label the model has not seen, and `fitted` with those marked as seen."""

    windows: Windows
    rows: np.ndarray
    fitted: Fitted


def update(fitted: Fitted, inputs: Inputs, runner: Runner) -> Fitted:
    """`fitted` after the windows of `inputs` that it has not seen."""
    if (news := find_news(fitted, inputs)) is None:
        return fitted
    samples, report = news.windows.by_period(news.rows), news.fitted.report
    periods = np.union1d(report.periods_with_data, samples.periods)
    check_period_count(int(periods[-1]) + 1)
    missing = {role: count - fitted.report.missing[role] for role, count in report.missing.items()}
    skipped = report.skipped_windows - fitted.report.skipped_windows
    warn_of_training_gaps(missing, skipped, skipped + len(news.rows))
    prompts = fitted.prompts
    with runner.timed("Last update"):
        if prompts is not None and len(samples):
            prompts = prompts.updated(fitted.network, fitted.base.backbone.budget.for_update(samples), runner)
    seconds = report.seconds | {"Last update": runner.seconds["Last update"]}
    return replace(
        news.fitted, prompts=prompts, report=replace(report, periods_with_data=periods.tolist(), seconds=seconds)
    )


def find_news(fitted: Fitted, inputs: Inputs) -> News | None:
    fitted.schema.check(inputs)
    fitted = _with_new_series(fitted, inputs)
    shape, seen, report = Shape.of(fitted.network.base), dict(fitted.seen), fitted.report
    names, identities = series_names(fitted.scaling, inputs.series), fitted.scaling.assign(inputs.series)
    missing, positions, stretches, flags = dict(report.missing), [], [], []
    for position, (series, name) in enumerate(zip(inputs.series, names, strict=True)):
        outside = unseen(series, seen.get(name, []))
        new = outside & ~np.isnan(series.values(copy=False)).all(axis=1)
        if not new.any():
            continue
        which = f"`series`{f' {position}' if len(names) > 1 else ''}"
        _check_new_values(which, series, new, shape, fitted, identities[position])
        first, last = np.flatnonzero(new)[[0, -1]].tolist()
        stretch = slice(max(first - shape.length + 1, 0), last + shape.horizon)
        positions.append(position)
        stretches.append(series[stretch])
        flags.append(new[stretch])
        seen[name] = merged(seen.get(name, []) + real_spans(series[stretch], shape.length))
        for role, group in inputs.roles():
            missing[role] += _count_missing(group[position], series, outside, stretch)
    if not positions:
        return None
    inputs = replace(inputs.take(positions), series=stretches).encoded(copy.deepcopy(fitted.encoders))
    dtype = next(fitted.network.parameters()).dtype
    windows = Windows.cut(inputs, shape, fitted.scaling, [identities[i] for i in positions], fitted.timeline, dtype)
    candidates = windows.rows()
    candidates = candidates[windows.label_count(np.concatenate(flags), candidates) > 0]
    rows = candidates[windows.usable(candidates) & (windows.periods[candidates] >= 0)]
    report = replace(
        report,
        cutoff=max(report.cutoff, *(spans[-1][1] for spans in seen.values())),
        windows=report.windows + len(rows),
        skipped_windows=report.skipped_windows + len(candidates) - len(rows),
        missing=missing,
    )
    return News(windows, rows, replace(fitted, seen=seen, report=report))


def _with_new_series(fitted: Fitted, inputs: Inputs) -> Fitted:
    """A series with new labels gets a scaling of its own, once there is enough of it. Until then it borrows one."""
    shape, scaling, seen = Shape.of(fitted.network.base), fitted.scaling, dict(fitted.seen)
    for position, name in enumerate(series_names(scaling, inputs.series)):
        if name != label_key(series := inputs.series[position]):
            continue
        values = aligned_values(inputs.take([position]).encoded(copy.deepcopy(fitted.encoders)), shape, static=False)
        if (
            min((~np.isnan(array)).sum(axis=0).min() for (array,) in values.values())
            >= OWN_SCALING_WINDOWS * shape.length
        ):
            seen[str(len(scaling.keys))] = seen.pop(name, [])
            scaling = scaling.with_series(series, values)
    return replace(fitted, scaling=scaling, seen=seen)


def _check_new_values(
    which: str, series: TimeSeries, new: np.ndarray, shape: Shape, fitted: Fitted, identity: int
) -> None:
    if len(series) < shape.length:
        raise ValueError(
            f"{which} is too short: it has {len(series)} steps, and one window needs {shape.length}. Pass the "
            f"{shape.length - 1} steps before the new data with it."
        )
    times, lasting = series.time_index[new], fitted.scaling.look_back
    if series.has_datetime_index and times[-1] - times[0] >= LASTING_TIME:
        lasting = min(lasting, LASTING_VALUES)
    if fitted.scaling.is_foreign(identity, series.values(copy=False)[new], lasting):
        raise ValueError(
            f"The new values of {which} are far outside anything in the training data. Check their units, or call "
            "`fit` again if they are right."
        )


def _count_missing(other: TimeSeries, series: TimeSeries, outside: np.ndarray, stretch: slice) -> int:
    times = series.time_index[stretch][outside[stretch]]
    return int(np.isnan(other.values(copy=False)[other.time_index.isin(times)]).sum())
