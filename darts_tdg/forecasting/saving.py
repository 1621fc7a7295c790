"""The saved format: one versioned dictionary of plain values, arrays and Darts objects."""

import os
import pickle
import zipfile
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.serialization.torch import load_wrapper_safely
from darts.utils.utils import generate_index

from darts_tdg.files import holds_a_model, replacing
from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.fitted import FitReport, Fitted
from darts_tdg.forecasting.inputs import Schema
from darts_tdg.forecasting.network import PromptedNetwork
from darts_tdg.forecasting.scaling import Scaling
from darts_tdg.periods import Timeline
from darts_tdg.prompting.methods import pack_prompts, unpack_prompts
from darts_tdg.prompting.weights import weights_of

FORMAT_VERSION = 2


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """A saved dictionary of any version, in the current one."""
    if state["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format version {state['format_version']} by a newer darts_tdg; this one "
            f"reads versions up to {FORMAT_VERSION}. Upgrade darts_tdg to load it."
        )
    if state["format_version"] < 2:  # it has no time zone, and remembers no table
        fitted = state["fitted"] and state["fitted"] | {"timeline": state["fitted"]["timeline"] | {"tz": None}}
        state = state | {"fitted": fitted, "table": None}
    return state


def pack_params(params: dict[str, Any]) -> dict[str, Any]:
    base = params["base"]
    return dict(params) | {"base": _fields(base) if isinstance(base, Base) else base}


def unpack_params(params: dict[str, Any]) -> dict[str, Any]:
    base = params["base"]
    return params | {"base": Base(**base) if isinstance(base, dict) else base}


def pack_fitted(fitted: Fitted) -> dict[str, Any]:
    # A base that came trained is stored once, with the constructor's arguments.
    weights = None if fitted.base.trained else weights_of(fitted.network.base)
    return {
        # With the defaults of its day filled in, so that later releases can change theirs.
        "base_params": {name: value for name, value in fitted.base.params.items() if name != "pl_trainer_kwargs"},
        "double": next(fitted.network.parameters()).dtype == torch.float64,
        "weights": weights,
        "prompts": pack_prompts(fitted.prompts),
        "sample_shapes": fitted.sample_shapes,
        "encoders": fitted.encoders,
        "schema": _fields(fitted.schema),
        "scaling": _fields(fitted.scaling),
        "timeline": _fields(fitted.timeline),
        "seen": fitted.seen,
        "fit_arguments": fitted.fit_arguments,
        "report": asdict(fitted.report),
    }


def unpack_fitted(state: dict[str, Any], base: Base) -> Fitted:
    base = base.with_params(state["base_params"])
    dtype = torch.float64 if state["double"] else torch.float32
    schema = Schema(**state["schema"])
    with torch.random.fork_rng(devices=[]):  # building a module draws its initial weights
        network = base.network(state["sample_shapes"], schema.static_covariates, dtype, state["weights"])
        prompts = unpack_prompts(state["prompts"], dtype)
    return Fitted(
        base=base,
        sample_shapes=state["sample_shapes"],
        encoders=state["encoders"],
        schema=schema,
        scaling=Scaling(**state["scaling"]),
        timeline=Timeline(**state["timeline"]),
        network=PromptedNetwork(network, base.backbone).eval().requires_grad_(False),
        prompts=prompts,
        seen=state["seen"],
        fit_arguments=state["fit_arguments"],
        report=FitReport(**state["report"]),
    )


def pack_series(series: TimeSeries | None) -> dict[str, Any] | None:
    """Pickled pandas indexes and tables do not always load in another version of pandas."""
    if series is None:
        return None
    static = series.static_covariates
    return {
        "index": {"start": series.start_time(), "freq": series.freq, "name": series.time_index.name},
        "values": series.all_values(),
        "components": list(series.components),
        "static_covariates": None if static is None else static.to_dict("list"),
        "hierarchy": series.hierarchy,
        "metadata": series.metadata,
    }


def unpack_series(state: dict[str, Any] | None) -> TimeSeries | None:
    if state is None:
        return None
    state, static = dict(state), state["static_covariates"]
    times = generate_index(**state.pop("index"), length=len(state["values"]))
    return TimeSeries(times, **state | {"static_covariates": None if static is None else pd.DataFrame(static)})


def write(model: object, path: str | os.PathLike) -> None:
    """Replace the file at `path` in one step, so that an interruption leaves the earlier one whole."""
    with replacing(path) as file:
        torch.save(model, file)
    # Darts' own loaders, which ensembles and conformal models call, take a model without this file for untrained.
    Path(f"{os.fspath(path)}.ckpt").touch()


def read(path: str | os.PathLike, trusted: bool) -> Any:
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved model at {path}.")
    damaged = ValueError(f"{path} is truncated or damaged, or is not a saved model.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None or not holds_a_model(archive):
                raise damaged
        return load_wrapper_safely(os.fspath(path), trusted=trusted, map_location="cpu")
    except (zipfile.BadZipFile, pickle.UnpicklingError, EOFError) as error:
        raise damaged from error


def _fields(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
