"""Intervals for errors that are correlated in time."""

import math

import numpy as np

RESAMPLES = 2000
MIN_BLOCKS = 4


def resampled_means(totals: np.ndarray, counts: np.ndarray, block: int) -> np.ndarray | None:
    """Mean errors under a circular block bootstrap, as (resamples, rows). None if there are too few blocks.

    `totals` is the summed error of each row at each origin time, as (times, rows), over `counts` values. All rows
    share the same resamples, so that their differences are paired.
    """
    if not suffices(len(totals), block):
        return None
    table = np.column_stack([totals, counts])
    running = np.cumsum(np.concatenate([0 * table[:1], table, table[: block - 1]]), axis=0)
    blocks = running[block:] - running[:-block]
    starts = np.random.default_rng(0).integers(len(table), size=(math.ceil(len(table) / block), RESAMPLES))
    drawn = sum(blocks[row] for row in starts)
    return drawn[:, :-1] / drawn[:, -1:]  # type: ignore[index]


def suffices(times: int, block: int) -> bool:
    """Whether origins at so many times give intervals."""
    return times >= MIN_BLOCKS * block


def block_length(times: int, horizon: int, season: int, stride: int) -> int:
    """In origins. A block spans two horizons, whose errors overlap, and seven seasons where the data allows."""
    overlap = math.ceil(2 * horizon / stride)
    return max(overlap, round(math.sqrt(times) / 2), min(math.ceil(7 * season / stride), times // 12))
