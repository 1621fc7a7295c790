"""A new series is forecast from its first values. The steps that it lacks follow the cycle that the others share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from darts.utils.utils import n_steps_between

from darts_tdg.forecasting.panel.panel import Panel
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
    phases
        For each series, the step of `profile` at which it starts.
    """

    series: np.ndarray
    profile: np.ndarray
    phases: np.ndarray

    @classmethod
    def of(cls, panel: Panel, young: np.ndarray, history: Panel | None, cycle: int) -> Self:
        """For the flagged series of `panel`, beside the model's `history`. Without one, the cycle is flat."""
        origin, freq, shapes = panel.series[0].start_time(), panel.series[0].freq, []
        long = [series for series in (history.series if history else ()) if len(series) >= CYCLES * cycle]
        for series in long[:: len(long) // MAX_SERIES + 1]:
            cycles = series.values(copy=False)[-CYCLES * cycle :].reshape(CYCLES, cycle, -1)
            usual = np.roll(
                nan_median(cycles.transpose(1, 2, 0)), n_steps_between(series.end_time(), origin, freq) + 1, 0
            )
            if (usual >= 0).all() and usual.any(axis=0).all():
                shapes.append(usual / usual.mean(axis=0))
        profile = np.mean(shapes, axis=0) if shapes else np.ones((cycle, panel.series[0].width))
        pairs = zip(panel.series, young, strict=True)
        return cls(
            young, profile, np.array([n_steps_between(one.start_time(), origin, freq) * new for one, new in pairs])
        )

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
