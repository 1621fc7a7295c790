"""The estimators with their defaults on 100 domains of generated rows, beside scikit-learn's boosted trees."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import darts_tdg
from benchmarks.runs import in_new_processes, peak_megabytes
from benchmarks.speed.timing import Timing, timed
from darts_tdg.data.drifting_tables import rotated_gaussian

DOMAINS = 100
ESTIMATORS = ("LinearDDAClassifier", "TemporalPromptClassifier", "DDAClassifier")


def timings(_: Path) -> Iterator[Timing]:
    for rows in in_new_processes(measure, product(ESTIMATORS, (10_000, 1_000_000))):
        yield from rows.values()


def measure(name: str, rows: int) -> dict[str, Timing]:
    """Two columns that drift, sixteen of noise, and two with fifty categories each."""
    model, rng = getattr(darts_tdg, name)(), np.random.default_rng(0)
    X, y, domains = rotated_gaussian(DOMAINS, rows // DOMAINS)
    columns = {f"x{n}": X[:, n] if n < 2 else rng.standard_normal(rows) for n in range(18)}
    table = pd.DataFrame(columns | {c: pd.Categorical(rng.integers(50, size=rows)) for c in "ab"}, copy=False)
    ours, _ = timed(lambda: model.fit(table, y, domains=domains).predict(table, domains=domains))
    peak, work = peak_megabytes() / 1e3, f"`{name}`, {rows:,} rows: fit and predict"
    stock, _ = timed(lambda: HistGradientBoostingClassifier(random_state=0).fit(table, y).predict(table))
    return {work: Timing(work, ours, stock, peak)}
