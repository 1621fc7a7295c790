"""`compare`: does a prompted model pay on this data?"""

import datetime
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from darts.models.forecasting.forecasting_model import ForecastingModel

from darts_tdg import wording
from darts_tdg.checks import check_positive
from darts_tdg.evaluation import quantiles, rivals, rows
from darts_tdg.evaluation.metrics import MetricInput, read_metrics
from darts_tdg.evaluation.plan import BacktestPlan, default_start, first_origin, read_time
from darts_tdg.evaluation.result import Comparison
from darts_tdg.evaluation.runner import ESSENTIAL, FROM_SCRATCH, OPTIONAL, ComparisonRunner
from darts_tdg.evaluation.schedule import Schedule
from darts_tdg.forecasting.bases.other_libraries import check_installed
from darts_tdg.forecasting.bases.torch_spec import TorchSpec
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.notes import note_glitches
from darts_tdg.forecasting.panel.pieces import SeriesInput
from darts_tdg.forecasting.updating import check_identified
from darts_tdg.periods import Time

COSTLY_THINNING = 5
Rivals: TypeAlias = Sequence[ForecastingModel | type] | Mapping[str, ForecastingModel | type]


def compare(
    model: TemporalPromptForecaster,
    series: SeriesInput,
    start: Any = None,
    forecast_horizon: int | None = None,
    past_covariates: SeriesInput | None = None,
    future_covariates: SeriesInput | None = None,
    stride: int | None = 1,
    metric: MetricInput = "mse",
    models: Rivals = (),
    skip: Collection[str] = (),
    verbose: bool = True,
    n_jobs: int | None = None,
    test_periods: int | None = None,
    at: str | datetime.time | None = None,
    pooled: bool = False,
    sample_weight: SeriesInput | str | None = None,
) -> Comparison:
    """Walk forward through `series` and score `model` beside its alternatives, all on the same origins.

    Parameters
    ----------
    model
        It never changes. If it is unfitted, a copy is fitted on the data before `start`.
    series, past_covariates, future_covariates
        The whole history, training data included, in any form that `fit` takes.
    start
        The first origin: a time, an integer index value, or a fraction of the first series. It must lie after
        the data that a fitted model has seen, and by default follows that directly. For an unfitted model, the
        test is by default the last six periods, or the last quarter of the data if that is less. Where a verdict needs
        more, it takes up to half of the data, as long as the rest still suits the horizon and look-back. A last period
        that is less than half there is scored, but not counted among them.
    forecast_horizon
        The steps that are scored from each origin. By default, the model's `output_chunk_length`.
    stride
        The steps from one origin to the next, or with `at` the days. None thins the origins to about 5,000, or 50 for
        each series; with a foundation model, to a fifth of that.
    metric
        One metric, a list of them, or a mapping from column names to them. The first decides the verdict.

        - "mse", "rmse", "mae", "mape" and "smape" are as in Darts. MAPE leaves out actual values of zero.
        - "wape" is Darts' `wmape`: the absolute errors as a percentage of the absolute actual values.
        - "bias" is forecasts less actual values, as the same percentage.
        - "mase" and "rmsse" have `m=1`, and are scaled by the data before the test, or by all data for a series that
          never changed there.
        - "correlation" is Pearson's, of forecasts and actual values, and 0 for a constant forecast.
        - "pinball" is the mean loss over the model's quantiles, which is half of Darts' `mql`.
        - "interval_coverage" is the share of actual values between the outermost quantiles. It is best at their
          distance, such as 0.8.
        - Any other of Darts' metrics, by name or as a function such as `partial(mase, m=7)`, or your own function of
          the actual series and the forecast. These are slower. A function gets each series' forecasts laid end to end
          on an integer index, and is first tried on made-up values to see which way is better. Those that need samples,
          such as `mcrps`, are refused.

        A model with quantiles is scored by exactly those, with the median as its point forecast. Other likelihoods,
        and forecasts beyond `output_chunk_length`, give the quantiles of 100 samples, by default 0.1, 0.5 and 0.9.
        Where only the median is needed, a Gaussian, Laplace or Cauchy likelihood gives its location. A row without
        quantiles has NaN for the metrics that need them.
    models
        Other Darts models. An untrained copy of each is fitted on the data that `model` had or, if it is a
        local model, at every origin. The class of a foundation model, such as `Chronos2Model`, gives its zero-shot
        forecasts, with the context and the speed that it has as a `base`.

        Stock Darts models get the same floor at zero as `model`, and gaps filled from the past. Values that look like
        glitches when they arrive are gaps to them. One that would read the future of past covariates is refused.
    skip
        Rows to leave out: any but "updated", "left_alone" and "without_prompts".
        "retrained" costs a fit for every period. "base" costs one, as long as "retrained"
        or "fine_tuned" does not need it anyway.
    verbose
        Whether to state the number of fits and show progress.
    n_jobs
        How many rows, or months of retraining, joblib runs at once. `joblib.parallel_config` chooses where, such as
        `backend="dask"`. Workers need this package, and do not know a backbone that only your script has registered.
    test_periods
        For an unfitted model, in place of `start`: how many of the last periods are the test.
    at
        A local time of day, such as "10:00", at which all origins lie. A forecast knows the steps before the one with
        that stamp. When the clocks change, the first of two equal times counts, or the step after a skipped one.
    pooled
        Whether to score the errors of all series together, so that large ones weigh most. By default each counts alike:
        the score is the mean of the series' scores, and of their components'. Errors in the target's units are first
        brought to a common size. Each series' error is divided by its mean for "updated" and "without_prompts", and the
        result is multiplied by the mean of those divisors. Series that stay constant in the test are left out of that.
    sample_weight
        For the whole history, as in `fit`. Every fit and update that takes weights gets them. Scores do not.
        A fitted model does not remember its weights, so pass them again.

    Returns
    -------
    Comparison
        The verdict, the tables, the forecasts and the plots.

    Notes
    -----
    **The rows in detail.**

    - "generic_only" has no seasonal, recent or calendar prompt and no codes, and is never updated. For
      `method="paper"`, it has the mean temporal prompt with the generic one.
    - "last_prompt" has the recent head and the last period's code, but no seasonal or calendar prompt, and is updated.
    - "base" and "retrained" repeat the model's own architecture, budget and `fit` arguments, from the same first day.
    - "fine_tuned" trains "base" for three more epochs on each new period, at a tenth of its learning rate. It needs a
      network. With a foundation model, it, "base" and "retrained" are left out.
    - "seasonal_naive" looks back a day for data finer than daily, a week for daily data, and otherwise a year.
    - "linear" is `LinearRegressionModel` on the target, with twice the default look-back. On long data it trains on
      the latest 30 million / lags rows.
    - "trees" is scikit-learn's boosted trees on recent values, the calendar, the values a year earlier, the covariates
      and the model's `holidays`: one model for all series, trained once on up to 100,000 rows. It is left out if
      `series` holds none of the training data.
    - "constant" is each series' training mean. It is zero if the values take both signs and the mean is within a
      quarter of a standard deviation of zero, as with returns.

    **What is scored.** Missing values and glitches never are. An origin at which any row gives no forecast is dropped
    for all, with a note. If a row forecasts nothing of a series, as "linear" does for a new one, that series is missing
    from the overall scores; `by_series` still has it for the other rows.
    """
    if not isinstance(model, TemporalPromptForecaster):
        raise TypeError(f"`model` must be a TemporalPromptForecaster, received {type(model).__name__}.")
    check_positive(forecast_horizon=forecast_horizon, test_periods=test_periods, optional=True)
    if test_periods and (start is not None or model.model_created):
        raise ValueError("`test_periods` takes the place of `start`, and is for an unfitted model.")
    names, others = [*ESSENTIAL, *rows.kept(OPTIONAL, skip)], _named(models)
    if model.config.spec.pretrained:  # nobody trains a foundation model every month
        names = [name for name in names if name not in FROM_SCRATCH]
    if not isinstance(model.config.spec, TorchSpec):
        names = [name for name in names if name != "fine_tuned"]
    thinning = COSTLY_THINNING if any(map(rivals.is_foundation, (model, *others.values()))) else 1
    panel = model.panel(series, past_covariates, future_covariates, sample_weight)
    schedule, components = Schedule.of(panel, stride, at, thinning), panel.series[0].components
    metrics = read_metrics(metric, components, quantiles.levels_for(model.likelihood, needed=True))
    if metrics[0].needs_quantiles and model.likelihood is None:
        raise ValueError(
            f"The first {wording.option('metric')} decides the verdict, and {metrics[0].name!r} needs quantiles, which "
            "the model does not give. Put another first, or use a model with quantiles."
        )
    levels = quantiles.levels_for(model.likelihood, needed=any(one.needs_quantiles for one in metrics))
    if not model.model_created:
        if (start := read_time("start", start, panel)) is None:
            start = default_start(model.config, panel, test_periods, forecast_horizon, schedule)
        _say(verbose, "Fitting the model on the data before the start.")
        model = model.untrained_model().fit(**panel.before(start, required=True).arguments(), verbose=verbose)

    state = model.state
    start = first_origin(state, panel, start)
    state.schema.check(panel)
    check_identified(state, panel)
    _check_pretraining("The model", model, start)
    if panel.start > state.timeline.start and set(FROM_SCRATCH) & set(names):
        raise ValueError(
            f"`series` starts at {panel.start}, but the model was trained on data from {state.timeline.start}, "
            "which its rivals need too. Pass the whole history, or skip 'base', 'fine_tuned' and 'retrained'."
        )
    if panel.start >= state.next_time:  # which leaves nothing to train on
        names = [name for name in names if name != "trees"]
    horizon = forecast_horizon or model.output_chunk_length
    plan = BacktestPlan.of(state, panel, start, None, horizon, schedule)
    if state.screen is not None:
        plan = replace(plan, clean=state.screen.cleaned(panel)[1], screened=state.screen.on_arrival(panel))
        note_glitches(panel, plan.clean or panel, state.timeline, dict.fromkeys(panel.names, state.report.cutoff))
    others = {
        name: rivals.zero_shot(one, model, plan) if isinstance(one, type) else one for name, one in others.items()
    }
    for name, other in others.items():
        _check_rival(name, other, plan)
        _check_pretraining(name, other, start)
    runner = ComparisonRunner(model, plan, names, others, levels, verbose)
    fits = runner.planned_fits()
    listed = ", ".join(f"{name} {count}" for name, count in fits.items())
    _say(verbose, f"Comparing on {len(plan.origins):,} origins takes {sum(fits.values())} fits: {listed}.")
    return Comparison.of(*runner.run(n_jobs), metrics, pooled)


