"""Elec2 as a forecast in Darts: will the next half hour's price be above its mean of the last day?"""

import argparse
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from darts import TimeSeries
from darts.metrics import accuracy, f1
from darts.models import SKLearnClassifierModel
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, by_measure, run_cases
from darts_tdg import DDAClassifierModel, LinearDDAClassifier, TemporalPromptClassifier

FORTNIGHT = 672
TESTED = 10 * FORTNIGHT
LAGS = {"lags": [-48, -2, -1], "lags_past_covariates": [-48, -2, -1], "lags_future_covariates": [0]}
UPDATED = ("DDA", "Prompts", "Linear DDA")
CALENDAR = {"cyclic": {"future": ["hour", "dayofweek"]}}


def load(folder: Path) -> tuple[TimeSeries, TimeSeries]:
    """The class, and the prices, demands and transfer. The file's dates have typing errors, so days are counted."""
    table = pd.read_csv(folder / "tabular/elec2_clean.csv.gz")
    days = (table["Feat2"].diff() < 0).cumsum()
    table.index = pd.Timestamp("1997-05-11") + pd.to_timedelta(30 * (48 * days + table["Feat2"] - 1), "min")
    table = table.asfreq("30min").astype("float32")
    # Three steps have no class, which Darts' trees would refuse.
    return TimeSeries.from_series(table["Y"].ffill()), TimeSeries.from_dataframe(table.loc[:, "Feat3":"Feat7"])


def measure(data: Path, _configuration: str, _task: str, seed: int) -> dict[str, float]:
    series, market = load(data)
    options: dict[str, Any] = {**LAGS, "add_encoders": CALENDAR, "random_state": seed}
    models = {
        "Trees": SKLearnClassifierModel(HistGradientBoostingClassifier(random_state=seed), **options),
        "DDA's network, pooled": DDAClassifierModel(period=len(series), **options),
        "DDA": DDAClassifierModel(period="2 weeks", **options),
        "Prompts": DDAClassifierModel(period="2 weeks", model=TemporalPromptClassifier(), **options),
        "Linear DDA": DDAClassifierModel(period="2 weeks", model=LinearDDAClassifier(), **options),
    }
    warnings.filterwarnings("ignore", "Fell back")
    train, test = series[:-TESTED], series[-TESTED:]
    forecasts = {"The class of the step before": series.shift(1).slice_intersect(test)}
    for name, model in models.items():
        model.fit(train, past_covariates=market[:-TESTED])
        forecasts[name] = model.historical_forecasts(series, market, start=test.start_time(), retrain=False)
        if name in UPDATED:
            forecasts[f"{name}, updated"] = model.historical_forecasts(
                series, market, start=test.start_time(), retrain="update"
            )
    return {
        f"{name}|{metric.__name__}": 100 * float(metric(test, forecast))
        for (name, forecast), metric in product(forecasts.items(), (accuracy, f1))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    options = parser.parse_args()
    cases = product(["darts"], ["elec2"], range(options.seeds))
    runs = run_cases(partial(measure, options.data), cases, options.runs / "elec2_darts", options.jobs)
    print(by_measure(runs))


if __name__ == "__main__":
    main()
