"""From the domain labels or timestamps that users pass to numbered domains. The first is 0."""

import re
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from darts_tdg.periods import Period, make_calendar, normalise_period
from darts_tdg.tabular.features import NUMBER_KINDS, Table

MAX_DOMAINS = 1000
MAX_LABELS_AHEAD = 50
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


@dataclass(frozen=True)
class Domains:
    """The domains that a model has seen, each with a position on an axis and a number.

    Periods are numbered by the calendar, with those that hold no data. Labels are numbered by rank, and one past the
    last by the typical step between them.

    Attributes
    ----------
    kind
        What the labels are: "numbers", "dates", "categories", or "absent".
    origin
        Where periods of a fixed number of steps start.
    order
        The categories, as text.
    """

    kind: str
    period: str | int | list[Any] | None
    origin: int
    order: list[str]
    positions: np.ndarray
    numbers: np.ndarray

    @classmethod
    def fit(cls, labels: pd.Series | None, period: Period | None) -> Self:
        if labels is None:
            if period is not None:
                raise ValueError(f"`period={period!r}` needs timestamps. Pass them as `domains` or `domain_column`.")
            return cls("absent", None, 0, [], np.zeros(1), np.zeros(1, np.int64))
        period = None if period is None else normalise_period(period)
        if period is None and _is_ordered(labels):
            kind, origin, order = "categories", 0, _categories(labels)
        else:
            kind, values = _read(labels)
            origin, order = 0 if kind == "dates" else int(np.floor(values.min())), []
            _check_period(period, kind)
        axis = cls(kind, period, origin, order, np.zeros(0), np.zeros(0))
        positions = np.unique(axis._positions(labels))
        numbers = np.arange(len(positions)) if period is None else (positions - positions[0]).astype(np.int64)
        _check_count(numbers, labels, period)
        if len(numbers) > max(len(labels) / 2, 10):
            raise ValueError(
                f"The {len(labels)} rows fall in {len(numbers)} domains, so most hold a single row. Group timestamps "
                "with a longer `period`, such as `period='month'`."
            )
        return replace(axis, positions=positions, numbers=numbers)

    @property
    def next(self) -> int:
        return int(self.numbers[-1]) + 1

    @property
    def per_year(self) -> int | None:
        return make_calendar(self.period, pd.Timestamp(0), 1).per_year if isinstance(self.period, str) else None

    def number(self, labels: pd.Series | None, rows: int) -> np.ndarray:
        """The domain of each row, which without `labels` is the next one."""
        if labels is None:
            return np.full(rows, self.next)
        if self.kind == "absent":
            return np.zeros(rows, np.int64)
        positions = self._with_categories(labels)._positions(labels)
        if self.period is not None:
            return (positions - self.positions[0]).clip(0).astype(np.int64)
        ahead = self._steps(positions - self.positions[-1])
        if self.kind == "numbers" and ahead.max() > MAX_LABELS_AHEAD:
            raise ValueError(
                f"The domain {labels[ahead.argmax()]} is {ahead.max()} steps after the last one, and the limit is "
                f"{MAX_LABELS_AHEAD}. If the labels spell dates, pass them as dates."
            )
        return np.interp(positions, self.positions, self.numbers).round().astype(np.int64) + ahead

    def extended(self, labels: pd.Series | None) -> Self:
        """With the domains of `labels`, or the next one, as seen."""
        if labels is None:
            new = self.positions[-1] + self._step
            return replace(self, positions=np.r_[self.positions, new], numbers=np.r_[self.numbers, self.next])
        self = self._with_categories(labels)
        self.number(labels, len(labels))
        positions = self._positions(labels)
        unknown = positions < self.positions[0] if self.period else ~np.isin(positions, self.positions)
        if (early := unknown & (positions < self.positions[-1])).any():
            raise ValueError(f"The domain {labels[early.argmax()]} is new, but earlier than the last. Call `fit`.")
        new = np.unique(positions[positions > self.positions[-1]])
        steps = self._steps(np.diff(new, prepend=self.positions[-1]))
        numbers = np.r_[self.numbers, self.numbers[-1] + steps.cumsum()]
        _check_count(numbers, labels, self.period)
        return replace(self, positions=np.r_[self.positions, new], numbers=numbers)

    @property
    def _step(self) -> float:
        if self.period is not None or len(self.positions) == 1:
            return 1.0
        return float(np.quantile(np.diff(self.positions) / np.diff(self.numbers), 0.5, method="lower"))

    def _steps(self, distances: np.ndarray) -> np.ndarray:
        return np.where(distances > 0, (distances / self._step).round().clip(1, 2**31), 0).astype(np.int64)

    def _with_categories(self, labels: pd.Series) -> Self:
        if self.kind == "categories" and _is_ordered(labels) and _categories(labels)[: len(self.order)] == self.order:
            return replace(self, order=_categories(labels))
        return self

    def _positions(self, labels: pd.Series) -> np.ndarray:
        if self.kind == "categories":
            codes, distinct = labels.factorize()
            places = pd.Index(self.order).get_indexer([str(label) for label in distinct])
            if places.min() < 0:
                raise ValueError(
                    f"The domain {distinct[places.argmin()]!r} is not among the categories that `fit` had. Pass an "
                    "ordered `pd.Categorical` that continues them."
                )
            return places[codes].astype(float)
        kind, values = _read(labels)
        if kind != self.kind:
            raise ValueError(f"The domains were {self.kind} in `fit`, and are now {kind}, such as {labels[0]!r}.")
        if self.period is not None:
            first = values[0] if kind == "dates" else self.origin
            return make_calendar(self.period, first, 1).number(values).astype(float)
        return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1) if kind == "dates" else values).to_numpy(float)


