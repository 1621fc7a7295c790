"""The contenders of a comparison: how each is fitted, and how it changes at the start of a period."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import GlobalNaiveSeasonal, LinearRegressionModel
from darts.models.forecasting.forecasting_model import ForecastingModel
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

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
MAX_LINEAR_VALUES = 30_000_000  # rows x lags, which Darts holds in memory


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
        self.updated = model
        spent = sum(model.report_.seconds.values())
        for name in self.rows.keys() & {*ESSENTIAL, "generic_only", "last_prompt"}:
            self.rows[name].fits, self.rows[name].seconds = 1, spent
        stages = model.report_.seconds.items()
        self.rows["without_prompts"].seconds = sum(time for stage, time in stages if stage.startswith("Base model"))

    def planned_fits(self) -> dict[str, int]:
        """How many fits and updates are still to come, for each row that needs its own."""
        stale = sum(first > self.trained_until for first, _ in self.walk.periods)
        counts = {"updated": stale, "base": 1, "fine_tuned": stale, "retrained": stale, "linear": 1}
        needed = {*self.rows, "base"} if self.rows.keys() & FROM_SCRATCH else self.rows
        planned = {name: count for name, count in counts.items() if name in needed}
        for name, other in self.others.items():
            planned[name] = 1 if fits_once(other) else len(self.walk.origins)
        return planned

    def run(self, n_jobs: int | None, verbose: bool) -> None:
        """Fill the rows, in jobs that share nothing and so can run anywhere."""
        jobs = [delayed(_run_job)(self, *job) for job in self._jobs()]
        as_they_end = "generator" if get_active_backend()[0].supports_return_generator else "list"
        done = Parallel(n_jobs, return_as=as_they_end, pre_dispatch="n_jobs")(jobs)
        for rows, updated in tqdm(done, "Comparing", len(jobs), disable=not verbose):
            self.updated = updated or self.updated
            for name, (origins, part) in rows.items():
                row = self.rows[name]
                row.forecasts[origins] = part.forecasts
                row.fits, row.seconds = row.fits + part.fits, row.seconds + part.seconds

    def _jobs(self) -> list[tuple]:
        """The name of a method, and its arguments. The longest come first."""
        stale = [number for number, (first, _) in enumerate(self.walk.periods) if first > self.trained_until]
        chained = {"updated", "last_prompt", *FROM_SCRATCH}
        return [
            *[("_follow_base",)] * bool(self.rows.keys() & FROM_SCRATCH),
            *(("_retrain", number) for number in stale if "retrained" in self.rows),
            ("_follow_updates",),
            *(("_backtest", name) for name in self.rows if name not in chained),
        ]

    def _backtest(self, name: str) -> None:
        makers: dict[str, Callable[[], Any]] = {
            "left_alone": lambda: copy.deepcopy(self.model),
            "without_prompts": self.model.without_prompts,
            "generic_only": lambda: variants.ablated(self.model, "generic"),
            "seasonal_naive": self._seasonal_naive,
            "linear": self._linear,
        }
        model = makers[name]() if name in makers else self._fit_once(name, self.others[name].untrained_model())
        self._forecast(name, model, self.walk.origins)

    def _follow_updates(self) -> None:
        """At the start of each period, the model sees everything before it."""
        self.updated = updated = copy.deepcopy(self.model)
        for first, origins in self.walk.periods:
            if first > self.trained_until:
                known = self._known(first)
                with self._timed("updated", "last_prompt"):
                    updated.update(**vars(known), verbose=False)
            self._forecast("updated", updated, origins)
            if "last_prompt" in self.rows:
                self._forecast("last_prompt", variants.ablated(updated, "last"), origins)

    def _follow_base(self) -> None:
        tuned = base = self._from_scratch(self.trained_until, *FROM_SCRATCH)
        self._forecast("base", base, self.walk.origins)
        for first, origins in self.walk.periods:
            if first <= self.trained_until:
                self._forecast("retrained", base, origins)
            elif "fine_tuned" in self.rows:
                known = self._known(first)
                with self._timed("fine_tuned"):
                    tuned = variants.fine_tuned(tuned, known)
            self._forecast("fine_tuned", tuned, origins)

    def _retrain(self, period: int) -> None:
        first, origins = self.walk.periods[period]
        self._forecast("retrained", self._from_scratch(first, "retrained"), origins)

    def _forecast(self, name: str, model: Any, origins: pd.DataFrame) -> None:
        if name in self.rows:
            self.rows[name].forecasts[origins.index] = self._walk_for(model).forecast(model, origins)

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

    def _fit_once(self, name: str, model: Any, **arguments: Any) -> Any:
        """Fit a global model on the data that `self.model` had. A local one is refitted at every origin."""
        if not fits_once(model):
            self.rows[name].fits, self.rows[name].seconds = len(self.walk.origins), np.nan
            return model
        span = (self.trained_until, model.min_train_series_length, self.model._fitted.timeline.start)
        known, raw = before(self._walk_for(model).inputs, *span), before(self.walk.inputs, *span)
        groups = {"series": known.series, **covariates_for(model, known)}
        if model.supports_sample_weight and any(np.isnan(series.values(copy=False)).any() for series in raw.series):
            groups["sample_weight"] = [_real_labels(series, model.min_train_series_length) for series in raw.series]
        options = {role: group[0] if len(group) == 1 else group for role, group in groups.items()}
        with self._timed(name):
            model.fit(**options, **arguments, verbose=False)
        return model

    def _seasonal_naive(self) -> GlobalNaiveSeasonal:
        series = self._known(self.trained_until).series[0]
        season = season_length(series.freq)
        lag = season if 2 * season <= len(series) else 1
        model = GlobalNaiveSeasonal(lag, 1, batch_size=1024, random_state=0, pl_trainer_kwargs={"accelerator": "cpu"})
        return model.fit(series.astype(self.walk.filled.inputs.series[0].dtype), verbose=False)

    def _linear(self) -> LinearRegressionModel:
        """On the target alone, with twice the look-back that suits the frequency: 336 lags for hourly data."""
        series = self._known(self.trained_until).series
        length = min(map(len, series))
        look_back = window_lengths(series[0].freq, length // 2, MAX_LINEAR_LAGS // 2, {})["input_chunk_length"]
        steps = self.walk.horizon + self.walk.shift
        model = LinearRegressionModel(lags=2 * look_back, output_chunk_length=steps, use_static_covariates=False)
        trained = sum(len(one) >= model.min_train_series_length for one in series) or 1
        rows = max(MAX_LINEAR_VALUES // (2 * look_back * trained), 100)
        return self._fit_once("linear", model, max_samples_per_ts=rows)


def _run_job(
    contest: Contest, method: str, *arguments: Any
) -> tuple[dict[str, tuple[np.ndarray, Row]], TemporalPromptForecaster | None]:
    """What one job adds to each row, with the origins that it is for; and the updated model, if it made that."""
    own = copy.copy(contest)
    own.rows = {name: Row(np.full_like(row.forecasts, np.nan)) for name, row in contest.rows.items()}
    own.updated = contest.model
    with quiet_lightning():
        getattr(own, method)(*arguments)
    filled = {name: np.flatnonzero(~np.isnan(row.forecasts).all(axis=(1, 2))) for name, row in own.rows.items()}
    parts = {name: (at, replace(own.rows[name], forecasts=own.rows[name].forecasts[at])) for name, at in filled.items()}
    return parts, None if own.updated is contest.model else own.updated


def _real_labels(series: TimeSeries, window: int) -> TimeSeries:
    """Weights that leave out filled labels, and those whose window reaches before the first real value."""
    real = ~np.isnan(series.values(copy=False))
    for column, first in enumerate(real.argmax(axis=0)):
        real[: first and first + window, column] = False
    return series.with_values(real.astype(series.dtype))
