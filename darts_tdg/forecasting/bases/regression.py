"""A Darts regression model as a `Base`. Its estimators get the table of lagged values straight from the windows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from darts_tdg.forecasting.bases.base import Base, ForecastOptions
from darts_tdg.forecasting.bases.rolling import rolled
from darts_tdg.forecasting.bases.stock_spec import isolated
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.prompting.sites import Prompt

ROLE_OF_LAGS = {"target": "series", "past": "past_covariates", "future": "future_covariates"}


@dataclass(frozen=True)
class RegressionBase(Base):
    """`weights` is a fitted `SKLearnModel`. As in Darts, a forecast of one sample is the median, and not a draw."""

    shape: WindowShape
    weights: Any

    @property
    def likelihood(self) -> Any:
        return self.weights.likelihood

    def forecast(self, batch: WindowBatch, prompt: Prompt, options: ForecastOptions) -> np.ndarray:
        with isolated():
            if options.steps <= self.shape.horizon:  # all samples then share one call of the estimators
                return self._chunk(batch, options, options.num_samples)[:, :, : options.steps]
            return rolled(lambda moved: self._chunk(moved, options, 1)[0], batch, self.shape, options)

    def _chunk(self, batch: WindowBatch, options: ForecastOptions, draws: int) -> np.ndarray:
        """One horizon, in the shape (draws, windows, steps, outputs)."""
        model, likelihood, windows = self.weights, self.likelihood, len(batch.past_target)
        delays = range(self.shape.horizon - model.pred_dim, -1, -1)
        tables = np.stack([lagged_table(model, batch, delay) for delay in delays], axis=1)
        table, _ = model._format_samples(tables.reshape(-1, tables.shape[2]))
        if likelihood is None:
            values = [model.model.predict(table)]
        elif options.num_samples > 1:
            output = likelihood._estimator_predict(model, table)
            values = [likelihood.sample(output) for _ in range(draws)]
        else:
            values = [likelihood.predict_likelihood_parameters(likelihood._estimator_predict(model, table))]
            if not options.parameters:  # the middle quantile, or else the mean, which comes first
                values = [values[0][..., getattr(likelihood, "_median_idx", 0) :: likelihood.num_parameters]]
        return np.array(values, np.float64).reshape(len(values), windows, self.shape.horizon, -1)


def lagged_table(model: Any, batch: WindowBatch, delay: int = 0) -> np.ndarray:
    """The features of each window in Darts' order, for an origin `delay` steps before the window's own."""
    origin, columns = batch.past_target.shape[1] - delay, []
    for kind, role in ROLE_OF_LAGS.items():
        if kind in model.lags:
            values = batch.joined(role)
            by_component = model.component_lags.get(kind, {}).values() or [model.lags[kind]] * values.shape[2]
            lags, components = np.array(sorted((lag, at) for at, own in enumerate(by_component) for lag in own)).T
            columns.append(values[:, origin + lags, components])
    if model.uses_static_covariates and batch.static_covariates is not None:
        columns.append(batch.static_covariates.mT.reshape(len(batch.static_covariates), -1))
    return np.hstack(columns)
