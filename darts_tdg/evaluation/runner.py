"""Making the forecasts of every row of a comparison, in jobs that can run in parallel."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from darts_tdg import wording
from darts_tdg.evaluation import baselines, quantiles, rivals
from darts_tdg.evaluation.forecasts import Forecasts
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.evaluation.trees import RivalTrees
from darts_tdg.evaluation.verdict import PROMPTED
from darts_tdg.forecasting.backtesting import update_times, walk_forward
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.prediction import encode, forecast_ablations
from darts_tdg.forecasting.state import ModelState
from darts_tdg.periods import Time, on_wall_clock
from darts_tdg.prompting.prompts import Ablation
from darts_tdg.prompting.training import quiet_lightning, seeded

ESSENTIAL = ("left_alone", "updated", "without_prompts")
FROM_SCRATCH = ("base", "fine_tuned", "retrained")  # they start from one base, trained independently
OPTIONAL = ("generic_only", "last_prompt", *FROM_SCRATCH, "seasonal_naive", "linear", "trees", "constant")
_UPDATED = ("updated", "last_prompt")
MAX_SAMPLES = 5_000_000  # of one row, in memory at once


class Fit(NamedTuple):
    """A `kind` of training, done `fits` times on data from `first` to `last`, for the origins from `time` on."""

    row: str
    kind: str
    time: Time
    first: Time | None
    last: Time | None
    fits: int
    seconds: float


@dataclass
class Outcome:
    """What one job has found: `forecasts` as (row, origins, values), with any quantiles last, and its `fits`."""

    forecasts: list[tuple[str, Any, np.ndarray]] = field(default_factory=list)
    fits: list[Fit] = field(default_factory=list)
    updated: Any = None  # the model after its last update, if the job made that

    @contextmanager
    def timing(self, rows: Sequence[str], kind: str, until: Time, data: Panel) -> Iterator[None]:
        """Record the block as the training of `rows` on `data`, which is what was known `until` then."""
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        first, last = (data.start, data.end) if len(data) else (None, None)
        self.fits += [Fit(row, kind, until, first, last, 1, seconds) for row in rows]


@dataclass(frozen=True)
class ComparisonRunner:
    """Backtests a fitted `model` by `plan`, with the built-in rows in `names` and the user's `others`.

    Rows with a likelihood give their quantiles at `levels`, of which the median is their point forecast.
    """

    model: TemporalPromptForecaster
    plan: BacktestPlan
    names: Sequence[str]
    others: Mapping[str, Any]
    levels: tuple[float, ...]
    verbose: bool

    def planned_fits(self) -> dict[str, int]:
        """How many fits and updates are still to come, for each row that needs its own."""
        origins, refits = self.plan.origins, len(self._stale_periods())
        counts = {"updated": len(update_times(self.model.state, origins["time"].max())), "base": 1}
        counts |= {"fine_tuned": refits, "retrained": refits, "linear": 1, "trees": 1}
        counts |= {name: 1 if rivals.fits_once(other) else len(origins) for name, other in self.others.items()}
        needed = {*self.names, *self.others, *["base"] * any(name in FROM_SCRATCH for name in self.names)}
        return {name: count for name, count in counts.items() if name in needed}

    def run(self, n_jobs: int | None) -> tuple[Forecasts, pd.DataFrame, Any]:
        """The forecasts; a table with a line for each `Fit`; and the model after its last update."""
        rows = [*self.names, *self.others]
        jobs: list[tuple] = [(self._follow_base,)] * any(name in FROM_SCRATCH for name in self.names)  # the longest
        jobs += [(self._retrain, *period) for period in self._stale_periods() if "retrained" in self.names]
        jobs += [(self._follow_prompts,)]
        jobs += [(self._backtest, name) for name in rows if name not in (*PROMPTED, *ESSENTIAL, *FROM_SCRATCH)]
        as_they_end = "generator" if get_active_backend()[0].supports_return_generator else "list"
        done = Parallel(n_jobs, return_as=as_they_end, pre_dispatch="n_jobs")(delayed(_run)(*job) for job in jobs)
        outcomes = list(tqdm(done, "Comparing", len(jobs), disable=not self.verbose))
        fits = pd.DataFrame([fit for row in rows for outcome in outcomes for fit in outcome.fits if fit.row == row])
        for column in ("time", "first", "last"):
            fits[column] = on_wall_clock(pd.Index(fits[column]), self.plan.timeline.tz)
        return self._gathered(rows, outcomes), fits, next(one.updated for one in outcomes if one.updated)

    def _gathered(self, rows: list[str], outcomes: list[Outcome]) -> Forecasts:
        shape, spreads = self.plan.actuals.shape, {}
        points = {row: np.full(shape, np.nan) for row in rows}
        for row, origins, values in (found for outcome in outcomes for found in outcome.forecasts):
            points[row][origins] = values[..., self.levels.index(0.5) if values.shape[-1] > 1 else 0]
            if values.shape[-1] > 1:
                if row not in spreads:
                    spreads[row] = np.full((*shape, len(self.levels)), np.nan)
                spreads[row][origins] = values
        return Forecasts(self.plan, points, {row: spreads[row] for row in rows if row in spreads}, self.levels)

    def _follow_prompts(self, outcome: Outcome) -> None:
        """The model and its ablations, which share its windows. The updates are those of `retrain="update"`."""
        model = copy.deepcopy(self.model)
        state, record, stages = model.state, self._recorder(outcome, model), model.report_.seconds
        base_seconds = sum(seconds for stage, seconds in stages.items() if stage.startswith("Base model"))
        costs = dict.fromkeys(PROMPTED, sum(stages.values())) | {"without_prompts": base_seconds}
        dates = (state.next_time, state.timeline.start, state.report.cutoff)
        outcome.fits += [Fit(row, "fit", *dates, 1, seconds) for row, seconds in costs.items()]
        record({"left_alone": "all", "generic_only": "generic"}, state, slice(None))
        record({"without_prompts": "all"}, state.ablated(None), slice(None))
        times = self.plan.origins["time"]
        steps = walk_forward(state, self.plan.panel, pd.Index(times), model.runner())
        for until in [None, *update_times(state, times.max())]:
            with nullcontext() if until is None else self._learning(outcome, _UPDATED, "update", state, until):
                state, origins = next(steps)
            record({"updated": "all", "last_prompt": "last"}, state, origins)
        outcome.updated = model.with_state(state)

    def _follow_base(self, outcome: Outcome) -> None:
        """The base trained independently, which stands for the other two rows until there is new data."""
        base = self._from_scratch(outcome, FROM_SCRATCH, self.model.state.next_time)
        state, record, stale = base.state, self._recorder(outcome, base), self._stale_periods()
        record({"base": "all"}, state, slice(None))
        for name in ("fine_tuned", "retrained"):
            record(
                {name: "all"},
                state,
                np.setdiff1d(self.plan.origins.index, [at for _, origins in stale for at in origins]),
            )
        for start, origins in stale if "fine_tuned" in self.names else ():
            with self._learning(outcome, ["fine_tuned"], "fine-tuning", state, start):
                state = rivals.fine_tuned(base, state, self._known(start))
            record({"fine_tuned": "all"}, state, origins)

    def _retrain(self, outcome: Outcome, start: Time, origins: np.ndarray) -> None:
        model = self._from_scratch(outcome, ["retrained"], start)
        self._recorder(outcome, model)({"retrained": "all"}, model.state, origins)

    def _from_scratch(self, outcome: Outcome, rows: Sequence[str], until: Time) -> TemporalPromptForecaster:
        with outcome.timing(rows, "fit", until, known := self._known(until)):
            return rivals.base_from_scratch(self.model, known)

    def _learning(
        self, outcome: Outcome, rows: Sequence[str], kind: str, state: ModelState, until: Time
    ) -> AbstractContextManager:
        """Times a step that learns from the data which `state` has not seen."""
        return outcome.timing(rows, kind, until, self.plan.panel.before(until, since=state.next_time))

    def _backtest(self, outcome: Outcome, name: str) -> None:
        """A global model is fitted once, on the data that the prompted one had. A local one is at every origin."""
        plan, state, other = self.plan, self.model.state, self.others.get(name)
        training = self._known(state.next_time)
        timing = outcome.timing([name], "fit", state.next_time, training)
        if isinstance(other, TemporalPromptForecaster):
            with timing:
                model = other.untrained_model().fit(**rivals.inputs_for(other, training).arguments(), verbose=False)
            return self._recorder(outcome, model)({name: "all"}, model.state, slice(None))
        training = state.screen.cleaned(training)[1] if state.screen else training
        if name == "seasonal_naive":
            values = baselines.seasonal_naive(plan, training)[..., None]
        elif name == "constant":
            with timing:
                values = baselines.constant(plan, training)[..., None]
        elif name == "trees":
            with timing:
                trees = RivalTrees.fit(training, plan, self.model.config.holidays)
            values = trees.forecasts(plan)[..., None]
        else:
            model, arguments = self._linear(training) if other is None else (other.untrained_model(), {})
            if rivals.fits_once(model):
                with timing:
                    rivals.fit_stock(model, training, **arguments)
            else:
                first, last = plan.origins["time"].min(), plan.origins["time"].max() - state.schema.freq
                kind = "fit at every origin"
                outcome.fits.append(Fit(name, kind, first, plan.panel.start, last, len(plan.origins), np.nan))
            values = (
                rivals.stock_forecasts(model, plan, self.levels)
                if name in self.others
                else rivals.linear_forecasts(model, plan)
            )
        outcome.forecasts.append((name, slice(None), values))

    def _linear(self, training: Panel) -> tuple[Any, dict[str, Any]]:
        lengths = [len(series) for series in training.series if len(series) >= self.model.min_train_series_length]
        return rivals.linear(lengths, self.plan.timeline.freq, self.plan.shift + self.plan.horizon)

    def _recorder(self, outcome: Outcome, model: TemporalPromptForecaster) -> Callable[..., None]:
        """A function that adds rows at some origins: ablations of `model`'s state, or of one that follows from it."""
        plan, steps = self.plan, self.plan.shift + self.plan.horizon - model.output_chunk_shift
        options = model.forecast_options(steps, verbose=self.verbose and rivals.is_foundation(model))
        windows = model.state.windows(encode(model.state, plan.panel.only(model.state.schema.columns), steps), steps)
        rows = plan.rows(windows)

        def record(names: dict[str, Ablation], state: ModelState, origins: Any) -> None:
            wanted = {name: keep for name, keep in names.items() if name in self.names or name in self.others}
            if wanted and len(rows[origins]):
                with seeded(0):
                    found = partial(forecast_ablations, state, list(wanted.values()), windows)
                    values = self._quantiles(found, state, rows[origins], options)[:, :, -plan.horizon :]
                outcome.forecasts += [(name, origins, own) for name, own in zip(wanted, values, strict=True)]

        return record

    def _quantiles(
        self, forecast: Callable, state: ModelState, rows: np.ndarray, options: ForecastOptions
    ) -> np.ndarray:
        """Those along the last axis or, from a state without a likelihood, the one point forecast."""
        if (likelihood := state.likelihood) is None:
            return forecast(rows, options)
        if quantiles.are_exact(likelihood, self.levels) and options.steps <= state.base.shape.horizon:
            parameters = forecast(rows, replace(options, parameters=True))[..., 0]
            return np.array([quantiles.from_parameters(likelihood, own, self.levels) for own in parameters])
        options = replace(options, num_samples=quantiles.SAMPLES, median=len(self.levels) == 1)
        held = len(rows) * options.steps * self.plan.actuals.shape[2] * (1 if options.median else quantiles.SAMPLES)
        parts = np.array_split(rows, min(math.ceil(held / MAX_SAMPLES), len(rows)))
        return np.hstack([quantiles.from_samples(forecast(one, options), self.levels) for one in parts])

    def _stale_periods(self) -> list[tuple[Time, np.ndarray]]:
        """The start and the origins of each period that begins with data which the model was not trained on."""
        periods = self.plan.origins.groupby("period").indices.items()
        starts = [(self.plan.timeline.period_start(int(period)), origins) for period, origins in periods]  # type: ignore[call-overload]
        return [(start, origins) for start, origins in starts if start > self.model.state.next_time]

    def _known(self, until: Time) -> Panel:
        return self.plan.panel.before(until, since=self.plan.timeline.start)


def _run(job: Callable[..., None], *arguments: Any) -> Outcome:
    with quiet_lightning(), wording.muted():
        job(outcome := Outcome(), *arguments)
    return outcome
