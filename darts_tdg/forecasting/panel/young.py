"""A new series is forecast from its first values. The steps that it lacks follow the cycle that the others share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from darts import TimeSeries
from darts.utils.utils import generate_index, n_steps_between

from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.periods import Time
from darts_tdg.prompting.calendar import nan_median

CYCLES = 4  # of each known series, that show the shared cycle
MAX_SERIES = 200


@dataclass(frozen=True)
class Young:
    """The `series` of some `Windows` that are new to a model of many.

    Attributes
    ----------
    series
        A flag for each.
    profile
        The shared cycle, as (steps, components) with a mean of 1.
    origin, phases
        The time of its first step, and for each series the steps from then to its own start.
    encoded
        For each kind of covariates and by position, the encoders' columns for a look-back before a series starts.
    """

    series: np.ndarray
    profile: np.ndarray
    origin: Time
    phases: np.ndarray
    encoded: dict[str, dict[int, np.ndarray]]

    @classmethod
    def of(cls, panel: Panel, young: np.ndarray, cycle: int, shape: WindowShape, encoders: Any) -> Self:
        """For the flagged series of `panel`, with a flat cycle."""
        first, pairs = panel.series[0], zip(panel.series, young, strict=True)
        phases = [n_steps_between(one.start_time(), first.start_time(), first.freq) if new else 0 for one, new in pairs]
        positions, freq = np.flatnonzero(young).tolist(), first.freq
        starts = [panel.series[position].start_time() - shape.look_back * freq for position in positions]
        earlier = [
            TimeSeries(generate_index(start, length=shape.length, freq=freq), np.zeros(shape.length))
            for start in starts
        ]
        _, *covariates = Panel([*positions], earlier).encoded(encoders).roles()
        encoded = {
            role: {
                position: one.values(copy=False)[: shape.look_back]
                for position, one in zip(positions, group, strict=True)
            }
            for role, group in covariates
        }
        return cls(young, np.ones((cycle, first.width)), first.start_time(), np.array(phases), encoded)

    def beside(self, history: Panel | None, steps: int) -> Self:
        """With the cycle that the series in a model's `history` have shared in their last `steps`."""
        cycle, shapes = len(self.profile), []
        count = min(CYCLES, steps // cycle)
        long = [series for series in (history.series if history and count else ()) if len(series) >= count * cycle]
        for series in long[:: len(long) // MAX_SERIES + 1]:
            cycles = series.values(copy=False)[-count * cycle :].reshape(count, cycle, -1)
            phase = n_steps_between(series.end_time(), self.origin, series.freq) + 1
            usual = np.roll(nan_median(cycles.transpose(1, 2, 0)), phase, axis=0)
            if (usual >= 0).all() and usual.any(axis=0).all():
                shapes.append(usual / usual.mean(axis=0))
        return replace(self, profile=np.mean(shapes, axis=0)) if shapes else self

    def completed(self, look_backs: np.ndarray, series: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """`look_backs` with the shared cycle, at their own level, before the start of a young series.

        They have the shape (windows, steps, components), and each has the position of its series and that one's length.
        """
        steps = ages[:, None] + np.arange(-look_backs.shape[1], 0)
        profile, known = self.profile[(steps + self.phases[series, None]) % len(self.profile)], ~np.isnan(look_backs)
        known &= (steps >= 0)[..., None]
        own, shared = (np.sum(one, axis=1, where=known, keepdims=True) for one in (look_backs, profile))
        lacking = ((steps < 0) & self.series[series, None])[..., None]
        return np.where(lacking, profile * own / np.maximum(shared, 0.1), look_backs).astype(look_backs.dtype)
