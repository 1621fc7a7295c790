"""The commands on three years of hourly load, from start to end, and `read_series` on a long table."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from darts import TimeSeries

from benchmarks.datasets import hourly
from benchmarks.speed.timing import Timing, fastest
from darts_tdg import read_series

SPANS = {"load.csv": ("2021", "2023"), "new.csv": ("2024-01", "2024-01"), "recent.csv": ("2024-02-01", "2024-02-02")}
FIT = "fit load.csv --time date --target mw --horizon 24 --out model.pt"
COMMANDS = ("update model.pt new.csv --out updated.pt", "forecast updated.pt recent.csv --out forecast.csv")
METERS, HOURS = 200, 25_000


def timings(data: Path) -> Iterator[Timing]:
    load = hourly(data, "nyc_load").rename("mw").rename_axis("date")
    with tempfile.TemporaryDirectory() as folder:

        def python(*arguments: str) -> None:
            subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)

        for name, (first, last) in SPANS.items():
            load[first:last].to_csv(Path(folder, name))
        python("-m", "darts_tdg", *FIT.split())
        imports = fastest(partial(python, "-c", "from darts.models import TiDEModel"))
        for command in map(str.split, COMMANDS):
            seconds = fastest(partial(python, "-m", "darts_tdg", *command))
            yield Timing(f"`darts-tdg {command[0]}`, beside only importing Darts' TiDE", seconds, imports)
        yield reading(Path(folder, "meters.csv"))


def reading(path: Path) -> Timing:
    rows = pd.MultiIndex.from_product([range(METERS), pd.date_range("2021", periods=HOURS, freq="h")])
    values = pd.Series(np.random.default_rng(0).normal(500, 100, len(rows)).round(2), rows, name="mw")
    values.rename_axis(["meter", "date"]).to_csv(path)
    ours = fastest(lambda: read_series(path, time="date", target="mw", group="meter"), 1)
    stock = fastest(lambda: TimeSeries.from_group_dataframe(pd.read_csv(path), "meter", "date", "mw"), 1)
    return Timing(f"`read_series` on {len(rows):,} rows, beside `read_csv` and `from_group_dataframe`", ours, stock)