def _is_ordered(labels: pd.Series) -> bool:
    return isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.ordered


def _categories(labels: pd.Series) -> list[str]:
    return [str(category) for category in labels.cat.categories]


def _read(labels: pd.Series) -> tuple[str, pd.Index]:
    """The kind of the labels, and the labels as numbers or dates. Dates keep their local time."""
    codes, distinct = labels.factorize()
    values = pd.Index(distinct.tolist() if isinstance(distinct, pd.CategoricalIndex) else distinct)
    if infer_dtype(values) == "string":
        values = _read_text(values.str.strip())
    if isinstance(values, pd.PeriodIndex):
        values = values.to_timestamp()
    kind = infer_dtype(values)
    if kind in NUMBER_KINDS and np.isfinite(values := values.astype(float)).all():
        return "numbers", values[codes]
    if kind in ("datetime64", "datetime", "date"):
        local = (
            values.tz_localize(None) if kind == "datetime64" else [pd.Timestamp(v).tz_localize(None) for v in values]
        )
        return "dates", pd.DatetimeIndex(local)[codes]
    raise ValueError(f"The domains, such as {distinct[:3].tolist()}, have no order. {_ORDER_ADVICE}")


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
    parts = [re.fullmatch(r"(\D*?)((?:^-)?\d+(?:\.\d+)?)(\D*)", label) for label in text]
    matched = [part for part in parts if part]
    if len(matched) == len(text) and len({(part[1], part[3]) for part in matched}) == 1:
        return pd.Index([float(part[2]) for part in matched])
    raise ValueError(
        f"The order of domains such as {text[:3].tolist()} cannot be told from their names. {_ORDER_ADVICE}"
    )


def _check_period(period: Any, kind: str) -> None:
    in_dates = isinstance(period, str) or (isinstance(period, list) and isinstance(period[0], pd.Timestamp))
    if period is not None and in_dates != (kind == "dates"):
        advice = "Convert them with `pd.to_datetime`" if in_dates else "Pass a period such as 'month' or '2 weeks'"
        raise ValueError(f"`period={period!r}` does not apply to domains that are {kind}. {advice}.")


def _check_count(numbers: np.ndarray, labels: pd.Series, period: Any) -> None:
    if (count := numbers[-1] + 1) > MAX_DOMAINS:
        advice = "Group timestamps with `period`" if period is None else "Check those two, or use a longer `period`"
        ends = labels.astype(object).agg(["min", "max"]).tolist()
        raise ValueError(
            f"From {ends[0]} to {ends[1]} there are {count:,} domains, and the limit is {MAX_DOMAINS:,}. {advice}."
        )
