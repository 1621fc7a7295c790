"""Returns, each stamped with the last bar that it rests on, and so with the time at which it becomes known."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

MINUTES = 15
BETA_MINUTES = 3750
MIN_BETA_MINUTES = 100


def plain_return(close: pd.Series) -> pd.Series:
    """NaN unless there was a trade at both ends: a stale price would bring in moves from before the span."""
    return np.log(close).diff(MINUTES).astype(np.float32)


def given_target(target: pd.Series, close: pd.Series) -> pd.Series:
    """G-Research stamps the return from t + 1 to t + 16 with t."""
    return target.shift(MINUTES + 1).astype(np.float32).where(plain_return(close).notna())


def market_residuals(
    returns: Mapping[Hashable, pd.Series], weights: Mapping[Hashable, float]
) -> dict[Hashable, pd.Series]:
    """R - beta M, where M is the weighted mean of the returns that exist, in minutes that have at least two."""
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
