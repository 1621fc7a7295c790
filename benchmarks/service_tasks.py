"""The thirteen tasks of a year in service. README.md beside this file says where each file is published."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import holidays
import numpy as np
import pandas as pd
from darts import TimeSeries

from benchmarks.datasets import FILES, hourly

THINNED_WINDOWS = 400


@dataclass(frozen=True)
class Task:
    """Some series of a file from the month `first`, with a test of twelve months from `test`."""

    file: str
    first: str
    test: str
    country: str | None = None
    subdivision: str | None = None
    series: slice | tuple[int, ...] | None = None  # in alphabetical order; by default all

    @property
    def place(self) -> str | None:
        """As the argument `holidays`."""
        return "-".join(filter(None, (self.country, self.subdivision))) or None

    def load(self, folder: Path) -> "Data":
        if self.file in FILES:
            table = hourly(folder, self.file).to_frame("y")
        else:
            long = pd.read_parquet(folder / "drift" / f"{self.file}.parquet").astype({"series": str})
            table = long.pivot(index="time", columns="series", values="y")
            table = table.iloc[:, list(self.series) if isinstance(self.series, tuple) else self.series or slice(None)]
        start = pd.Timestamp(self.test)
        table = table[(table.index >= self.first) & (table.index < start + pd.DateOffset(years=1))].astype(np.float64)
        table = table.asfreq(table.index[1] - table.index[0] if table.index[1].hour else "D")
        return Data(self, table / table[table.index < start].std(ddof=0))


@dataclass(frozen=True)
class Data:
    """A column for each series, in units of its standard deviation before the test.

    Forecasts have the shape (series, origins, horizon), with an origin at each of `origins`.
    """

    task: Task
    table: pd.DataFrame

    @property
    def day(self) -> int:
        """The steps in a day."""
        return 24 if self.table.index[1].hour else 1

    @property
    def horizon(self) -> int:
        return 24 if self.day > 1 else 14

    @cached_property
    def origins(self) -> np.ndarray:
        """For each forecast of the test, how many steps it knows."""
        return np.arange(self.table.index.searchsorted(self.task.test), len(self.table) - self.horizon + 1)

    @cached_property
    def months(self) -> list[np.ndarray]:
        """The origins of each month."""
        return np.split(self.origins, np.flatnonzero(np.diff(self.table.index[self.origins].month)) + 1)

    @cached_property
    def thinned(self) -> tuple[np.ndarray, ...]:
        """For costly models, a random sample of the forecasts: the series of each, and its place in `origins`."""
        shape = (self.table.shape[1], len(self.origins))
        return np.unravel_index(np.random.default_rng(0).permutation(np.prod(shape))[:THINNED_WINDOWS], shape)

    @cached_property
    def filled(self) -> np.ndarray:
        """The values as (series, steps), with gaps filled from the past, or with 0 before the first."""
        return self.table.ffill().fillna(0).to_numpy().T

    @cached_property
    def holidays(self) -> np.ndarray:
        """Whether each step falls on a public holiday."""
        days = self.table.index.normalize()
        if self.task.country is None:
            return np.zeros(len(days), bool)
        table = holidays.country_holidays(self.task.country, self.task.subdivision, years=set(days.year))
        return days.isin(pd.to_datetime(list(table)))

    def actuals(self, origins: np.ndarray) -> np.ndarray:
        """The values that forecasts from `origins` are scored against, with NaN where there are none."""
        return self.table.to_numpy().T[:, origins[:, None] + np.arange(self.horizon)]

    def series(self, steps: int | None = None) -> dict[str, TimeSeries]:
        """The first `steps` of each series, by name."""
        return {str(name): TimeSeries.from_series(one.iloc[:steps].rename("y")) for name, one in self.table.items()}


TASKS = {
    "nyc_2020": Task("nyc_load", "2018-10", "2020-01", "US"),
    "nyc_2023": Task("nyc_load", "2020-01", "2023-01", "US"),
    "victoria": Task("vic_electricity", "2012-01", "2014-01", "AU", "VIC"),
    "bikes": Task("bike_sharing", "2011-01", "2012-01", "US"),
    "etth1": Task("ETTh1", "2016-07", "2017-07"),
    "us_load": Task("us_load", "2022-01", "2024-01", "US"),
    "sweden_price": Task("sweden_price", "2022-01", "2024-01", "SE", series=(0, 2)),
    "germany_price": Task("germany_price", "2017-01", "2020-01", "DE"),
    "chicago_2018": Task("chicago_stations", "2014-01", "2018-01", "US", series=slice(None, None, 4)),
    "chicago_2020": Task("chicago_stations", "2016-01", "2020-01", "US", series=slice(None, None, 4)),
    "us_airports": Task("us_airports", "2019-01", "2021-01", "US"),
    "favorita": Task("favorita", "2013-01", "2016-08", "EC"),
    "madrid": Task("madrid", "2023-01", "2024-01", "ES", "MD"),
}
# For choosing defaults: other years or other series of the same files. No value is tested both here and above.
VALIDATION = {
    "nyc_2022": Task("nyc_load", "2019-01", "2022-01", "US"),
    "victoria_2013": Task("vic_electricity", "2012-01", "2013-01", "AU", "VIC"),
    "us_load_2022": Task("us_load", "2020-01", "2022-01", "US"),
    "sweden_price_2023": Task("sweden_price", "2022-01", "2023-01", "SE", series=(1, 3)),
    "germany_price_2018": Task("germany_price", "2015-01", "2018-01", "DE"),
    "chicago_2017": Task("chicago_stations", "2014-01", "2017-01", "US", series=slice(2, None, 4)),
    "chicago_2015": Task("chicago_stations", "2014-01", "2015-01", "US", series=slice(1, None, 16)),
    "chicago_2020_others": Task("chicago_stations", "2016-01", "2020-01", "US", series=slice(3, None, 8)),
    "chicago_2021": Task("chicago_stations", "2018-01", "2020-11", "US", series=slice(1, None, 8)),
    "favorita_2014": Task("favorita", "2013-01", "2014-01", "EC", series=slice(None, None, 8)),
    "us_airports_2020": Task("us_airports", "2019-01", "2020-01", "US"),
    "favorita_2015": Task("favorita", "2013-01", "2015-08", "EC"),
}
