"""Which series is which."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from darts import TimeSeries

from darts_tdg.periods import TIME_ZONE
from darts_tdg.relabelling import like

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
    source, keys
        Where `fit` found their names: "key", "metadata", "static_covariates" or "position"; and which entries of the
        metadata or the static covariates make up a name.
    labels
        For each name, in order, the `label_digest` of its series if those tell all series apart, and else None.
        By it, a series that was named by a key or a position is also found in a list of any order.
    """

    source: str
    keys: list[Any]
    labels: dict[Name, str | None]

    @classmethod
    def of(cls, group: Sequence[TimeSeries]) -> Self:
        """Name training series from the first source that tells them all apart."""
        digests: list[str | None] = [label_digest(series) for series in group]
        if len(set(digests)) < len(group) or (len(group) == 1 and _own_name(group[0], *_SOURCES[1:]) is None):
            digests = [None] * len(group)
        for source in _SOURCES:
            keys = list(_entries(group[0], source))
            names: list[Any] = [_own_name(series, source, keys=keys) for series in group]
            if None not in names and len(set(names)) == len(group):
                return cls(source, keys, dict(zip(names, digests, strict=True)))
        return cls("position", [], dict(enumerate(digests)))

    def find(self, group: Sequence[TimeSeries]) -> list[Name]:
        """The name of each series in a later call: by its key, else by its labels, else by its position.

        Positions count only in a list of as many series as the model knows, which nothing else tells apart.
        """
        by_digest = {label: name for name, label in self.labels.items()}
        found = [self._name(series, by_digest) for series in group]
        complete = len(group) == len(self.labels) and set(found) == {None}
        if complete and (len(group) == 1 or self.of(group).source == "position"):
            return list(self.labels)
        return [Unnamed(position) if name is None else name for position, name in enumerate(found)]

    def _name(self, series: TimeSeries, by_digest: dict[str | None, Name]) -> Name | None:
        key = _own_name(series, "key")
        if key in self.labels or (key is not None and self.source == "key"):
            return key
        own = _own_name(series, self.source, keys=self.keys)
        if (labelled := by_digest.get(label_digest(series)) if own is None else own) in self.labels:
            # The key may be that of a piece of a lone series, or one that a model saved by position never learned.
            if key is not None and len(self.labels) > 1 and self.source != "position":
                raise ValueError(f"The key {key!r} is new to the model, but its series has the labels of {labelled!r}.")
            return labelled
        if None in by_digest and self.source in ("key", "position"):  # its series have no labels to differ from
            return key if isinstance(key, int) and len(self.labels) > 1 else None
        other = own if own is not None else _own_name(series, *_SOURCES[1:])
        return key if key is not None or other in self.labels else other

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
    return like(
        series, series._time_index, series.all_values(copy=False), metadata=(series.metadata or {}) | {NAME: name}
    )


def label_digest(series: TimeSeries) -> str:
    """A digest of the column names, static covariates and metadata. It is part of the saved format."""
    static = series.static_covariates
    static_values = None if static is None else static.astype(np.float32, errors="ignore").to_numpy().tolist()
    metadata = {key: value for key, value in (series.metadata or {}).items() if key != NAME} or None
    return hashlib.sha256(repr((list(series.components), static_values, metadata)).encode()).hexdigest()[:16]


def _entries(series: TimeSeries, source: str) -> dict[Any, Any]:
    metadata = series.metadata or {}
    if source == "static_covariates" and series.has_static_covariates:
        return dict(zip(series.static_covariates.columns, series.static_covariates_values(copy=False)[0], strict=True))
    if source == "metadata":
        return {key: value for key, value in metadata.items() if key not in (NAME, TIME_ZONE)}
    return {NAME: metadata[NAME]} if source == "key" and NAME in metadata else {}


def _own_name(series: TimeSeries, *sources: str, keys: Sequence[Any] = ()) -> Name | None:
    """From the first of `sources` that has entries: all of them, or those under `keys`."""
    for source in sources:
        if (entries := _entries(series, source)) and entries.keys() >= set(keys):
            return as_name(tuple(entries[key] for key in keys or entries))
    return None
