"""Scaling for each series, fitted on training data only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np

from darts_tdg.forecasting.panel.levels import level_range, level_steps
from darts_tdg.forecasting.panel.names import Name, Unnamed
from darts_tdg.units import TargetScaling

# A look-back this many standard deviations from its training series, or outside their range and this many times
# flatter, is in other units.
FOREIGN = 50
MARGIN = 0.1  # of the range of a covariate


@dataclass(frozen=True)
class Units:
    """A change of units, with arrays that broadcast over the values."""

    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray  # in the original units: stands in where nothing earlier was observed

    def apply(self, values: np.ndarray) -> np.ndarray:
        """From the user's units to those of the base."""
        if (missing := np.isnan(values)).any():
            values = np.where(missing, self.fill, values)
        # NumPy is slow along an axis as short as that of the components.
        scaled = np.subtract(values.mT, self.shift.mT, order="C")
        scaled /= self.scale.mT
        return scaled.mT

    def undo(self, values: np.ndarray) -> np.ndarray:
        """From the units of the base to the user's."""
        return values * self.scale + self.shift


@dataclass(frozen=True)
class Limits:
    """The range of covariates that a base knows, with their mean and spread, as (windows, 1, the user's columns)."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    spread: np.ndarray

    def clip(self, values: np.ndarray) -> np.ndarray:
        """`values`, cut off a little outside the range."""
        margin, width = MARGIN * (self.high - self.low) + 1e-6 * self.spread, self.low.shape[2]
        own = values[..., :width].clip(self.low - margin, self.high + margin).astype(values.dtype)
        return np.concatenate([own, values[..., width:]], axis=2)

    def hold(self, values: np.ndarray, look_backs: np.ndarray) -> np.ndarray:
        """Like `clip`, but a column in other units is first moved to the usual mean and spread.

        Its look-back then averages outside the range, and over twice or under half that mean.
        """
        width, values = self.low.shape[2], values.copy()
        level, deviation = (moment[:, None] for moment in _moments(look_backs[..., :width]))
        outside = (level < self.low - 1e-6 * self.spread) | (level > self.high + 1e-6 * self.spread)
        if (foreign := outside & (np.abs(level - self.mean) > np.minimum(np.abs(level), np.abs(self.mean)))).any():
            moved = self.mean + (values[..., :width] - level) * self.spread / np.maximum(deviation, self.spread)
            values[..., :width] = np.where(foreign, moved, values[..., :width])
        return self.clip(values)


@dataclass(frozen=True)
class Scaling:
    """The statistics of every series that has enough data for its own.

    Attributes
    ----------
    names
        Those series.
    stats
        For the target and each kind of covariate: mean, spread, minimum and maximum, in the shape
        (series, 4, components). Static covariates have one entry, taken across the series. Under "levels" is
        the `level_range` of each target.
    target, covariates
        What is done to the values. A base that came trained keeps the units it knows.
    bounds
        For each kind of covariate: the lowest and highest standardised value that the base can take, over all series,
        in the shape (2, the user's columns).
    """

    names: list[Name]
    stats: dict[str, np.ndarray]
    target: TargetScaling
    covariates: TargetScaling
    bounds: dict[str, np.ndarray] = field(default_factory=dict)

    def with_series(self, values: Mapping[Name, Mapping[str, np.ndarray]], freq: Any) -> Self:
        """This scaling and that of more series, given as each one's values by role, with NaN where missing."""
        if not values:
            return self
        stats, steps = dict(self.stats), level_steps(freq)
        added = {role: [_statistics(own[role]) for own in values.values()] for role in next(iter(values.values()))}
        added["levels"] = [level_range(own["series"], steps) for own in values.values()]
        for key, rows in added.items():
            stats[key] = np.concatenate([stats[key], rows]) if key in stats else np.stack(rows)
        return replace(self, names=[*self.names, *values], stats=stats)

    def with_static(self, values: np.ndarray, kept: np.ndarray) -> Self:
        """This scaling and that of the static covariates of all series. Those marked in `kept` stay as they are."""
        stats = _statistics(values.reshape(len(values), -1))
        stats[:, kept] = np.array([0, 1, -np.inf, np.inf])[:, None]
        return replace(self, stats=self.stats | {"static_covariates": stats[None]})

    def with_bounds(self, values: Mapping[Name, Mapping[str, np.ndarray]], widths: Mapping[str, int]) -> Self:
        """With the `bounds` of the training `values`, of which each role has so many of the user's columns."""
        bounds = {}
        for role, width in widths.items():
            if role != "series" and width:
                ranges = np.array([reach(values[name][role][:, :width]) for name in self.names])
                ranges = (ranges - self.stats[role][:, :1, :width]) / self.stats[role][:, 1:2, :width]
                bounds[role] = np.array([ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0)])
        return replace(self, bounds=bounds)

    def limits(self, names: Sequence[Name], values: Mapping[str, np.ndarray]) -> dict[str, Limits]:
        """The `bounds` in the units of some windows, which are given as for `units`."""
        roles = [role for role in values if role in self.bounds]
        rows, limits = self._rows_for(names, values) if roles else None, {}
        for role in roles:
            low, high = self.bounds[role]
            mean, spread = (self.stats[role][rows, at, None, : len(low)] for at in (0, 1))
            limits[role] = Limits(mean + low * spread, mean + high * spread, mean, spread)
        return limits

    def level_range(self, name: Name) -> np.ndarray:
        """That of a series in training."""
        return self.stats["levels"][self._rows[name]]

    def was_zero(self, name: Name) -> bool:
        """Whether a series had no other value in training."""
        return not self.stats["series"][self._rows[name], 2:].any()

    def __contains__(self, name: Name) -> bool:
        return name in self._rows

    def units(self, names: Sequence[Name], values: Mapping[str, np.ndarray], adapt: bool = False) -> dict[str, Units]:
        """The units of some windows, for each role in `values`.

        Parameters
        ----------
        names
            The series of each window. One without statistics borrows those under which its values are most likely.
            For a new series that is positive, they are then brought to its own level.
        values
            What each window reads, in the shape (windows, steps, components).
        adapt
            Whether a target that is plainly in other units is scaled by its own mean and spread.
        """
        kinds = {role: self.target if role == "series" else self.covariates for role in values}
        return {role: _units(kinds[role], u.shift, u.scale) for role, u in self.moments(names, values, adapt).items()}

    def moments(self, names: Sequence[Name], values: Mapping[str, np.ndarray], adapt: bool = True) -> dict[str, Units]:
        """Like `units`, but always the mean and the spread, whatever the base allows."""
        rows, units = self._rows_for(names, values), {}
        for role, windows in values.items():
            mean, spread, low, high = np.moveaxis(self.stats[role][rows], 1, 0)
            if role == "series" and (unknown := set(filter(self._is_new, set(names)))):
                level, new = _moments(windows)[0], np.array([[name in unknown] for name in names])
                factor = np.divide(level, mean, np.ones(mean.shape), where=new & (low >= 0) & (mean > 0) & (level > 0))
                mean, spread, low, high = (factor * one for one in (mean, spread, low, high))
            if adapt and role == "series":
                level, deviation = _moments(windows)
                far = np.hypot(level - mean, deviation) > FOREIGN * spread
                flat = ((level < low) | (level > high)) & (deviation < spread / FOREIGN)
                mean, spread = np.where(far | flat, [level, _positive(deviation, level)], [mean, spread])
            units[role] = _units("standardise", mean[:, None], spread[:, None])
        return units

    def scale_static(self, values: np.ndarray) -> np.ndarray:
        """Static covariates, in the shape (windows, rows, columns), in the units of the base."""
        mean, spread, low, high = self.stats["static_covariates"][0]
        if values[0].size != mean.size:
            raise ValueError(
                f"The model was trained on {mean.size} static covariate values, received {values[0].size}."
            )
        flat, margin = values.reshape(len(values), -1), MARGIN * (high - low)
        if self.covariates == "standardise":
            flat = flat.clip(low - margin, high + margin)
        return _units(self.covariates, mean[None], spread[None]).apply(flat).reshape(values.shape)

    def _is_new(self, name: Name) -> bool:
        """One without a name may well be a training series."""
        return name not in self._rows and not isinstance(name, Unnamed)

    @cached_property
    def _rows(self) -> dict[Name, int]:
        return {name: row for row, name in enumerate(self.names)}

    def _rows_for(self, names: Sequence[Name], values: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = np.fromiter(map(self._rows.get, names, repeat(-1)), np.int64)
        if (borrowing := rows < 0).any():
            costs = np.zeros(())
            for role, windows in values.items():
                mean, spread = self.stats[role][:, 0], self.stats[role][:, 1]
                level, deviation = (moment[:, None] for moment in _moments(windows[borrowing]))
                costs = costs + np.nansum(((level - mean) ** 2 + deviation**2) / (2 * spread**2) + np.log(spread), 2)
            rows[borrowing] = costs.argmin(axis=1)
        return rows


def _units(kind: TargetScaling, mean: np.ndarray, spread: np.ndarray) -> Units:
    if kind == "standardise":
        return Units(mean, spread, mean)
    return Units(np.zeros_like(mean), np.hypot(mean, spread) if kind == "divide" else np.ones_like(mean), mean)


def _statistics(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    mean = np.nanmean(values, axis=0)
    spread = _positive(np.nanstd(values, axis=0), mean)
    return np.stack([mean, spread, np.nanmin(values, axis=0), np.nanmax(values, axis=0)])


def reach(values: np.ndarray) -> np.ndarray:
    """The range of each column. With a trend, it reaches about as far again."""
    third = len(values) // 3 + 1
    first, late = values[:third], _moments(values[None, -third:])[0][0]
    below, above = (2 * np.fmax(beyond, 0) for beyond in (np.fmin.reduce(first) - late, late - np.fmax.reduce(first)))
    return np.array([np.fmin.reduce(values) - below, np.fmax.reduce(values) + above])


def _positive(deviation: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A constant has no deviation, so its size sets the scale."""
    return np.where(deviation > 1e-12 * np.abs(mean), deviation, np.where(mean == 0, 1.0, np.abs(mean)))


def _moments(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation over time, NaN for a window in which nothing was observed."""
    values = windows.mT.astype(np.float64, order="C")
    missing = np.isnan(values)
    values[missing], count = 0, values.shape[2] - (missing.sum(axis=2) if missing.any() else 0)
    with np.errstate(invalid="ignore"):
        mean = values.sum(axis=2) / count
        values -= mean[..., None]
        values[missing] = 0
        return mean, np.sqrt(np.vecdot(values, values) / count)
