"""Every backbone with its defaults, with and without prompts, on two real tasks."""

import argparse
import time
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.datasets import TASKS, add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from darts_tdg import TemporalPromptForecaster, compare
from darts_tdg.evaluation.runner import OPTIONAL

HORIZON = 24
STRIDE = 11  # shares no factor with a day or a week
_DARTS = ("Transformer", "TiDE", "TFT", "TSMixer", "NHiTS", "NBEATS", "DLinear", "NLinear", "TCN", "BlockRNN", "RNN")
MODULES = {
    **{f"{name}Model": "darts.models" for name in (*_DARTS, "Chronos2")},
    **dict.fromkeys(["InformerModel", "ScaleformerModel", "TransformerEncoderModel"], "darts_tdg.models"),
    **dict.fromkeys(["TemporalFusionTransformer", "TimeXer"], "pytorch_forecasting.models"),
    **dict.fromkeys(["Informer", "PatchTST"], "neuralforecast.models"),
}


def measure(data: Path, name: str, task: str, seed: int) -> dict[str, float]:
    series, start = TASKS[task].load(data), TASKS[task].test_start
    train, base = series.drop_after(start), getattr(import_module(MODULES[name]), name)
    point: dict[str, Any] = {"loss_fn": torch.nn.MSELoss()} if name == "TFTModel" else {}  # its default is quantiles
    started = time.process_time()
    model = TemporalPromptForecaster(base, random_state=seed, **point).fit(train, verbose=False)
    seconds = time.process_time() - started
    skip = set(OPTIONAL) - {"generic_only", "linear"}
    result = compare(model, series, start, HORIZON, stride=STRIDE, skip=skip, verbose=False)
    return (result.overall["mse"] / train.values().var()).to_dict() | {"seconds": seconds}


def report(results: pd.DataFrame) -> str:
    parts = []
    for task, runs in results.groupby("task", sort=False):
        means = runs.groupby("configuration", sort=False).mean()
        table = means[["generic_only", "left_alone", "updated"]].div(means["without_prompts"], axis=0)
        table.insert(0, f"{task}: MSE", means["without_prompts"])
        table.loc["Linear, 336 lags", f"{task}: MSE"] = means["linear"].mean()
        parts.append(table)
    seconds = results.groupby("configuration", sort=False)["seconds"].mean().map("{:.0f}".format)
    return markdown(pd.concat([*parts, seconds.rename("Seconds to fit")], axis=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--backbones", nargs="+", choices=MODULES, default=list(MODULES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["nyc", "victoria"])
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    cases = product(options.backbones, options.tasks, range(options.seeds))
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "backbones", options.jobs)))


if __name__ == "__main__":
    main()
