"""Reading a table for a fitted model: in the columns that it remembers, and with its series under their names."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.cli.common import announced, given
from darts_tdg.cli.table_options import COLUMNS, SPELLING
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.names import NAME, Name, as_name, with_name
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.pieces import overlay
from darts_tdg.forecasting.state import ModelState
from darts_tdg.periods import TIME_ZONE
from darts_tdg.reading.groups import respelled
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.reader import read_with_plans
from darts_tdg.reading.static import with_blanks_as_zero
from darts_tdg.reading.table import Table, label


def read_for(model: TemporalPromptForecaster, options: Namespace) -> tuple[dict[str, Any], Layout]:
    """The arguments for `update` or `predict`, as mappings from names, and the layout that they were read in."""
    layout = Layout(**(model.table_options or _layout_of(model)) | given(options, [*COLUMNS, "wide", *SPELLING]))
    many, history = len(model.series_names) > 1, model.state.history
    if options.data is None:
        if history is None:
            raise ValueError(f"{options.model} holds no data to continue. Give a table with the last steps.")
        group = ("series",) if many and not layout.group and not layout.wide else layout.group
        return {"series": dict.fromkeys(history.names)}, replace(layout, time=layout.time or ("time",), group=group)
    if not layout.time:
        raise ValueError(f"{options.model} does not know the column of times. Give it with `--time`.")
    if many and not layout.group and not layout.wide:
        raise ValueError(f"The model has the series {wording.names(model.series_names)}. Give `--group` or `--wide`.")
    try:
        table = read_with_plans(options.data, replace(layout, target=()) if layout.open_ended else layout)
    except ValueError as error:
        if many or model.table_options or options.group or not layout.group:
            advice = f" The model keeps its step of {layout.freq!r} and its zone; for others, fit again."
            raise ValueError(f"{error}{advice * any(flag in str(error) for flag in ('`--freq', '`--tz'))}") from error
        # The labels of a lone series from Python need not be columns of its table.
        table = read_with_plans(options.data, replace(layout, group=()))
    return _by_name(model, table, options), replace(table.layout, open_ended=layout.open_ended)


def cells_of(series: TimeSeries, layout: Layout) -> tuple[str, ...]:
    """What a table says in the columns that name a series: its labels where it has those, or else its name."""
    columns, static = [*layout.group, *["column"] * layout.wide], series.static_covariates
    labels = ({} if static is None else static.iloc[0].to_dict()) | (series.metadata or {})
    if labels.keys() >= set(columns):
        return tuple(str(as_name(labels[column])) for column in columns)
    if layout.open_ended and not layout.group:
        return (series.components[0],)
    return tuple([*str(labels[NAME]).split(" / ", len(columns) - 1), *[""] * len(columns)][: len(columns)])


def _layout_of(model: TemporalPromptForecaster) -> dict[str, Any]:
    """The columns of a model that was built in Python, as far as its series show them.

    Static covariates are read only on request, because the model's may be scaled or coded, unlike a table's.
    """
    state, tz, columns = model.state, model.state.timeline.tz, model.state.schema.columns
    if isinstance(state.schema.freq, int):
        raise ValueError("The model's series have an integer index, and the commands need dates. Use it from Python.")
    layout = {"freq": state.schema.freq.freqstr, "tz": tz, "clock": "utc" if tz else "local", "categories": {}}
    layout |= {"target": columns["series"][0], "average_covariates": True, "flags": []}
    for role in columns.keys() & COLUMNS:
        parts = [component.partition("=") for component in columns[role][0]]  # as text covariates have
        layout[role] = list(dict.fromkeys(column for column, _, _ in parts))
        for at, (column, is_text, category) in enumerate(parts):
            if is_text:
                layout["categories"].setdefault(column, []).append(category)
            elif state.history and all(np.isin(one[:, at], (0, 1)).all() for one in _values(state.history, role)):
                layout["flags"].append(column)
    first = state.history and state.history.series[0]
    keys = state.names.keys
    if state.names.source == "key" and first and all(state.names.labels.values()):
        keys = list(first.metadata)
    keys = [key for key in keys if key not in (NAME, TIME_ZONE)]
    wide = "column" in keys or (len(columns["series"]) > 1 and len(columns["series"][0]) == 1 and not keys)
    layout |= {"group": [key for key in keys if key != "column"], "wide": wide, "open_ended": wide}
    return layout | {"time": first and first.time_index.name, "static_covariates": ()}


def _values(history: Panel, role: str) -> list[np.ndarray]:
    if role == "static_covariates":
        return [series.static_covariates_values(copy=False) for series in history.series]
    return [series.values(copy=False) for series in getattr(history, role)]


def _names(model: TemporalPromptForecaster, table: Table) -> dict[tuple[str, ...], Name]:
    """The model's name for each series in the table, whatever its letter case. A new series keeps its own."""
    history, written = model.state.history, [*table.names, *table.plans]
    if written == [()]:
        return {(): model.series_names[0]}
    known = {str(name): name for name in model.series_names}
    for name, series in zip(history.names, history.series, strict=True) if history else ():
        known[label(cells_of(with_name(series, name), table.layout))] = name
    texts = [text for (text,) in respelled([(label(name),) for name in written], [(text,) for text in known])]
    if changed := {label(name): text for name, text in zip(written, texts, strict=True) if label(name) != text}:
        wording.note(f"Read {wording.names(changed)} as {wording.names(changed.values())}, which the model knows.")
    # Numbers in a table are positions only if it says so, or has them all.
    if model.state.names.source == "position" and not any(model.state.names.labels.values()):
        known = known if table.layout.group == ("series",) or set(texts) == set(known) else {}
    return {name: known.get(text, text) for name, text in zip(written, texts, strict=True)}


