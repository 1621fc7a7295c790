"""Quantile forecasts of 15-minute returns, beside a baseline that follows recent volatility."""

import argparse
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts.utils.likelihood_models import QuantileRegression

from benchmarks.crypto_protocol import MONTHS, TRAINING_MONTHS, VALIDATION, Protocol, load_bars
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.workbench import Prompted
from darts_tdg.crypto import Market
from darts_tdg.crypto.market import MIN_VOLATILITY
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.prompting.training import Runner

QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
SPANS = (30, 60, 120, 240, 480, 1440)  # minutes
TRAINING_STRIDE = 97  # minutes between the windows that give EWMA its quantiles
Predict = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from windows to real returns and their quantiles


def pinball(actual: np.ndarray, forecast: np.ndarray) -> float:
    errors = actual[:, None] - forecast
    return float(np.maximum(QUANTILES * errors, (QUANTILES - 1) * errors).mean())


def within_month(windows: Windows, rows: np.ndarray) -> np.ndarray:
    """The windows whose last known bar and labels all lie in one month.

    Whatever is fitted or chosen on earlier months then rests on nothing from after their origins.
    """
    shape, months = windows.shape, windows.periods
    return rows[months[rows - shape.shift - 1] == months[rows + shape.horizon - 1]]


def squared_changes(bars: pd.DataFrame, times: pd.Index) -> pd.Series:
    """Of the log price, at each of the `times` since the one before."""
    return np.log(bars.set_index("timestamp")["Close"].astype(float)).reindex(times).ffill().diff().fillna(0) ** 2


class Ewma:
    """The training quantiles of returns in units of recent volatility, times the volatility at the origin."""

    def __init__(self, windows: Windows, returns: np.ndarray, squares: list[pd.Series], span: int) -> None:
        self.shape, self.returns = windows.shape, returns
        self.volatility = np.concatenate([np.sqrt(own.ewm(span=span).mean()).clip(MIN_VOLATILITY) for own in squares])
        past = np.flatnonzero(windows.periods < TRAINING_MONTHS)[max(SPANS) :: TRAINING_STRIDE]
        actual, scale = self._pairs(within_month(windows, past[np.isin(past, windows.rows())]))
        self.factors = np.quantile(actual / scale, QUANTILES)

    def predict(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actual, scale = self._pairs(rows)
        return actual, scale[:, None] * self.factors

    def _pairs(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actual = self.returns[rows[:, None] + np.arange(self.shape.horizon)]
        scale = np.broadcast_to(self.volatility[rows - self.shape.shift - 1, None], actual.shape)
        return actual[~np.isnan(actual)], scale[~np.isnan(actual)]


def best_ewma(bars: Mapping[Hashable, pd.DataFrame], market: Market, windows: Windows, rows: np.ndarray) -> Ewma:
    """With the span that does best on the windows `rows`."""
    returns = np.concatenate([series.values()[:, 0] for series in market.series])
    squares = [squared_changes(bars[a], own.time_index) for a, own in zip(market.assets, market.series, strict=True)]
    return min((Ewma(windows, returns, squares, span) for span in SPANS), key=lambda ewma: pinball(*ewma.predict(rows)))


def updated_monthly(protocol: Protocol, prompted: Any) -> Predict:
    """Each month's forecasts, after an update with the months of 2021 before it."""
    windows, models = protocol.windows, {MONTHS[VALIDATION]: prompted}
    every = windows.rows()
    for period, following in pairwise(MONTHS.values()):
        samples = WindowSource(windows).by_period(every[windows.periods[every] == period])
        prompts = models[period].prompts.updated(prompted.network, samples, Runner(verbose=False))
        models[following] = Prompted(prompted.network, prompts)
    return lambda rows: protocol.predict(models[windows.periods[rows[0]]], rows)


def measure(data: Path, _configuration: str, covariates: str, seed: int) -> dict[str, float]:
    bars = load_bars(data)
    market = Market.from_bars(bars)
    if covariates == "without_volatility":
        dropped = [own.drop_columns(["hourly_volatility", "daily_volatility"]) for own in market.past_covariates]
        market = replace(market, past_covariates=dropped)
    protocol = Protocol.of(market, seed, likelihood=QuantileRegression(QUANTILES.tolist()))
    bench, scored = protocol.bench, {month: within_month(protocol.windows, protocol.parts[month]) for month in MONTHS}
    entries = {
        "Backbone": bench.base(),
        "The paper's method": bench.prompts("paper"),
        "Default, generic only": bench.prompts("auto", temporal=False),
        "Default": bench.prompts("auto"),
    }
    methods: dict[str, Predict] = {
        "EWMA": best_ewma(bars, market, protocol.windows, scored[VALIDATION]).predict,
        **{name: partial(protocol.predict, entry.outputs) for name, entry in entries.items()},
        "Default, updated monthly": updated_monthly(protocol, entries["Default"].outputs),
    }
    results = {}
    for (name, predict), month in product(methods.items(), MONTHS):
        actual, forecast = predict(scored[month])
        covered = (forecast[:, 0] <= actual) & (actual <= forecast[:, -1])
        results[f"{name}|{month}"] = 1e3 * pinball(actual, forecast)
        results[f"{name}|covered, {month}"] = 100 * float(covered.mean())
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
    table = means.unstack().loc[means.index.unique(0)]
    print(markdown(table[list(MONTHS)].join(table.filter(like="covered").map("{:.1f}".format))))


if __name__ == "__main__":
    main()
