"""The last steps of each series, which give the next file its look-back."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.pieces import overlay
from darts_tdg.forecasting.saving import pack_series, unpack_series
from darts_tdg.reading.groups import respelled
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.table import Table, metadata


def latest(table: Table, steps: int) -> Table:
    """The last `steps` of each series, and its covariates from then on."""
    starts = [series.time_index[-steps:][0] for series in table.series]
    groups: dict[str, Any] = {
        role: [one[int(one.time_index.searchsorted(start)) :] for one, start in zip(group, starts, strict=True)]
        for role, group in table.inputs.items()
    }
    return replace(table, **groups, notes=[])


def renamed(new: Table, memory: Table) -> Table:
    """`new`, with the names and labels that its series are known by."""
    names, layout = respelled(new.names, memory.names), replace(memory.layout, target=new.layout.target)
    series = [one.with_metadata(metadata(name, layout)) for name, one in zip(names, new.series, strict=True)]
    if layout.wide:
        series = [one.with_columns_renamed(one.columns[0], name[-1]) for name, one in zip(names, series, strict=True)]
    plans = dict(zip(respelled(list(new.plans), memory.names), new.plans.values(), strict=True))
    return replace(new, names=names, series=series, layout=layout, plans=plans)


def continued(new: Table, memory: Table) -> Table:
    """`new`, in which a known series that has only future covariates takes the rest from `memory`."""
    planned = memory.take([at for at, name in enumerate(memory.names) if new.plans.get(name) is not None])
    ahead: list[Any] = [new.plans[name] for name in planned.names]
    added = replace(planned, future_covariates=ahead if memory.future_covariates else None).inputs
    groups: dict[str, Any] = {role: new.inputs.get(role, []) + group for role, group in added.items()}
    others = dict.fromkeys(sorted(new.plans.keys() - planned.names))
    return replace(new, names=new.names + planned.names, **groups, plans=others).without_plans()


def revisions(memory: Table, known: Table) -> int:
    """How many of the target values in `memory` differ in `known`, into which it was `joined`."""
    pairs = zip(memory.series, known.series, strict=False)
    return sum(
        int((~np.isclose(old.values(), new[old.start_time() : old.end_time()].values(), equal_nan=True)).sum())
        for old, new in pairs
    )


def joined(memory: Table, new: Table) -> Table:
    """The series of both. Where both have a value, that of `new` counts."""
    names = list(dict.fromkeys(memory.names + new.names))
    groups: dict[str, Any] = {}
    for role, group in new.inputs.items():
        whole: dict[Any, TimeSeries] = dict(zip(memory.names, memory.inputs[role], strict=True))
        for name, series in zip(new.names, group, strict=True):
            whole[name] = overlay(role, whole[name], series) if name in whole else series
        groups[role] = [whole[name] for name in names]
    return replace(new, names=names, **groups)


def pack(memory: Table) -> dict[str, Any]:
    groups = {role: list(map(pack_series, group)) for role, group in memory.inputs.items()}
    return {"layout": asdict(memory.layout), "names": memory.names, "recent": groups}


def unpack(state: dict[str, Any]) -> Table:
    groups: dict[str, Any] = {role: list(map(unpack_series, group)) for role, group in state["recent"].items()}
    return Table(Layout(**state["layout"]), state["names"], **groups)
