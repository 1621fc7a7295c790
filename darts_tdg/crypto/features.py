"""Covariates that do not depend on the level of prices or volumes. Each rests on its own bar and earlier ones."""

import numpy as np
import pandas as pd

HOUR, DAY = 60, 1440
MIN_VOLATILITY = 1e-5
MAX_DEVIATIONS = 10


def stationary_features(bars: pd.DataFrame) -> pd.DataFrame:
    """In a minute without trades, the price stays where it was."""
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
