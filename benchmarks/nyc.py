"""The README's example on New York City's load: train to 2021-12, test 2022-01 to 2022-06, 24 hours ahead."""

import argparse
import time

import pandas as pd
import torch
from darts.metrics import mae, mse
from darts.models import GlobalNaiveSeasonal, TransformerModel

from benchmarks.datasets import TASKS, add_data_argument
from benchmarks.runs import markdown
from darts_tdg import TemporalPromptForecaster, split_by_period


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    series, cutoff = TASKS["nyc"].load(parser.parse_args().data), TASKS["nyc"].test_start
    train = series.drop_after(cutoff)
    torch.set_num_threads(1)

    fitted, seconds = {}, {}
    for method in ("auto", "paper"):
        started = time.perf_counter()
        model = TemporalPromptForecaster(base=TransformerModel, method=method, random_state=0)
        fitted[method] = model.fit(split_by_period(train, "month"))
        seconds[method] = time.perf_counter() - started

    models = {
        "With prompts": fitted["auto"],
        "The same network without prompts": fitted["auto"].without_prompts(),
        'With prompts, `method="paper"`': fitted["paper"],
        "`TransformerModel` trained independently": fitted["paper"].without_prompts(),
        "Same hour yesterday": GlobalNaiveSeasonal(24, 1, batch_size=1024).fit(train, verbose=False),
    }
    options = {"start": cutoff, "forecast_horizon": 24, "retrain": False, "metric": [mse, mae]}
    table = pd.DataFrame({name: model.backtest(series, **options) for name, model in models.items()}).T
    print(markdown(pd.DataFrame({"RMSE (MW)": table[0] ** 0.5, "MAE (MW)": table[1]}), digits=1))
    print("Seconds to fit:", ", ".join(f"{method} {spent:.0f}" for method, spent in seconds.items()))


if __name__ == "__main__":
    main()
