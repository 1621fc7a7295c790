"""The fitted scalers of a `TimeSeriesDataSet`, as plain data that Darts' safe loader accepts, and back."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from darts_tdg.extras import require

_LINEAR = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)


def pack(column: str, scaler: Any) -> dict[str, Any]:
    kind = type(scaler).__name__
    if isinstance(scaler, _LINEAR) and not getattr(scaler, "clip", False):
        probes = pd.DataFrame([0.0, 1.0], columns=getattr(scaler, "feature_names_in_", None))
        zero, one = np.ravel(scaler.transform(probes)).tolist()
        return _fixed({}, -zero / (one - zero), 1 / (one - zero))
    if type(scaler) is not getattr(require("pytorch_forecasting.data"), kind, None) or kind == "NaNLabelEncoder":
        raise TypeError(
            f"The column {column!r} is scaled by {scaler!r}, which is not supported. Supported: TorchNormalizer, "
            f"EncoderNormalizer, GroupNormalizer, {', '.join(linear.__name__ for linear in _LINEAR)}."
        )
    settings = scaler.get_params()
    if kind == "TorchNormalizer":
        return _fixed(settings, *(float(np.ravel(value)[0]) for value in (scaler.center_, scaler.scale_)))
    fitted = {name: _plain(value) for name, value in vars(scaler).items() if name in ("norm_", "missing_")}
    return {"kind": kind, "settings": settings, "fitted": fitted}


def unpack(packed: dict[str, Any]) -> Any:
    scaler = getattr(require("pytorch_forecasting.data"), packed["kind"])(**packed["settings"])
    vars(scaler).update(_restored(packed["fitted"]))
    return scaler


def _fixed(settings: dict[str, Any], centre: float, scale: float) -> dict[str, Any]:
    return {"kind": "TorchNormalizer", "settings": settings, "fitted": {"center_": centre, "scale_": scale}}


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("tight")
    return {key: _plain(member) for key, member in value.items()} if isinstance(value, dict) else float(value)


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "index_names" in value:
        return pd.DataFrame.from_dict(value, "tight")
    return {key: _restored(member) for key, member in value.items()}
