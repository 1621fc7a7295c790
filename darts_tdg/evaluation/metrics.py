"""What forecasts are scored by: metrics that follow from sums over the steps, and any other function."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import darts.metrics
import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.likelihood_models.base import likelihood_component_names, quantile_names

from darts_tdg import wording

MetricInput: TypeAlias = str | Callable | Sequence[str | Callable] | Mapping[str, str | Callable]
LOWEST, HIGHEST = -math.inf, math.inf
OTHER_COLUMNS = ("ratio", "difference", "low", "high", "fits", "fit_seconds", "forecast_share")  # of `overall`
_ACRONYMS = ("mse", "rmse", "mae", "mape", "smape", "wape", "wmape", "mase", "rmsse", "msse", "rmsle", "mql")
_LABELS = {name: name.upper() for name in _ACRONYMS} | {"roc_auc": "ROC AUC", "brier": "Brier score"}


@dataclass(frozen=True)
class Values:
    """The `actual` values and one row's `forecast`, with the components last, and its `quantiles` at `levels`."""

    actual: np.ndarray
    forecast: np.ndarray
    quantiles: np.ndarray
    levels: Sequence[float]

    @cached_property
    def error(self) -> np.ndarray:
        """Above zero where the forecast is too high."""
        return self.forecast - self.actual


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How one score is read.

    Attributes
    ----------
    name
        Its column in the results.
    best
        `LOWEST`, `HIGHEST`, or the value to come close to.
    in_units
        Whether it grows with the size of a series.
    needs_quantiles
        Whether rows without them get NaN.
    """

    name: str = ""
    best: float = LOWEST
    in_units: bool = False
    needs_quantiles: bool = False

    @property
    def label(self) -> str:
        """The name in a sentence."""
        return _LABELS.get(self.name, self.name.replace("_", " "))

    def loss(self, scores: Any) -> Any:
        """The scores, turned so that lower is better."""
        return scores if self.best == LOWEST else -scores if self.best == HIGHEST else abs(scores - self.best)


@dataclass(frozen=True, kw_only=True)
class MeanMetric(Metric):
    """A metric that follows from means over the steps, which makes it quick to compute for many resamples.

    Attributes
    ----------
    terms, finish
        What is averaged, with NaN at steps that have no score, and the metric as a function of those means.
    scaled
        Whether the terms are divided by their means for the naive forecast on the data before the test.
    """

    terms: Callable[[Values], list[np.ndarray]]
    finish: Callable[..., np.ndarray] = np.positive
    scaled: bool = False


@dataclass(frozen=True, kw_only=True)
class FunctionMetric(Metric):
    """A function of the actual series and the forecast one, as Darts' metrics are."""

    function: Callable

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        """Those of the function."""
        return inspect.signature(self.function).parameters

    def score(self, values: Values, components: pd.Index, insample: np.ndarray) -> float:
        """The metric for steps that are laid end to end, and that follow the values in `insample`."""
        times, levels = pd.RangeIndex(len(insample), len(insample) + len(values.actual)), list(values.levels)
        forecast, names, arguments = values.forecast, components, {}
        if "insample" in self.parameters:
            arguments["insample"] = TimeSeries(pd.RangeIndex(len(insample)), insample, components=components)
        if self.needs_quantiles:
            forecast = values.quantiles.reshape(len(times), -1)
            names = likelihood_component_names(components, quantile_names(levels))
            name, default = (
                ("q_interval", (levels[0], levels[-1])) if "q_interval" in self.parameters else ("q", levels)
            )
            arguments[name] = getattr(self.function, "keywords", {}).get(name, default)
        actual = TimeSeries(times, values.actual, components=components)
        return float(np.nanmean(self.function(actual, TimeSeries(times, forecast, components=names), **arguments)))


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole == 0, np.nan, whole)


def _symmetric_percent(values: Values) -> list[np.ndarray]:
    return [np.where(values.error == 0, 0, _percent(2 * abs(values.error), abs(values.actual) + abs(values.forecast)))]


def _pinball(values: Values) -> list[np.ndarray]:
    under, levels = values.actual[..., None] - values.quantiles, np.array(values.levels)
    return [np.maximum(levels * under, (levels - 1) * under).mean(axis=-1)]


def _inside(values: Values) -> list[np.ndarray]:
    low, high = values.quantiles[..., 0], values.quantiles[..., -1]
    return [np.where(np.isnan(low + high), np.nan, (low <= values.actual) & (values.actual <= high))]


def _moments(values: Values) -> list[np.ndarray]:
    x, y = values.actual, values.forecast
    return [x, y, x * x, y * y, x * y]


def _correlation(x: np.ndarray, y: np.ndarray, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """A constant forecast has none, and constant actual values leave it undefined."""
    flat_actual, flat_forecast = xx - x * x <= 1e-12 * xx, yy - y * y <= 1e-12 * yy
    return np.select([flat_actual, flat_forecast], [np.nan, 0], (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)))


