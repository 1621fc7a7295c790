"""Reading a table for a fitted model: in the columns that it remembers, and with its series under their names."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.cli.common import announced, given
from darts_tdg.cli.table_options import COLUMNS, SPELLING
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.names import NAME
from darts_tdg.periods import TIME_ZONE
from darts_tdg.reading.groups import respelled
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.reader import read_with_plans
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
        if not any(f"`{wording.flag(name)}" in str(error) for name in ("freq", "tz")):
            raise
        raise ValueError(
            f"{error} The model keeps its step of {layout.freq!r} and its zone; for others, fit again."
        ) from error
    return _by_name(model, table, options), replace(table.layout, open_ended=layout.open_ended)


def group_values(series: TimeSeries, layout: Layout) -> tuple[str, ...]:
    """What a table says in the columns that name a series: by its metadata, or else by the parts of its name."""
    columns, labels = [*layout.group, *["column"] * layout.wide], series.metadata or {}
    if labels.keys() >= set(columns):
        return tuple(str(labels[column]) for column in columns)
    return tuple([*str(labels[NAME]).split(" / ", len(columns) - 1), *[""] * len(columns)][: len(columns)])


def _layout_of(model: TemporalPromptForecaster) -> dict[str, Any]:
    """The columns of a model that was built in Python, as far as its series show them."""
    state = model.state
    if isinstance(state.schema.freq, int):
        raise ValueError("The model's series have an integer index, and the commands need dates. Use it from Python.")
    columns = {"target" if role == "series" else role: names[0] for role, names in state.schema.columns.items()}
    layout = {role: columns[role] for role in columns.keys() & COLUMNS} | {"freq": state.schema.freq.freqstr}
    layout |= {"tz": state.timeline.tz, "clock": "utc" if state.timeline.tz else "local"}
    if state.history is None:
        return layout
    first, source = state.history.series[0], state.names.source
    labels = [key for key in first.metadata or {} if key not in (NAME, TIME_ZONE)] if source == "metadata" else []
    labels = list(first.static_covariates) if source == "static_covariates" else labels
    wide, group = "column" in labels, [key for key in labels if key != "column" and len(state.history) > 1]
    return layout | {"time": first.time_index.name, "group": group, "wide": wide, "open_ended": wide}


def _by_name(model: TemporalPromptForecaster, table: Table, options: Namespace) -> dict[str, dict[Any, Any]]:
    """A known series that has only future covariates is given as None, which takes the rest from the model."""
    state, known = model.state, {str(name): name for name in model.series_names}
    written = [*table.names, *table.plans]
    spelled = respelled([(label(name),) for name in written], [(name,) for name in known])
    names = {
        name: known.get(text, text) if name else model.series_names[0]
        for name, (text,) in zip(written, spelled, strict=True)
    }
    if (
        state.names.source == "position"
        and len(known) > 1
        and (new := [n for n in names.values() if str(n) not in known])
    ):
        labelled = all(state.names.labels.values())  # then the model finds them by their labels
        if not labelled:
            raise ValueError(
                f"The model knows its series by position ({wording.names(known.values())}), and the table has "
                f"{wording.names(new)}. Number them so, or fit it on named series."
            )
    plans = {name: plan for name, plan in table.plans.items() if plan is not None and str(names[name]) in known}
    if table.series or not plans:
        table = announced(
            replace(table, plans={k: v for k, v in table.plans.items() if k not in plans}).without_plans(), options
        )
    inputs: dict[str, dict[Any, Any]] = {}
    for role, group in table.inputs.items():
        inputs[role] = {
            names[name]: _as_known(model, role, names[name], one) for name, one in zip(table.names, group, strict=True)
        }
    for name, plan in plans.items():
        inputs["series"][names[name]] = None
        inputs.setdefault("future_covariates", {})[names[name]] = _as_known(
            model, "future_covariates", names[name], plan
        )
    return {role: group for role, group in inputs.items() if group}


def _as_known(model: TemporalPromptForecaster, role: str, name: Any, series: TimeSeries) -> TimeSeries:
    """With the model's spelling of its name, and the model's names for its columns if the table shares none."""
    state, history = model.state, model.state.history
    columns = state.schema.columns.get(role, [[]])
    own = (
        getattr(history, role)[history.positions[name]]
        if history and name in history.positions and columns[0]
        else None
    )
    wanted = list(own.components) if own else columns[0] if len(columns) == 1 else []
    if len(wanted) == series.width and not set(wanted) & set(series.components):
        series = series.with_columns_renamed(list(series.components), wanted)
    return series.with_metadata(own.metadata) if own else series
