"""The paper's Tables 1 and 6: train on nine domains of each synthetic set, and forecast the tenth."""

import argparse
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.metrics import mse
from darts.models import TiDEModel, TransformerModel

from benchmarks.paper_series import DOMAIN_LENGTH, mackey_glass, sum_of_cosines
from benchmarks.runs import add_run_arguments, markdown, run_cases
from darts_tdg import TemporalPromptForecaster
from darts_tdg.models import InformerModel, ScaleformerModel

LOOK_BACK = HORIZON = 24
LENGTHS: dict[str, Any] = {"input_chunk_length": LOOK_BACK, "output_chunk_length": HORIZON}
STRIDE = 3
BASES = {"transformer": TransformerModel, "tide": TiDEModel, "informer": InformerModel, "scaleformer": ScaleformerModel}
SETS = {
    "glass_delay": partial(mackey_glass, "delay"),
    "glass_cosine": partial(mackey_glass, "cosine"),
    "cosines": partial(sum_of_cosines, False),
    "cosines_variable": partial(sum_of_cosines, True),
}


def label_weights(train: TimeSeries) -> TimeSeries:
    """Each domain starts anew, so no label counts whose look-back could reach into the domain before."""
    return TimeSeries.from_values((np.arange(len(train)) % DOMAIN_LENGTH >= LOOK_BACK + HORIZON).astype(float))


def measure(methods: list[str], base: str, name: str, seed: int) -> dict[str, float]:
    series = SETS[name]()
    train, test = series[:-DOMAIN_LENGTH], series[-DOMAIN_LENGTH:]
    fitted = {
        method: TemporalPromptForecaster(BASES[base], DOMAIN_LENGTH, method, random_state=seed, **LENGTHS).fit(
            train, sample_weight=label_weights(train), verbose=False
        )
        for method in methods
    }
    models = {"base": fitted["paper"].without_prompts()} | fitted
    if (auto := fitted.get("auto")) is not None:
        models |= {
            "auto, last prompt": auto.with_state(auto.state.ablated("last")),
            "auto, generic only": auto.with_state(auto.state.ablated("generic")),
            "auto, without prompts": auto.without_prompts(),
        }
    options = {"forecast_horizon": HORIZON, "stride": STRIDE, "retrain": False, "metric": mse}
    return {row: float(model.backtest(test, **options)) for row, model in models.items()}


def report(results: pd.DataFrame) -> str:
    sections = []
    for base, runs in results.groupby("configuration", sort=False):
        errors = runs.groupby("task", sort=False).mean().T
        table = (errors / errors.loc["base"]).drop(index="base")
        table["mean"] = table.mean(axis=1)
        for row in errors.index.intersection(["base", "paper", "auto"]):
            table.loc[f"10 x MSE of {row}"] = 10 * errors.loc[row]
        sections.append(f"### {base}\n\n{markdown(table, digits=2)}")
    return "\n\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_run_arguments(parser)
    parser.add_argument("--bases", nargs="+", choices=BASES, default=["transformer", "tide"])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--paper-only", action="store_true", help="leave out the default method")
    parser.set_defaults(seeds=1)
    options = parser.parse_args()
    cases = product(options.bases, options.sets, range(options.seeds))
    methods, folder = (["paper"], "paper_sets_paper_only") if options.paper_only else (["paper", "auto"], "paper_sets")
    print(report(run_cases(partial(measure, methods), cases, options.runs / folder, options.jobs)))


if __name__ == "__main__":
    main()
