"""What a prompted model is compared with: its base trained in other ways, and stock Darts models."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import LinearRegressionModel
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.models.forecasting.foundation_model import FoundationModel

from darts_tdg.evaluation import quantiles
from darts_tdg.evaluation.baselines import label_weights
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.bases.training import FitOptions, train_base
from darts_tdg.forecasting.defaults import window_lengths
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.panel.panel import ROLES, Panel, forward_fill
from darts_tdg.forecasting.state import ModelState
from darts_tdg.forecasting.updating import recorded, take_in
from darts_tdg.prompting.training import seeded

FINE_TUNING_EPOCHS = 3
FINE_TUNING_RATE = 0.1  # of the base's learning rate
MAX_LINEAR_LAGS = 672
MAX_LINEAR_VALUES = 30_000_000  # rows x lags, which Darts holds in memory


def base_from_scratch(model: TemporalPromptForecaster, panel: Panel) -> TemporalPromptForecaster:
    """The same architecture, settings and training budget as `model`, fitted on `panel` without prompts.

    If `model` had a validation series, as many steps at the end of `panel` take its place.
    """
    state, inputs = model.state, panel.only(model.state.base_roles).arguments()
    arguments = dict(state.fit_arguments)
    if held := arguments.pop("val_length"):
        arguments |= {f"val_{role}": group for role, group in inputs.items()}
        arguments["val_series"] = [series[-held - model.input_chunk_length :] for series in inputs["series"]]
        inputs["series"] = [series[: max(len(series) - held, 1)] for series in inputs["series"]]
    rival = type(model)(replace(state.spec, trained=None), period=state.timeline.period, method="none")
    return rival.fit(**inputs, **arguments, verbose=False)


def fine_tuned(model: TemporalPromptForecaster, state: ModelState, panel: Panel) -> ModelState:
    """`state`, with all weights of its base trained further on the new windows of `panel`, by `model`'s settings."""
    state, windows, rows = take_in(
        *recorded(replace(state, base=copy.deepcopy(state.base)), panel.only(state.schema.columns))
    )
    if windows is None or (network := state.base.network) is None or len(rows) == 0:
        return state
    samples = WindowSource.of(windows.only(state.base_roles), state.scaling, network.dtype).samples(rows)
    settings, options = network.base.optimizer_kwargs, FitOptions(FINE_TUNING_EPOCHS, model.batch_size)
    network.base.optimizer_kwargs = settings | {"lr": FINE_TUNING_RATE * settings.get("lr", 1e-3)}
    network.base.lr_scheduler_cls = None
    with seeded(0):
        train_base(network.requires_grad_(True), samples, None, options, model.runner())
    network.requires_grad_(False).base.optimizer_kwargs = settings
    return state


def is_foundation(model: Any) -> bool:
    """Whether this class or model is a foundation model, or has one as its base."""
    if isinstance(model, TemporalPromptForecaster):
        return model.config.spec.pretrained
    return issubclass(model if isinstance(model, type) else type(model), FoundationModel)


def zero_shot(model_class: type, model: TemporalPromptForecaster, plan: BacktestPlan) -> TemporalPromptForecaster:
    """An unfitted foundation model without prompts, on `model`'s device, that forecasts the steps of `plan` at once."""
    hardware = {name: model.trainer_params[name] for name in ("accelerator", "devices") if name in model.trainer_params}
    settings: dict[str, Any] = {"output_chunk_length": plan.shift + plan.horizon, "pl_trainer_kwargs": hardware}
    rival = partial(TemporalPromptForecaster, model_class, plan.timeline.period, method="none", **settings)
    _, longest = rival().config.spec_for(plan.panel).params["input_chunk_length"]
    return rival(input_chunk_length=(min(model.min_input_chunk_length, longest), longest))  # so it misses no origin


