"""Time and memory of the estimators with their defaults, on 100 domains of generated rows."""

import argparse
import time
from itertools import product

import numpy as np
import pandas as pd

import darts_tdg
from benchmarks.runs import in_new_processes, markdown, peak_megabytes
from darts_tdg.data.drifting_tables import rotated_gaussian

DOMAINS = 100
ESTIMATORS = ("LinearDDAClassifier", "TemporalPromptClassifier", "DDAClassifier")


def measure(name: str, rows: int) -> dict[str, float]:
    """Two columns that drift, sixteen of noise, and two with fifty categories each."""
    model, rng = getattr(darts_tdg, name)(), np.random.default_rng(0)
    X, y, domains = rotated_gaussian(DOMAINS, rows // DOMAINS)
    columns = {f"x{n}": X[:, n] if n < 2 else rng.standard_normal(rows) for n in range(18)}
    table = pd.DataFrame(columns | {c: pd.Categorical(rng.integers(50, size=rows)) for c in "ab"}, copy=False)
    before, started = peak_megabytes(), time.process_time()
    model.fit(table, y, domains=domains)
    fitted = time.process_time()
    right = model.score(table, y, domains=domains)
    seconds = {"Seconds to fit": fitted - started, "Seconds to predict all": time.process_time() - fitted}
    return {
        **seconds,
        "Table, MB": table.memory_usage().sum() / 1e6,
        "Added, MB": peak_megabytes() - before,
        "Accuracy, %": 100 * right,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    cases = list(product(ESTIMATORS, parser.parse_args().rows))
    results = in_new_processes(measure, cases)
    print(markdown(pd.DataFrame(results, [f"`{name}`, {rows:,} rows" for name, rows in cases]), digits=0))


if __name__ == "__main__":
    main()
