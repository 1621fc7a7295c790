"""What was normal for a series in training, and how a later stretch of it departs from that."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from darts import TimeSeries
from numpy.lib.stride_tricks import sliding_window_view

from darts_tdg.forecasting.defaults import default_period, steps_in_a_day
from darts_tdg.forecasting.panel.levels import level_steps
from darts_tdg.forecasting.panel.scaling import reach
from darts_tdg.forecasting.prompts.clock import Clock
from darts_tdg.prompting.calendar import nan_median
from darts_tdg.prompting.matching import weekday
from darts_tdg.relabelling import sliced

LEVEL, SHAPE, STUCK = "new level", "new shape", "stuck"
MIN_PROFILES = 12
MAX_SLOTS = 12
LEVEL_MARGIN = 1.5  # times the median change from one profile to the next that shares no step with it
SHAPE_DISTANCE = 2  # times the distance that 95% of the training profiles kept within
SHRINKAGE = 0.1


@dataclass(frozen=True)
class Norm:
    """One component's, from its profiles: the median day, or week of days, of each two weeks.

    Attributes
    ----------
    levels
        The range of two levels, with a margin: a profile's mean, and the median of the last three means.
        The second passes over a short dip, such as Christmas, and so has a narrower range.
    shape
        Two rows that give the profile from 1 and its mean, and then the matrix under which a larger departure from that
        than 1 is a new shape.
    run
        The most steps in a row that a value other than zero may repeat.
    """

    levels: np.ndarray
    shape: np.ndarray
    run: int

    @classmethod
    def of_each(cls, series: TimeSeries, tz: str | None) -> list[Self | None]:
        """One for each component that has enough profiles."""
        found, apart = _profiles(series, tz)
        runs = (max(2 * _longest_run(column), level_steps(series.freq)) for column in series.values(copy=False).T)
        return [cls._of(own[~np.isnan(own[:, 0])], apart, run) for own, run in zip(found, runs, strict=True)]

    @classmethod
    def _of(cls, profiles: np.ndarray, apart: int, run: int) -> Self | None:
        if (count := len(profiles)) < MIN_PROFILES:
            return None
        levels, slots = profiles.mean(axis=1), profiles.shape[1]
        margin = LEVEL_MARGIN * np.median(np.abs(levels[apart:] - levels[:-apart])) + 1e-6 * np.abs(levels).max()
        inputs = np.column_stack([np.ones(count), levels - levels.mean()])
        weights = np.linalg.lstsq(inputs, profiles)[0]
        left = profiles - inputs @ weights
        weights[0] -= levels.mean() * weights[1]
        ridge = (SHRINKAGE + 2 * slots / count**1.5) * np.square(left).mean() + (1e-3 * margin) ** 2
        precision = np.linalg.pinv(left.T @ left / count + ridge * np.eye(slots), hermitian=True)
        distances = ((left @ precision) * left).sum(axis=1)
        distances /= (1 - distances / count).clip(0.05) ** 2  # as if each had been left out
        limit = SHAPE_DISTANCE**2 * max(np.quantile(distances, 0.95), 1)
        return cls(
            reach(_levels(profiles)) + margin * np.array([[-1], [1]]), np.vstack([weights, precision / limit]), run
        )

    def departure(self, values: np.ndarray, profiles: np.ndarray) -> str | None:
        """What is unusual in some `values`, which end with `profiles`."""
        if _longest_run(values) > self.run:
            return STUCK
        if (((levels := _levels(profiles)[-1]) < self.levels[0]) | (levels > self.levels[1])).any():
            return LEVEL
        left = profiles[-1] - self.shape[0] - levels[0] * self.shape[1]
        return SHAPE if left @ self.shape[2:] @ left > 1 else None


def departures(
    norms: list[Norm | None], series: TimeSeries, values: np.ndarray, first: int, tz: str | None
) -> list[str | None]:
    """For each component, what is unusual in `series` from the step `first` on. Earlier steps complete its profile.

    `values` are those of the series with its glitches, since a sensor may be stuck on one.
    """
    profiles, _ = _profiles(sliced(series, -35 * steps_in_a_day(series.freq)), tz)
    return [
        norm.departure(values[max(first - norm.run, 0) :, at], own) if norm else None
        for at, (norm, own) in enumerate(zip(norms, profiles, strict=True))
    ]


def _levels(profiles: np.ndarray) -> np.ndarray:
    means = np.append([np.nan] * 2, profiles.mean(axis=1))
    return np.column_stack([means[2:], np.median(sliding_window_view(means, 3), axis=1)])


def _profiles(series: TimeSeries, tz: str | None) -> tuple[np.ndarray, int]:
    """As (components, profiles, slots), counted back from the end; and how far apart two lie that share no step.

    Steps of a week and longer have one slot, and a profile spans three of them.
    """
    clock, day = Clock.of(series.time_index.to_numpy(), tz), steps_in_a_day(series.freq)
    if day > 1:
        rows, slots, span, stride = clock.days, clock.slots(min(day, MAX_SLOTS)), 14, 7
    elif series.has_datetime_index and default_period(series.freq) == "month":
        rows, slots, span, stride = (clock.days - clock.days[-1] - 1) // 7, weekday(clock.days), 2, 1
    else:
        rows, slots, span, stride = np.arange(len(series)), 0 * clock.days, 3, 1
    width = min(day, MAX_SLOTS) if day > 1 else 7 if span == 2 else 1
    cells, length = (rows - rows[0]) * width + slots, max(rows[-1] - rows[0] + 1, span)
    table = np.empty((series.width, length * width))
    for own, values in zip(table, series.values(copy=False).T, strict=True):
        real = ~np.isnan(values)
        sums, counts = (np.bincount(cells[real], part, len(own)) for part in (values[real], None))
        own[:] = np.where(counts > 0, sums / counts.clip(1), np.nan)
    blocks = sliding_window_view(table.reshape(-1, length, width), span, axis=1)[:, ::-stride][:, ::-1]
    profiles = nan_median(blocks)
    means = nan_median(profiles)[..., None]  # which stand in for a slot without a value, such as a closed Sunday
    return np.where(np.isnan(profiles), means, profiles), span // stride


def _longest_run(values: np.ndarray) -> int:
    values = values[~np.isnan(values)]
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))[: len(values)]
    return int((np.diff(starts, append=len(values)) * (values[starts] != 0)).max(initial=0))
