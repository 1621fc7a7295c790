"""The saved format: one dictionary of plain values, arrays and Darts objects."""

import io
import os
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.utils.serialization.torch import load_wrapper_safely
from darts.utils.utils import generate_index

from darts_tdg.files import holds_a_model, locked, replacing
from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.fitted import FitReport
from darts_tdg.forecasting.panel.names import SeriesNames
from darts_tdg.forecasting.panel.panel import ROLES, Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.screening import Screen
from darts_tdg.forecasting.prompts.mixed import MixedPrompts
from darts_tdg.forecasting.revisions import Checkpoint
from darts_tdg.forecasting.state import ModelState
from darts_tdg.forecasting.watch import Watch
from darts_tdg.periods import Timeline
from darts_tdg.prompting.methods import unpack_prompts
from darts_tdg.serialization import fields_of

_AS_THEY_ARE = ("sample_shapes", "encoders", "fit_arguments")
_RECORDS = {"schema": Schema, "timeline": Timeline, "names": SeriesNames}
_LEARNED_RECORDS = {"scaling": Scaling, "screen": Screen, "report": FitReport}


def pack_state(state: ModelState) -> dict[str, Any]:
    """A model's state as plain values and arrays. Of its history, that is only what it needs."""
    history, checkpoint = state.needed, state.checkpoint
    return {
        # With the defaults of its day filled in, so that later releases can change theirs.
        "base_params": {name: value for name, value in state.spec.params.items() if name != "pl_trainer_kwargs"},
        "base": state.spec.pack(state.base),
        "history": history and {"names": history.names} | {k: list(map(_pack_series, v)) for k, v in history.roles()},
        "checkpoint": checkpoint
        and _pack_learned(checkpoint.learned)
        | {"weights": {k: _pack_series(v) for k, v in checkpoint.weights.items()}},
        **_pack_learned(vars(state)),
        **{name: getattr(state, name) for name in _AS_THEY_ARE},
        **{name: fields_of(getattr(state, name)) for name in _RECORDS},
    }


def unpack_state(saved: dict[str, Any], spec: BaseSpec) -> ModelState:
    """The state that `pack_state` described, for the base that the constructor was given."""
    spec, history, earlier = spec.with_params(saved["base_params"]), saved["history"], saved["checkpoint"]
    records = {name: record(**saved[name]) for name, record in _RECORDS.items()}
    base = spec.unpack(saved["base"], saved["sample_shapes"], records["schema"])
    groups: dict[str, Any] = {k: list(map(unpack_series, v)) for k, v in (history or {}).items() if k in ROLES}
    weights = earlier and {name: unpack_series(one) for name, one in earlier["weights"].items()}
    return ModelState(
        spec=spec,
        base=base,
        history=history and Panel(history["names"], **groups),
        checkpoint=earlier and Checkpoint(_unpack_learned(earlier, base), weights),
        **_unpack_learned(saved, base),
        **{name: saved[name] for name in _AS_THEY_ARE},
        **records,
    )


def _pack_learned(learned: dict[str, Any]) -> dict[str, Any]:
    return (
        {name: learned[name] for name in ("seen", "lowest")}
        | {name: learned[name] and learned[name].pack() for name in ("prompts", "mixed", "watch")}
        | {name: learned[name] and fields_of(learned[name]) for name in _LEARNED_RECORDS}
    )


def _unpack_learned(saved: dict[str, Any], base: Base) -> dict[str, Any]:
    return {
        "prompts": None if base.network is None else unpack_prompts(saved["prompts"], base.network.dtype),
        "watch": Watch.unpack(saved["watch"]),
        "mixed": saved["mixed"] and MixedPrompts.unpack(saved["mixed"]),
        **{name: saved[name] for name in ("seen", "lowest")},
        **{name: saved[name] and record(**saved[name]) for name, record in _LEARNED_RECORDS.items()},
    }


def write(model: object, path: str | os.PathLike, like: Path | None = None) -> None:
    """Replace the file at `path` in one step, so that an interruption leaves the earlier one whole."""
    torch.save(model, content := io.BytesIO())  # on a file, it would hide a full disk behind an error of its own
    with locked(path), replacing(path, like) as file:
        file.write(content.getbuffer())
    # Darts' own loaders, which ensembles and conformal models call, take a model without this file for untrained.
    Path(f"{os.fspath(path)}.ckpt").touch()


def read(path: str | os.PathLike, trusted: bool) -> Any:
    """Whatever model `path` holds. Unless it is `trusted`, loading it runs no code."""
    check_model(path)
    try:
        return load_wrapper_safely(os.fspath(path), trusted=trusted, map_location="cpu")
    except (pickle.UnpicklingError, EOFError) as error:
        raise _damaged(path) from error


def check_model(path: str | os.PathLike) -> None:
    """Raise unless `path` is a whole archive with a model."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"There is no saved model at {path}.")
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None or not holds_a_model(archive):
                raise _damaged(path)
    except (zipfile.BadZipFile, EOFError) as error:
        raise _damaged(path) from error


def _damaged(path: str | os.PathLike) -> ValueError:
    return ValueError(f"{path} is truncated or damaged, or is not a saved model.")


def _pack_series(series: TimeSeries) -> dict[str, Any]:
    """Pickled pandas indexes and tables do not always load in another version of pandas."""
    static = series.static_covariates
    return {
        "index": {"start": series.start_time(), "freq": series.freq, "name": series.time_index.name},
        "values": series.all_values(),
        "components": list(series.components),
        "static_covariates": None if static is None else _plain(static.to_dict("list")),
        "hierarchy": series.hierarchy,
        "metadata": _plain(series.metadata),
    }


def _plain(value: Any) -> Any:
    """A label that the safe loader would refuse becomes text."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return value if type(value) in (str, int, float, bool, type(None), pd.Timestamp) else str(value)


def unpack_series(saved: dict[str, Any]) -> TimeSeries:
    """One series of a saved history."""
    saved, static = dict(saved), saved["static_covariates"]
    times = generate_index(**saved.pop("index"), length=len(saved["values"]))
    return TimeSeries(times, **saved | {"static_covariates": None if static is None else pd.DataFrame(static)})
