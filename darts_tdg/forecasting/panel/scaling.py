"""Scaling for each series, fitted on training data only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from darts_tdg.forecasting.panel.names import Name
from darts_tdg.units import TargetScaling

# A look-back this many standard deviations from its training series, or outside their range and this many times
# flatter, is in other units.
FOREIGN = 50


@dataclass(frozen=True)
class Units:
    """A change of units, with arrays that broadcast over the values."""

    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray  # in the original units: stands in where nothing earlier was observed

    def apply(self, values: np.ndarray) -> np.ndarray:
        """From the user's units to those of the base."""
        return (np.where(np.isnan(values), self.fill, values) - self.shift) / self.scale

    def undo(self, values: np.ndarray) -> np.ndarray:
        """From the units of the base to the user's."""
        return values * self.scale + self.shift


@dataclass(frozen=True)
class Scaling:
    """The statistics of every series that has enough data for its own.

    Attributes
    ----------
    names
        Those series.
    stats
        For the target and each kind of covariate: mean, spread, minimum and maximum, in the shape
        (series, 4, components). Static covariates have one entry, taken across the series.
    target, covariates
        What is done to the values. A base that came trained keeps the units it knows.
    """

    names: list[Name]
    stats: dict[str, np.ndarray]
    target: TargetScaling
    covariates: TargetScaling

    def with_series(self, values: Mapping[Name, Mapping[str, np.ndarray]]) -> Self:
        """This scaling and that of more series, given as each one's values by role, with NaN where missing."""
        stats = dict(self.stats)
        for role in next(iter(values.values()), ()):
            added = np.stack([_statistics(own[role]) for own in values.values()])
            stats[role] = np.concatenate([stats[role], added]) if role in stats else added
        return replace(self, names=[*self.names, *values], stats=stats)

    def with_static(self, values: np.ndarray, kept: np.ndarray) -> Self:
        """This scaling and that of the static covariates of all series. Those marked in `kept` stay as they are."""
        stats = _statistics(values.reshape(len(values), -1))
        stats[0, kept], stats[1, kept] = 0, 1
        return replace(self, stats=self.stats | {"static_covariates": stats[None]})

    def __contains__(self, name: Name) -> bool:
        return name in self._rows

    def units(self, names: Sequence[Name], values: Mapping[str, np.ndarray], adapt: bool = False) -> dict[str, Units]:
        """The units of some windows, for each role in `values`.

        Parameters
        ----------
        names
            The series of each window. One without statistics borrows those under which its values are most likely.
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
            if adapt and role == "series":
                level, deviation = _moments(windows)
                far = np.hypot(level - mean, deviation) > FOREIGN * spread
                flat = ((level < low) | (level > high)) & (deviation < spread / FOREIGN)
                mean, spread = np.where(far | flat, [level, _positive(deviation, level)], [mean, spread])
            units[role] = _units("standardise", mean[:, None], spread[:, None])
        return units

    def scale_static(self, values: np.ndarray) -> np.ndarray:
        """Static covariates, in the shape (windows, rows, columns), in the units of the base."""
        mean, spread = self.stats["static_covariates"][0, :2]
        if values[0].size != mean.size:
            raise ValueError(
                f"The model was trained on {mean.size} static covariate values, received {values[0].size}."
            )
        return _units(self.covariates, mean, spread).apply(values.reshape(len(values), -1)).reshape(values.shape)

    def is_foreign(self, name: Name, values: np.ndarray, lasting: int) -> bool:
        """Whether new target `values` are too far from a series to be in its units, or `lasting` many are too small."""
        mean, spread, low, high = self.stats["series"][self._rows_for([name], {"series": values[None]})[0]]
        if np.nanmedian(np.abs(values - mean) / spread) > FOREIGN:
            return True
        # Smaller units put them all near zero. So does an outage, but that is short or exactly constant.
        level, deviation = (moment[0] for moment in _moments(values[None]))
        flat = ((level < low) | (level > high)) & (1e-9 * np.abs(level) < deviation) & (deviation < spread / FOREIGN)
        shrunk = flat & (np.abs(level) < np.abs(mean) / FOREIGN) & ((~np.isnan(values)).sum(axis=0) >= lasting)
        return bool(shrunk.any())

    @cached_property
    def _rows(self) -> dict[Name, int]:
        return {name: row for row, name in enumerate(self.names)}

    def _rows_for(self, names: Sequence[Name], values: Mapping[str, np.ndarray]) -> np.ndarray:
        rows = np.array([self._rows.get(name, -1) for name in names])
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


def _positive(deviation: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """A constant has no deviation, so its size sets the scale."""
    return np.where(deviation > 1e-12 * np.abs(mean), deviation, np.where(mean == 0, 1.0, np.abs(mean)))


def _moments(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation over time, NaN for a window in which nothing was observed."""
    windows, known = windows.astype(np.float64), ~np.isnan(windows)
    with np.errstate(invalid="ignore"):
        count = known.sum(axis=1)
        mean = np.where(known, windows, 0).sum(axis=1) / count
        return mean, np.sqrt(np.where(known, (windows - mean[:, None]) ** 2, 0).sum(axis=1) / count)
