"""Scaling for each series, fitted on training data only."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.units import TargetScaling

UNKNOWN = -1
# A look-back this many standard deviations from every training series, or outside their range and this many
# times flatter, is in other units.
FOREIGN = 50
PLAUSIBLE = 3  # in nats for each value


@dataclass(frozen=True)
class Units:
    """A change of units, with arrays that broadcast over the values."""

    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray  # in the original units: stands in where nothing earlier was observed

    def apply(self, values: np.ndarray) -> np.ndarray:
        return (np.where(np.isnan(values), self.fill, values) - self.shift) / self.scale

    def undo(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift


@dataclass(frozen=True)
class Scaling:
    """The statistics of every training series.

    Attributes
    ----------
    stats
        For the target and each kind of covariate: mean, spread, minimum and maximum, in the shape
        (series, 4, components). Static covariates have one entry, taken across the series.
    keys
        For each series, the digests by which it is recognised later.
    target, covariates
        What is done to the values. A base that came trained keeps the units it knows.
    """

    stats: dict[str, np.ndarray]
    keys: list[list[str]]
    look_back: int
    target: TargetScaling
    covariates: TargetScaling

    @classmethod
    def fit(
        cls,
        series: Sequence[TimeSeries],
        values: dict[str, list[np.ndarray]],
        look_back: int,
        target: TargetScaling,
        covariates: TargetScaling,
    ) -> Self:
        stats = {role: np.stack([_statistics(array) for array in arrays]) for role, arrays in values.items()}
        return cls(stats, [_keys(one, look_back) for one in series], look_back, target, covariates)

    def with_series(self, series: TimeSeries, values: dict[str, list[np.ndarray]]) -> Self:
        """The same scaling, and one more series with the statistics of its `values`."""
        added = {role: np.concatenate([self.stats[role], [_statistics(array)]]) for role, (array,) in values.items()}
        return replace(self, stats=self.stats | added, keys=[*self.keys, _keys(series, self.look_back)])

    def keeping_static(self, kept: np.ndarray) -> Self:
        """The same scaling, except that the static covariates marked in `kept` stay as they are."""
        stats = self.stats["static_covariates"].copy()
        stats[:, 0, kept], stats[:, 1, kept] = 0, 1
        return replace(self, stats=self.stats | {"static_covariates": stats})

    def recognise(self, series: TimeSeries) -> int:
        """The position of `series` among the training series, or `UNKNOWN`.

        Only labels and the first look-back count, because they precede every forecast origin.
        """
        keys = _keys(series, self.look_back)
        return next((self._positions[key] for key in keys if key in self._positions), UNKNOWN)

    def identify(self, series: TimeSeries) -> int:
        """The training series whose scaling `series` takes, or `UNKNOWN` if its values must decide."""
        return 0 if len(self.keys) == 1 else self.recognise(series)

    def assign(self, group: Sequence[TimeSeries]) -> list[int]:
        """A training series for each of `group`.

        That is itself where it is recognised, else the one at its position if all series are given and its
        values are plausible there, else the nearest.
        """
        assigned = [self.identify(series) for series in group]
        for position in np.flatnonzero(np.equal(assigned, UNKNOWN)).tolist():
            [cost] = self._costs({"series": group[position].values(copy=False)[None]})
            in_place = len(group) == len(self.keys) and cost[position] < cost.min() + PLAUSIBLE
            assigned[position] = int(position if in_place else cost.argmin())
        return assigned

    def nearest(self, look_backs: dict[str, np.ndarray]) -> np.ndarray:
        """For each window, the training series under whose mean and spread its values are most likely."""
        return self._costs(look_backs).argmin(axis=1)

    def _costs(self, look_backs: dict[str, np.ndarray]) -> np.ndarray:
        costs = np.zeros(())
        for role, windows in look_backs.items():
            mean, spread = self.stats[role][:, 0], self.stats[role][:, 1]
            level, deviation = (moment[:, None] for moment in _moments(windows))
            surprise = ((level - mean) ** 2 + deviation**2) / (2 * spread**2) + np.log(spread)
            costs = costs + np.nansum(surprise, axis=2)
        return costs

    def units(self, role: str, series: np.ndarray | int, look_backs: np.ndarray | None = None) -> Units:
        """The units of the given training series. A foreign look-back is scaled by its own statistics."""
        mean, spread, low, high = np.moveaxis(self.stats[role][series], -2, 0)
        if look_backs is not None:
            level, deviation = _moments(look_backs)
            far = np.hypot(level - mean, deviation) > FOREIGN * spread
            flat = ((level < low) | (level > high)) & (deviation < spread / FOREIGN)
            mean, spread = np.where(far | flat, [level, _positive(deviation, level)], [mean, spread])
        mean, spread = mean[..., None, :], spread[..., None, :]
        zero = np.zeros_like(mean)
        match self.target if role == "series" else self.covariates:
            case "standardise":
                return Units(mean, spread, mean)
            case "divide":
                return Units(zero, np.hypot(mean, spread), mean)
        return Units(zero, zero + 1, mean)

    def is_foreign(self, series: int, values: np.ndarray, lasting: int) -> bool:
        """Whether `values` are too far from a training series to be in its units, or `lasting` many are too small."""
        mean, spread, low, high = self.stats["series"][series]
        if np.nanmedian(np.abs(values - mean) / spread) > FOREIGN:
            return True
        # Smaller units put them all near zero. So does an outage, but that is short or exactly constant.
        level, deviation = (moment[0] for moment in _moments(values[None]))
        flat = ((level < low) | (level > high)) & (1e-9 * np.abs(level) < deviation) & (deviation < spread / FOREIGN)
        shrunk = flat & (np.abs(level) < np.abs(mean) / FOREIGN) & ((~np.isnan(values)).sum(axis=0) >= lasting)
        return bool(shrunk.any())

    def scale_static(self, values: np.ndarray) -> np.ndarray:
        return self.units("static_covariates", 0).apply(values.reshape(len(values), -1)).reshape(values.shape)

    @cached_property
    def _positions(self) -> dict[str, int]:
        counts = Counter(key for keys in self.keys for key in keys)
        return {key: i for i, keys in enumerate(self.keys) for key in keys if counts[key] == 1}


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Replace each NaN with the latest earlier value of its column. Leading NaNs stay."""
    return pd.DataFrame(values).ffill().to_numpy()


