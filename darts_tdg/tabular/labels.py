"""Reading domain labels as users spell them, as numbers or dates."""

import re
import zoneinfo
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from darts_tdg.tabular.features import NUMBER_KINDS, Table

_ORDER_ADVICE = "Pass numbers, dates as year-month-day, or an ordered `pd.Categorical`."


def take_domains(table: Table, domains: Any, column: Any, optional: bool = False) -> tuple[Table, pd.Series | None]:
    """`table` without its domain `column`, and one label for each row if there are any."""
    if column is not None and isinstance(table, pd.DataFrame):
        names = table.columns
        if column not in names and isinstance(column, Integral) and -len(names) <= int(column) < len(names):
            column = names[column]
        if column in names:
            if domains is not None:
                raise ValueError(f"The domains are given twice: as `domains`, and in the column {column!r} of `X`.")
            if len(names) == 1:
                raise ValueError(f"`X` has no features besides its domain column {column!r}.")
            table, domains = table.drop(columns=column), table[column]
    if domains is None:
        if column is not None and not optional:
            found = (
                f"Its columns are {list(table.columns)}"
                if isinstance(table, pd.DataFrame)
                else "It has more than two axes"
            )
            raise ValueError(f"`X` has no column {column!r}, which `domain_column` names. {found}.")
        return table, None
    if np.ndim(domains) == 0:
        domains = pd.Series([domains]).repeat(len(table))
    if np.ndim(domains) != 1 or len(domains) != len(table):
        raise ValueError(f"`domains` has the shape {np.shape(domains)}, expected one for each of {len(table)} rows.")
    labels = pd.Series(domains).reset_index(drop=True)
    if labels.hasnans:
        missing = np.flatnonzero(labels.isna())
        raise ValueError(f"The domain is missing in {len(missing)} rows, first in row {missing[0]}.")
    return table, labels


def categories_of(labels: pd.Series) -> list[str]:
    """As text. Empty unless they are ordered."""
    ordered = isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.ordered
    return [str(category) for category in labels.cat.categories] if ordered else []


def zone_of(labels: pd.Series) -> str | None:
    """The name of the labels' time zone, if they have one that goes by a name."""
    zone = getattr(labels[0], "tzinfo", None)
    return str(zone) if zone and str(zone) in zoneinfo.available_timezones() else None


def read_labels(labels: pd.Series, zone: str | None) -> tuple[str, pd.Index]:
    """The kind of the labels, and the labels as "numbers" or "dates". Dates get their local time, or that in `zone`."""
    codes, distinct = labels.factorize()
    values = distinct if isinstance(distinct, pd.DatetimeIndex) else pd.Index(distinct.tolist())
    if infer_dtype(values) == "string":
        values = _read_text(values.astype(object).str.strip())
    if isinstance(values, pd.PeriodIndex):
        values = values.to_timestamp()
    kind = infer_dtype(values)
    if kind in NUMBER_KINDS and np.isfinite(values := values.astype(float)).all():
        if ((values % 1 == 0) & (values > 19e6) & (values < 21e6)).all():
            days = pd.to_datetime(values.astype(int).astype(str), format="%Y%m%d", errors="coerce")
            return ("numbers", values[codes]) if days.hasnans else ("dates", days[codes])
        return "numbers", values[codes]
    if kind in ("datetime64", "datetime", "date"):
        local = _local(values, zone) if kind == "datetime64" else [_local(pd.Timestamp(v), zone) for v in values]
        return "dates", pd.DatetimeIndex(local)[codes]
    raise ValueError(f"The domains, such as {distinct[:3].tolist()}, have no order. {_ORDER_ADVICE}")


def yearly_cycle(numbers: pd.Index) -> tuple[int, int] | None:
    """For a year with its quarter, month or week, such as 202403: the factor on the year, and the parts in one."""
    for factor, lengths in ((10, [4]), (100, [12, 52, 53])):
        years, parts = np.divmod(numbers.unique().to_numpy(), factor)
        if np.isin(years, range(1900, 2100)).all() and np.isin(parts, range(1, lengths[-1] + 1)).all():
            return factor, min(length for length in lengths if length >= parts.max())
    return None


def _local(times: Any, zone: str | None) -> Any:
    return (times.tz_convert(zone) if zone and times.tz else times).tz_localize(None)


def _read_text(text: pd.Index) -> pd.Index:
    """Only spellings whose order is beyond doubt: the alphabet would put 'd10' before 'd2', and April first."""
    if text.str.fullmatch(r"\d{4}-?[Qq][1-4]").all():
        return pd.PeriodIndex(text.str.upper(), freq="Q")
    if text.str.match(r"\d{4}[-/]\d\d?(?!\d)").all():
        local = text.str.replace(r"(:\d\d(?:\.\d+)?)\s*(?:Z|[+-]\d\d:?\d\d)$", r"\1", regex=True)
        dates = pd.to_datetime(local, format="ISO8601", errors="coerce")
        if dates.hasnans:
            raise ValueError(f"The domain {text[dates.isna()][0]!r} is not a date. {_ORDER_ADVICE}")
        return dates
    if text.str.fullmatch("[A-Z]").all() or text.str.fullmatch("[a-z]").all():
        return text.map(ord)
    # One whole number in a fixed frame, unless it could be a month before its year.
    parts = [re.fullmatch(r"(\D*?)((?:^-)?(?!0\d(?:\d\d)?(?:19|20)\d\d$)\d+)(\D*)", label) for label in text]
    matched = [part for part in parts if part]
    if len(matched) == len(text) and len({(part[1], part[3]) for part in matched}) == 1:
        return pd.Index([float(part[2]) for part in matched])
    raise ValueError(
        f"The order of domains such as {text[:3].tolist()} cannot be told from their names. {_ORDER_ADVICE}"
    )
