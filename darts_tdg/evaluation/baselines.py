"""The rivals that need no model, and a panel as plain arrays, which the trees read too."""

import numpy as np
from darts import TimeSeries

from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.forecasting.defaults import season_length
from darts_tdg.forecasting.panel.panel import Panel, forward_fill

NEAR_ZERO = 0.25  # standard deviations


def constant(plan: BacktestPlan, training: Panel) -> np.ndarray:
    """Each series' mean in `training`, or for a new series before each origin.

    Where the values take both signs and their mean is `NEAR_ZERO`, as with returns, it is zero.
    """
    forecasts, panel, weights = np.empty(plan.actuals.shape), plan.screened or plan.panel, label_weights(training)
    for series, origins, positions in plan.by_series():
        at = training.positions.get(panel.names[series])
        if at is not None and weights[at].any(axis=0).all():
            forecasts[origins] = _running_level(training.series[at].values(copy=False), weights[at])[-1]
        else:
            values = panel.series[series].values(copy=False)
            forecasts[origins] = _running_level(values, ~np.isnan(values))[positions - 1, None]
    return forecasts


def seasonal_naive(plan: BacktestPlan, training: Panel) -> np.ndarray:
    """The last known value at the same place in the season or, with too little data for that, the last one."""
    season = season_length(plan.timeline.freq)
    lag = season if 2 * season <= max(map(len, training.series), default=2 * season) else 1
    values = np.concatenate([forward_fill(one.values(copy=False)) for one in (plan.screened or plan.panel).series])
    origins, known = plan.steps[:, :1] - plan.shift, plan.origins[["position"]].to_numpy()
    lags = np.where(known >= lag, lag, 1)
    found = values[origins - lags + (plan.steps - origins) % lags]
    return np.where(np.isnan(found), values[origins - 1], found)


def label_weights(panel: Panel) -> list[np.ndarray]:
    """For each series, the weight of every value as a label: the user's or else 1, and 0 where the value is missing."""
    real, given = [~np.isnan(series.values(copy=False)) for series in panel.series], panel.with_weights().sample_weight
    if not isinstance(given, list):
        return [own.astype(float) for own in real]
    return [own * np.nan_to_num(aligned(*pair)) for own, *pair in zip(real, given, panel.series, strict=True)]


def aligned(series: TimeSeries, target: TimeSeries) -> np.ndarray:
    """The values of `series` at the times of `target`, with NaN where it has none."""
    return series.to_dataframe(copy=False).reindex(target.time_index).to_numpy(np.float64)


def _running_level(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    values, total = np.nan_to_num(values).astype(np.float64), np.cumsum(weights, axis=0)
    mean, square = (np.cumsum(weights * values**power, axis=0) / np.where(total, total, np.nan) for power in (1, 2))
    signed = np.minimum.accumulate(values) < 0
    return np.where(signed & (mean**2 < NEAR_ZERO**2 * (square - mean**2)), 0, mean)
