"""From forecasts to errors, on the steps that every row can be scored on."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from darts import TimeSeries, metrics

from darts_tdg.evaluation.bootstrap import block_length, resampled_means
from darts_tdg.evaluation.plan import BacktestPlan
from darts_tdg.forecasting.defaults import season_length

# Each metric, as the error of one step and what is done to the mean of those.
_METRICS: dict[Callable, tuple[Callable, Callable]] = {
    metrics.mse: (metrics.se, np.positive),
    metrics.rmse: (metrics.se, np.sqrt),
    metrics.mae: (metrics.ae, np.positive),
    metrics.mape: (metrics.ape, np.positive),
    metrics.smape: (metrics.sape, np.positive),
}
INTERVAL = {"low": 0.025, "high": 0.975}


def check_metric(metric: Callable) -> None:
    """Raise unless `metric` is one that can be scored."""
    if metric not in _METRICS:
        names = [known.__name__ for known in _METRICS]
        raise ValueError(f"`metric` must be one of Darts' {names}, received {metric!r}.")


class Scores:
    """For each origin: which rows have `covered` it, the `counts` of scored values, and each row's `totals`."""

    def __init__(self, plan: BacktestPlan, forecasts: dict[str, np.ndarray], metric: Callable) -> None:
        self._plan = plan
        per_step, self._finish = _METRICS[metric]
        self.covered = pd.DataFrame({name: np.isfinite(row).all(axis=(1, 2)) for name, row in forecasts.items()})
        actuals = plan.actuals.astype(np.float64)
        real = ~np.isnan(actuals) & self.covered.all(axis=1).to_numpy()[:, None, None]
        steps = {name: _step_errors(per_step, actuals, row, real) for name, row in forecasts.items()}
        real &= np.isfinite(list(steps.values())).all(axis=0)  # a percentage of zero is undefined
        if not real.any():
            raise ValueError(
                "No origin has both a real value to score and a forecast from every row. Coverage: "
                f"{self.covered.mean().round(2).to_dict()}."
            )
        self.counts = pd.Series(real.sum(axis=(1, 2)))
        self.totals = pd.DataFrame({name: errors.sum(axis=(1, 2), where=real) for name, errors in steps.items()})

    def overall(self) -> pd.Series:
        """The metric of each row."""
        return self._finish(self.totals.sum() / self.counts.sum())

    def by(self, groups: pd.Series) -> pd.DataFrame:
        """The metric of each row within each group of origins."""
        return self._finish(self.totals.groupby(groups).sum().div(self.counts.groupby(groups).sum(), axis=0))

    def intervals(self, reference: str) -> pd.DataFrame:
        """The `INTERVAL` for each row's error less that of `reference`. NaN if there are too few origins."""
        plan = self._plan
        times = plan.origins["time"].where(self.counts > 0)
        block = block_length(times.nunique(), plan.horizon, season_length(plan.timeline.freq), plan.stride)
        totals, counts = (table.groupby(times).sum().to_numpy() for table in (self.totals, self.counts))
        if (means := resampled_means(totals, counts, block)) is None:
            return pd.DataFrame(np.nan, index=self.totals.columns, columns=list(INTERVAL))
        errors = pd.DataFrame(self._finish(means), columns=self.totals.columns)
        differences = errors.sub(errors[reference], axis=0)
        return pd.DataFrame({end: differences.quantile(level) for end, level in INTERVAL.items()})


def _step_errors(per_step: Callable, actuals: np.ndarray, forecasts: np.ndarray, real: np.ndarray) -> np.ndarray:
    errors = np.zeros(real.shape)
    if real.any():
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of percentages of zero
            errors[real] = per_step(TimeSeries.from_values(actuals[real]), TimeSeries.from_values(forecasts[real]))
    return errors
