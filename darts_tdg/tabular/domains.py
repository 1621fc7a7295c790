"""Reads the labels or timestamps that users pass as domains, and numbers the domains from 0."""

import re
import zoneinfo
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from darts_tdg.periods import Period, make_calendar, normalise_period
from darts_tdg.tabular.features import NUMBER_KINDS, Table

_ORDER_ADVICE = "Pass numbers, dates as year-month-day, or an ordered `pd.Categorical`."
MAX_DOMAINS = 1000
MAX_LABELS_AHEAD = 50
EARLY_START = 0.15  # of a step, by which a date may fall short of the next domain, as after a short month


def extract_domains(table: Table, domains: Any, column: Any, optional: bool = False) -> tuple[Table, pd.Series | None]:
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
            found = f"Its columns are {list(table)}" if table.ndim == 2 else "It has more than two axes"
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


def _ordered_categories(labels: pd.Series) -> list[str]:
    """The categories of an ordered Categorical, as text. Empty for any other labels."""
    ordered = isinstance(labels.dtype, pd.CategoricalDtype) and labels.cat.ordered
    return [str(category) for category in labels.cat.categories] if ordered else []


def _parse_labels(labels: pd.Series, zone: str | None) -> tuple[str, pd.Index]:
    """The kind of the labels, and the labels as "numbers" or "dates". Dates get their local time, or that in `zone`."""
    codes, distinct = labels.factorize()
    values = distinct if isinstance(distinct, pd.DatetimeIndex) else pd.Index(distinct.tolist())
    if infer_dtype(values) == "string":
        values = _parse_text(values.astype(object).str.strip())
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


def _yearly_cycle(numbers: pd.Index) -> tuple[int, int] | None:
    """For a year with its quarter, month or week, such as 202403: the factor on the year, and the parts in one."""
    for factor, lengths in ((10, [4]), (100, [12, 52, 53])):
        years, parts = np.divmod(numbers.unique().to_numpy(), factor)
        if np.isin(years, range(1900, 2100)).all() and np.isin(parts, range(1, lengths[-1] + 1)).all():
            return factor, min(length for length in lengths if length >= parts.max())
    return None


def _local(times: Any, zone: str | None) -> Any:
    return (times.tz_convert(zone) if zone and times.tz else times).tz_localize(None)


def _parse_text(text: pd.Index) -> pd.Index:
    """Parse text whose order is beyond doubt. The alphabet would put 'd10' before 'd2', and April first."""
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


@dataclass(frozen=True)
class DomainAxis:
    """Maps domain labels to positions on a number line.

    Attributes
    ----------
    kind
        What the labels are: "numbers", "dates", "categories", or "absent".
    origin
        Where periods of a fixed width start.
    order, zone, cycle
        The categories, the time zone, or how numbers spell a year and a part of it.
    """

    kind: str
    period: str | int | list[Any] | None = None
    origin: int = 0
    order: list[str] = field(default_factory=list)
    zone: str | None = None
    cycle: tuple[int, int] | None = None

    @classmethod
    def fit(cls, labels: pd.Series, period: Period | None) -> Self:
        """The axis that suits these labels."""
        if period is None and (order := _ordered_categories(labels)):
            return cls("categories", order=order)
        tzinfo = getattr(labels[0], "tzinfo", None)
        zone = str(tzinfo) if tzinfo and str(tzinfo) in zoneinfo.available_timezones() else None
        kind, values = _parse_labels(labels, zone)
        if period is not None:
            period = normalise_period(period)
            in_dates = isinstance(period, str) or (isinstance(period, list) and isinstance(period[0], pd.Timestamp))
            if in_dates != (kind == "dates"):
                advice = (
                    "Convert them with `pd.to_datetime`" if in_dates else "Pass a period such as 'month' or '2 weeks'"
                )
                raise ValueError(f"`period={period!r}` does not apply to domains that are {kind}. {advice}.")
        if kind == "numbers":
            return cls(kind, period, int(np.floor(values.min())), cycle=None if period else _yearly_cycle(values))
        if period is None and ((days := values.unique()).is_month_start.all() or days.is_month_end.all()):
            period = "month"
        return cls(kind, period, zone=zone)

    def continued(self, labels: pd.Series) -> Self:
        """Return the axis with any categories that `labels` has after the known ones."""
        order = _ordered_categories(labels)
        return replace(self, order=order) if self.order and order[: len(self.order)] == self.order else self

    def positions(self, labels: pd.Series) -> np.ndarray:
        """Where each label lies on the axis."""
        if self.kind == "categories":
            codes, distinct = labels.factorize()
            places = pd.Index(self.continued(labels).order).get_indexer([str(label) for label in distinct])
            if places.min() < 0:
                raise ValueError(
                    f"The domain {distinct[places.argmin()]!r} is not among the categories that `fit` had. Pass an "
                    "ordered `pd.Categorical` that continues them."
                )
            return places[codes].astype(float)
        kind, values = _parse_labels(labels, self.zone)
        if kind != self.kind:
            raise ValueError(f"The domains were {self.kind} in `fit`, and are now {kind}, such as {labels[0]!r}.")
        if self.period is not None:
            first = values[0] if kind == "dates" else self.origin
            return make_calendar(self.period, first, 1).number(values).astype(float)
        if self.cycle:
            years, parts = np.divmod(values.to_numpy(), self.cycle[0])
            return years * self.cycle[1] + parts
        return ((values - pd.Timestamp(0)) / pd.Timedelta(days=1) if kind == "dates" else values).to_numpy(float)


