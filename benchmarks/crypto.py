"""Point forecasts of 15-minute returns: the paper's Tables 3, 4 and 8."""

import argparse
import time
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from torch import Tensor

from benchmarks.crypto_protocol import TESTS, Protocol, load_bars
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.workbench import Entry
from darts_tdg.crypto import Market

RIDGE_WINDOWS = 200_000
SIZES = ("32", "64", "128", "256")


def ridge(protocol: Protocol) -> Entry:
    """On the same inputs. A label without trades counts as a return of zero."""

    def flat(batch: Any) -> np.ndarray:
        return torch.cat([batch.past_target, batch.past_covariates], dim=2).flatten(1).nan_to_num().numpy()

    started, train = time.process_time(), protocol.bench.data.train.thinned(RIDGE_WINDOWS)
    batch = protocol.shortened(train[np.arange(len(train))], train.rows)
    model = RidgeCV(np.logspace(2, 8, 7)).fit(flat(batch), (batch.future_target * batch.sample_weight)[..., 0].numpy())

    def outputs(batch: Any) -> Tensor:
        return torch.tensor(model.predict(flat(batch)))[..., None, None]

    return Entry(outputs, model.coef_.size + model.intercept_.size, time.process_time() - started)


def measure(data: Path, table: str, setting: str, seed: int) -> dict[str, float]:
    size = {"d_model": int(setting)} if table == "sizes" else {}
    protocol = Protocol.of(Market.from_bars(load_bars(data)), seed, setting == "variable", **size)
    bench = protocol.bench
    entries = {"Backbone": bench.base(), "The paper's method": bench.prompts("paper"), "Default": bench.prompts("auto")}
    if table == "methods":
        rivals = {"Ridge": ridge(protocol), "ATTEMPT": bench.attempt(), "DRAIN": bench.drain()}
        generic, temporal = bench.prompts("paper", temporal=False), bench.prompts("paper", generic=False)
        entries = rivals | entries | {"The paper's, generic only": generic, "The paper's, temporal only": temporal}
    results: dict[str, Any] = {}
    for (name, entry), (part, rows) in product(entries.items(), protocol.parts.items()):
        actual, forecast = protocol.predict(entry.outputs, rows)
        results |= {
            f"Zero|{part}": 1e3 * np.sqrt(np.mean(actual**2)),
            f"{name}|{part}": 1e3 * np.sqrt(np.mean((actual - forecast[:, 0]) ** 2)),
            f"{name}|correlation, {part}": np.corrcoef(actual, forecast[:, 0])[0, 1],
            f"{name}|Parameters": entry.parameters,
            f"{name}|Seconds": entry.seconds,
        }
    return {key: float(value) for key, value in results.items()}


def report(results: pd.DataFrame) -> str:
    sections = []
    for setting, runs in results.groupby("task", sort=False):
        means = runs.mean()
        names, columns = (pd.Index(part).unique() for part in zip(*means.index.str.split("|"), strict=True))
        table = pd.DataFrame([[means.get(f"{n}|{c}") for c in columns] for n in names], names, columns, dtype=float)
        errors = table.loc[:, table.loc["Zero"].notna()]
        shown = (errors / errors.loc["Zero"]).map("{:.4f}".format)
        shown.loc["Zero"] = errors.loc["Zero"].map("({:.3f})".format)
        shown["Correlation"] = table[[f"correlation, {month}" for month in TESTS]].mean(axis=1)
        spread = (runs / means).std()
        largest = pd.Series({name: max(spread[f"{name}|{part}"] for part in errors) for name in shown.index})
        shown["Largest SD"] = largest.map("{:.4f}".format, na_action="ignore")
        costs = table[["Parameters", "Seconds"]].map("{:,.0f}".format, na_action="ignore")
        sections.append(f"### {setting}\n\n{markdown(shown.join(costs))}")
    return "\n\n".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--sizes", action="store_true", help="vary the size of the embedding and the prompts")
    options = parser.parse_args()
    table, settings = ("sizes", SIZES) if options.sizes else ("methods", ("fixed", "variable"))
    cases = product([table], settings, range(options.seeds))
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "crypto", options.jobs)))


if __name__ == "__main__":
    main()
