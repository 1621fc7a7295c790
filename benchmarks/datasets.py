"""The data folder, and the public series in it. README.md beside this file says where each is published."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from darts import TimeSeries

TEST_MONTHS = 6


# The time column and the target of each file in series/.
FILES = {
    "nyc_load": ("date_time", "cleaned demand (MW)"),
    "vic_electricity": ("Time", "Demand"),
    "bike_sharing": ("date_time", "users"),
    "ETTh1": ("date", "OT"),
}


def hourly(folder: Path, file: str) -> pd.Series:
    """The target of one of `FILES`, as hourly means."""
    time, target = FILES[file]
    table = pd.read_csv(folder / "series" / f"{file}.csv.gz", index_col=time, parse_dates=True)
    return table[target].tz_localize(None).resample("h").mean()


@dataclass(frozen=True)
class Task:
    """One series whose last six months are the test, for the benchmarks that cannot afford a year of thirteen."""

    file: str
    last_month: str

    @property
    def test_start(self) -> pd.Timestamp:
        return (pd.Period(self.last_month, "M") - TEST_MONTHS + 1).start_time

    def load(self, folder: Path) -> TimeSeries:
        """The hourly series up to the end of the test months."""
        return TimeSeries.from_series(hourly(folder, self.file)[: self.last_month])


TASKS = {
    "nyc": Task("nyc_load", "2022-06"),
    "victoria": Task("vic_electricity", "2014-12"),
    "etth1": Task("ETTh1", "2018-06"),
}


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    folder = os.environ.get("DARTS_TDG_DATA")
    help_text = "the data folder, with series/, drift/, tabular/ and crypto/ (default: $DARTS_TDG_DATA)"
    parser.add_argument("--data", type=Path, default=folder, required=folder is None, help=help_text)
