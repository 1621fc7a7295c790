"""Many daily series of two years: `compare`, and the way from a file to a forecast."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from darts import TimeSeries

from benchmarks.runs import in_new_processes, peak_megabytes
from benchmarks.speed.timing import Timing, timed
from darts_tdg import TemporalPromptForecaster, compare, read_table

DAYS = 731
NEW_DAYS = 31


def sales(count: int, first_day: str, days: int) -> pd.DataFrame:
    """A column of counts for each shop, with its own level, week, year and trend."""
    rng, day = np.random.default_rng(0), np.arange(days)[:, None]
    week, year = rng.normal(0, 0.2, (7, count))[day[:, 0] % 7], np.sin(2 * np.pi * (day / 365 + rng.random(count)))
    log_mean = rng.normal(4, 1, count) + week + 0.2 * year + rng.normal(0, 0.2, count) * day / 365
    dates, names = pd.date_range(first_day, periods=days, name="date"), pd.RangeIndex(count, name="shop")
    return pd.DataFrame(rng.poisson(np.exp(log_mean)).astype(float), dates, names)


def shops(count: int, first_day: str = "2023", days: int = DAYS) -> list[TimeSeries]:
    table = sales(count, first_day, days)
    return [TimeSeries(table.index, table[shop].to_numpy(), metadata={"shop": shop}) for shop in table]


def timings(_: Path) -> Iterator[Timing]:
    for rows in (*in_new_processes(comparison, [(1_000,)]), *in_new_processes(service, [(5_000,), (50_000,)])):
        yield from rows.values()


def comparison(count: int) -> dict[str, Timing]:
    series, skip = shops(count), ["base", "fine_tuned", "retrained"]
    seconds, _ = timed(lambda: compare(TemporalPromptForecaster(random_state=0), series, skip=skip, verbose=False))
    return {"compare": Timing(f"{count:,} series: `compare` without retraining", seconds, None, peak_megabytes() / 1e3)}


def service(count: int) -> dict[str, Timing]:
    """The peak of memory is that of all steps so far."""
    rows = {}

    def record(step: str, seconds: float) -> None:
        rows[step] = Timing(f"{count:,} series: `{step}`", seconds, None, peak_megabytes() / 1e3)

    with tempfile.TemporaryDirectory() as folder:
        old, new, table = Path(folder, "old.csv"), Path(folder, "new.csv"), sales(count, "2023", DAYS + NEW_DAYS)
        for start in range(0, count, 1000):  # in parts, so that writing sets no peak
            for path, days in ((old, table[:DAYS]), (new, table[DAYS:])):
                part = days.iloc[:, start : start + 1000].unstack().rename("sales")
                part.to_csv(path, mode="a", header=not start, float_format="%.0f")
        del table, days
        seconds, data = timed(lambda: read_table(old, time="date", target="sales", group="shop"))
        record("read_table", seconds)
        month = read_table(new, time="date", target="sales", group="shop")
    model = TemporalPromptForecaster(random_state=0)
    record("fit", timed(lambda: model.fit(**data.inputs, verbose=False))[0])
    record("update", timed(lambda: model.update(**month.inputs, verbose=False))[0])
    record("predict", timed(lambda: model.predict(model.output_chunk_length, verbose=False))[0])
    return rows
