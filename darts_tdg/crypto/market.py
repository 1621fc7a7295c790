"""`Market`: the series, covariates and forecaster for 15-minute returns."""

import logging
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.crypto.bars import MIN_RETURNS, Bars, split_by_asset, to_minute_grid
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.models import TransformerEncoderModel
from darts_tdg.relabelling import like

TARGETS = ("return", "residual", "given")
STEPS = 15
MAX_SILENCE = pd.Timedelta(days=1)
_COLUMNS = ("high", "low", "close", "volume")
MINUTES = 15
BETA_MINUTES = 3750
MIN_BETA_MINUTES = 100
HOUR, DAY = 60, 1440
MIN_VOLATILITY = 1e-5
MAX_DEVIATIONS = 10

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Market:
    """For each asset, its 15-minute returns and their covariates, minute by minute.

    Every value is stamped with the bar at whose close it is known. Cutting the series at any time therefore leaves
    nothing from after that time, and the returns that lie wholly in the future are those from 16 steps ahead on.

    Parameters
    ----------
    series, past_covariates
        The returns and the covariates, one series for each asset. `from_bars` makes them.
    """

    series: list[TimeSeries]
    past_covariates: list[TimeSeries]

    @classmethod
    def from_bars(cls, bars: Bars, target: str = "return", weights: Mapping[Hashable, float] | None = None) -> Self:
        """Build the returns and covariates from one-minute bars.

        The covariates are the minute's price change and range in units of the day's volatility, its volume relative to
        the day's, whether it had a trade, and the logarithms of the hour's and the day's volatility.

        Parameters
        ----------
        bars
            A table for each asset, or one table with a column `Asset_ID`, `asset`, `symbol` or `ticker`. They need
            `High`, `Low`, `Close` and `Volume`, in any letter case, and the start of each bar: a DatetimeIndex, or a
            column such as `timestamp` with Unix time in seconds or finer, timestamps, or year-month-day text. Times
            are in UTC unless they have a zone.
        target
            "return" is R = log(close(s) / close(s - 15)) at minute s. "given" is G-Research's own `Target` of minute
            s - 16. "residual" is R - beta M, by their formula: M is the weighted mean of R over the assets that have
            one, and beta = mean(M R) / mean(M^2) over the last 3,750 minutes. It needs two assets, and 100 such minutes
            to start. On bars with gaps it can be far from `Target`, since public copies of their code set beta to 0 for
            3,750 minutes after each gap.
        weights
            Each asset's weight in the market, for the residual. By default they are equal.

        Notes
        -----
        - A minute has no trade if its row is absent, its volume is zero, or its close is not a positive number. The
          price stays where it was, and a return that starts or ends there is NaN.
        - An asset's series starts with its first trade. With under 120 returns it is left out with a warning, here and
          by `before`. If its bars end within a day of the others', it is forecast with them; otherwise it ends there.
        - Unsorted rows, exact repeats, and NaN or infinity in a high, low or volume are fine.
        - Two different bars for one minute, times that are missing or off the minute, coarser bars, and a span of over
          20 years are errors that name the asset.
        """
        if target not in TARGETS:
            raise ValueError(f"Unknown `target` {target!r}. Expected one of {list(TARGETS)}.")
        if weights is not None and target != "residual":
            raise ValueError(f"`weights` are for `target='residual'`, received `target={target!r}`.")
        columns = (*_COLUMNS, "target") if target == "given" else _COLUMNS
        grids = {asset: to_minute_grid(asset, table, columns) for asset, table in split_by_asset(bars)}
        end = max((grid.index[-1] for grid in grids.values() if len(grid)), default=None)
        returns, features = {}, {}
        for asset in _usable_assets({asset: grid["close"].count() for asset, grid in grids.items()}):
            grid = grids.pop(asset)
            if end - grid.index[-1] <= MAX_SILENCE:  # quiet, but not delisted: its forecasts start with the others'
                grid = grid.reindex(pd.date_range(grid.index[0], end, freq="min", name="time"))
            features[asset] = _stationary_features(grid)
            # NaN unless there was a trade at both ends: a stale price would bring in moves from before the span.
            returns[asset] = np.log(grid["close"]).diff(MINUTES).astype(np.float32)
            if target == "given":  # G-Research stamps the return from t + 1 to t + 16 with t
                returns[asset] = grid["target"].shift(MINUTES + 1).astype(np.float32).where(returns[asset].notna())
        if target == "residual":
            returns = _market_residuals(returns, weights)
        assets = _usable_assets({asset: own.count() for asset, own in returns.items()})
        series = [
            TimeSeries.from_series(returns[a].rename("return"), metadata={"asset": a}, copy=False) for a in assets
        ]
        return cls(series, [TimeSeries.from_dataframe(features.pop(asset), copy=False) for asset in assets])

    @property
    def assets(self) -> list[Hashable]:
        """The name of each asset, in the order of `series`."""
        return [series.metadata["asset"] for series in self.series]

    @property
    def inputs(self) -> dict[str, Any]:
        """The keywords for `fit`, `update`, `predict`, `compare` and `forecast_table`."""
        return {"series": self.series, "past_covariates": self.past_covariates}

    def before(self, time: Any) -> Self:
        """Return the market as it was known before a time.

        Parameters
        ----------
        time
            A date or timestamp, in UTC unless it has a zone.
        """
        if isinstance(time, Real) or pd.isna(cut := pd.to_datetime(time, utc=True)):
            raise TypeError(f"`time` must be a date or a timestamp, received {time!r}.")
        series, covariates = (dict(zip(self.assets, part, strict=True)) for part in (self.series, self.past_covariates))
        lengths = {asset: int(own.time_index.searchsorted(cut.tz_localize(None))) for asset, own in series.items()}
        kept = _usable_assets({a: np.isfinite(series[a].values(copy=False)[:n]).sum() for a, n in lengths.items()})
        return type(self)(*([_head(part[a], lengths[a]) for a in kept] for part in (series, covariates)))

    @staticmethod
    def forecaster(base: type = TransformerEncoderModel, **parameters: Any) -> TemporalPromptForecaster:
        """Make a forecaster for the next 15 returns that start after the last known bar, from 15 minutes of look-back.

        Without its `output_chunk_shift`, the first forecasts would overlap known returns, and look skilful on noise.

        Parameters
        ----------
        base
            The class of the model that takes the prompts. It gets batches of 256 and no instance normalisation.
        **parameters
            Other arguments of `TemporalPromptForecaster`, and those of `base`. `input_chunk_length=(7, 15)` gives the
            default base the paper's variable look-back. With `n_epochs`, the base trains on every `stride`th window,
            without early stopping.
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


def _head(series: TimeSeries, steps: int) -> TimeSeries:
    """The first steps, which share the memory of `series`."""
    return like(series, series.time_index[:steps], series.all_values(copy=False)[:steps])


def _usable_assets(counts: dict[Hashable, int]) -> list[Hashable]:
    """The assets with enough returns. One that is new, or hardly traded, must not stop the others."""
    kept = [asset for asset, count in counts.items() if count >= MIN_RETURNS]
    if not kept:
        raise ValueError(f"No asset has {MIN_RETURNS} returns, each of which needs two trades {MINUTES} minutes apart.")
    if left_out := [asset for asset in counts if asset not in kept]:
        logger.warning(f"Left out for having fewer than {MIN_RETURNS} returns: {left_out}.")
    return kept


def _market_residuals(
    returns: Mapping[Hashable, pd.Series], weights: Mapping[Hashable, float] | None
) -> dict[Hashable, pd.Series]:
    """R - beta M, where M is the weighted mean of the returns that exist, in minutes that have at least two."""
    weights = dict.fromkeys(returns, 1.0) if weights is None else dict(weights)
    for asset in returns:
        if not (isinstance(weight := weights.get(asset), Real) and 0 <= float(weight) < np.inf):
            raise ValueError(f"`weights` needs a finite number of at least 0 for {asset!r}, received {weights}.")
    if sum(weights[asset] > 0 for asset in returns) < 2:
        raise ValueError("A market residual needs at least two assets with a positive weight.")
    first, last = min(own.index[0] for own in returns.values()), max(own.index[-1] for own in returns.values())
    sums = pd.DataFrame(0.0, pd.date_range(first, last, freq="min"), ["weighted", "weight", "count"])
    for asset, own in returns.items():
        present = own.notna().to_numpy() * (weights[asset] > 0)
        parts = np.column_stack([weights[asset] * own.fillna(0), weights[asset] * present, present])
        sums.loc[own.index[0] : own.index[-1]] += parts
    market = (sums["weighted"] / sums["weight"]).where(sums["count"] >= 2)

    def residual(own: pd.Series) -> pd.Series:
        shared = market[own.index[0] : own.index[-1]].where(own.notna())
        covariance, variance = (v.rolling(BETA_MINUTES, MIN_BETA_MINUTES).mean() for v in (shared * own, shared**2))
        return (own - covariance / variance.where(variance > 0) * shared).astype(np.float32)

    return {asset: residual(own) for asset, own in returns.items()}


def _stationary_features(bars: pd.DataFrame) -> pd.DataFrame:
    """Covariates that do not depend on the level of prices or volumes, each from its own bar and earlier ones.

    In a minute without trades, the price stays where it was.
    """
    traded = bars["close"].notna()
    change = np.log(bars["close"]).ffill().diff().fillna(0)
    hourly, daily = (np.sqrt((change**2).ewm(span=span).mean()).clip(MIN_VOLATILITY) for span in (HOUR, DAY))
    spread = np.log((bars["high"] / bars["low"]).where((bars["low"] > 0) & (bars["high"] >= bars["low"])))
    volume = bars["volume"].clip(0).fillna(0)
    features = {
        "change": (change / daily).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS),
        "range": np.log1p(spread.fillna(0) / daily),
        "volume": np.log1p(volume / volume.ewm(span=DAY).mean()).fillna(0),
        "traded": traded,
        "hourly_volatility": np.log(hourly),
        "daily_volatility": np.log(daily),
    }
    return pd.DataFrame(features).astype(np.float32)
