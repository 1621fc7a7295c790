"""Calibrated quantiles and the health check over the year in service, beside their rivals."""

import argparse
import copy
import math
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from darts.models import LinearRegressionModel, TiDEModel
from darts.utils.likelihood_models import QuantileRegression

from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.service import cpu_model, forecasts_of
from benchmarks.service_tasks import TASKS, VALIDATION, Data
from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.defaults import calendar_features
from darts_tdg.wording import muted

LEVELS = [0.1, 0.5, 0.9]
STRIDES = {1: 2, 24: 7}  # between the origins that are scored, by the steps in a day


def conformal(forecasts: np.ndarray, actuals: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """What Darts' `ConformalNaiveModel` gives at some `positions`, from forecasts and actuals at every origin.

    Those have the shape (series, origins, horizon). Each step has the errors that were known at the origin.
    """
    errors, horizon = np.abs(actuals - forecasts), forecasts.shape[2]
    widths = np.empty((len(errors), len(positions), horizon))
    for series, step in product(range(len(errors)), range(horizon)):
        for at, position in enumerate(positions):
            known = errors[series, horizon - 1 - step : position - step, step]
            known = known[~np.isnan(known)] if not np.isnan(known).all() else np.zeros(1)
            rank = min(math.ceil(round((len(known) + 1) * 0.8, 8)), len(known)) - 1
            widths[series, at, step] = np.partition(known, rank)[rank]
    return forecasts[:, positions, :, None] + widths[..., None] * [-1, 0, 1]


def _updated(model: TemporalPromptForecaster, data: Data, origins: np.ndarray) -> np.ndarray:
    months = []
    for month in data.months:
        model.update(data.series(month[0]), verbose=False)
        months.append(forecasts_of(model, data, np.intersect1d(month, origins), quantiles=True))
    return np.concatenate(months, axis=1)


def _scores(name: str, quantiles: np.ndarray, data: Data, origins: np.ndarray) -> dict[str, Any]:
    actuals = data.actuals(origins)
    errors = actuals[..., None] - quantiles
    inside = np.where(np.isnan(actuals), np.nan, (errors[..., 0] >= 0) & (errors[..., 2] <= 0))
    months = np.array([np.nanmean(inside[:, np.isin(origins, month)]) for month in data.months])
    return {
        f"{name}|pinball": np.nanmean(np.maximum(np.multiply(LEVELS, errors), np.subtract(LEVELS, 1) * errors)),
        f"{name}|covered": np.nanmean(inside),
        f"{name}|months": np.mean((months >= 0.7) & (months <= 0.9)),
    }


def _faults(data: Data) -> dict[str, float]:
    """The share of series that are flagged when the second month of the test has a fault."""
    first, stop = data.months[1][0], data.months[2][0]
    model = cpu_model(LinearRegressionModel, trees=False).fit(data.series(data.origins[0]), verbose=False)
    model.update(data.series(first), verbose=False)
    month, found = data.table[first:stop], {}
    faults = {
        "No fault": month,
        "Cut by 40%": 0.6 * month,
        "Cycle moved": month.shift(3 if data.day > 1 else 1).bfill(),
        "Stuck for ten days": month.mask(
            month.notna() & (np.arange(len(month)) // (10 * data.day) == 1)[:, None]
        ).ffill(),
    }
    for name, faulty in faults.items():
        series = replace(data, table=pd.concat([data.table[:first], faulty])).series()
        findings = copy.deepcopy(model).update(series, verbose=False).health().findings
        found[f"faults|{name}"] = findings["series"][findings["latest"]].nunique() / data.table.shape[1]
    return found


def measure(folder: Path, configuration: str, task: str, _seed: int) -> dict[str, Any]:
    data = (TASKS | VALIDATION)[task].load(folder)
    origins, training = data.origins[:: STRIDES[data.day]], data.series(data.origins[0])
    score = partial(_scores, data=data, origins=origins)
    with muted():
        if configuration == "faults":
            return _faults(data)
        if configuration == "quantile base":
            calendar = calendar_features(data.table.index.freq, None)
            model = cpu_model(TiDEModel, likelihood=QuantileRegression(LEVELS), **calendar).fit(training, verbose=False)
            bare = forecasts_of(model.without_prompts(), data, origins, quantiles=True)
            return score("quantile TiDE, no prompts", bare) | score("quantile TiDE", _updated(model, data, origins))
        model = cpu_model(None, quantiles=LEVELS).fit(training, verbose=False)
        every = np.arange(model.input_chunk_length, data.origins[-1] + 1)
        naive = conformal(forecasts_of(model.without_prompts(), data, every), data.actuals(every), origins - every[0])
        found = score("conformal", naive) | score("recommended", _updated(model, data, origins))
        health = model.update(data.series(), verbose=False).health()
    flagged = health.findings.drop_duplicates(["period", "series"])
    march = (flagged["period"] == "2020-03-01").sum() / len(health.by_series) if "2020-01" in data.task.test else np.nan
    return found | {"health|flagged": len(flagged) / len(health.table), "health|March 2020": march}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--validation", action="store_true", help="the tasks for choosing defaults")
    options = parser.parse_args()
    cases = product(["recommended", "quantile base", "faults"], VALIDATION if options.validation else TASKS, [0])
    results = run_cases(partial(measure, options.data), cases, options.runs / "intervals", options.jobs)
    table = results.groupby("task", sort=False).first()
    table.columns = table.columns.str.split("|", expand=True)
    pinball, covered, months = (table.xs(name, axis=1, level=1) for name in ("pinball", "covered", "months"))
    summary = {
        "Pinball loss": np.exp(np.log(pinball.div(pinball["conformal"], axis=0)).mean()),
        "Lowest coverage": covered.min(),
        "Highest coverage": covered.max(),
        "Months from 70 to 90%": months.mean(),
    }
    by_task = {"Coverage": covered["recommended"], "Pinball loss": pinball["recommended"] / pinball["conformal"]}
    by_task |= {"Series-months flagged": table["health", "flagged"], "In March 2020": table["health", "March 2020"]}
    by_task |= dict(table["faults"].items())
    print(f"{markdown(pd.DataFrame(summary))}\n\n{markdown(pd.DataFrame(by_task).T)}")


if __name__ == "__main__":
    main()
