"""The contenders of a comparison: how each is fitted, and how it changes at the start of a period."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import GlobalNaiveSeasonal, LinearRegressionModel
from darts.models.forecasting.forecasting_model import ForecastingModel

from darts_tdg.evaluation.walk import Walk, before, covariates_for, fits_once
from darts_tdg.forecasting import variants
from darts_tdg.forecasting.defaults import season_length, window_lengths
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.periods import Time
from darts_tdg.prompting.training import quiet_lightning

ESSENTIAL = ("left_alone", "updated", "without_prompts")
OPTIONAL = ("generic_only", "last_prompt", "base", "fine_tuned", "retrained", "seasonal_naive", "linear")
FROM_SCRATCH = ("base", "fine_tuned", "retrained")  # they start from one base, trained independently
MAX_LINEAR_LAGS = 672


@dataclass
class Row:
    """One contender's forecasts, and what it spent on training."""

    forecasts: np.ndarray
    fits: int = 0
    seconds: float = 0.0


class Contest:
    """Fills the `rows` for a fitted model, whose training data ends just before `trained_until`."""

    def __init__(
        self,
        model: TemporalPromptForecaster,
        walk: Walk,
        trained_until: Time,
        names: Sequence[str],
        others: Mapping[str, ForecastingModel],
    ) -> None:
        self.model, self.walk, self.trained_until, self.others = model, walk, trained_until, others
        self.rows = {name: Row(np.full_like(walk.actuals, np.nan)) for name in [*names, *others]}
        self.updated = copy.deepcopy(model)
        self._latest: dict[str, TemporalPromptForecaster] = {}
        spent = sum(model.report_.seconds.values())
        for name in self.rows.keys() & {*ESSENTIAL, "generic_only", "last_prompt"}:
            self.rows[name].fits, self.rows[name].seconds = 1, spent

    def planned_fits(self) -> dict[str, int]:
        """How many fits and updates are still to come, for each row that needs its own."""
        stale = sum(first > self.trained_until for first, _ in self.walk.periods)
        counts = {"updated": stale, "base": 1, "fine_tuned": stale, "retrained": stale, "linear": 1}
        needed = {*self.rows, "base"} if self.rows.keys() & FROM_SCRATCH else self.rows
        planned = {name: count for name, count in counts.items() if name in needed}
        for name, other in self.others.items():
            planned[name] = 1 if fits_once(other) else len(self.walk.origins)
        return planned

    def steps(self) -> list[Callable[[], None]]:
        """The work in order, in pieces for a progress bar."""
        makers: dict[str, Callable[[], Any]] = {
            "left_alone": lambda: copy.deepcopy(self.model),
            "without_prompts": self.model.without_prompts,
            "generic_only": lambda: variants.ablated(self.model, "generic"),
            "seasonal_naive": self._seasonal_naive,
            "linear": lambda: self._fit_once("linear", self._linear()),
            **{name: partial(self._fit_once, name, other.untrained_model()) for name, other in self.others.items()},
            "base": lambda: self._base,
        }
        fixed = [partial(self._backtest, name, make) for name, make in makers.items() if name in self.rows]
        return [*fixed, *(partial(self._advance, *period) for period in self.walk.periods)]

    def _backtest(self, name: str, make: Callable[[], Any]) -> None:
        with quiet_lightning():
            model = make()
            self.rows[name].forecasts = self._walk_for(model).forecast(model, self.walk.origins)

    def _advance(self, first: Time, origins: pd.DataFrame) -> None:
        """Let the rows that keep learning see everything before `first`, and forecast that period."""
        if first > self.trained_until:
            known = self._known(first)
            with self._timed("updated", "last_prompt"):
                self.updated.update(**vars(known), verbose=False)
            if "fine_tuned" in self.rows:
                previous = self._current("fine_tuned")
                with self._timed("fine_tuned"):
                    self._latest["fine_tuned"] = variants.fine_tuned(previous, known)
            if "retrained" in self.rows:
                self._latest["retrained"] = self._from_scratch(first, "retrained")
        for name in self.rows.keys() & {"updated", "last_prompt", "fine_tuned", "retrained"}:
            self.rows[name].forecasts[origins.index] = self.walk.forecast(self._current(name), origins)

    def _current(self, name: str) -> TemporalPromptForecaster:
        if name in FROM_SCRATCH:
            return self._latest.get(name) or self._base
        return self.updated if name == "updated" else variants.ablated(self.updated, "last")

    @cached_property
    def _base(self) -> TemporalPromptForecaster:
        return self._from_scratch(self.trained_until, *FROM_SCRATCH)

    def _from_scratch(self, until: Time, *names: str) -> TemporalPromptForecaster:
        with self._timed(*names):
            return variants.base_from_scratch(self.model, self._known(until))

    def _known(self, until: Time) -> Inputs:
        return before(self.walk.inputs, until, self.model.min_train_series_length, self.model._fitted.timeline.start)

    @contextmanager
    def _timed(self, *names: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        for name in self.rows.keys() & names:
            self.rows[name].fits += 1
            self.rows[name].seconds += time.perf_counter() - started

    def _walk_for(self, model: Any) -> Walk:
        return self.walk if isinstance(model, TemporalPromptForecaster) else self.walk.filled

    def _fit_once(self, name: str, model: Any) -> Any:
        """Fit a global model on the data that `self.model` had. A local one is refitted at every origin."""
        if not fits_once(model):
            self.rows[name].fits, self.rows[name].seconds = len(self.walk.origins), np.nan
            return model
        span = (self.trained_until, model.min_train_series_length, self.model._fitted.timeline.start)
        known, raw = before(self._walk_for(model).inputs, *span), before(self.walk.inputs, *span)
        groups = {"series": known.series, **covariates_for(model, known)}
        if model.supports_sample_weight and any(np.isnan(series.values(copy=False)).any() for series in raw.series):
            groups["sample_weight"] = [_real_labels(series, model.min_train_series_length) for series in raw.series]
        with self._timed(name):
            model.fit(**{role: group[0] if len(group) == 1 else group for role, group in groups.items()}, verbose=False)
        return model

    def _seasonal_naive(self) -> GlobalNaiveSeasonal:
        series = self._known(self.trained_until).series[0]
        season = season_length(series.freq)
        model = GlobalNaiveSeasonal(season if 2 * season <= len(series) else 1, 1, batch_size=1024, random_state=0)
        return model.fit(series.astype(self.walk.filled.inputs.series[0].dtype), verbose=False)

    def _linear(self) -> LinearRegressionModel:
        """On the target alone, with twice the look-back that suits the frequency: 336 lags for hourly data."""
        series = self._known(self.trained_until).series
        length = min(map(len, series))
        look_back = window_lengths(series[0].freq, length // 2, MAX_LINEAR_LAGS // 2, {})["input_chunk_length"]
        steps = self.walk.horizon + self.walk.shift
        return LinearRegressionModel(lags=2 * look_back, output_chunk_length=steps, use_static_covariates=False)


def _real_labels(series: TimeSeries, window: int) -> TimeSeries:
    """Weights that leave out filled labels, and those whose window reaches before the first real value."""
    real = ~np.isnan(series.values(copy=False))
    for column, first in enumerate(real.argmax(axis=0)):
        real[: first and first + window, column] = False
    return series.with_values(real.astype(series.dtype))
