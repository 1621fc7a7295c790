"""Time and peak memory from bars to a month of forecasts, on one thread: real bars, and generated ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.crypto_protocol import load_bars
from benchmarks.runs import in_new_processes, peak_megabytes
from benchmarks.speed.timing import Timing, timed
from darts_tdg import forecast_table
from darts_tdg.crypto import Market

MINUTES = 1_750_000  # from 2018 to April 2021


def generated(assets: int) -> pd.DataFrame:
    """Random walks in one long table, with the columns of G-Research's file."""
    rng, rows = np.random.default_rng(0), assets * MINUTES
    close = np.exp(1e-3 * rng.standard_normal((MINUTES, assets)).cumsum(axis=0)).ravel()
    keys = {"timestamp": 1514764800 + 60 * (np.arange(rows) // assets), "Asset_ID": np.arange(rows) % assets}
    prices = {"High": 1.001 * close, "Low": close / 1.001, "Close": close, "Volume": rng.random(rows)}
    unread = {name: close.copy() for name in ("Count", "Open", "VWAP", "Target")}
    return pd.DataFrame(keys | prices | unread, copy=False)


def timings(data: Path) -> Iterator[Timing]:
    for rows in in_new_processes(measure, [(data, 0), (data, 14)]):
        yield from rows.values()


def measure(data: Path, assets: int) -> dict[str, Timing]:
    """On so many generated `assets`, or with none on the real bars. The table is dropped once it is read."""
    tables = [generated(assets) if assets else load_bars(data)]
    reading, market = timed(lambda: Market.from_bars(tables.pop()))
    past, model = market.before("2021-03-28" if assets else "2021-01-01"), market.forecaster(random_state=0)
    fitting, _ = timed(lambda: model.fit(**past.inputs, verbose=False))
    end = past.series[0].end_time() + pd.Timedelta(days=31)
    forecasting, _ = timed(lambda: forecast_table(model, market.series[0], market.past_covariates[0], end=end))
    work = f"{sum(map(len, past.series)) / 1e6:.0f} million crypto bars: read, fit, and forecast one asset's month"
    return {work: Timing(work, reading + fitting + forecasting, None, peak_megabytes() / 1e3)}
