"""From the long table that a `TimeSeriesDataSet` reads to Darts series."""

from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.models.pytorch_forecasting.columns import Columns

_ROLES = ("series", "past_covariates", "future_covariates")


def to_series(columns: Columns, frame: pd.DataFrame, time: str | None) -> dict[str, list[TimeSeries]]:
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
            table = _with_every_step(columns, rows[names] if role == "future_covariates" else rows.loc[:end, names])
            labelled = {"metadata": group, "static_covariates": static if role == "series" else None}
            found[role].append(TimeSeries.from_dataframe(table.set_axis(index[: len(table)]), **labelled))
    return found


def _frequency(times: pd.Series) -> str | None:
    """That of the longest stretch of consecutive steps."""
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


def _with_every_step(columns: Columns, rows: pd.DataFrame) -> pd.DataFrame:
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
