"""What prompts cost beside training the base, on the NYC task. Run it on an idle machine."""

import argparse
import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from darts import TimeSeries
from darts.models import TiDEModel, TransformerModel

from benchmarks.datasets import TASKS, add_data_argument
from benchmarks.runs import markdown
from darts_tdg import TemporalPromptForecaster

REPEATS = 3


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def throughput(model: Any, series: TimeSeries, start: pd.Timestamp) -> float:
    options = {"start": start, "forecast_horizon": 24, "retrain": False, "verbose": False}
    runs = (timed(lambda: model.historical_forecasts(series, **options)) for _ in range(REPEATS))
    return max(len(forecasts) / seconds for seconds, forecasts in runs)


def measure(base: type | None, data: Path) -> dict[str, str]:
    series, start = TASKS["nyc"].load(data), TASKS["nyc"].test_start
    train, january = series.drop_after(start), series[start:][: 31 * 24]
    alone, prompted = (TemporalPromptForecaster(base, method=method, random_state=0) for method in ("none", "auto"))
    retrain, _ = timed(lambda: alone.fit(train, verbose=False))
    fit, _ = timed(lambda: prompted.fit(train, verbose=False))
    update = min(timed(partial(copy.deepcopy(prompted).update, january, verbose=False))[0] for _ in range(REPEATS))

    # Darts' own model of the same size. Speed does not depend on the weights, so it trains on one batch.
    single = series.astype("float32")
    stock = alone.state.spec.model().fit(single[:300], epochs=1, verbose=False)
    ours, theirs = throughput(prompted, single, start), throughput(stock, single, start)
    return {
        "Training the base, seconds": f"{retrain:.1f}",
        "Fitting with prompts, seconds": f"{fit:.1f}",
        "One `update`, seconds": f"{update:.2f}",
        "One `update` / training the base": f"{update / retrain:.3f}",
        "One `update` / fitting again": f"{update / fit:.3f}",
        "Backtest, origins a second": f"{ours:,.0f}",
        "Backtest throughput / that of the Darts model": f"{ours / theirs:.2f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    data = parser.parse_args().data
    torch.set_num_threads(1)
    bases = {"Recommended": None, "TiDEModel": TiDEModel, "TransformerModel": TransformerModel}
    print(markdown(pd.DataFrame({name: measure(base, data) for name, base in bases.items()})))


if __name__ == "__main__":
    main()
