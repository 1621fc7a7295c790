"""Six real tables that drift: fit on the first half of the domains, then predict each later one and learn from it."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

from benchmarks import tabular_sets as sets
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.tabular import Trial
from darts_tdg import DDAClassifier, LinearDDAClassifier, compare_tables

TASKS = {
    "elec2": sets.elec2_four_weeks,
    "house": sets.house,
    "appliance": sets.appliance,
    "gas_sensor": sets.gas_sensor,
    "hotel_rates": sets.hotel_rates,
    "online_news": sets.online_news,
}
REGRESSIONS = ("house", "appliance", "hotel_rates")
RETRAINED, RECENT = "Trees, retrained", "Trees, retrained with recency weights"
# For each model, the rows of its comparison that are shown.
ROWS = {
    "trees": {
        "without_prompts": "Trees, frozen",
        "retrained": RETRAINED,
        "retrained_recent": RECENT,
        "updated": "Prompts on those trees, updated",
    },
    "default": {"left_alone": "Default prompts, never updated", "updated": "Default prompts, updated"},
    "lightgbm": {"retrained": "LightGBM, retrained", "updated": "Prompts on LightGBM, updated"},
    "linear": {"left_alone": "Linear DDA, never updated", "updated": "Linear DDA, updated"},
    "dda": {"left_alone": "DDA, never updated", "updated": "DDA, updated"},
}


def model_for(name: str, trial: Trial) -> Any:
    options: dict[str, Any] = {"random_state": trial.seed, "n_jobs": 1, "verbose": -1}
    lightgbm = LGBMRegressor(objective="l1", **options) if trial.regression else LGBMClassifier(**options)
    return {
        "trees": trial.prompts(base=trial.trees()),
        "default": trial.prompts(),
        "lightgbm": trial.prompts(base=lightgbm),
        "linear": LinearDDAClassifier(),
        "dda": DDAClassifier(random_state=trial.seed),
    }[name]


def measure(data: Path, name: str, task: str, seed: int) -> dict[str, float]:
    """The mean error over the tested domains, and the seconds of one update or refit."""
    trial, rows = Trial(*TASKS[task](data, seed), 0, seed, task in REGRESSIONS), ROWS[name]
    skip = {"retrained", "retrained_recent", "retrained_trees", "constant"} - set(rows)
    result = compare_tables(model_for(name, trial), trial.X, trial.y, trial.domains, skip=skip, verbose=False)
    errors = result.by_period.mean() * (1 if trial.regression else 100)
    seconds = {f"seconds: {shown}": result.overall["update_seconds"][row] for row, shown in rows.items()}
    return {shown: errors[row] for row, shown in rows.items()} | seconds


def report(results: pd.DataFrame) -> str:
    means = results.astype(float).groupby("task", sort=False).mean().T
    timed = means.index.str.startswith("seconds: ")
    errors, seconds = means[~timed].copy(), means[timed].dropna(how="all").rename(lambda name: name[9:])
    shares = {
        f"Over: {row.lower()}": np.exp(np.log(errors / errors.loc[row]).mean(axis=1)) for row in (RETRAINED, RECENT)
    }
    return f"{markdown(errors.assign(**shares), 2)}\n\n{markdown(seconds)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    options = parser.parse_args()
    cases = [
        (name, task, seed)
        for name, task, seed in product(ROWS, TASKS, range(options.seeds))
        if name not in ("linear", "dda") or (task not in REGRESSIONS and seed == 0)  # one has no seed, and one is slow
    ]
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "tabular_service", options.jobs)))


if __name__ == "__main__":
    main()
