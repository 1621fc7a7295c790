"""A year in service on thirteen real tasks: each model is fitted once, and then forecasts from every step."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts.models import LightGBMModel, TiDEModel, TransformerModel
from joblib import Parallel, delayed

from benchmarks import service_rivals as rivals
from benchmarks.datasets import add_data_argument
from benchmarks.runs import markdown
from benchmarks.service_tasks import TASKS, VALIDATION, Data
from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.prediction import encode, forecast
from darts_tdg.forecasting.prompts.kinds import CALENDAR, GENERIC, LEVEL, RECENT, SEASONAL, SERIES, TREES
from darts_tdg.wording import muted

ABLATIONS = {
    "without any head": (GENERIC, SEASONAL, RECENT, SERIES),
    "without the seasonal and recent heads": (SEASONAL, RECENT),
    "without the series heads": (SERIES,),
    "without the calendar": (CALENDAR,),
    "without the trees": (TREES,),
    "without the new level": (LEVEL,),
}


def reference_model(data: Data) -> TemporalPromptForecaster:
    """TiDE with calendar features and no prompts. Its settings are spelled out, so that no new default moves it."""
    calendar = {"cyclic": {"future": ["hour", "dayofweek"] if data.day > 1 else ["dayofweek"]}}
    sizes = {"input_chunk_length": 168 if data.day > 1 else 56, "output_chunk_length": data.horizon}
    sizes |= {"decoder_output_dim": 4, "temporal_decoder_hidden": 16, "temporal_width_future": 0, "batch_size": 128}
    training = {"dropout": 0.3, "optimizer_kwargs": {"lr": 1e-3}, "use_reversible_instance_norm": True}
    return cpu_model(TiDEModel, method="none", add_encoders=calendar, **sizes, **training)


def cpu_model(base: type | None, **settings: Any) -> TemporalPromptForecaster:
    """With seed 0."""
    return TemporalPromptForecaster(base, random_state=0, pl_trainer_kwargs={"accelerator": "cpu"}, **settings)


def forecasts_of(
    model: TemporalPromptForecaster, data: Data, origins: np.ndarray, quantiles: bool = False
) -> np.ndarray:
    """What `forecast_table` gives, as an array, and from in-sample origins too."""
    state, panel, count = model.state, model.panel(data.series()), data.table.shape[1]
    windows = state.windows(encode(state, panel, data.horizon), data.horizon)
    rows = windows.rows_at(np.arange(count).repeat(len(origins)), np.tile(origins, count))
    values = forecast(state, windows, rows, model.forecast_options(data.horizon, parameters=quantiles))
    return values.reshape(count, len(origins), data.horizon, *[-1] * quantiles)


def _reference(data: Data) -> dict[str, np.ndarray]:
    """The online correctors start on its forecasts for the training data, which are kept with the others."""
    model = reference_model(data).fit(data.series(data.origins[0]), verbose=False)
    return {"reference": forecasts_of(model, data, np.arange(model.input_chunk_length, data.origins[-1] + 1))}


def _prompted(name: str, base: type | None, data: Data) -> dict[str, np.ndarray]:
    """The recommended model is also run without each kind of prompt, with the mix of the others solved again."""
    model = cpu_model(base).fit(data.series(data.origins[0]), verbose=False)
    rows = {f"{name}, no prompts": forecasts_of(model.without_prompts(), data, data.origins)}
    if base is None:
        rows[f"{name}, never updated"] = forecasts_of(model, data, data.origins)
    variants = {"updated": ()} | ({} if base else ABLATIONS)
    return rows | updated_forecasts(model, data, {f"{name}, {variant}": kinds for variant, kinds in variants.items()})


def _with_holidays(data: Data) -> dict[str, np.ndarray]:
    model = cpu_model(None, holidays=data.task.place).fit(data.series(data.origins[0]), verbose=False)
    return updated_forecasts(model, data, {"recommended, with holidays": ()})


def updated_forecasts(model: TemporalPromptForecaster, data: Data, unused: dict[str, Any]) -> dict[str, np.ndarray]:
    """A row for each set of `unused` kinds of prompt. The model is updated at the start of each month."""
    months: dict[str, list[np.ndarray]] = {name: [] for name in unused}
    for origins in data.months:
        state = model.update(data.series(origins[0]), verbose=False).state
        for name, kinds in unused.items():
            variant = model.with_state(replace(state, mixed=state.mixed and state.mixed.without(kinds)))
            months[name].append(forecasts_of(variant, data, origins))
    return {name: np.concatenate(parts, axis=1) for name, parts in months.items()}


def _retrained(data: Data, origins: np.ndarray) -> dict[str, np.ndarray]:
    model = reference_model(data).fit(data.series(origins[0]), verbose=False)
    return {"reference, retrained": forecasts_of(model, data, origins)}


def _trees(data: Data, origins: np.ndarray) -> dict[str, np.ndarray]:
    names = {"trees, retrained": False, "trees with holidays, retrained": True}
    return {name: rivals.trees(data, origins, holidays) for name, holidays in names.items()}


# Each gives the forecasts of some rows. Those in `MONTHLY` run once for each month, on its origins.
MONTHLY: dict[str, Callable] = {"retrained": _retrained, "trees": _trees}
ONCE: dict[str, Callable] = {
    "reference": _reference,
    "recommended": partial(_prompted, "recommended", None),
    "holidays": _with_holidays,
    "tide": partial(_prompted, "TiDEModel", TiDEModel),
    "lightgbm": partial(_prompted, "LightGBMModel", LightGBMModel),
    "transformer": partial(_prompted, "TransformerModel", TransformerModel),
    "chronos": lambda data: {"Chronos-2, zero-shot": rivals.zero_shot(data)[..., 1]},
}


def _run(folder: Path, task: str, job: str, month: int, path: Path) -> None:
    torch.set_num_threads(1)
    data, started = (TASKS | VALIDATION)[task].load(folder), time.perf_counter()
    if job in MONTHLY and month >= len(data.months):
        rows: dict[str, Any] = {}
    else:
        with muted():
            rows = MONTHLY[job](data, data.months[month]) if job in MONTHLY else ONCE[job](data)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(
        draft := path.with_suffix(".part.npz"), **{name: row.astype(np.float32) for name, row in rows.items()}
    )
    draft.replace(path)
    print(f"Finished {task} {path.stem} in {time.perf_counter() - started:.0f} s", flush=True)


def _paths(runs: Path, task: str, job: str) -> list[Path]:
    return [runs / task / f"{job}-{month}.npz" for month in range(12 if job in MONTHLY else 1)]


def kept_forecasts(runs: Path, task: str) -> dict[str, np.ndarray]:
    """The forecasts of every row that has been run in full. Those of the reference start in the training data."""
    rows: dict[str, np.ndarray] = {}
    for job in [*ONCE, *MONTHLY]:
        if all(path.exists() for path in _paths(runs, task, job)):
            parts = [dict(np.load(path)) for path in _paths(runs, task, job)]
            rows |= {name: np.concatenate([part[name] for part in parts if part], axis=1) for name in parts[0]}
    return rows


def scores(data: Data, rows: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each row's MSE and MAE over the reference's, on the row's origins. The reference's own are absolute."""
    actuals, base = data.actuals(data.origins), rows["reference"].astype(np.float64)
    rows = rows | {"reference with DRiC": rivals.dric(data, base), "reference with ELF": rivals.elf(data, base)}
    reference, table = base[:, -len(data.origins) :] - actuals, {}
    for name, forecasts in rows.items():
        errors = forecasts[:, -len(data.origins) :] - actuals
        own, others = (np.abs(one[~np.isnan(errors)]) for one in (errors, reference))
        table[name] = {
            metric: np.mean(own**power) / (1 if name == "reference" else np.mean(others**power))
            for metric, power in {"MSE": 2, "MAE": 1}.items()
        }
    return pd.DataFrame(table).T


