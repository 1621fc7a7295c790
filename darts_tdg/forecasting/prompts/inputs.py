"""What the prompts read of a batch. Each component of a window is one row, relative to its recent level and spread."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.panel import forward_fill
from darts_tdg.forecasting.panel.scaling import Units
from darts_tdg.forecasting.prompts.arrays import as_rows, clipped, cosines, median, stacked, trimmed_mean
from darts_tdg.forecasting.prompts.clock import Clock
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.prompting.matching import weekday

MIN_SPREAD = 0.1  # of the series' deviation in training
SPREAD_STEPS = 28  # at least; or else one cycle
LIMIT = 6  # spreads, to which inputs are clipped
EXTREME = 1e9  # to which any other number is, so that its square stays finite
MAX_GROWTH = 2  # of the usual cycle's amplitude, after a break
BREAK = 1.5  # deviations of the series, by which its level must have moved
MAX_LAGS = 48
COVARIATE_INPUTS = 96  # of the window head, for each role
MAX_DETAILED_COVARIATES = 8  # more get one input each in the step head


class Inputs:
    """The inputs of all prompts for one batch. Each is computed when it is first needed.

    Parameters
    ----------
    layout, batch
        How to read, and the windows in the user's units, with their `context` and `times`.
    forecast
        The base's, in the shape (windows, horizon, components).
    units
        For each role, the mean and deviation of each window's series.

    Attributes
    ----------
    ready
        Whether a row has a whole cycle to read. One that has not gets no correction.
    young
        Whether it has under four cycles, which say too little of its noise.
    spread
        A row's unit, as a share of its series' deviation.
    bare, mean, zero, cycles
        The forecast, the series' mean, the value 0, and the context as (rows, cycles, steps), in that unit.
    base
        What the prompts correct: that forecast or, beside a foundation model, the `usual` values.
    """

    def __init__(self, layout: Layout, batch: WindowBatch, forecast: np.ndarray, units: dict[str, Units]) -> None:
        assert batch.context is not None
        assert batch.times is not None
        self.layout, self.batch, self.units, self.width = layout, batch, units, forecast.shape[2]
        target = units["series"]
        shift, scale = as_rows(target.shift), as_rows(target.scale)
        context = forward_fill(as_rows(batch.context).T).T.astype(np.float64, order="C")
        cycles = context.reshape(len(context), -1, layout.cycle)
        self.young = np.isnan(cycles[:, -min(cycles.shape[1], 4), 0])
        self.ready = ~np.isnan(cycles[:, -1, 0])
        context[~self.ready] = shift[~self.ready]
        for at in range(cycles.shape[1] - 2, -1, -1) if np.isnan(cycles[:, 0, 0]).any() else ():
            np.copyto(cycles[:, at], cycles[:, at + 1], where=np.isnan(cycles[:, at]))  # a short series repeats
        recent = ((context[:, -max(layout.cycle, SPREAD_STEPS) :] - shift) / scale).clip(-EXTREME, EXTREME)
        level, self.spread = recent.mean(axis=1, keepdims=True), np.maximum(recent.std(1, keepdims=True), MIN_SPREAD)
        context -= shift + level * scale
        context *= 1 / (self.spread * scale)
        self.cycles = clipped(cycles, 2 * LIMIT)
        self.bare = clipped((as_rows(target.apply(forecast)) - level) / self.spread, EXTREME)
        self.mean, self.spread = (-level / self.spread).astype(np.float32), self.spread.astype(np.float32)
        self.zero = (-shift / scale - level) / self.spread
        self.clock = Clock.of(batch.times[:, : layout.horizon], layout.tz)
        self.ahead = layout.shift + np.arange(layout.horizon)
        self.base = self.bare if layout.corrects_base else self.usual

    def in_rows(self, differences: np.ndarray) -> np.ndarray:
        """From (windows, horizon, components) in the user's units."""
        return clipped(as_rows(differences / self.units["series"].scale) / self.spread, EXTREME)

    def in_windows(self, differences: np.ndarray) -> np.ndarray:
        """The reverse of `in_rows`."""
        return (differences * self.spread).reshape(-1, self.width, self.layout.horizon).mT * self.units["series"].scale

    def for_rows(self, by_window: np.ndarray) -> np.ndarray:
        """What all components of a window share."""
        return by_window.repeat(self.width, axis=0)

    @property
    def future_covariates(self) -> np.ndarray:
        """Those of the horizon, as the batch has them."""
        assert self.batch.future_covariates is not None
        return self.batch.future_covariates[:, : self.layout.horizon]

    @cached_property
    def profile(self) -> np.ndarray:
        """The usual cycle: at each of its steps, the mean of the last ones without the highest and the lowest."""
        return trimmed_mean(self.cycles)

    @cached_property
    def usual(self) -> np.ndarray:
        """The `profile` over the horizon."""
        return self.profile.take(self.ahead, axis=1, mode="wrap")

    @cached_property
    def anchor(self) -> np.ndarray:
        """What the trees start from: the `usual` values, moved to the present level."""
        return self.usual + median(self.surprise[:, -self.layout.level_steps :])[:, None]

    def at_present_level(self, effects: np.ndarray | float = 0) -> np.ndarray:
        """The `usual` values, moved to the level of the last steps less the calendar's `effects` at `level_lags`.

        Where a row is never negative, its cycle shrinks or grows with its level.
        """
        lags = self.layout.level_lags
        last, profile = self._latest - effects, self.profile.take(lags, axis=1)
        now, before = (one.mean(axis=1, keepdims=True) - self.zero for one in (last, profile))
        positive = (self._lowest > self.zero - 1e-3) & (before > 1e-3)
        scale = np.where(positive, now / np.maximum(before, 1e-3), 1).clip(0, MAX_GROWTH)
        return (scale * self.usual + median(last - scale * profile)[:, None]).astype(np.float32)

    @cached_property
    def left_behind(self) -> np.ndarray:
        """From 0 to 1: how far the series has moved from its training mean, while the base's forecast stays there."""
        moved = (self._latest.mean(axis=1, keepdims=True) - self.mean) * self.spread
        if not (np.abs(moved) > BREAK).any():
            return np.zeros_like(moved)
        gap = (self.at_present_level() - self.base).mean(axis=1, keepdims=True) * self.spread
        return np.minimum(np.abs(moved) - BREAK, np.sign(moved) * gap - BREAK / 3).clip(0, 1)

    @cached_property
    def _latest(self) -> np.ndarray:
        return self.cycles[:, -1].take(self.layout.level_lags, axis=1)

    @cached_property
    def _lowest(self) -> np.ndarray:
        return self.cycles.reshape(len(self.cycles), -1).min(axis=1, keepdims=True)

    @cached_property
    def steps(self) -> np.ndarray:
        """The inputs of the step head, as (rows, horizon, inputs): the base's forecast, the target, the covariates."""
        columns = []
        if (past := self._covariates.get("past_covariates")) is not None:
            columns += self._over_horizon((past.past[:, -1] - past.past.mean(axis=1)).T / self.spread.T)
        if (future := self._covariates.get("future_covariates")) is not None:
            columns.append(future.changes(self.layout) / self.spread[..., None])
        steps = stacked([self.base, *self._target_columns, *columns], self.base.shape)
        limits = np.full(steps.shape[2], 8 * LIMIT, np.float32)
        limits[self.of_target] = LIMIT
        return steps.clip(-limits, limits, out=steps)

    @property
    def of_target(self) -> slice:
        """The inputs in `steps` that come from the target."""
        return slice(1, 1 + len(self._target_columns))

    @cached_property
    def surprise(self) -> np.ndarray:
        """The last cycle less the median of the three before it."""
        return self.cycles[:, -1] - trimmed_mean(self.cycles[:, -4:-1])

    @cached_property
    def _target_columns(self) -> list[np.ndarray]:
        season, cycles, surprise = self.layout.season, self.cycles, self.surprise
        lagged = _at_steps(cycles[:, -4:], self.ahead)
        columns = [self.usual, trimmed_mean(lagged), lagged.mean(axis=1), lagged[:, -1], lagged[:, -2]]
        columns += [np.ones_like(self.mean), self.mean, surprise[:, -season:].take(self.ahead, axis=1, mode="wrap")]
        states = [cycles[:, -1, -1], surprise[:, -1], median(surprise[:, -3:]), median(surprise)]
        if season < self.layout.cycle:
            days = _at_steps(cycles[:, -1].reshape(len(cycles), -1, season), self.ahead)
            columns += [days[:, -1], days[:, -2], days.mean(axis=1), median(days.mT)]
            states.append(surprise[:, -season:].mean(axis=1))
        return columns + self._over_horizon(states)

    def _over_horizon(self, states: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Each number at the origin, once lasting and once fading."""
        fading = np.exp(-4 * np.arange(self.layout.horizon, dtype=np.float32) / self.layout.horizon)
        return [column for state in states for column in (state[:, None], state[:, None] * fading)]

    @cached_property
    def window(self) -> np.ndarray:
        """The inputs of the window head, as (rows, inputs)."""
        layout, past, base = self.layout, self.cycles.reshape(len(self.cycles), -1), self.base
        aligned = self.cycles[:, -1, self.ahead % layout.cycle]
        curves = (aligned, self.usual, past[:, -2 * layout.cycle :])
        lags = [past[:, -MAX_LAGS:], *(cosines(curve, MAX_LAGS) for curve in curves)]
        inputs, nonlinear = [0.6 * clipped(part, LIMIT) for part in lags], [self._shapes(past)]
        inputs += [cosines(clipped(base, LIMIT), MAX_LAGS), np.ones_like(self.spread), nonlinear[0]]
        for covariates in self._covariates.values():
            inputs.append(clipped(covariates.cosines(layout) / self.spread, 4 * LIMIT))
            nonlinear.append(covariates.outline(layout))
        dummies, waves = map(self.for_rows, self._time_inputs())
        inputs += [dummies, *(nonlinear[0] * wave[:, None] for wave in waves.T[: 2 * layout.harmonics])]
        hidden = np.concatenate([*nonlinear, dummies, waves * _WAVE_SIZES[: waves.shape[1]]], axis=1)
        hidden = np.hstack([np.ones_like(self.spread), hidden]) @ _random_layer(hidden.shape[1], layout.random_inputs)
        return np.concatenate([*inputs, np.maximum(hidden, 0, out=hidden)], axis=1)

    def for_trees(self, series: np.ndarray, calendar: list[np.ndarray]) -> np.ndarray:
        """The inputs of the step head that do not depend on the base, and some that only trees can use."""
        lags = list(self.cycles.reshape(len(self.cycles), -1).T[-7:, :, None])
        times = [self.ahead, *map(self.for_rows, (weekday(self.clock.days), self.clock.fractions))]
        parts = [self.steps[..., 1:], *lags, *times, series[:, None], self.spread, *calendar]
        future = self._covariates.get("future_covariates")
        return stacked([*parts, future.future] if future else parts, self.base.shape)

    def _shapes(self, past: np.ndarray) -> np.ndarray:
        """A few numbers for the last season, the forecast, and their departures from before."""
        season, base = self.layout.season, self.base
        last, change = past[:, -season:], past[:, -season:] - past[:, -2 * season : -season]
        curves = [(last, 8), (base, 8), (base - self.usual, 4), (base - last[:, self.ahead % season], 4), (change, 4)]
        edges = [np.diff(past[:, -3:]), past[:, -1:] - base[:, :1], np.diff(change[:, -4:]), change[:, -1:] / 2]
        parts = [2.5 / curve.shape[1] ** 0.5 * cosines(curve, count) for curve, count in curves]
        return clipped(np.concatenate([*parts, past[:, -1:], *(4 * edge for edge in edges)], axis=1), LIMIT / 2)

    def _time_inputs(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the first step that is forecast: dummies, and three harmonics of the shortest cycle."""
        first, step = Clock(self.clock.days[:, 0], self.clock.fractions[:, 0]), self.layout.step_days
        days, year = weekday(first.days), first.days / 365.25
        if step < 1:  # with the time of year, on which the shape of a day depends
            dummies, turns = (
                [np.eye(7)[days], np.eye(24)[first.slots(24)]],
                [*np.outer((1, 2, 3), first.fractions), year],
            )
        elif step < 7:
            dummies, turns = [np.eye(7)[days]], list(np.outer((1, 2, 3), days / 7))
        else:
            dummies, turns = [np.eye(12)[(year % 1 * 12 + 0.1).astype(int) % 12]], list(np.outer((1, 2, 3), year))
        waves = np.stack(
            [wave(2 * np.pi * turn) for turn in turns for wave in (np.sin, np.cos)], axis=1, dtype=np.float32
        )
        return (np.concatenate(dummies, axis=1, dtype=np.float32), waves) if step else (waves[:, :0], waves[:, :0])

    @cached_property
    def _covariates(self) -> dict[str, "_Covariates"]:
        found, batch = {}, self.batch
        for role, width in self.layout.covariates.items():
            values = self.for_rows(clipped(self.units[role].apply(batch.joined(role))[..., :width], LIMIT))
            look_back = batch.past_target.shape[1]
            first = look_back + self.layout.shift * (batch.skipped_future_covariates is not None)
            future = values[:, first : first + self.layout.horizon * (role == "future_covariates")]
            found[role] = _Covariates(values[:, :look_back][:, -max(self.layout.cycle, SPREAD_STEPS) :], future)
        return found


@dataclass(frozen=True)
class Proposal:
    """For some rows: the corrections that the mix weighs, the calendar's effects, and how familiar each is."""

    corrections: np.ndarray
    effects: np.ndarray
    familiarity: np.ndarray


@dataclass(frozen=True)
class _Covariates:
    """Standardised, as (rows, steps, columns). Past covariates have no steps in `future`."""

    past: np.ndarray
    future: np.ndarray

    def changes(self, layout: Layout) -> np.ndarray:
        """How far each value, and its square, lie from their recent mean and from a season and a cycle before."""
        if self.past.shape[2] > MAX_DETAILED_COVARIATES:
            return self.future - self.past.mean(axis=1, keepdims=True)
        past, future = (np.concatenate([one, one**2 / 2], axis=2) for one in (self.past, self.future))
        ahead, spans = layout.shift + np.arange(layout.horizon), sorted({layout.season, layout.cycle})
        earlier = [past[:, ahead % span - span] for span in spans if span <= past.shape[1]]
        return np.concatenate([future - one for one in (past.mean(axis=1, keepdims=True), *earlier)], axis=2)

    def cosines(self, layout: Layout) -> np.ndarray:
        """The horizon's and as many last steps, less the recent mean, in a limited number of inputs."""
        parts = [part for part in (self.past[:, -max(layout.horizon, layout.season) :], self.future) if part.size]
        count, mean = max(COVARIATE_INPUTS // self.past.shape[2] // len(parts), 1), self.past.mean(1, keepdims=True)
        return np.concatenate([cosines((part - mean).mT, count).reshape(len(part), -1) for part in parts], axis=1)

    def outline(self, layout: Layout) -> np.ndarray:
        """The level of the last season, and the change from there."""
        level = self.past[:, -layout.season :].mean(axis=1)
        change = (self.future.mean(axis=1) if self.future.size else self.past[:, -1]) - level
        return np.concatenate([2 * level, 4 * change], axis=1) / self.past.shape[2] ** 0.5


_WAVE_SIZES = np.array([2, 1, 2 / 3, 1.5], np.float32).repeat(2)


def _at_steps(cycles: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Those steps of (rows, cycles, steps), with each cycle whole in memory, so that sums over cycles are quick."""
    return cycles.swapaxes(0, 1).take(steps, axis=2, mode="wrap").swapaxes(0, 1)


@lru_cache(16)
def _random_layer(inputs: int, outputs: int) -> np.ndarray:
    """Biases in the first row, and then weights. NumPy promises that this generator's numbers never change."""
    sizes = 1.5 * np.append(0.5, np.full(inputs, inputs**-0.5))[:, None]
    return (sizes * np.random.RandomState(0).normal(size=(inputs + 1, outputs))).astype(np.float32)
