"""Time and peak memory from bars to a month of forecasts, on one thread: real bars, and generated ones."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.crypto_protocol import load_bars
from benchmarks.datasets import add_data_argument
from benchmarks.runs import in_new_processes, markdown, peak_megabytes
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


def measure(data: Path, assets: int) -> dict[str, float]:
    """On so many generated `assets`, or with none on the real bars."""
    table, clock = generated(assets) if assets else None, [time.process_time()]
    market = Market.from_bars(table if assets else load_bars(data))
    clock.append(time.process_time())
    past = market.before("2021-03-28" if assets else "2021-01-01")
    model = market.forecaster(random_state=0).fit(**past.inputs, verbose=False)
    clock.append(time.process_time())
    end = past.series[0].end_time() + pd.Timedelta(days=31)
    forecast_table(model, market.series[0], market.past_covariates[0], end=end)
    clock.append(time.process_time())
    seconds = dict(zip(("Bars to series, s", "Fit, s", "A month's table, s"), np.diff(clock), strict=True))
    return {"Million minutes": sum(map(len, past.series)) / 1e6, **seconds, "Peak, GB": peak_megabytes() / 1e3}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    cases = {"Bitfinex, 3 assets": (0,), "Generated, 3 assets": (3,), "Generated, 14 assets": (14,)}
    results = in_new_processes(partial(measure, parser.parse_args().data), cases.values())
    print(markdown(pd.DataFrame(results, list(cases)), digits=1))


if __name__ == "__main__":
    main()
