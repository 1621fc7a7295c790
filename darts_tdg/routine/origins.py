"""Which series of a table can be forecast from their last value."""

from dataclasses import replace

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.reading import wording
from darts_tdg.reading.table import Table, label
from darts_tdg.routine.memory import joined


def ready_to_forecast(recent: Table, table: Table, look_back: int, horizon: int) -> Table:
    """The series of `table`, with what `recent` holds from before them. Those that lack a look-back are noted."""
    known, shown = joined(recent, table), recent.layout.shown
    positions, remembered = {name: at for at, name in enumerate(known.names)}, set(recent.names)
    kept, targets, short, unknown, early, gaps = [], [], [], [], [], 0
    for name, new in zip(table.names, table.series, strict=True):
        at = positions[name]
        series = known.series[at][: int(known.series[at].time_index.searchsorted(new.end_time())) + 1]
        read = series.time_index[-look_back:]
        covered = (read >= new.start_time()) | (name in remembered and read.isin(recent.series[at].time_index))
        if len(read) < look_back or covered.mean() < 0.5:
            short.append(label(name))
            continue
        if known.future_covariates:
            _check_future(known.future_covariates[at], series, horizon, label(name), recent)
        kept.append(at)
        targets.append(series)
        unknown += [label(name)] * (name not in remembered)
        early += [new.end_time()] * (len(series) < len(known.series[at]))
        gaps += int(np.isnan(series.values(copy=False)[-look_back:]).sum())
    if not kept:
        raise ValueError(
            f"A forecast reads the {look_back} steps before it, and the model does not hold those before this data. "
            f"Pass at least {look_back} steps."
        )
    notes = {
        f"No forecast, for lack of the {look_back} steps before it: {wording.names(short)}.": short,
        f"Not known to the model, and scaled like the nearest that is: {wording.names(unknown)}.": unknown,
        f"The forecasts read {wording.count(gaps, 'missing value')}, filled from the past.": gaps,
    }
    if early:
        notes[f"The data ends at {shown(min(early))}, and the model has already seen what follows."] = early
    return replace(known.take(kept), series=targets, notes=table.notes + [note for note in notes if notes[note]])


def _check_future(covariates: TimeSeries, series: TimeSeries, horizon: int, name: str, table: Table) -> None:
    ahead = pd.date_range(series.end_time(), periods=horizon + 1, freq=series.freq)[1:]
    values = covariates.to_dataframe().reindex(ahead)
    lacking = values.columns[values.isna().all() | (covariates.end_time() < ahead[-1])]
    if len(lacking):
        first, last = table.layout.shown(ahead[[0, -1]])
        raise ValueError(
            f"The forecast{f' of {name!r}' if name else ''} needs {wording.names(list(lacking))} from {first} to "
            f"{last}. Add those rows, with the target left empty."
        )