def linear(lengths: list[int], freq: Any, steps: int) -> tuple[LinearRegressionModel, dict[str, Any]]:
    """An unfitted regression for training series of these `lengths`, and the arguments for its `fit`.

    It reads the target alone, over twice the look-back that suits the frequency: 336 lags for hourly data.
    """
    lags = 2 * window_lengths(freq, min(lengths) // 2, MAX_LINEAR_LAGS // 2, {})["input_chunk_length"]
    model = LinearRegressionModel(lags=lags, output_chunk_length=steps, use_static_covariates=False)
    trained = sum(length >= model.min_train_series_length for length in lengths) or 1
    return model, {"max_samples_per_ts": max(MAX_LINEAR_VALUES // (lags * trained), 100)}


def fit_stock(model: Any, training: Panel, **arguments: Any) -> Any:
    """Fit a global Darts model on the series of `training` that are long enough for it, and on real labels only."""
    need = model.min_train_series_length
    if not len(raw := training.take([at for at, series in enumerate(training.series) if len(series) >= need])):
        raise ValueError(f"No series has the {need} steps of training data that {type(model).__name__} needs.")
    groups = dict(inputs_for(model, filled(raw)).roles())
    weights = list(map(_with_whole_windows, raw.series, label_weights(raw), [need] * len(raw)))
    if model.supports_sample_weight and any((one.values(copy=False) != 1).any() for one in weights):
        groups["sample_weight"] = weights
    arguments |= {role: group[0] if len(raw) == 1 else group for role, group in groups.items()}
    model.fit(**arguments, verbose=False)
    return model


def stock_forecasts(model: Any, plan: BacktestPlan, levels: Sequence[float]) -> np.ndarray:
    """A stock Darts model's forecasts at the origins of `plan`, with NaN where it gives none.

    The last axis holds the quantiles at `levels`, or the one point forecast of a model without a likelihood. Like our
    own forecasts, they are not negative while a series has never been.
    """
    forecasts = np.full((*plan.actuals.shape, 1 if model.likelihood is None else len(levels)), np.nan)
    panel = inputs_for(model, filled(plan.screened or plan.panel))
    for number, origins, positions in plan.by_series():
        inputs = {role: group[number] for role, group in panel.roles()}
        # Darts takes one stride, which a change of the clock interrupts.
        for run in np.split(np.arange(len(origins)), np.flatnonzero(np.diff(positions) != plan.stride) + 1):
            if _can_forecast(model, inputs, positions[run]):
                found, values = _historical_forecasts(model, inputs, positions[run], plan, levels)
                forecasts[origins[run[found]]] = values
    return _floored(forecasts, panel, plan)


def linear_forecasts(model: LinearRegressionModel, plan: BacktestPlan) -> np.ndarray:
    """The `stock_forecasts` of a fitted `linear` model, without a Darts series for each."""
    forecasts, panel = np.full((*plan.actuals.shape, 1), np.nan), filled((plan.screened or plan.panel).only(()))
    lags, values = np.array(model.lags["target"]), np.concatenate([one.values(copy=False) for one in panel.series])
    ready = np.flatnonzero(plan.origins["position"] >= len(lags))
    size = max(MAX_LINEAR_VALUES // (10 * len(lags) * values.shape[1]), 1)
    for own in (ready[start : start + size] for start in range(0, len(ready), size)):
        found = model.model.predict(values[plan.steps[own, :1] - plan.shift + lags].reshape(len(own), -1))
        forecasts[own] = found.reshape(len(own), -1, values.shape[1], 1)[:, plan.shift :]
    return _floored(forecasts, panel, plan)


def _floored(forecasts: np.ndarray, panel: Panel, plan: BacktestPlan) -> np.ndarray:
    lowest = np.concatenate([np.fmin.accumulate(series.values(copy=False)) for series in panel.series])
    return forecasts.clip(np.where(lowest[plan.steps[:, :1] - plan.shift - 1, :, None] >= 0, 0, -np.inf))


def _can_forecast(model: Any, inputs: dict[str, TimeSeries], positions: np.ndarray) -> bool:
    """Whether any of these origins has the model's look-back and future covariates."""
    series, future = inputs["series"], inputs.get("future_covariates")
    if fits_once(model) and positions[-1] < -(model.extreme_lags[0] or 0):
        return False
    if future is None or not model.uses_future_covariates:
        return True
    return series.time_index[positions[0]] + max(model.extreme_lags[5] or 0, 0) * series.freq <= future.end_time()


def _historical_forecasts(
    model: Any, inputs: dict[str, TimeSeries], positions: np.ndarray, plan: BacktestPlan, levels: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Which of these evenly spaced origins Darts forecasts from, and those forecasts."""
    series, steps, likelihood = inputs["series"], plan.shift + plan.horizon, model.likelihood
    horizon = steps - model.output_chunk_shift
    exact = likelihood is not None and quantiles.are_exact(likelihood, levels) and horizon <= model.output_chunk_length
    found = model.historical_forecasts(
        **inputs | {"series": series[: int(positions[-1]) + steps]},
        start=int(positions[0]),
        start_format="position",
        forecast_horizon=horizon,
        stride=plan.stride,
        num_samples=1 if exact or likelihood is None else quantiles.SAMPLES,
        predict_likelihood_parameters=exact,
        retrain=not fits_once(model),
        last_points_only=False,
        verbose=False,
        show_warnings=False,
        random_state=0,
    )
    ends = series.time_index.get_indexer([forecast.end_time() for forecast in found])
    rows = pd.Index(positions + steps - 1).get_indexer(ends)
    values = np.array([forecast.all_values(copy=False)[-plan.horizon :] for forecast in found])[rows >= 0]
    if exact:
        values = quantiles.from_parameters(likelihood, values[..., 0], levels)
    elif likelihood is not None:
        values = quantiles.from_samples(values, levels)
    return rows[rows >= 0], values


def fits_once(model: Any) -> bool:
    """Whether it forecasts from any origin without being refitted, as global models do."""
    return model._supports_non_retrainable_historical_forecasts and isinstance(model, GlobalForecastingModel)


def inputs_for(model: Any, panel: Panel) -> Panel:
    """`panel` without the covariates that `model` does not take."""
    return panel.only([role for role in ROLES[1:] if getattr(model, f"supports_{role}")])


def filled(panel: Panel) -> Panel:
    """The same data for stock Darts models, which take neither NaN nor mixed number types.

    Zeros stand in only before the first observation, where looking forward would be the alternative.
    """
    dtype = np.result_type(*{series.dtype for series in panel.series})

    def fill(series: TimeSeries) -> TimeSeries:
        if series.dtype == dtype and not np.isnan(series.values(copy=False)).any():
            return series
        return series.with_values(np.nan_to_num(forward_fill(series.values(copy=False)))).astype(dtype)

    groups: dict[str, Any] = {role: list(map(fill, group)) for role, group in panel.roles()}
    return replace(panel, **groups)


def _with_whole_windows(series: TimeSeries, weights: np.ndarray, window: int) -> TimeSeries:
    """`weights` as a series, without the labels whose window reaches before the first real value."""
    for column, first in enumerate(np.isnan(series.values(copy=False)).argmin(axis=0)):
        weights[: first and first + window, column] = 0
    return series.with_values(weights.astype(series.dtype))
