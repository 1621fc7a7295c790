"""Which series of a table can be forecast from their last value."""

from dataclasses import replace

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.forecasting.scaling import UNKNOWN, Scaling
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.table import Table, label
from darts_tdg.routine.memory import joined


def ready_to_forecast(recent: Table, table: Table, scaling: Scaling, horizon: int) -> Table:
    """The series of `table`, with what `recent` holds from before them. Those that lack some input are noted."""
    known, shown, look_back = joined(recent, table), recent.layout.shown, scaling.look_back
    positions, remembered = {name: at for at, name in enumerate(known.names)}, set(recent.names)
    kept, targets, short, unplanned, unknown, early, gaps = [], [], [], {}, [], [], 0
    for name, new in zip(table.names, table.series, strict=True):
        at = positions[name]
        series = known.series[at][: int(known.series[at].time_index.searchsorted(new.end_time())) + 1]
        read = series.time_index[-look_back:]
        covered = (read >= new.start_time()) | (name in remembered and read.isin(recent.series[at].time_index))
        if len(read) < look_back or covered.mean() < 0.5:
            short.append(label(name))
            continue
        if len(new) < look_back:
            _check_units(new, label(name), scaling)
        if known.future_covariates and (need := _lacking(known.future_covariates[at], series, horizon, recent.layout)):
            unplanned[label(name)] = need
            continue
        kept.append(at)
        targets.append(series)
        unknown += [label(name)] * (name not in remembered)
        early += [new.end_time()] * (len(series) < len(known.series[at]))
        gaps += int(np.isnan(series.values(copy=False)[-look_back:]).sum())
    if not kept:
        raise ValueError(_why_none(unplanned, look_back))
    latest = max(series.end_time() for series in targets)
    behind = [label(known.names[at]) for at, series in zip(kept, targets, strict=True) if series.end_time() < latest]
    notes = {
        f"No forecast, for lack of the {look_back} steps before it: {wording.names(short)}.": short,
        f"No forecast, for lack of future covariates: {wording.names(list(unplanned))}.": unplanned,
        f"Forecast from their own last value, which is before {shown(latest)}: {wording.names(behind)}.": behind,
        f"Not known to the model, and scaled like the nearest that is: {wording.names(unknown)}.": unknown,
        f"The forecasts read {wording.count(gaps, 'missing value')}, filled from the past.": gaps,
    }
    if early:
        notes[f"The data ends at {shown(min(early))}, and the model has already seen what follows."] = early
    return replace(known.take(kept), series=targets, notes=table.notes + [note for note in notes if notes[note]])


def _check_units(new: TimeSeries, name: str, scaling: Scaling) -> None:
    """The forecaster copes with a look-back in other units, but not with one in two."""
    if (identity := scaling.recognise(new)) != UNKNOWN and scaling.is_foreign(identity, new.values(), lasting=2):
        raise ValueError(
            f"The new values{_of(name)} are far outside anything in the training data. Check their units or, if they "
            f"are right, pass at least {scaling.look_back} steps."
        )


def _lacking(covariates: TimeSeries, series: TimeSeries, horizon: int, layout: Layout) -> str | None:
    ahead = pd.date_range(series.end_time(), periods=horizon + 1, freq=series.freq)[1:]
    values = covariates.to_dataframe().reindex(ahead)
    lacking = values.columns[values.isna().all() | (covariates.end_time() < ahead[-1])]
    first, last = layout.shown(ahead[[0, -1]])
    return f"{wording.names(list(lacking))} from {first} to {last}" if len(lacking) else None


def _why_none(unplanned: dict[str, str], look_back: int) -> str:
    if unplanned:
        name, need = next(iter(unplanned.items()))
        return f"The forecast{_of(name)} needs {need}. Add those rows, with the target left empty."
    return (
        f"A forecast reads the {look_back} steps before it, and the model does not hold those before this data. "
        f"Pass at least {look_back} steps."
    )


def _of(name: str) -> str:
    return f" of {name!r}" if name else ""
