"""A trained network's `TimeSeriesDataSet` as plain data, and the conversion of its long table to Darts series."""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from darts_tdg.extras import require
from darts_tdg.models.pytorch_forecasting.transformations import pack_transformation

RELATIVE_TIME, ENCODER_LENGTH = "relative_time_idx", "encoder_length"
_LINEAR = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler)
_ROLES = ("series", "past_covariates", "future_covariates")


@dataclass(frozen=True)
class DatasetSchema:
    """A `TimeSeriesDataSet` without its data.

    Attributes
    ----------
    series, past_covariates, future_covariates, static_covariates
        The columns of each Darts input, in order. Categories are held as codes, and reals as they are.
    codes
        For each categorical column and group id, the code of each label.
    open_ended
        The categorical columns that give unknown labels the code 0.
    group_codes
        For each group id, its second set of codes, by which the library looks up the scale of a target.
    scalers
        For each real column that has one, its packed scaler.
    lags
        For each lagged variable, its column and its lag.
    fill
        The values of columns at steps that the data lacks.
    """

    series: list[str]
    past_covariates: list[str]
    future_covariates: list[str]
    static_covariates: list[str]
    time_idx: str | None = None
    codes: dict[str, dict[Any, int]] = field(default_factory=dict)
    open_ended: list[str] = field(default_factory=list)
    group_codes: dict[str, dict[Any, int]] = field(default_factory=dict)
    scalers: dict[str, dict[str, Any]] = field(default_factory=dict)
    lags: dict[str, tuple[str, int]] = field(default_factory=dict)
    fill: dict[str, Any] = field(default_factory=dict)

    @property
    def max_lag(self) -> int:
        """The longest lag that the data set adds."""
        return max((lag for _, lag in self.lags.values()), default=0)

    @classmethod
    def of_shapes(cls, shapes: dict[str, Any]) -> Self:
        """The schema for a network that Darts trains: all reals, unscaled."""
        widths = {name: shape[1] if shape else 0 for name, shape in shapes.items()}
        widths["static_covariates"] = int(np.prod(shapes["static_covariates"] or 0))
        roles = ("past_target", "past_covariates", "future_covariates", "static_covariates")
        series, past, future, static = ([f"{role}_{i}" for i in range(widths[role])] for role in roles)
        return cls(series, past, future, static)

    @classmethod
    def of_dataset(cls, parameters: dict[str, Any]) -> Self:
        """The schema in the `dataset_parameters` of a trained network."""
        groups, encoders = parameters["variable_groups"] or {}, parameters["categorical_encoders"]
        targets = [parameters["target"]] if isinstance(parameters["target"], str) else list(parameters["target"])
        lagged = (parameters["lags"] or {}).items()
        lags = {f"{name}_lagged_by_{lag}": (name, int(lag)) for name, steps in lagged for lag in steps}
        scales = [f"{name}_{part}" for name in targets for part in ("center", "scale")]
        derived = {*targets, *lags, RELATIVE_TIME, ENCODER_LENGTH, *(scales if parameters["add_target_scales"] else ())}

        def columns(kind: str) -> list[str]:
            names = [*(parameters[f"{kind}_reals"] or ()), *(parameters[f"{kind}_categoricals"] or ())]
            return [column for name in names for column in groups.get(name, [name]) if column not in derived]

        group_codes = {name: plain(encoders[f"__group_id__{name}"].classes_) for name in parameters["group_ids"]}
        by_column = {
            column: encoder
            for name, encoder in encoders.items()
            for column in groups.get(name, [name])
            if not name.startswith("__group_id__") and encoder is not None
        }
        normaliser = parameters["target_normalizer"]
        scalers = parameters["scalers"] | dict(
            zip(targets, getattr(normaliser, "normalizers", [normaliser]), strict=True)
        )
        return cls(
            targets,
            columns("time_varying_unknown"),
            columns("time_varying_known"),
            list(dict.fromkeys([*parameters["group_ids"], *columns("static")])),
            parameters["time_idx"],
            {column: plain(encoder.classes_) for column, encoder in by_column.items()},
            [column for column, encoder in by_column.items() if encoder.add_nan],
            group_codes,
            {name: _pack_scaler(name, scaler) for name, scaler in scalers.items() if scaler is not None},
            lags,
            dict(parameters["constant_fill_strategy"] or {}),
        )