_MSE = MeanMetric(terms=lambda values: [values.error**2], in_units=True)
_MAE = MeanMetric(terms=lambda values: [abs(values.error)], in_units=True)
_WAPE = MeanMetric(terms=lambda values: [abs(values.error), abs(values.actual)], finish=_percent)
_BY_NAME: dict[str, Metric] = {
    "mse": _MSE,
    "rmse": replace(_MSE, finish=np.sqrt),
    "mae": _MAE,
    "mape": MeanMetric(terms=lambda values: [_percent(abs(values.error), abs(values.actual))]),
    "smape": MeanMetric(terms=_symmetric_percent),
    "wape": _WAPE,
    "wmape": _WAPE,
    "mase": replace(_MAE, scaled=True, in_units=False),
    "rmsse": replace(_MSE, finish=np.sqrt, scaled=True, in_units=False),
    "bias": MeanMetric(terms=lambda values: [values.error, abs(values.actual)], finish=_percent, best=0),
    "correlation": MeanMetric(terms=_moments, finish=_correlation, best=HIGHEST),
    "pinball": MeanMetric(terms=_pinball, in_units=True, needs_quantiles=True),
    "interval_coverage": MeanMetric(terms=_inside, needs_quantiles=True),
}


def read_metrics(given: MetricInput, components: pd.Index, levels: Sequence[float]) -> list[Metric]:
    """The argument `metric`, checked, for targets with these `components` and forecasts of the quantiles `levels`."""
    return [replace(_read(one, components, levels), name=name) for name, one in named(given, OTHER_COLUMNS).items()]


def named(given: MetricInput, taken: Sequence[str]) -> dict[str, Any]:
    """Each metric in the argument `metric` by its name, which must not be `taken` by another column."""
    listed = given if isinstance(given, Sequence | Mapping) and not isinstance(given, str) else [given]
    pairs = listed.items() if isinstance(listed, Mapping) else [(_name_of(one), one) for one in listed]
    metrics: dict[str, Any] = {}
    for name, one in pairs:
        if name in (*taken, *metrics):
            raise ValueError(
                f"Two columns would be called {name!r}. Give each {wording.option('metric')} its own name."
            )
        metrics[str(name)] = one
    if not metrics:
        raise ValueError(f"{wording.option('metric')} is empty. Expected at least one.")
    return metrics


def best_score(perfect: float, high: float, low: float) -> float:
    """A metric's `best`, from its scores for a perfect forecast, one that is too high and one that is too low."""
    least, most = sorted([high, low])
    return perfect if least < perfect < most else HIGHEST if least < perfect else LOWEST


def _name_of(metric: Any) -> str:
    function = getattr(metric, "func", getattr(metric, "_score_func", metric))  # inside a `partial` or a scorer
    return metric.lower() if isinstance(metric, str) else getattr(function, "__name__", type(function).__name__)


def _read(given: Any, components: pd.Index, levels: Sequence[float]) -> Metric:
    name = _name_of(given)
    function = getattr(darts.metrics, name, None) if isinstance(given, str) else given
    if name in _BY_NAME and (isinstance(given, str) or given is getattr(darts.metrics, name, None)):
        nominal = name == "interval_coverage"
        return replace(_BY_NAME[name], best=levels[-1] - levels[0]) if nominal else _BY_NAME[name]
    if not callable(function):
        raise ValueError(
            f"Unknown {wording.option('metric')} {given!r}. Expected one of {wording.names(_BY_NAME, len(_BY_NAME))}, "
            "another of `darts.metrics`, or in Python a function."
        )
    try:
        metric = _described(function, components, levels)
    except (TypeError, ValueError, AttributeError) as error:
        raise ValueError(
            f"The {wording.option('metric')} {name!r} must give a number for two Darts series, the actual values and "
            f"a forecast without samples. For quantiles there is 'pinball'. It failed with: {error}"
        ) from error
    if getattr(function, "func", function) in (darts.metrics.ic, darts.metrics.mic):
        interval = getattr(function, "keywords", {}).get("q_interval", (levels[0], levels[-1]))
        return replace(metric, best=float(np.diff(interval).mean()), in_units=False)
    return metric


def _described(function: Callable, components: pd.Index, levels: Sequence[float]) -> FunctionMetric:
    """Try a function on a perfect forecast, a high one, a low one and other units, to see how its scores are read."""
    metric = FunctionMetric(function=function)
    asks_for_level = "q" in metric.parameters and metric.parameters["q"].default is not None
    metric = replace(metric, needs_quantiles=asks_for_level or "q_interval" in metric.parameters)
    actual, miss = np.random.default_rng(0).uniform([[[50]], [[5]]], [[[150]], [[40]]], (2, 24, len(components)))

    def score(side: int, unit: float = 1) -> float:
        forecast = unit * (actual + side * miss)
        quantiles = forecast[..., None] + unit * abs(side) * (np.array(levels) - 0.5)
        return metric.score(Values(unit * actual, forecast, quantiles, levels), components, unit * actual)

    best = best_score(score(0), score(1), score(-1))
    return replace(metric, best=best, in_units=not math.isclose(score(1, 2), score(1), rel_tol=0.05))