def _statistics(values: np.ndarray) -> np.ndarray:
    mean = np.nanmean(values, axis=0)
    spread = _positive(np.nanstd(values, axis=0), mean)
    return np.stack([mean, spread, np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def _positive(deviation: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A constant has no deviation, so its size sets the scale."""
    return np.where(deviation > 1e-12 * np.abs(mean), deviation, np.where(mean == 0, 1.0, np.abs(mean)))


def _moments(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation over time, NaN for a window in which nothing was observed."""
    known = ~np.isnan(windows)
    with np.errstate(invalid="ignore"):
        count = known.sum(axis=1)
        mean = np.where(known, windows, 0).sum(axis=1) / count
        return mean, np.sqrt(np.where(known, (windows - mean[:, None]) ** 2, 0).sum(axis=1) / count)


def label_key(series: TimeSeries) -> str:
    """A digest of the column names, static covariates and metadata."""
    static = series.static_covariates
    static_values = None if static is None else static.astype(np.float32, errors="ignore").to_numpy().tolist()
    return _digest(repr((list(series.components), static_values, series.metadata)).encode())


def _keys(series: TimeSeries, look_back: int) -> list[str]:
    labels = label_key(series)
    head = np.nan_to_num(series.values(copy=False)[:look_back].astype(np.float32))
    return [_digest(f"{labels} {series.start_time()}".encode() + head.tobytes()), labels]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