def report(results: pd.DataFrame, daily: list[str]) -> str:
    """For each metric the geometric means, and then the MSE of each task."""
    logs = np.log(results.drop(index="reference", level="row"))
    groups = {"all": logs, "hourly": logs.drop(index=daily, level="task"), "daily": logs.loc[daily]}
    means = {
        f"{metric}, {name}": np.exp(part[metric].unstack("task", sort=False).mean(axis=1, skipna=False))
        for metric in logs
        for name, part in groups.items()
    }
    return f"{markdown(pd.DataFrame(means))}\n\n{markdown(results['MSE'].unstack('task', sort=False))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    parser.add_argument("--only", nargs="*", choices=[*ONCE, *MONTHLY], help="the jobs to run (default: all)")
    parser.add_argument(
        "--validation", action="store_true", help="the tasks for choosing defaults, and not the thirteen"
    )
    parser.add_argument("--jobs", type=int, default=2, help="fits at a time, each on one thread")
    parser.add_argument("--runs", type=Path, default=Path(__file__).parent / "runs", help="where forecasts are kept")
    options = parser.parse_args()
    tasks, runs = VALIDATION if options.validation else TASKS, options.runs / "service"
    jobs = dict.fromkeys(["reference", *([*ONCE, *MONTHLY] if options.only is None else options.only)])
    cases = [(task, job, *one) for job in jobs for task in tasks for one in enumerate(_paths(runs, task, job))]
    Parallel(options.jobs, batch_size=1)(delayed(_run)(options.data, *case) for case in cases if not case[-1].exists())
    data = {name: task.load(options.data) for name, task in tasks.items()}
    results = pd.concat({name: scores(data[name], kept_forecasts(runs, name)) for name in tasks}, names=["task", "row"])
    print(report(results, [name for name in tasks if data[name].day == 1]))


if __name__ == "__main__":
    main()
