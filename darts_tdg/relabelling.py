"""New Darts series with the labels of old ones. Darts' constructor would check those again, at many times the cost."""

from typing import Any

import numpy as np
import pandas as pd
from darts import TimeSeries


def like(series: TimeSeries, times: pd.Index, values: np.ndarray, **attributes: Any) -> TimeSeries:
    """`series` with other times and values, which must have its frequency, components and number type.

    `attributes` take the place of labels such as its `metadata`.
    """
    made = TimeSeries.__new__(TimeSeries)
    made.__dict__ = vars(series) | {"_time_index": times, "_values": values, "_attrs": series._attrs | attributes}
    if times is not series._time_index:
        for cached in ("_start_time", "_end_time"):
            made.__dict__.pop(cached, None)
    return made


def sliced(series: TimeSeries, start: int | None, stop: int | None = None) -> TimeSeries:
    """`series[start:stop]`, with values of its own."""
    return like(series, series._time_index[start:stop], series._values[start:stop].copy())
