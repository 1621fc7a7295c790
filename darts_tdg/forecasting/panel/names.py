"""Which series is which."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from darts import TimeSeries

from darts_tdg.periods import TIME_ZONE

# In a series' metadata: the key that it had in a mapping. This is how a name passes through Darts' own code.
NAME = "series_name"
_SOURCES = ("key", "metadata", "static_covariates")


@dataclass(frozen=True)
class Unnamed:
    """Stands for the name of a series that has none and that the model cannot place."""

    position: int

    def __repr__(self) -> str:
        return f"at position {self.position}"


Name: TypeAlias = str | int | Unnamed


@dataclass(frozen=True)
class SeriesNames:
    """The series that a model knows.

    Attributes
    ----------
    source
        Where `fit` found their names: "key", "metadata", "static_covariates" or "position".
    labels
        For each name, in order, the `label_digest` of its series if those tell all series apart, and else None.
        By it, a series that was named by a key or a position is also found in a list of any order.
    """

    source: str
    labels: dict[Name, str | None]

    @classmethod
    def of(cls, group: Sequence[TimeSeries]) -> Self:
        """Name training series from the first source that tells them all apart."""
        digests: list[str | None] = [label_digest(series) for series in group]
        if len(set(digests)) < len(group) or (len(group) == 1 and _label(group[0]) is None):
            digests = [None] * len(group)
        for source in _SOURCES:
            names: list[Any] = [_own_name(series, source) for series in group]
            if None not in names and len(set(names)) == len(group):
                return cls(source, dict(zip(names, digests, strict=True)))
        return cls("position", dict(enumerate(digests)))

    def find(self, group: Sequence[TimeSeries]) -> list[Name]:
        """The name of each series in a later call. Positions count only in a list of as many as the model knows."""
        known, by_label = list(self.labels), {label: name for name, label in self.labels.items()}
        found: list[Name] = []
        for position, series in enumerate(group):
            key = _own_name(series, "key")
            name = key if key in self.labels else _own_name(series, self.source)
            if name is None and (name := by_label.get(label_digest(series))) is None:
                label = None if None in by_label else _label(series)
                if label is None and len(group) == len(known):
                    name = known[position]
                else:
                    name = key if key is not None or label in self.labels else label
            found.append(Unnamed(position) if name is None else name)
        return found

    def with_series(self, names: Sequence[Name], group: Sequence[TimeSeries]) -> Self:
        """These names, and then those of `names` that are new."""
        labels, taken = dict(self.labels), set(self.labels.values())
        for name, series in zip(names, group, strict=True):
            if name not in labels:
                labels[name] = None if {None, digest := label_digest(series)} & taken else digest
                taken.add(digest)
        return replace(self, labels=labels)


def as_name(value: Any) -> str | int:
    """A key or a label as a whole number or as text, which every saved file can hold.

    >>> [as_name(value) for value in (3.0, "North", ("North", np.int64(2)))]
    [3, 'North', 'North / 2']
    """
    if isinstance(value, tuple):
        return as_name(value[0]) if len(value) == 1 else " / ".join(str(as_name(part)) for part in value)
    return int(value) if isinstance(value, Real) and float(value).is_integer() else str(value)  # type: ignore[call-overload]


def with_name(series: TimeSeries, name: Name) -> TimeSeries:
    """`series` with `name` in its metadata."""
    if isinstance(name, Unnamed) or _own_name(series, "key") == name:
        return series
    return series.with_metadata((series.metadata or {}) | {NAME: name})


def label_digest(series: TimeSeries) -> str:
    """A digest of the column names, static covariates and metadata. It is part of the saved format."""
    static = series.static_covariates
    static_values = None if static is None else static.astype(np.float32, errors="ignore").to_numpy().tolist()
    metadata = {key: value for key, value in (series.metadata or {}).items() if key != NAME} or None
    return hashlib.sha256(repr((list(series.components), static_values, metadata)).encode()).hexdigest()[:16]


def _label(series: TimeSeries) -> Name | None:
    return next((name for source in _SOURCES[1:] if (name := _own_name(series, source)) is not None), None)


def _own_name(series: TimeSeries, source: str) -> Name | None:
    metadata, parts = series.metadata or {}, []
    if source == "key" and NAME in metadata:
        parts = [metadata[NAME]]
    elif source == "metadata":
        parts = [value for key, value in metadata.items() if key not in (NAME, TIME_ZONE)]
    elif source == "static_covariates" and series.has_static_covariates:
        parts = list(series.static_covariates_values(copy=False)[0])
    return as_name(tuple(parts)) if parts else None
