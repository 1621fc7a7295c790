"""Fits on three hourly years, beside stock Darts training the same network on as many batches. A GPU is used if any."""

import copy
from collections.abc import Iterator
from pathlib import Path

from darts import TimeSeries
from darts.models import TiDEModel, TransformerModel

from benchmarks.datasets import hourly
from benchmarks.speed.forecasts import stock_twin
from benchmarks.speed.timing import Timing, timed
from darts_tdg import TemporalPromptForecaster

BASES = {"Default base": None, "`TiDEModel`": TiDEModel, "`TransformerModel`": TransformerModel}


def timings(data: Path) -> Iterator[Timing]:
    load = hourly(data, "nyc_load").astype("float32")
    train, month = (TimeSeries.from_series(load[first:last]) for first, last in (("2020", "2022"), ("2023-01",) * 2))
    for name, base in BASES.items():
        yield from fit_and_update(name, TemporalPromptForecaster(base, random_state=0), train, month)


def fit_and_update(name: str, model: TemporalPromptForecaster, train: TimeSeries, month: TimeSeries) -> list[Timing]:
    fit, _ = timed(lambda: model.fit(train, verbose=False))
    stock, _ = timed(lambda: stock_twin(model, max_steps=model.report_.base_steps).fit(train))
    copies = [copy.deepcopy(model) for _ in range(3)]
    update = min(timed(lambda: copies.pop().update(month, verbose=False))[0] for _ in range(3))
    return [Timing(f"{name}: `fit`", fit, stock), Timing(f"{name}: a month's `update`, beside that fit", update, stock)]
