"""`InformerModel` beside neuralforecast's on ETTh1, and how its time and memory grow with the look-back."""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from darts.metrics import mse
from darts.models import NeuralForecastModel

from benchmarks.datasets import TASKS, add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from darts_tdg import TemporalPromptForecaster
from darts_tdg.models import InformerModel
from darts_tdg.models.informer import Informer

LOOK_BACK, HORIZON = 96, 24
# Their defaults agree: width 32, two heads, two encoder layers, 48 start steps, and the training budget.
LIBRARIES: dict[str, dict[str, Any]] = {
    "darts_tdg": {"base": InformerModel},
    "neuralforecast": {"base": NeuralForecastModel, "model": "Informer"},
}
LENGTHS = (96, 192, 336, 720, 1440)
BATCH_SIZE = 8


def measure(data: Path, library: str, task: str, seed: int) -> dict[str, float]:
    series, start = TASKS[task].load(data), TASKS[task].test_start
    train = series.drop_after(start)
    lengths: dict[str, Any] = {"input_chunk_length": LOOK_BACK, "output_chunk_length": HORIZON}
    model = TemporalPromptForecaster(**LIBRARIES[library], method="none", random_state=seed, **lengths)
    model.fit(train, verbose=False)
    options = {"start": start, "forecast_horizon": HORIZON, "stride": 5, "retrain": False, "verbose": False}
    return {
        "MSE": float(model.backtest(series, metric=mse, **options) / train.values().var()),
        "Parameters": sum(parameter.numel() for parameter in model.model.parameters()),
    }


def training_step(look_back: int, factor: int | None) -> tuple[float, float]:
    """Milliseconds for a forward and backward pass, and the megabytes that are kept between the two."""
    network = Informer(1, 1, 1, InformerModel(look_back, HORIZON)._module_settings | {"factor": factor})
    past, kept, times = torch.randn(BATCH_SIZE, look_back, 1), {}, []

    def note(tensor: torch.Tensor) -> torch.Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    for _ in range(5):
        kept.clear()
        started = time.process_time()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            outputs = network(past, past[:, -2 * HORIZON :], torch.zeros(BATCH_SIZE, HORIZON, 1))
        outputs.sum().backward()
        times.append(time.process_time() - started)
    return 1e3 * min(times), sum(kept.values()) / 1e6


def growth() -> pd.DataFrame:
    kinds = {"ProbSparse": 3, "full attention": None}
    rows = {length: [x for factor in kinds.values() for x in training_step(length, factor)] for length in LENGTHS}
    return pd.DataFrame(rows, index=[f"{kind}, {unit}" for kind in kinds for unit in ("ms", "MB")])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    options = parser.parse_args()
    cases = product(LIBRARIES, ["etth1"], range(options.seeds))
    results = run_cases(partial(measure, options.data), cases, options.runs / "informer", options.jobs)
    table = results.groupby("configuration").mean()
    print(markdown(table.assign(Parameters=table["Parameters"].map("{:,.0f}".format)), digits=4), end="\n\n")
    torch.set_num_threads(1)
    print(markdown(growth(), digits=1))


if __name__ == "__main__":
    main()