def _say(verbose: bool, text: str) -> None:
    if verbose:
        print(text, file=sys.stderr)


def _named(models: Rivals) -> dict[str, Any]:
    check_installed(models)
    named = rows.named([models] if isinstance(models, ForecastingModel | type) else models, (*ESSENTIAL, *OPTIONAL))
    for other in named.values():
        check_installed(other)
        if not (isinstance(other, ForecastingModel) or rivals.is_foundation(other)):
            raise TypeError(
                f"`models` must hold Darts model instances, or classes of foundation models, received {other!r}."
            )
    return named


def _check_pretraining(name: str, model: Any, start: Time) -> None:
    if not isinstance(model, TemporalPromptForecaster) or model.config.spec.trained is None:
        return
    if (cutoff := model.config.spec.trained["cutoff"]) is None:
        wording.note(
            f"{name} has a base that came trained, and Darts has kept no record of its data. The comparison is only "
            f"valid if that data ended before {start}."
        )
    elif cutoff >= start:
        raise ValueError(
            f"{name} has a base trained on data up to {cutoff}, so origins from {start} would be in-sample."
        )


def _check_rival(name: str, other: Any, plan: BacktestPlan) -> None:
    if other.output_chunk_shift > plan.shift:
        raise ValueError(f"{name} has an `output_chunk_shift`, so it cannot forecast the steps that are scored.")
    steps = plan.shift + plan.horizon - other.output_chunk_shift
    reads_past = plan.panel.past_covariates is not None and other.supports_past_covariates
    if reads_past and not isinstance(other, TemporalPromptForecaster) and steps > (other.output_chunk_length or steps):
        raise ValueError(
            f"{name} would read future values of `past_covariates` to forecast {steps} steps. Give it an "
            f"`output_chunk_length` of at least {steps}."
        )
