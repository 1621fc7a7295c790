"""Which of a network's variables lies in which column of the Darts series."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from darts_tdg.models.pytorch_forecasting import normalisers

RELATIVE_TIME, ENCODER_LENGTH = "relative_time_idx", "encoder_length"


@dataclass(frozen=True)
class Columns:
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
        return max((lag for _, lag in self.lags.values()), default=0)

    @classmethod
    def of_shapes(cls, shapes: dict[str, Any]) -> Self:
        """For a network that Darts trains: all reals, unscaled."""
        widths = {name: shape[1] if shape else 0 for name, shape in shapes.items()}
        widths["static_covariates"] = int(np.prod(shapes["static_covariates"] or 0))
        roles = ("past_target", "past_covariates", "future_covariates", "static_covariates")
        series, past, future, static = ([f"{role}_{i}" for i in range(widths[role])] for role in roles)
        return cls(series, past, future, static)

    @classmethod
    def of_dataset(cls, parameters: dict[str, Any]) -> Self:
        """From the `dataset_parameters` of a trained network."""
        groups, encoders = parameters["variable_groups"] or {}, parameters["categorical_encoders"]
        targets = [parameters["target"]] if isinstance(parameters["target"], str) else list(parameters["target"])
        lagged = (parameters["lags"] or {}).items()
        lags = {f"{name}_lagged_by_{lag}": (name, int(lag)) for name, steps in lagged for lag in steps}
        scales = [f"{name}_{part}" for name in targets for part in ("center", "scale")]
        derived = {*targets, *lags, RELATIVE_TIME, ENCODER_LENGTH, *(scales if parameters["add_target_scales"] else ())}

        def columns(kind: str) -> list[str]:
            names = [*(parameters[f"{kind}_reals"] or ()), *(parameters[f"{kind}_categoricals"] or ())]
            return [column for name in names for column in groups.get(name, [name]) if column not in derived]

        group_codes = {name: _codes(encoders[f"__group_id__{name}"]) for name in parameters["group_ids"]}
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
            {column: _codes(encoder) for column, encoder in by_column.items()},
            [column for column, encoder in by_column.items() if encoder.add_nan],
            group_codes,
            {name: normalisers.pack(name, scaler) for name, scaler in scalers.items() if scaler is not None},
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


def _codes(encoder: Any) -> dict[Any, int]:
    return plain(encoder.classes_)