def plain(value: Any) -> Any:
    """`value` with Python's own scalars and containers in place of NumPy's and Lightning's."""
    if isinstance(value, dict):
        return {plain(key): plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _pack_scaler(column: str, scaler: Any) -> dict[str, Any]:
    """A fitted scaler as plain data, which Darts' safe loader accepts."""
    kind = type(scaler).__name__
    if isinstance(scaler, _LINEAR) and not getattr(scaler, "clip", False):
        probes = pd.DataFrame([0.0, 1.0], columns=getattr(scaler, "feature_names_in_", None))
        zero, one = np.ravel(scaler.transform(probes)).tolist()
        return _fixed_scaler({}, -zero / (one - zero), 1 / (one - zero))
    if type(scaler) is not getattr(require("pytorch_forecasting.data"), kind, None) or kind == "NaNLabelEncoder":
        raise TypeError(
            f"The column {column!r} is scaled by {scaler!r}, which is not supported. Supported: TorchNormalizer, "
            f"EncoderNormalizer, GroupNormalizer, {', '.join(linear.__name__ for linear in _LINEAR)}."
        )
    settings = scaler.get_params()
    settings["transformation"] = pack_transformation(scaler)
    if kind == "TorchNormalizer":
        return _fixed_scaler(settings, *(float(np.ravel(value)[0]) for value in (scaler.center_, scaler.scale_)))
    fitted = {name: _pack_statistics(value) for name, value in vars(scaler).items() if name in ("norm_", "missing_")}
    return {"kind": kind, "settings": settings, "fitted": fitted}


def unpack_scaler(packed: dict[str, Any]) -> Any:
    """The scaler that these plain values describe."""
    scaler = getattr(require("pytorch_forecasting.data"), packed["kind"])(**copy.deepcopy(packed["settings"]))
    vars(scaler).update(_unpack_statistics(packed["fitted"]))
    return scaler


def _fixed_scaler(settings: dict[str, Any], centre: float, scale: float) -> dict[str, Any]:
    return {"kind": "TorchNormalizer", "settings": settings, "fitted": {"center_": centre, "scale_": scale}}


def _pack_statistics(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return value.to_dict("tight")
    return {key: _pack_statistics(member) for key, member in value.items()} if isinstance(value, dict) else float(value)


def _unpack_statistics(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "index_names" in value:
        return pd.DataFrame.from_dict(value, "tight")
    return {key: _unpack_statistics(member) for key, member in value.items()}


def table_to_series(columns: DatasetSchema, frame: pd.DataFrame, time: str | None) -> dict[str, list[TimeSeries]]:
    """One series for each group of a long table, with its covariates."""
    roles = {role: names for role in _ROLES if (names := getattr(columns, role))}
    step, varying = str(columns.time_idx), [name for names in roles.values() for name in names]
    if missing := [name for name in (step, time or step, *varying, *columns.static_covariates) if name not in frame]:
        raise ValueError(f"The table lacks the column(s) {missing}.")
    groups = [
        rows.set_index(rows[step].to_numpy()).sort_index() for _, rows in frame.groupby(list(columns.group_codes))
    ]
    found: dict[str, list[TimeSeries]] = {role: [] for role in roles}
    freq = None
    for rows in groups:
        group = {name: str(rows[name].iloc[0]) for name in columns.group_codes}
        if rows.index.has_duplicates:
            raise ValueError(f"The group {group} has more than one row for {step} {rows[step].mode()[0]}.")
        # Rows that only tell what is known ahead have no target.
        if (end := rows[columns.series].last_valid_index()) is None:
            raise ValueError(f"The group {group} has no value of {columns.series}.")
        index = pd.RangeIndex(rows.index[0], rows.index[-1] + 1)
        if time:
            freq = freq or _frequency(max(groups, key=len)[time])
            index = _dates(rows[time], index, freq, group)
        static = pd.Series(
            {name: _numbers(columns, name, rows[name].iloc[:1])[0] for name in columns.static_covariates}
        )
        for role, names in roles.items():
            table = _fill_missing_steps(columns, rows[names] if role == "future_covariates" else rows.loc[:end, names])
            labelled = {"metadata": group, "static_covariates": static if role == "series" else None}
            found[role].append(TimeSeries.from_dataframe(table.set_axis(index[: len(table)]), **labelled))
    return found


def _frequency(times: pd.Series) -> str | None:
    """The frequency of the longest stretch of consecutive steps."""
    stretches = np.split(_parsed(times), np.flatnonzero(np.diff(times.index) > 1) + 1)
    longest = pd.DatetimeIndex(max(stretches, key=len))
    return pd.infer_freq(longest) if len(longest) > 2 else None


def _dates(times: pd.Series, steps: pd.RangeIndex, freq: str | None, group: dict[str, str]) -> pd.DatetimeIndex:
    given = _parsed(times)
    dates = pd.date_range(given[0], periods=len(steps), freq=freq or "D")
    if freq is None or not dates[times.index - steps[0]].equals(given):
        raise ValueError(
            f"The column {times.name!r} does not advance evenly with `time_idx` (in the group {group}), as happens "
            "when closed days are not counted. Leave out `time`, and give `period` in steps."
        )
    return dates


def _parsed(times: pd.Series) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(times, format="ISO8601"))


def _fill_missing_steps(columns: DatasetSchema, rows: pd.DataFrame) -> pd.DataFrame:
    """Missing steps are filled as the library fills them, except for targets, which stay unknown."""
    table = pd.DataFrame({name: _numbers(columns, name, rows[name]) for name in rows}, index=rows.index)
    whole = table.reindex(range(rows.index[0], rows.index[-1] + 1))
    absent = ~whole.index.isin(rows.index)
    for name in whole.columns:
        if name in columns.fill:
            whole.loc[absent, name] = _numbers(columns, name, pd.Series([columns.fill[name]]))[0]
        elif name not in columns.series:
            whole.loc[absent, name] = whole[name].interpolate() if name == columns.time_idx else whole[name].ffill()
    return whole.astype(np.float32)


def _numbers(columns: DatasetSchema, name: str, values: pd.Series) -> Any:
    if (codes := columns.codes.get(name) or columns.group_codes.get(name)) is None:
        return values.to_numpy(np.float64, na_value=np.nan)
    numbers = values.astype(object).map(codes).astype(np.float64)
    if name not in columns.codes:
        return numbers.fillna(-1).to_numpy()  # a new group, whose id the network does not read
    if numbers.isna().any() and name not in columns.open_ended:
        raise ValueError(
            f"The column {name!r} holds {values[numbers.isna()].iloc[0]!r}, which the network was not trained on."
        )
    return numbers.fillna(0).to_numpy()
