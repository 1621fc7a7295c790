"""Quantile forecasts of 15-minute returns, beside a baseline that follows recent volatility."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts.utils.likelihood_models import QuantileRegression

from benchmarks.crypto_protocol import MONTHS, Protocol, load_market
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.workbench import Prompted
from darts_tdg.crypto import Market
from darts_tdg.prompting.training import Runner

QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
SPANS = (30, 60, 120, 240, 480, 1440)  # minutes


def pinball(actual: np.ndarray, forecast: np.ndarray) -> float:
    errors = actual[:, None] - forecast
    return float(np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean())


class Ewma:
    """The training quantiles of returns in units of recent volatility, times the volatility at the origin."""

    def __init__(self, folder: Path, market: Market, protocol: Protocol, span: int) -> None:
        self.protocol, self.returns = protocol, np.concatenate([series.values()[:, 0] for series in market.series])
        volatilities = []
        for asset, series in zip(market.assets, market.series, strict=True):
            close = pd.read_parquet(folder / f"crypto/{asset}USD.parquet").set_index("timestamp")["Close"].astype(float)
            change = np.log(close).reindex(series.time_index).ffill().diff().fillna(0)
            volatilities.append(np.sqrt((change**2).ewm(span=span).mean()).clip(1e-5))
        self.volatility = np.concatenate(volatilities)
        past = np.flatnonzero(protocol.windows.periods < 36)[1440::97]
        actual, scale = self._pairs(past[np.isin(past, protocol.windows.rows())])
        self.factors = np.quantile(actual / scale, QUANTILES)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actual, scale = self._pairs(rows)
        return actual, scale[:, None] * self.factors

    def _pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shape = self.protocol.windows.shape
        actual = self.returns[rows[:, None] + np.arange(shape.horizon)]
        scale = np.broadcast_to(self.volatility[rows - shape.shift - 1, None], actual.shape)
        return actual[~np.isnan(actual)], scale[~np.isnan(actual)]


def updated_monthly(protocol: Protocol, prompted: Any) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """Each month's forecasts, after an update with the months of 2021 before it."""
    windows, models = protocol.windows, {36: prompted}
    for period in (36, 37):
        rows = (rows := windows.rows())[windows.periods[rows] == period]
        prompts = models[period].prompts.updated(prompted.network, windows.by_period(rows), Runner(verbose=False))
        models[period + 1] = Prompted(prompted.network, prompts)
    return lambda rows: protocol.predict(models[windows.periods[rows[0]]], rows)


def measure(data: Path, _configuration: str, covariates: str, seed: int) -> dict[str, float]:
    market = load_market(data)
    if covariates == "without_volatility":
        dropped = [own.drop_columns(["hourly_volatility", "daily_volatility"]) for own in market.past_covariates]
        market = replace(market, past_covariates=dropped)
    protocol = Protocol.of(market, seed, likelihood=QuantileRegression(QUANTILES.tolist()))
    bench, validation = protocol.bench, protocol.parts[next(iter(MONTHS))]
    ewma = min((Ewma(data, market, protocol, span) for span in SPANS), key=lambda e: pinball(*e.predict(validation)))
    entries = {
        "Backbone": bench.base(),
        "The paper's method": bench.prompts("paper"),
        "Default, generic only": bench.prompts("auto", temporal=False),
        "Default": bench.prompts("auto"),
    }
    rows: dict[str, Callable] = {"EWMA": ewma.predict} | {
        name: partial(protocol.predict, entry.outputs) for name, entry in entries.items()
    }
    rows["Default, updated monthly"] = updated_monthly(protocol, entries["Default"].outputs)
    results = {}
    for (name, predict), month in product(rows.items(), MONTHS):
        actual, forecast = predict(protocol.parts[month])
        results[f"{name}|{month}"] = 1e3 * pinball(actual, forecast)
        results[f"{name}|covered, {month}"] = 100 * float(
            ((forecast[:, 0] <= actual) & (actual <= forecast[:, -1])).mean()
        )
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--covariates", choices=["all", "without_volatility"], default="all")
    options = parser.parse_args()
    cases = product(["quantiles"], [options.covariates], range(options.seeds))
    means = run_cases(partial(measure, options.data), cases, options.runs / "crypto_quantiles", options.jobs).mean()
    means.index = means.index.str.split("|", expand=True)
    print(markdown(means.unstack().loc[means.index.unique(0)]))


if __name__ == "__main__":
    main()
