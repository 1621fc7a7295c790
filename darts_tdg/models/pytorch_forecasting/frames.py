"""From the long table that a `TimeSeriesDataSet` reads to Darts series."""

from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.models.pytorch_forecasting.columns import Columns

_ROLES = ("series", "past_covariates", "future_covariates")


def to_series(columns: Columns, frame: pd.DataFrame, time: str | None) -> dict[str, list[TimeSeries]]:
    roles = {role: names for role in _ROLES if (names := getattr(columns, role))}
    varying = [name for names in roles.values() for name in names]
    index = time or str(columns.time_idx)
    if missing := [name for name in (index, *varying, *columns.static_covariates) if name not in frame]:
        raise ValueError(f"The table lacks the column(s) {missing}.")
    found: dict[str, list[TimeSeries]] = {role: [] for role in roles}
    for labels, rows in frame.groupby(list(columns.group_codes), observed=True):
        group = dict(zip(columns.group_codes, map(str, labels), strict=True))
        if (repeated := rows[index].duplicated()).any():
            raise ValueError(f"The group {group} has more than one row for {index} {rows[index][repeated].iloc[0]}.")
        rows = rows.sort_values(index)
        static = pd.Series({name: _numbers(columns, name, rows[name][:1])[0] for name in columns.static_covariates})
        table = pd.DataFrame({name: _numbers(columns, name, rows[name]) for name in varying}, index=rows[index].array)
        table = _with_every_step(columns, table, None if time else 1)
        # Rows that only tell what is known ahead have no target.
        if (end := table[columns.series].last_valid_index()) is None:
            raise ValueError(f"The group {group} has no value of {columns.series}.")
        for role, names in roles.items():
            part = table[names] if role == "future_covariates" else table.loc[:end, names]
            labelled = {"metadata": group, "static_covariates": static if role == "series" else None}
            found[role].append(TimeSeries.from_dataframe(part.astype(np.float32), **labelled))
    return found


def _with_every_step(columns: Columns, table: pd.DataFrame, freq: int | None) -> pd.DataFrame:
    """Missing steps are filled as the library fills them, except for targets, which stay unknown."""
    whole = TimeSeries.from_dataframe(table, fill_missing_dates=True, freq=freq).to_dataframe()
    absent = ~whole.index.isin(table.index)
    for name in whole.columns:
        if name in columns.fill:
            whole.loc[absent, name] = _numbers(columns, name, pd.Series([columns.fill[name]]))[0]
        elif name not in columns.series:
            whole.loc[absent, name] = whole[name].interpolate() if name == columns.time_idx else whole[name].ffill()
    return whole


def _numbers(columns: Columns, name: str, values: pd.Series) -> Any:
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
