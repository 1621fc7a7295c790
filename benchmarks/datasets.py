"""The data folder, and the public series in it. docs/benchmarks.md says where each is published."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from darts import TimeSeries

TEST_MONTHS = 6


@dataclass(frozen=True)
class Task:
    file: str
    time: str
    target: str
    last_month: str

    @property
    def test_start(self) -> pd.Timestamp:
        return (pd.Period(self.last_month, "M") - TEST_MONTHS + 1).start_time

    def load(self, folder: Path) -> TimeSeries:
        """The hourly series up to the end of the test months."""
        table = pd.read_csv(folder / "series" / self.file, index_col=self.time, parse_dates=True)
        hourly = table[self.target].tz_localize(None).resample("h").mean()
        return TimeSeries.from_series(hourly[: self.last_month])


TASKS = {
    "nyc": Task("nyc_load.csv.gz", "date_time", "cleaned demand (MW)", "2022-06"),
    "nyc_2020": Task("nyc_load.csv.gz", "date_time", "cleaned demand (MW)", "2020-08"),
    "victoria": Task("vic_electricity.csv.gz", "Time", "Demand", "2014-12"),
    "bikes": Task("bike_sharing.csv.gz", "date_time", "users", "2012-12"),
    "etth1": Task("ETTh1.csv.gz", "date", "OT", "2018-06"),
}


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    folder = os.environ.get("DARTS_TDG_DATA")
    help_text = "the data folder, with series/, tabular/ and crypto/ (default: $DARTS_TDG_DATA)"
    parser.add_argument("--data", type=Path, default=folder, required=folder is None, help=help_text)
