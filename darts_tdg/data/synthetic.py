"""Generated series whose drift is known."""

import numpy as np
import pandas as pd
from darts import TimeSeries


def drifting_series(
    months: int = 24, freq: str = "h", drift: float = 1.0, start: str = "2020-01-01", random_state: int = 0
) -> TimeSeries:
    """A noisy load curve whose behaviour changes from month to month.

    The series is a 24-step cycle on top of fluctuations that echo their value of 12 steps earlier. The
    strength of that echo moves steadily from negative to positive, which one short window cannot reveal.

    Parameters
    ----------
    months, freq, start
        The length of the series in months, its pandas frequency, and its first time.
    drift
        How far the echo moves, from 0 (a stationary series) to 1.
    random_state
        The seed of the noise.

    Examples
    --------
    >>> len(drifting_series(months=2, freq="D"))
    60
    """
    if not 0 <= drift <= 1:
        raise ValueError(f"`drift` must be between 0 and 1, received {drift}.")
    times = pd.date_range(start, pd.Timestamp(start) + pd.DateOffset(months=months), freq=freq, inclusive="left")
    echo = 0.85 * drift * np.linspace(-1, 1, len(times))
    fluctuation = np.random.default_rng(random_state).normal(size=len(times)) * np.sqrt(1 - echo**2)
    for step in range(12, len(times)):
        fluctuation[step] += echo[step] * fluctuation[step - 12]
    cycle = np.sin(2 * np.pi * np.arange(len(times)) / 24)
    return TimeSeries.from_times_and_values(times, 100 + 20 * cycle + 8 * fluctuation, columns=["load"])


def random_bars(days: float = 7, seed: int = 0) -> pd.DataFrame:
    """One-minute bars of a random walk from 2021 on. A tenth of the minutes have no trade, and so no row.

    Parameters
    ----------
    days, seed
        How many days the bars cover, and the seed of the walk.

    Examples
    --------
    >>> random_bars(days=1).columns.tolist()
    ['timestamp', 'High', 'Low', 'Close', 'Volume']
    """
    rng, minutes = np.random.default_rng(seed), round(1440 * days)
    close = 100 * np.exp(np.cumsum(1e-3 * rng.standard_normal(minutes)))
    times = pd.date_range("2021-01-01", periods=minutes, freq="min")
    bars = {
        "timestamp": times,
        "High": close * 1.001,
        "Low": close / 1.001,
        "Close": close,
        "Volume": rng.random(minutes),
    }
    return pd.DataFrame(bars)[rng.random(minutes) < 0.9]