def _by_name(model: TemporalPromptForecaster, table: Table, options: Namespace) -> dict[str, dict[Name, Any]]:
    """A known series that has only future covariates is given as None, which takes the rest from the model."""
    names, known = _names(model, table), set(model.series_names)
    plans = {name: plan for name, plan in table.plans.items() if plan is not None and names[name] in known}
    if table.series or not plans:
        others = {name: plan for name, plan in table.plans.items() if name not in plans}
        announced(replace(table, plans=others).without_plans(), options)
    inputs: dict[str, dict[Name, Any]] = {"series": dict.fromkeys(names[name] for name in plans)}
    found = [(role, *pair) for role, group in table.inputs.items() for pair in zip(table.names, group, strict=True)]
    for role, name, series in [*found, *(("future_covariates", *pair) for pair in plans.items())]:
        series = _without_blanks(series, table.layout, names[name] in known)
        inputs.setdefault(role, {})[names[name]] = _as_known(model.state, role, names[name], series)
    if table.layout.absent_as_zero and table.series and model.state.history:
        inputs["series"] |= dict(_with_zeros(model.state.history, inputs, Panel([], table.series)))
    return inputs


def _with_zeros(history: Panel, inputs: dict[str, dict[Name, Any]], table: Panel) -> Iterator[tuple[Name, TimeSeries]]:
    """A known series was zero from where the table starts to its first row, or throughout if it has none."""
    start, end = table.start, table.end
    for name, old in zip(history.names, history.series, strict=True):
        new = inputs["series"].get(name)
        times = pd.date_range(max(start, old.end_time() + old.freq), new.start_time() if new else end, freq=old.freq)
        if len(times) and (new or len(inputs) == 1):  # without a row, it would lack its covariates
            zeros = old.with_times_and_values(times, np.zeros((len(times), old.width)))
            yield name, overlay(repr(name), [zeros, new]) if new else zeros


def _without_blanks(series: TimeSeries, layout: Layout, known: bool) -> TimeSeries:
    """Without its empty static covariates, which the model has for a known series. For a new one, some mean 0."""
    if (static := series.static_covariates) is None or static.notna().all(axis=None):
        return series
    static = (static if known else with_blanks_as_zero(static, layout)).dropna(axis=1)
    return series.with_static_covariates(None if static.empty else static)


def _as_known(state: ModelState, role: str, name: Name, series: TimeSeries) -> TimeSeries:
    """With the model's spelling of its name, and the model's names for its columns if the table shares none."""
    columns, history = state.schema.columns.get(role, []), state.history
    if columns and history and name in history.positions:
        own = getattr(history, role)[history.positions[name]]
        columns, series = [list(own.components)], series.with_metadata(own.metadata)
    if len(columns) == 1 and len(columns[0]) == series.width and not set(columns[0]) & set(series.components):
        return series.with_columns_renamed(list(series.components), columns[0])
    return series
