"""Making the forecasts of every row of a comparison, in jobs that can run in parallel."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from tqdm.auto import tqdm

from darts_tdg import wording
from darts_tdg.evaluation import rivals
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.evaluation.verdict import PROMPTED
from darts_tdg.forecasting.backtesting import update_times, walk_forward
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.prediction import encode, forecast
from darts_tdg.forecasting.state import ModelState
from darts_tdg.periods import Time
from darts_tdg.prompting.training import quiet_lightning, seeded

ESSENTIAL = ("left_alone", "updated", "without_prompts")
OPTIONAL = ("generic_only", "last_prompt", "base", "fine_tuned", "retrained", "seasonal_naive", "linear")
FROM_SCRATCH = ("base", "fine_tuned", "retrained")  # they start from one base, trained independently


@dataclass
class Outcome:
    """What one job has found: `forecasts` as (row, origins, values), and `fits` as (row, count, seconds)."""

    forecasts: list[tuple[str, Any, np.ndarray]] = field(default_factory=list)
    fits: list[tuple[str, int, float]] = field(default_factory=list)
    updated: Any = None  # the model after its last update, if the job made that

    @contextmanager
    def timing(self, *rows: str, fits: int = 1) -> Iterator[None]:
        """Charge the time of the block to `rows`."""
        started = time.perf_counter()
        yield
        self.fits += [(row, fits, time.perf_counter() - started) for row in rows]


@dataclass(frozen=True)
class ComparisonRunner:
    """Backtests a fitted `model` by `plan`, with the built-in rows in `names` and the user's `others`."""

    model: TemporalPromptForecaster
    plan: BacktestPlan
    names: Sequence[str]
    others: Mapping[str, Any]
    verbose: bool

    def planned_fits(self) -> dict[str, int]:
        """How many fits and updates are still to come, for each row that needs its own."""
        origins, refits = self.plan.origins, len(self._stale_periods())
        counts = {"updated": len(update_times(self.model.state, origins["time"].max())), "base": 1}
        counts |= {"fine_tuned": refits, "retrained": refits, "linear": 1}
        counts |= {name: 1 if rivals.fits_once(other) else len(origins) for name, other in self.others.items()}
        needed = {*self.names, *self.others, *["base"] * any(name in FROM_SCRATCH for name in self.names)}
        return {name: count for name, count in counts.items() if name in needed}

    def run(self, n_jobs: int | None) -> tuple[dict[str, np.ndarray], pd.DataFrame, Any]:
        """Each row's forecasts; a table of its `fits` and `fit_seconds`; and the model after its last update."""
        forecasts = {name: np.full(self.plan.actuals.shape, np.nan) for name in [*self.names, *self.others]}
        jobs: list[tuple] = [(self._follow_base,)] * any(name in FROM_SCRATCH for name in self.names)  # the longest
        jobs += [(self._retrain, *period) for period in self._stale_periods() if "retrained" in self.names]
        jobs += [(self._follow_prompts,)]
        jobs += [(self._backtest, name) for name in forecasts if name not in (*PROMPTED, *ESSENTIAL, *FROM_SCRATCH)]
        as_they_end = "generator" if get_active_backend()[0].supports_return_generator else "list"
        done = Parallel(n_jobs, return_as=as_they_end, pre_dispatch="n_jobs")(delayed(_run)(*job) for job in jobs)
        costs, updated = pd.DataFrame({"fits": 0, "fit_seconds": 0.0}, index=list(forecasts)), None
        for outcome in tqdm(done, "Comparing", len(jobs), disable=not self.verbose):
            updated = outcome.updated or updated
            for name, origins, values in outcome.forecasts:
                forecasts[name][origins] = values
            for name, fits, seconds in (fit for fit in outcome.fits if fit[0] in forecasts):
                costs.loc[name] += (fits, seconds)
        return forecasts, costs.astype({"fits": int}), updated

    def _follow_prompts(self, outcome: Outcome) -> None:
        """The model and its ablations, which share its windows. The updates are those of `retrain="update"`."""
        model = copy.deepcopy(self.model)
        state, record, stages = model.state, self._recorder(outcome, model), model.report_.seconds
        base_seconds = sum(seconds for stage, seconds in stages.items() if stage.startswith("Base model"))
        outcome.fits += [("without_prompts", 1, base_seconds), *((name, 1, sum(stages.values())) for name in PROMPTED)]
        record("left_alone", state, slice(None))
        record("without_prompts", state.ablated(None), slice(None))
        record("generic_only", state.ablated("generic"), slice(None))
        steps = walk_forward(state, self.plan.panel, pd.Index(self.plan.origins["time"]), model.runner())
        for number in range(self.planned_fits()["updated"] + 1):
            with outcome.timing("updated", "last_prompt", fits=min(number, 1)):
                state, origins = next(steps)
            record("updated", state, origins)
            record("last_prompt", state.ablated("last"), origins)
        outcome.updated = model.with_state(state)

    def _follow_base(self, outcome: Outcome) -> None:
        """The base trained independently, which stands for the other two rows until there is new data."""
        with outcome.timing(*FROM_SCRATCH):
            base = rivals.base_from_scratch(self.model, self._known(self.model.state.next_time))
        state, record, stale = base.state, self._recorder(outcome, base), self._stale_periods()
        record("base", state, slice(None))
        for name in ("fine_tuned", "retrained"):
            record(name, state, np.setdiff1d(self.plan.origins.index, [at for _, origins in stale for at in origins]))
        for start, origins in stale if "fine_tuned" in self.names else ():
            with outcome.timing("fine_tuned"):
                state = rivals.fine_tuned(base, state, self._known(start))
            record("fine_tuned", state, origins)

    def _retrain(self, outcome: Outcome, start: Time, origins: np.ndarray) -> None:
        with outcome.timing("retrained"):
            model = rivals.base_from_scratch(self.model, self._known(start))
        self._recorder(outcome, model)("retrained", model.state, origins)

    def _backtest(self, outcome: Outcome, name: str) -> None:
        """A global model is fitted once, on the data that the prompted one had. A local one is at every origin."""
        plan, training = self.plan, self._known(self.model.state.next_time)
        arguments: dict[str, Any] = {}
        if name == "seasonal_naive":
            model = rivals.seasonal_naive(training, plan.actuals.dtype)
        elif name == "linear":
            lengths = [len(series) for series in training.series if len(series) >= self.model.min_train_series_length]
            model, arguments = rivals.linear(lengths, plan.timeline.freq, plan.shift + plan.horizon)
        else:
            model = self.others[name].untrained_model()
        if isinstance(model, TemporalPromptForecaster):
            with outcome.timing(name):
                model.fit(**rivals.inputs_for(model, training).arguments(), verbose=False)
            return self._recorder(outcome, model)(name, model.state, slice(None))
        if not rivals.fits_once(model):
            outcome.fits.append((name, len(plan.origins), np.nan))
        elif name != "seasonal_naive":
            with outcome.timing(name):
                screen = self.model.state.screen
                rivals.fit_stock(model, screen.cleaned(training)[1] if screen else training, **arguments)
        outcome.forecasts.append((name, slice(None), rivals.stock_forecasts(model, plan)))

    def _recorder(self, outcome: Outcome, model: TemporalPromptForecaster) -> Callable[[str, ModelState, Any], None]:
        """A function that adds a row's forecasts at some origins, from `model`'s state or one that follows from it."""
        plan, steps = self.plan, self.plan.shift + self.plan.horizon - model.output_chunk_shift
        samples, shown = 1 if model.likelihood is None else rivals.SAMPLES, self.verbose and rivals.is_foundation(model)
        options = replace(model.forecast_options(steps, samples, verbose=shown), median=True)
        windows = model.state.windows(encode(model.state, plan.panel.only(model.state.schema.columns), steps), steps)
        rows = plan.rows(windows)

        def record(name: str, state: ModelState, origins: Any) -> None:
            if name in self.names or name in self.others:
                with seeded(0):
                    values = forecast(state, windows, rows[origins], options)
                outcome.forecasts.append((name, origins, values[:, -plan.horizon :, :, 0]))

        return record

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
