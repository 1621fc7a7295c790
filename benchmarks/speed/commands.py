"""How long `darts-tdg` takes on three years of hourly load, and `read_series` on a long table."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import add_data_argument, hourly
from darts_tdg import read_series

SPANS = {"load.csv": ("2021", "2023"), "new.csv": ("2024-01", "2024-01"), "recent.csv": ("2024-02-01", "2024-02-02")}
COMMANDS = (
    "compare load.csv --time date --target mw --horizon 24 --report report.html",
    "fit load.csv --time date --target mw --horizon 24 --out model.pt",
    "update model.pt new.csv",
    "forecast model.pt recent.csv --out forecast.csv",
)
METERS, HOURS = 200, 25_000


def time_commands(data: Path, folder: Path) -> None:
    load = hourly(data, "nyc_load")
    for name, (first, last) in SPANS.items():
        load[first:last].rename("mw").rename_axis("date").to_csv(folder / name)
    for command in COMMANDS:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "darts_tdg", *command.split(), "--quiet"], cwd=folder, check=True)
        print(f"{command.split()[0]}: {time.perf_counter() - started:.0f} s\n", flush=True)


def time_reading(path: Path) -> None:
    rows = pd.MultiIndex.from_product([range(METERS), pd.date_range("2021", periods=HOURS, freq="h")])
    values = pd.Series(np.random.default_rng(0).normal(500, 100, len(rows)).round(2), rows, name="mw")
    values.rename_axis(["meter", "date"]).to_csv(path)
    started = time.perf_counter()
    read_series(path, time="date", target="mw", group="meter")
    print(f"read_series on {len(rows):,} rows: {time.perf_counter() - started:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as folder:
        time_commands(data, Path(folder))
        time_reading(Path(folder, "meters.csv"))


if __name__ == "__main__":
    main()
