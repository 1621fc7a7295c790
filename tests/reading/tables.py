"""One small table, and the series that it must give however it is written."""

import json
from dataclasses import asdict

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg.reading.layout import Layout
from darts_tdg.reading.reader import read_with_plans

TIMES = pd.date_range("2021-01-11 22:00", periods=60, freq="h")
VALUES = np.round(np.linspace(-20, 2500, 60), 2)
FRAME = pd.DataFrame({"date": TIMES, "mw": VALUES})
CLEAN = FRAME.to_csv(index=False)
EXPECTED = TimeSeries.from_times_and_values(TIMES.rename("date"), VALUES, columns=["mw"])


def with_line(number, line, text=CLEAN):
    """`text` with another line in the place of its `number`th, counted from 1."""
    lines = text.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number:]])


def later(frame, table, **options):
    """Read `frame` as a model would that was fitted on `table`, saved and loaded."""
    return read_with_plans(frame, Layout(**json.loads(json.dumps(asdict(table.layout))) | options))


def assert_same(series, expected=EXPECTED):
    assert series.time_index.tolist() == expected.time_index.tolist()
    assert series.freq == expected.freq
    assert series.components.tolist() == expected.components.tolist()
    np.testing.assert_array_equal(series.values(), expected.values())
