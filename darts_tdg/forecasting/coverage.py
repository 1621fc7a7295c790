"""Which labels of which series the prompts have learned from."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.scaling import UNKNOWN, Scaling, label_key
from darts_tdg.periods import Time

Spans: TypeAlias = list[tuple[Time, Time]]


def real_spans(series: TimeSeries, min_gap: int) -> Spans:
    """The stretches of `series` that hold values. Gaps of fewer than `min_gap` steps do not end one."""
    real = np.flatnonzero(~np.isnan(series.values(copy=False)).all(axis=1))
    runs = np.split(real, np.flatnonzero(np.diff(real) > min_gap) + 1) if len(real) else []
    times = series.time_index
    return [(times[run[0]], times[run[-1]]) for run in runs]


def merged(spans: Spans) -> Spans:
    result: Spans = []
    for first, last in sorted(spans):
        if result and first <= result[-1][1]:
            result[-1] = (result[-1][0], max(result[-1][1], last))
        else:
            result.append((first, last))
    return result


def unseen(series: TimeSeries, spans: Spans) -> np.ndarray:
    """Which steps of `series` lie outside `spans`."""
    outside, times = np.ones(len(series), bool), series.time_index
    for first, last in spans:
        outside[times.searchsorted(first) : times.searchsorted(last, side="right")] = False
    return outside


def series_names(scaling: Scaling, group: Sequence[TimeSeries]) -> list[str]:
    """The name under which each series' spans are kept: its training position or, if it is new, its labels."""
    if len(group) == len(scaling.keys) == 1:
        return ["0"]
    assigned = scaling.assign(group)
    all_given = sorted(assigned) == list(range(len(scaling.keys)))
    training_labels = {labels for _, labels in scaling.keys}
    names = []
    for series, guess in zip(group, assigned, strict=True):
        if (known := scaling.recognise(series)) != UNKNOWN:
            names.append(str(known))
        elif label_key(series) not in training_labels:
            names.append(label_key(series))
        elif all_given:
            names.append(str(guess))
    if len(set(names)) < len(group):
        raise ValueError(
            f"Cannot tell which of the {len(scaling.keys)} training series each of these {len(group)} continues. "
            "Pass all of them in their training order, or train on series with distinct static covariates or metadata."
        )
    return names
