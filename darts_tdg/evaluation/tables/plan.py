"""The rows of a walk-forward test: which domains are predicted, and what is known by then."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, check_scalar, column_or_1d

from darts_tdg.periods import Period, make_calendar
from darts_tdg.tabular.domains import Domains, extract_domains
from darts_tdg.tabular.features import Table, as_table


@dataclass(frozen=True, eq=False)
class TablePlan:
    """A table, and the domains of it that are `tested`.

    Attributes
    ----------
    X, features
        The table with any domain column, and without it.
    labels, numbers
        Each row's domain, as the user gave it and as a number.
    names
        What each number is called in the results.
    gap
        By how many domains the labels are late.
    """

    X: Table
    features: Table
    y: np.ndarray
    weights: np.ndarray | None
    labels: pd.Series
    numbers: np.ndarray
    names: pd.Series
    tested: np.ndarray
    gap: int
    period: Period | None

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, domains: Any, sample_weight: Any, start: Any, gap: int) -> Self:
        """Check the arguments of `compare_tables`, and read the domains as `model` does."""
        check_scalar(gap, "gap", Integral, min_val=0)
        whole = as_table(X)
        features, labels = extract_domains(whole, domains, model.domain_column)
        if labels is None:
            raise ValueError("A comparison needs the domains. Pass `domains`, or give the model a `domain_column`.")
        if not isinstance(X, pd.DataFrame):  # the user's own models may rely on getting an array
            whole, features = np.asarray(whole), np.asarray(features)
        y = _one_for_each_row("y", y, len(labels))
        weights = None if sample_weight is None else _one_for_each_row("sample_weight", sample_weight, len(labels))
        known = Domains.fit(labels, model.period)
        numbers = known.number(labels, len(labels))
        names, tested = _names(known, labels, numbers), known.numbers[_first_tested(known, start) :]
        if not len(tested):
            raise ValueError(f"`start={start!r}` is after the last domain, {names.iloc[-1]}.")
        if tested[0] <= gap:
            raise ValueError(
                f"With the test starting at the domain {names[tested[0]]} and `gap={gap}`, none is left to fit on. "
                f"There are {len(names)} domains."
            )
        return cls(whole, features, y, weights, labels, numbers, names, tested, gap, model.period)

    def rows(self, domain: int) -> np.ndarray:
        """The positions of a domain's rows."""
        return np.flatnonzero(self.numbers == domain)

    def known(self, domain: int) -> np.ndarray:
        """The positions of the rows whose labels are known when `domain` is predicted."""
        return np.flatnonzero(self.numbers < domain - self.gap)

    @cached_property
    def scored(self) -> np.ndarray:
        """The positions of the tested rows, one domain after another."""
        return np.concatenate([self.rows(domain) for domain in self.tested])

    @cached_property
    def classes(self) -> np.ndarray:
        """The distinct labels, sorted."""
        return np.unique(self.y)

    def take(self, rows: np.ndarray, with_domain_column: bool = False) -> Table:
        """These rows of the table."""
        return _safe_indexing(self.X if with_domain_column else self.features, rows)

    @cached_property
    def stand_ins(self) -> dict[int, Any]:
        """For domains so far ahead that a model which is never updated refuses them, the last label that it takes."""
        fitted = Domains.fit(self.labels[self.known(self.tested[0])].reset_index(drop=True), self.period)
        found, last = {}, None
        for domain in self.tested:
            label = self.labels[self.rows(domain)[:1]].reset_index(drop=True)
            try:
                fitted.number(label, 1)
                last = label[0]
            except ValueError:
                found[domain] = last
        return found


def _one_for_each_row(name: str, given: Any, rows: int) -> np.ndarray:
    values = pd.Series(column_or_1d(np.asarray(given, dtype=object))).infer_objects()
    if len(values) != rows:
        raise ValueError(f"`{name}` has {len(values)} values, expected one for each of {rows} rows.")
    if (missing := np.flatnonzero(values.isna())).size:
        raise ValueError(f"`{name}` is missing in {len(missing)} rows, first in row {missing[0]}. Drop them.")
    return values.to_numpy()


def _first_tested(known: Domains, start: Any) -> int:
    """How many domains lie before `start`."""
    if start is None or (isinstance(start, float) and 0 < start < 1 and start not in known.positions):
        return int(round((start or 0.5) * len(known.numbers), 6))
    try:
        position = known.axis.positions(pd.Series([start]))[0]
    except ValueError as error:
        raise ValueError(f"`start={start!r}` must be a domain like the others, or a fraction of them.") from error
    return int(np.searchsorted(known.positions, position))


def _names(known: Domains, labels: pd.Series, numbers: np.ndarray) -> pd.Series:
    """By its number, the start of each calendar period, or else each domain's earliest label."""
    axis = known.axis
    if isinstance(axis.period, str):
        calendar = make_calendar(axis.period, pd.Timestamp(0), 1)
        return pd.Series([calendar.start(int(position)) for position in known.positions], known.numbers)
    earliest = pd.Series(replace(axis, period=None).positions(labels)).groupby(numbers).idxmin()
    names = pd.Series(labels[earliest].tolist(), known.numbers)
    return names.astype(str) if axis.cycle else names  # as numbers, 202312 and 202401 would be plotted far apart
