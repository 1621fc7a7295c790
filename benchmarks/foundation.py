"""A foundation model with prompts beside the stock one, zero-shot, over a year in service on thinned origins."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import darts.models
import numpy as np
import pandas as pd
import torch
from darts.utils.likelihood_models import QuantileRegression
from joblib import Parallel, delayed

from benchmarks.datasets import add_data_argument
from benchmarks.runs import markdown
from benchmarks.service import cpu_model
from benchmarks.service_rivals import QUANTILES, zero_shot
from benchmarks.service_tasks import TASKS, VALIDATION, Data
from darts_tdg import TemporalPromptForecaster, forecast_table
from darts_tdg.forecasting.prediction import encode, forecast
from darts_tdg.wording import muted

STOCK = "stock"
TIMED_WINDOWS = 96


def _stock(base: type, data: Data, holidays: bool) -> np.ndarray:
    return zero_shot(data, base, holidays)[data.thinned]


def _ours(base: type, data: Data, holidays: bool = False, quantiles: bool = False, **settings: Any) -> np.ndarray:
    """Forecasts as (windows, horizon, outputs), from a model that is updated at the start of each month."""
    settings |= {"holidays": data.task.place if holidays else None}
    settings |= {"likelihood": QuantileRegression(QUANTILES)} if quantiles else {}
    model = cpu_model(base, **settings).fit(data.series(data.origins[0]), verbose=False)
    series, origins = data.thinned[0], data.origins[data.thinned[1]]
    windows = model.state.windows(encode(model.state, model.panel(data.series()), data.horizon), data.horizon)
    options = model.forecast_options(data.horizon, parameters=quantiles)
    found = np.empty((len(series), data.horizon, len(QUANTILES) if quantiles else 1))
    for month in data.months:
        state, own = model.update(data.series(month[0]), verbose=False).state, np.isin(origins, month)
        found[own] = forecast(state, windows, windows.rows_at(series[own], origins[own]), options)[..., 0]
    return found


ROWS: dict[str, Callable[[type, Data], np.ndarray]] = {
    STOCK: partial(_stock, holidays=False),
    "stock, with a holiday flag": partial(_stock, holidays=True),
    "no prompts": partial(_ours, quantiles=True, method="none"),
    "updated": _ours,
    "updated, with holidays": partial(_ours, holidays=True),
    "updated, quantiles": partial(_ours, quantiles=True),
}


def _path(runs: Path, task: str, row: str) -> Path:
    return runs / task / f"{row}.npy"


def _run(base: type, data: Data, row: str, path: Path) -> None:
    torch.set_num_threads(1)
    with muted():
        found = ROWS[row](base, data)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(draft := path.with_suffix(".part.npy"), found)
    draft.replace(path)
    print(f"Finished {path.parent.name}: {row}", flush=True)


def scores(data: Data, forecasts: np.ndarray) -> dict[str, float]:
    """MSE and MAE of the point forecast or the median, and the pinball loss if there are quantiles."""
    errors = data.actuals(data.origins)[data.thinned][..., None] - forecasts
    middle, levels = errors[..., errors.shape[2] // 2], np.array(QUANTILES)
    pinball = np.nanmean(np.maximum(levels * errors, (levels - 1) * errors)) if errors.shape[2] > 1 else np.nan
    return {"MSE": np.nanmean(middle**2), "MAE": np.nanmean(np.abs(middle)), "pinball": pinball}


def report(data: dict[str, Data], runs: Path) -> str:
    """Each row over the stock model: geometric means by frequency, and then the MSE of each task."""
    kept = {(task, row): path for task in data for row in ROWS if (path := _path(runs, task, row)).exists()}
    results = pd.DataFrame({key: scores(data[key[0]], np.load(path)) for key, path in kept.items()}).T
    ratios = results.div(results.xs(STOCK, level=1), level=0).drop(index=STOCK, level=1).rename_axis(["task", "row"])
    steps = ratios.index.get_level_values("task").map(lambda task: "hourly" if data[task].day > 1 else "daily")
    means = np.exp(np.log(ratios).groupby([steps, "row"], sort=False).mean())
    table = means.set_axis(means.index.map(": ".join))
    return f"{markdown(table)}\n\n{markdown(ratios['MSE'].unstack('task', sort=False))}"


def speeds(base: type, data: Data) -> dict[str, float]:
    """The seconds of a fit with all prompts, and the windows a second of a backtest."""
    started, name = time.perf_counter(), str(data.table.columns[0])
    model = cpu_model(base, holidays=data.task.place).fit(data.series(data.origins[0]), verbose=False)
    found = {"fit, seconds": time.perf_counter() - started}
    series = data.series(data.origins[0] + TIMED_WINDOWS + data.horizon - 1)[name].astype("float32")
    stock = base(model.input_chunk_length, data.horizon, batch_size=8, pl_trainer_kwargs={"accelerator": "cpu"})
    bare = model.without_prompts()
    stock.fit(series, verbose=False), bare.predict(1)  # the first call of each loads or rounds its weights
    backtest = {"start": -TIMED_WINDOWS - data.horizon + 1, "start_format": "position", "retrain": False}

    def ours(one: TemporalPromptForecaster) -> Any:
        return forecast_table(one, {name: series})

    runs = {
        STOCK: partial(stock.historical_forecasts, series, forecast_horizon=data.horizon, verbose=False, **backtest),
        "no prompts": partial(ours, bare),
        "all prompts": partial(ours, model),
    }
    for row, run in runs.items():
        started = time.perf_counter()
        run()
        found[f"{row}, windows a second"] = TIMED_WINDOWS / (time.perf_counter() - started)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--base", default="Chronos2Model", help="a foundation model of Darts")
    parser.add_argument("--tasks", nargs="+", choices=TASKS | VALIDATION, default=list(TASKS))
    parser.add_argument("--only", nargs="*", choices=ROWS, default=list(ROWS), help="the rows to run")
    parser.add_argument("--speed", action="store_true", help="time each task, in place of the rows")
    parser.add_argument("--jobs", type=int, default=2, help="rows at a time, each on one thread")
    parser.add_argument("--runs", type=Path, default=Path(__file__).parent / "runs", help="where forecasts are kept")
    options = parser.parse_args()
    base, runs = getattr(darts.models, options.base), options.runs / "foundation" / options.base
    data = {name: (TASKS | VALIDATION)[name].load(options.data) for name in options.tasks}
    if options.speed:
        with muted():
            return print(markdown(pd.DataFrame({name: speeds(base, one) for name, one in data.items()}), digits=1))
    rows = dict.fromkeys([STOCK, *options.only])
    cases = [(task, row) for row in rows for task in data if "holiday" not in row or data[task].day == 1]
    missing = [(data[task], row, path) for task, row in cases if not (path := _path(runs, task, row)).exists()]
    Parallel(options.jobs, batch_size=1)(delayed(_run)(base, *case) for case in missing)
    print(report(data, runs))


if __name__ == "__main__":
    main()
