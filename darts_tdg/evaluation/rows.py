"""The contenders of a comparison: how each is fitted, and how it changes at the start of a period."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from darts.models import GlobalNaiveSeasonal, LinearRegressionModel
from darts.models.forecasting.forecasting_model import ForecastingModel, GlobalForecastingModel

from darts_tdg.evaluation.walk import Walk, before, covariates_for
from darts_tdg.forecasting import variants
from darts_tdg.forecasting.defaults import season_length, window_lengths
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.periods import Time
from darts_tdg.prompting.training import quiet_lightning

ESSENTIAL = ("left_alone", "updated", "without_prompts")
OPTIONAL = ("generic_only", "last_prompt", "base", "fine_tuned", "retrained", "seasonal_naive", "linear")
MAX_LINEAR_LAGS = 672


@dataclass
class Row:
    """One contender's forecasts, and what it spent on training."""

    forecasts: np.ndarray
    fits: int = 0
    seconds: float = 0.0


@dataclass
class Contest:
    """Runs the rows for a fitted `model`, whose training data ends before `trained_until`."""

    model: TemporalPromptForecaster
    walk: Walk
    trained_until: Time
    names: list[str]
    others: Mapping[str, ForecastingModel]
    rows: dict[str, Row] = field(init=False)

    def __post_init__(self) -> None:
        self.rows = {name: Row(np.full_like(self.walk.actuals, np.nan)) for name in [*self.names, *self.others]}
        self.updated = copy.deepcopy(self.model)
        self.rows["left_alone"].fits = self.rows["updated"].fits = 1
        for name in ("left_alone", "updated"):
            self.rows[name].seconds = sum(self.model.report_.seconds.values())

    def planned_fits(self) -> dict[str, int]:
        """How many times each row will train."""
        stale = sum(first > self.trained_until for first, _ in self.walk.periods)
        counts = {"updated": stale, "base": 1, "fine_tuned": stale, "retrained": stale, "linear": 1}
        planned = {name: count for name, count in counts.items() if name in self.rows}
        if {"fine_tuned", "retrained"} & self.rows.keys():
            planned["base"] = 1
        for name, other in self.others.items():
            planned[name] = 1 if isinstance(other, GlobalForecastingModel) else len(self.walk.origins)
        return planned

    def steps(self) -> list[Callable[[], None]]:
        """The work in order, in pieces for a progress bar."""
        fixed = [lambda name=name, make=make: self._backtest(name, make) for name, make in self._fixed_rows()]
        walking = [lambda period=period: self._walk(*period) for period in self.walk.periods]
        return [self._train_base, *fixed, *walking]

    def _fixed_rows(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        makers: dict[str, Callable[[], Any]] = {
            "left_alone": lambda: copy.deepcopy(self.model),
            "without_prompts": self.model.without_prompts,
            "generic_only": lambda: variants.ablated(self.model, "generic"),
            "base": lambda: self._base,
            "seasonal_naive": self._seasonal_naive,
            "linear": lambda: self._fit_once("linear", self._linear()),
        }
        for name, other in self.others.items():
            makers[name] = lambda name=name, other=other: self._fit_once(name, other.untrained_model())  # type: ignore[misc]
        return ((name, make) for name, make in makers.items() if name in self.rows)

    def _backtest(self, name: str, make: Callable[[], Any]) -> None:
        with quiet_lightning():
            model = make()
            self.rows[name].forecasts = self._walk_for(model).forecast(model, self.walk.origins)

    def _train_base(self) -> None:
        users = [name for name in ("base", "fine_tuned", "retrained") if name in self.rows]
        self._base = self._tuned = self._retrained = None
        if users:
            self._base = self._tuned = self._retrained = self._train_from_scratch(self.trained_until, users)

    def _train_from_scratch(self, until: Time, users: list[str]) -> TemporalPromptForecaster:
        known = self._known(until)
        return self._timed(users, lambda: variants.untrained_base(self.model).fit(**vars(known), verbose=False))

    def _walk(self, first: Time, origins: Any) -> None:
        if first > self.trained_until:
            known = self._known(first)
            self._timed(["updated"], lambda: self.updated.update(**vars(known), verbose=False))
            if "fine_tuned" in self.rows:
                self._tuned = self._timed(["fine_tuned"], lambda: variants.fine_tuned(self._tuned, known))
            if "retrained" in self.rows:
                self._retrained = self._train_from_scratch(first, ["retrained"])
        current = {"updated": self.updated, "fine_tuned": self._tuned, "retrained": self._retrained}
        current["last_prompt"] = variants.ablated(self.updated, "last")
        for name in self.rows.keys() & current.keys():
            self.rows[name].forecasts[origins.index] = self.walk.forecast(current[name], origins)

    def _known(self, until: Time) -> Inputs:
        return before(self.walk.inputs, until, self.model.min_train_series_length)

    def _timed(self, names: list[str], train: Callable[[], Any]) -> Any:
        started = time.perf_counter()
        trained = train()
        for name in names:
            self.rows[name].fits += 1
            self.rows[name].seconds += time.perf_counter() - started
        return trained

    def _walk_for(self, model: Any) -> Walk:
        return self.walk if isinstance(model, TemporalPromptForecaster) else self.walk.filled()

    def _fit_once(self, name: str, model: Any) -> Any:
        """Fit a global model on the data that `self.model` had. A local one is refitted at every origin."""
        if not isinstance(model, GlobalForecastingModel):
            self.rows[name].fits, self.rows[name].seconds = len(self.walk.origins), np.nan
            return model
        known = before(self._walk_for(model).inputs, self.trained_until, model.min_train_series_length)
        self._timed([name], lambda: model.fit(known.series, **covariates_for(model, known), verbose=False))
        return model

    def _seasonal_naive(self) -> GlobalNaiveSeasonal:
        series = self._known(self.trained_until).series[0]
        season = season_length(series.freq)
        model = GlobalNaiveSeasonal(season if 2 * season <= len(series) else 1, 1, batch_size=1024, random_state=0)
        return model.fit(series.astype(np.float64).with_static_covariates(None), verbose=False)

    def _linear(self) -> LinearRegressionModel:
        """On the target alone, with twice the look-back that suits the frequency: 336 lags for hourly data."""
        series = self._known(self.trained_until).series
        length = min(map(len, series))
        look_back = window_lengths(series[0].freq, length // 2, MAX_LINEAR_LAGS // 2, {})["input_chunk_length"]
        return LinearRegressionModel(
            lags=2 * look_back, output_chunk_length=self.walk.horizon + self.walk.shift, use_static_covariates=False
        )