@dataclass(frozen=True)
class Domains:
    """The domains that a model has seen, each with a position and a number. One `step` leads to the next number.

    Periods are numbered by the calendar, with those that hold no data, unless all data lies a multiple of some
    periods apart. Labels are numbered by rank, and later ones by the typical step between them.
    """

    axis: DomainAxis
    step: float
    positions: np.ndarray
    numbers: np.ndarray

    @classmethod
    def fit(cls, labels: pd.Series | None, period: Period | None) -> Self:
        """The domains that these labels fall in."""
        if labels is None:
            if period is not None:
                raise ValueError(f"`period={period!r}` needs timestamps. Pass them as `domains` or `domain_column`.")
            return cls(DomainAxis("absent"), 1.0, np.zeros(1), np.zeros(1, np.int64))
        axis = DomainAxis.fit(labels, period)
        positions = np.unique(axis.positions(labels))
        gaps = np.diff(positions) if len(positions) > 2 else np.ones(1)
        if axis.period is None:
            step, numbers = np.quantile(gaps, 0.5, method="lower"), np.arange(len(positions))
        else:
            step = np.gcd.reduce(gaps.astype(np.int64))
            numbers = ((positions - positions[0]) // step).astype(np.int64)
        _check_count(numbers, labels, period)
        if len(numbers) > max(len(labels) / 2, 10):
            advice = "timestamps with a `period`, such as 'month'" if period is None else "them with a longer `period`"
            raise ValueError(
                f"The {len(labels)} rows fall in {len(numbers)} domains, so most hold one. Group {advice}."
            )
        return cls(axis, float(step), positions, numbers)

    @property
    def next(self) -> int:
        """The number of the domain after the last."""
        return int(self.numbers[-1]) + 1

    @property
    def per_year(self) -> int | None:
        """How many domains make a year, where they recur yearly."""
        named = isinstance(self.axis.period, str)
        periods = make_calendar(self.axis.period, pd.Timestamp(0), 1).per_year if named else None
        return int(periods // self.step) if periods and periods % self.step == 0 and periods > self.step else None

    def number(self, labels: pd.Series | None, rows: int) -> np.ndarray:
        """The domain of each row, which without `labels` is the next one."""
        if labels is None:
            return np.full(rows, self.next)
        if self.axis.kind == "absent":
            return np.zeros(rows, np.int64)
        positions = self.axis.positions(labels)
        steps = ((positions - self.positions[-1]) / self.step).clip(0, 2**31)
        # A date belongs to the domain that began before it. Any other later label is a later domain.
        if self.axis.kind == "dates" or self.axis.period is not None:
            ahead = (steps + (EARLY_START if self.axis.period is None else 0)).astype(np.int64)
        else:
            ahead = np.where(steps > 1e-9, steps.round().clip(1), 0).astype(np.int64)
        if self.axis.kind == "numbers" and self.axis.period is None and ahead.max() > MAX_LABELS_AHEAD:
            raise ValueError(
                f"The domain {labels[ahead.argmax()]} is {ahead.max()} steps after the last one, and the limit is "
                f"{MAX_LABELS_AHEAD}. If the labels spell dates, pass them as dates."
            )
        return (np.interp(positions, self.positions, self.numbers) + 1e-9).astype(np.int64) + ahead

    def extended(self, labels: pd.Series | None, rows: int) -> tuple[Self, np.ndarray]:
        """Add the domains of `labels`, or else the next one. Also returns the domain of each row."""
        if labels is not None and self.axis.kind == "absent":  # these are the first labels, and follow all rows so far
            known = self.fit(labels, None)
            known = replace(known, numbers=known.numbers + self.next)
            return known, known.number(labels, rows)
        numbers = self.number(labels, rows)
        if labels is None:
            axis, positions = self.axis, self.positions[-1:] + self.step
        else:
            axis, positions = self.axis.continued(labels), self.axis.positions(labels)
            if positions.min() < self.positions[0]:
                raise ValueError(f"The domain {labels[positions.argmin()]} is before the first one. Call `fit`.")
            _check_count(np.sort(numbers), labels, axis.period)
        # Each new domain starts at its earliest label.
        new = pd.Series(positions).groupby(numbers[: len(positions)]).min().loc[self.next :]
        known = replace(self, axis=axis, positions=np.r_[self.positions, new], numbers=np.r_[self.numbers, new.index])
        return known, numbers


def _check_count(numbers: np.ndarray, labels: pd.Series, period: Any) -> None:
    if (count := numbers[-1] + 1) > MAX_DOMAINS:
        advice = "Group timestamps with `period`" if period is None else "Check those two, or use a longer `period`"
        ends = labels.astype(object).agg(["min", "max"]).tolist()
        raise ValueError(
            f"From {ends[0]} to {ends[1]} there are {count:,} domains, and the limit is {MAX_DOMAINS:,}. {advice}."
        )
