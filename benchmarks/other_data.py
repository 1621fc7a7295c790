"""Data unlike the thirteen tasks, on which prompts must at least do no harm; and returns, where nothing beats zero."""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import TiDEModel, TransformerModel

from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from darts_tdg import TemporalPromptForecaster, forecast_table
from darts_tdg.crypto import Market
from darts_tdg.data.synthetic import drifting_series, random_bars
from darts_tdg.wording import muted

BASES = {"recommended": None, "TiDEModel": TiDEModel}
RETURNS: dict[str, Any] = {"input_chunk_length": 15, "output_chunk_length": 15, "output_chunk_shift": 15}


def published(file: str, folder: Path, end: str | None = None) -> pd.DataFrame:
    long = pd.read_parquet(folder / "drift" / f"{file}.parquet").astype({"series": str})
    return long.pivot(index="time", columns="series", values="y")[:end].astype(np.float64)


def steady(freq: str, months: int, count: int, seed: int = 0) -> pd.DataFrame:
    series = (drifting_series(months, freq, drift=0, random_state=seed + at) for at in range(count))
    return pd.concat([one.to_series() for one in series], axis=1, keys=range(count))


def intermittent(seed: int = 0) -> pd.DataFrame:
    """Twenty articles that sell on a few days of ten."""
    random, days = np.random.default_rng(seed), pd.date_range("2020", "2022-12-31")
    sold = random.random((len(days), 20)) < random.uniform(0.1, 0.5, 20)
    return pd.DataFrame(sold * (1.0 + random.poisson(2, sold.shape)), days)


# Each gives a column for each series. The last twelve months are the test.
SETS: dict[str, Callable[[Path], pd.DataFrame]] = {
    "flu_weekly": partial(published, "flu_weekly"),
    "bart_monthly": partial(published, "bart_monthly"),
    "no drift, hourly": lambda _: steady("h", 24, 1),
    "no drift, daily": lambda _: steady("D", 36, 5),
    "intermittent": lambda _: intermittent(),
}


def by_name(table: pd.DataFrame) -> tuple[dict[str, TimeSeries], dict[str, TimeSeries]]:
    """The training part and the whole of each series that varies in training, in units of its deviation there."""
    cut = int(table.index.searchsorted(table.index[-1] - pd.DateOffset(years=1), side="right"))
    table = table.loc[:, table[:cut].std() > 0]
    whole = {str(name): TimeSeries.from_series((one / one[:cut].std()).rename("y")) for name, one in table.items()}
    return {name: series[:cut] for name, series in whole.items()}, whole


def errors(model: TemporalPromptForecaster, series: Any, **options: Any) -> pd.Series:
    table = forecast_table(model, series, **options).dropna()
    return table["forecast"] - table["actual"]


def measure(folder: Path, base: str, name: str, seed: int) -> dict[str, float]:
    with muted():
        if base == "returns":
            return _returns(folder, name, seed)
        train, whole = by_name(SETS[name](folder))
        model = TemporalPromptForecaster(BASES[base], random_state=seed).fit(train, verbose=False)
        own, bare = errors(model, whole, update=True), errors(model.without_prompts(), whole)
    return {"MSE": float((own**2).mean() / (bare**2).mean()), "MAE": float(own.abs().mean() / bare.abs().mean())}


def _returns(folder: Path, name: str, seed: int) -> dict[str, float]:
    """Four months of minutes to fit on, and two to test on, never updated."""
    if name == "Bitcoin":
        bars = pd.read_parquet(folder / "crypto" / "BTCUSD.parquet")
        bars = bars[bars["timestamp"].between("2020-09-01", "2021-03-01")]
    else:
        bars = random_bars(days=181, seed=seed)
    [series] = Market.from_bars({name: bars}).series
    model = TemporalPromptForecaster(TransformerModel, random_state=seed, **RETURNS)
    model.fit(series[: 2 * len(series) // 3], verbose=False)
    zero = forecast_table(model.without_prompts(), series, stride=7).dropna()["actual"]
    found = {
        "with prompts": errors(model, series, stride=7),
        "without": errors(model.without_prompts(), series, stride=7),
    }
    return {row: float(np.sqrt((own**2).mean() / (zero**2).mean())) for row, own in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    for bases, names in ((BASES, SETS), (["returns"], ["Bitcoin", "random walk"])):
        cases = product(bases, names, range(options.seeds))
        results = run_cases(partial(measure, options.data), cases, options.runs / "other_data", options.jobs)
        means = results.astype(float).groupby(["configuration", "task"], sort=False).mean()
        print(markdown(means.set_axis(means.index.map(", ".join)), digits=4), end="\n\n")


if __name__ == "__main__":
    main()
