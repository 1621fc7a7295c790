"""`compare` on five real tasks and a generated series without drift, with one set of defaults."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts.models import TiDEModel, TransformerModel

from benchmarks.datasets import TASKS, add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from darts_tdg import TemporalPromptForecaster, compare
from darts_tdg.data.synthetic import drifting_series

HORIZON = 24
STRIDE = 5  # shares no factor with a day or a week, so every hour of the week is an origin
NO_DRIFT = "no_drift"
CONFIGURATIONS: dict[str, dict[str, Any]] = {
    "transformer": {"base": TransformerModel},
    "tide": {"base": TiDEModel},
    "recommended": {
        "base": TiDEModel,
        "add_encoders": {"cyclic": {"future": ["hour", "dayofweek"]}},
        "temporal_width_future": 0,
    },
}


def measure(data: Path, configuration: str, task: str, seed: int) -> dict[str, Any]:
    if task == NO_DRIFT:
        series, start = drifting_series(30, drift=0, random_state=seed), pd.Timestamp("2022-01-01")
    else:
        series, start = TASKS[task].load(data), TASKS[task].test_start
    skip = ["fine_tuned", "retrained"] if task == NO_DRIFT or configuration == "recommended" else []
    if configuration != "transformer" and skip:
        skip.append("base")  # it is the model without prompts, bit for bit
    if seed > 0:
        skip.append("retrained")  # five more fits, which take longer than all other rows together
    model = TemporalPromptForecaster(**CONFIGURATIONS[configuration], random_state=seed)
    result = compare(model, series, start, HORIZON, stride=STRIDE, skip=skip, verbose=False)
    errors = (result.overall["mse"] / series.drop_after(start).values().var()).to_dict()
    return {"base": errors["without_prompts"]} | errors | {"verdict": result.verdict}


def report(results: pd.DataFrame) -> str:
    sections = []
    for configuration, runs in results.groupby("configuration", sort=False):
        errors = runs.drop(columns="verdict").dropna(axis=1, how="all")
        rows = errors.drop(columns="base").div(errors["base"], axis=0)
        for rival in errors.columns.intersection(["retrained", "generic_only", "linear"]):
            rows[f"updated / {rival}"] = errors["updated"] / errors[rival]
        logs = np.log(rows.assign(**{"MSE of base": errors["base"]})).groupby("task", sort=False).mean().T
        logs.insert(len(TASKS), "five tasks", logs[list(TASKS)].mean(axis=1))
        real = runs.drop(index=NO_DRIFT, level="task")
        by_seed = np.exp(np.log(real["updated"] / real["base"]).groupby("seed").mean())
        helped = real["verdict"].str.startswith("Prompts help").sum()
        sections.append(
            f"### {configuration}\n\n{markdown(np.exp(logs))}\n\n`updated` over the five tasks, by seed: "
            f'{", ".join(f"{ratio:.3f}" for ratio in by_seed)}. The verdict was "Prompts help here" in {helped} of '
            f"{len(real)} runs."
        )
    return "\n\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--configurations", nargs="+", choices=CONFIGURATIONS, default=list(CONFIGURATIONS))
    options = parser.parse_args()
    cases = product(options.configurations, [*TASKS, NO_DRIFT], range(options.seeds))
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "real_series", options.jobs)))


if __name__ == "__main__":
    main()
