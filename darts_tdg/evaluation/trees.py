"""The rival that many would build: boosted trees on recent values, the calendar, last year and the covariates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from darts_tdg.evaluation.baselines import aligned, label_weights
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.forecasting.defaults import season_length, steps_in_a_day
from darts_tdg.forecasting.panel.panel import Panel, forward_fill
from darts_tdg.periods import on_wall_clock, step_length
from darts_tdg.prompting.matching import Holidays
from darts_tdg.prompting.trees import DEPTH, Trees

MAX_ROWS = 100_000
MIN_SPREAD = 0.1  # of a series' deviation so far
MAX_LABEL = 8  # spreads, so that a few outliers do not decide the splits
UNKNOWN = -1e9  # stands for a missing input, which one split then sets apart
CHUNK = 20_000  # rows that are forecast at once


@dataclass(frozen=True)
class RivalTrees:
    """One `model` for all series, components and steps. Without one, every series stays at its level."""

    model: Trees | None
    holidays: Holidays

    @classmethod
    def fit(cls, training: Panel, plan: BacktestPlan, holidays: Holidays) -> Self:
        """Fit on a sample of the forecasts that `plan` would have made in `training`."""
        table, weights = _Table(training, plan, holidays), np.concatenate(label_weights(training))
        steps, components = np.nonzero(weights)
        count = min(len(steps) * min(plan.horizon, 4), MAX_ROWS)
        drawn = np.random.default_rng(0).choice(len(steps) * plan.horizon, count, replace=False)
        steps, components = steps[drawn // plan.horizon], components[drawn // plan.horizon]
        last = steps - drawn % plan.horizon - plan.shift - 1
        usable = table.at(table.spread, last, steps, components) > 0
        steps, components, last = steps[usable], components[usable], last[usable]
        if not len(steps):  # every series is constant
            return cls(None, holidays)
        sizes = {"max_iter": int(np.clip(len(steps) // 100, 20, 150)), "max_depth": DEPTH, "max_leaf_nodes": None}
        model = HistGradientBoostingRegressor(max_features=0.5, early_stopping=False, random_state=0, **sizes)
        inputs, weights = table.inputs(last, steps, components), weights[steps, components]
        labels = (table.values[steps, components] - table.level[last, components]) / table.spread[last, components]
        model.fit(inputs, labels.clip(-MAX_LABEL, MAX_LABEL), weights if np.ptp(weights) else None)
        return cls(Trees.of(model), holidays)

    def forecasts(self, plan: BacktestPlan) -> np.ndarray:
        """Those at the origins of `plan`. Like our own, they are not negative while a series has never been."""
        table, forecasts = _Table(plan.screened or plan.panel, plan, self.holidays), np.empty(plan.actuals.size)
        for start in range(0, forecasts.size, CHUNK):
            cells = np.arange(start, min(start + CHUNK, forecasts.size))
            origins, ahead, components = np.unravel_index(cells, plan.actuals.shape)
            steps = plan.steps[origins, ahead]
            known = (last := steps - ahead - plan.shift - 1), components
            change = self.model.predict(table.inputs(last, steps, components)) if self.model else 0
            values = table.level[known] + change * np.nan_to_num(table.spread[known])
            forecasts[cells] = np.where((table.lowest[known] >= 0) & (values < 0), 0, values)
        return forecasts.reshape(plan.actuals.shape)


class _Table:
    """All series laid end to end, with statistics of each step that read nothing after it."""

    def __init__(self, panel: Panel, plan: BacktestPlan, holidays: Holidays) -> None:
        freq, lengths = plan.timeline.freq, list(map(len, panel.series))
        self.season, day = season_length(freq), steps_in_a_day(freq)
        self.cycle = 7 * day if day > 1 else self.season  # a week, where the steps are shorter
        self.day, self.year = day, _steps_in_a_year(freq)
        self.starts = np.cumsum([0, *lengths[:-1]]).repeat(lengths)
        self.values = np.concatenate([forward_fill(one.values(copy=False)) for one in panel.series], dtype=np.float64)

        groups, recent = pd.DataFrame(self.values).groupby(self.starts), max(self.cycle, 28)
        self.level, self.lowest = groups.rolling(recent, 1).mean().to_numpy(), groups.cummin().to_numpy()
        self.spread = np.fmax(groups.rolling(recent, 2).std(), MIN_SPREAD * groups.expanding(2).std()).to_numpy()
        windows = (max(self.season, 4), 4 * recent, max(lengths))
        self.means = [groups.rolling(window, 1).mean().to_numpy() for window in windows]

        covariates = {
            role: np.concatenate([forward_fill(aligned(*pair)) for pair in zip(group, panel.series, strict=True)])
            for role, group in list(panel.roles())[1:]
        }
        self.past, self.future = covariates.get("past_covariates"), covariates.get("future_covariates")
        self.usual = {
            role: pd.DataFrame(values).groupby(self.starts).rolling(recent, 1).mean().to_numpy()
            for role, values in covariates.items()
        }
        self.labels = self._labels(panel, plan).repeat(lengths, axis=0)
        self.calendar = self._calendar(panel, plan.timeline.tz, holidays)

    def inputs(self, last: np.ndarray, steps: np.ndarray, components: np.ndarray) -> np.ndarray:
        """For forecasts of `steps` that know the target up to `last`. Values are relative to its level and spread."""
        level, spread, ahead = self.level[last, components], self.spread[last, components], steps - last - 1
        spread = np.where(spread > 0, spread, np.nan)

        def at(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return self.at(table, rows, steps, components)

        def latest(cycle: int, back: int = 0) -> np.ndarray:
            """The last known step at the same place in a cycle, or so many cycles before that."""
            return steps - cycle * (ahead // cycle + 1 + back)

        cycles = [at(self.values, latest(self.cycle, back)) for back in range(4)]
        lagged = [at(self.values, rows) for rows in (*(last - lag for lag in range(7)), latest(self.season))]
        lagged += [*cycles, np.mean(cycles, axis=0), *(at(means, last) for means in self.means)]
        columns = [(one - level) / spread for one in lagged]
        for rows in (latest(self.year), latest(self.year) - self.day, latest(self.year, 1)) * bool(self.year):
            columns.append((at(self.values, rows) - at(self.level, rows - ahead - 1)) / spread)
        columns += [ahead, components, self.labels[steps], self.calendar[steps]]
        if self.past is not None:
            columns += [self.past[last], self.past[last] - self.usual["past_covariates"][last]]
        if self.future is not None:
            now, earlier = self.future[steps], self.future[np.maximum(latest(self.season), self.starts[steps])]
            columns += [now, now - self.usual["future_covariates"][last], now - earlier]
        return np.nan_to_num(np.vstack([one.T for one in columns]), copy=False, nan=UNKNOWN).T

    def at(self, table: np.ndarray, rows: np.ndarray, steps: np.ndarray, components: np.ndarray) -> np.ndarray:
        """The values in `rows`, with NaN for those before the start of the series that each of `steps` is in."""
        return np.where(rows >= self.starts[steps], table[rows.clip(0), components], np.nan)

    @staticmethod
    def _labels(panel: Panel, plan: BacktestPlan) -> np.ndarray:
        """Each series' position in the plan, and its static covariates that are numbers."""
        positions, static = [plan.panel.positions[name] for name in panel.names], {}
        for position, series in enumerate(plan.panel.series):
            if series.has_static_covariates:
                static[position] = series.static_covariates.select_dtypes("number").iloc[0]
        return np.column_stack([positions, pd.DataFrame(static).T.reindex(positions).to_numpy(np.float64)])

    @staticmethod
    def _calendar(panel: Panel, tz: str | None, holidays: Holidays) -> np.ndarray:
        times = pd.Index(np.concatenate([series.time_index.to_numpy() for series in panel.series]))
        if not isinstance(times, pd.DatetimeIndex):
            return np.empty((len(times), 0))
        local = on_wall_clock(times, tz)
        days = local.to_numpy().astype("datetime64[D]").astype(np.int64)
        off = [holidays.falls_on(days + offset) for offset in (-7, -1, 0, 1) if holidays]
        return np.column_stack([60 * local.hour + local.minute, local.dayofweek, local.day, local.dayofyear, *off])


def _steps_in_a_year(freq: Any) -> int:
    """For weeks and shorter steps that is 52 weeks, so that last year's value falls on the same weekday."""
    if isinstance(freq, int):
        return 0
    if step_length(freq) > pd.Timedelta(days=20):
        return season_length(freq)
    return 13 * len(pd.date_range("2001-01-01", "2001-01-29", freq=freq, inclusive="left"))
