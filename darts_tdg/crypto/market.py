"""`Market`: the series, covariates and forecaster for 15-minute returns."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.crypto.bars import MIN_RETURNS, Bars, by_asset, on_grid
from darts_tdg.crypto.features import stationary_features
from darts_tdg.crypto.targets import MINUTES, given_target, market_residuals, plain_return
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.models import TransformerEncoderModel

TARGETS = ("return", "residual", "given")
STEPS = 15
MAX_SILENCE = pd.Timedelta(days=1)
_COLUMNS = ("high", "low", "close", "volume")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Market:
    """For each asset, its 15-minute returns and their covariates, minute by minute.

    Every value is stamped with the bar at whose close it is known. Cutting the series at any time therefore leaves
    nothing from after that time, and the returns that lie wholly in the future are those from 16 steps ahead on.
    """

    series: list[TimeSeries]
    past_covariates: list[TimeSeries]

    @classmethod
    def from_bars(cls, bars: Bars, target: str = "return", weights: Mapping[Hashable, float] | None = None) -> Self:
        """
        Parameters
        ----------
        bars
            A table for each asset, or one table with a column such as `Asset_ID`. They need the time, high, low,
            close and volume of one-minute bars, in any order and letter case.
        target
            "return" is the log return, "residual" is G-Research's market residual of it, and "given" takes
            G-Research's own `Target` column.
        weights
            Each asset's weight in the market, for the residual. By default they are equal.
        """
        if target not in TARGETS:
            raise ValueError(f"Unknown `target` {target!r}. Expected one of {list(TARGETS)}.")
        if weights is not None and target != "residual":
            raise ValueError(f"`weights` are for `target='residual'`, received `target={target!r}`.")
        columns = (*_COLUMNS, "target") if target == "given" else _COLUMNS
        grids = {asset: on_grid(asset, table, columns) for asset, table in by_asset(bars)}
        end = max((grid.index[-1] for grid in grids.values() if len(grid)), default=None)
        returns, features = {}, {}
        for asset in _with_enough({asset: grid["close"].count() for asset, grid in grids.items()}):
            grid = grids.pop(asset)
            if end - grid.index[-1] <= MAX_SILENCE:  # quiet, but not delisted: its forecasts start with the others'
                grid = grid.reindex(pd.date_range(grid.index[0], end, freq="min", name="time"))
            close, features[asset] = grid["close"], stationary_features(grid)
            returns[asset] = given_target(grid["target"], close) if target == "given" else plain_return(close)
        if target == "residual":
            returns = market_residuals(returns, _checked_weights(list(returns), weights))
        assets = _with_enough({asset: own.count() for asset, own in returns.items()})
        series = [TimeSeries.from_series(returns[a].rename("return"), metadata={"asset": a}) for a in assets]
        return cls(series, [TimeSeries.from_dataframe(features.pop(asset), copy=False) for asset in assets])

    @property
    def assets(self) -> list[Hashable]:
        return [series.metadata["asset"] for series in self.series]

    @property
    def inputs(self) -> dict[str, Any]:
        """The keywords for `fit`, `update`, `predict`, `compare` and `forecast_table`."""
        return {"series": self.series, "past_covariates": self.past_covariates}

    def before(self, time: Any) -> Self:
        """What was known before `time`, which is in UTC unless it has a zone."""
        if isinstance(time, Real) or pd.isna(cut := pd.to_datetime(time, utc=True)):
            raise TypeError(f"`time` must be a date or a timestamp, received {time!r}.")
        series, covariates = (dict(zip(self.assets, part, strict=True)) for part in (self.series, self.past_covariates))
        lengths = {asset: int(own.time_index.searchsorted(cut.tz_localize(None))) for asset, own in series.items()}
        kept = _with_enough({a: np.isfinite(series[a].values(copy=False)[:n]).sum() for a, n in lengths.items()})
        return type(self)([series[a][: lengths[a]] for a in kept], [covariates[a][: lengths[a]] for a in kept])

    @staticmethod
    def forecaster(base: type = TransformerEncoderModel, **parameters: Any) -> TemporalPromptForecaster:
        """A forecaster for the next 15 returns that start after the last known bar, from a look-back of 15 minutes.

        Without its `output_chunk_shift`, the first forecasts would overlap known returns, and look skilful on
        pure noise. Other `parameters` go to `TemporalPromptForecaster`.
        """
        if not isinstance(base, type):
            raise TypeError(f"`base` must be a class, with its arguments beside it, received a {type(base).__name__}.")
        if (shift := parameters.pop("output_chunk_shift", MINUTES)) < MINUTES:
            raise ValueError(f"With `output_chunk_shift={shift}`, part of each return is known. It needs {MINUTES}.")
        defaults: dict[str, Any] = {
            "input_chunk_length": STEPS,
            "output_chunk_length": STEPS,
            "use_reversible_instance_norm": False,
            "batch_size": 256,
        }
        settings: dict[str, Any] = defaults | parameters
        return TemporalPromptForecaster(base, output_chunk_shift=shift, **settings)


def _with_enough(counts: dict[Hashable, int]) -> list[Hashable]:
    """One asset that is new, or hardly traded, must not stop the others."""
    kept = [asset for asset, count in counts.items() if count >= MIN_RETURNS]
    if not kept:
        raise ValueError(f"No asset has {MIN_RETURNS} returns, each of which needs two trades {MINUTES} minutes apart.")
    if left_out := [asset for asset in counts if asset not in kept]:
        logger.warning(f"Left out for having fewer than {MIN_RETURNS} returns: {left_out}.")
    return kept


def _checked_weights(assets: list[Hashable], weights: Mapping[Hashable, float] | None) -> dict[Hashable, float]:
    weights = dict.fromkeys(assets, 1.0) if weights is None else dict(weights)
    for asset in assets:
        if not (isinstance(weight := weights.get(asset), Real) and 0 <= float(weight) < np.inf):
            raise ValueError(f"`weights` needs a finite number of at least 0 for {asset!r}, received {weights}.")
    if sum(weights[asset] > 0 for asset in assets) < 2:
        raise ValueError("A market residual needs at least two assets with a positive weight.")
    return weights
