"""Resamples of scores whose errors are correlated in time."""

import math
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

RESAMPLES = 2000
MIN_BLOCKS = 4
MAX_JACKKNIFE_BLOCKS = 10


def resampled_sums(table: np.ndarray, block: int) -> np.ndarray:
    """The sums over the first axis, of times, under a circular block bootstrap, with the resamples as the first axis.

    Tables of the same length get the same resamples, so that their differences are paired.
    """
    flat, count = table.reshape(len(table), -1), math.ceil(len(table) / block)
    running = np.cumsum(np.concatenate([0 * flat[:1], flat, flat[: block - 1]]), axis=0)
    starts = np.random.default_rng(0).integers(len(table), size=count * RESAMPLES)
    drawn = csr_array((np.ones(len(starts)), (np.arange(len(starts)) % RESAMPLES, starts)), (RESAMPLES, len(table)))
    return (drawn @ (running[block:] - running[:-block])).reshape(RESAMPLES, *table.shape[1:])


def jackknife(score: Callable[[np.ndarray], np.ndarray], times: np.ndarray, block: int) -> np.ndarray:
    """Stand-ins for resamples of any `score`, which takes a mask over `times`, the number of each sample's time."""
    count = times.max() + 1
    blocks = min(count // block, MAX_JACKKNIFE_BLOCKS)
    left_out = [score(times * blocks // count != one) for one in range(blocks)]
    return jackknife_draws(score(np.ones(len(times), bool)), np.array(left_out))


def jackknife_draws(scores: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Stand-ins for resamples: a t distribution around `scores`, with the jackknife's covariance.

    `left_out` holds the scores without each block of time, as (blocks, rows).
    """
    random, blocks = np.random.default_rng(0), len(left_out)
    factors = random.normal(size=(RESAMPLES, blocks)) / np.sqrt(random.chisquare(blocks - 1, (RESAMPLES, 1)))
    return scores + factors @ (left_out - left_out.mean(axis=0)) * (blocks - 1) / math.sqrt(blocks)


def suffices(times: int, block: int) -> bool:
    """Whether origins at so many times give intervals."""
    return times >= MIN_BLOCKS * block


def block_length(times: int, horizon: int, season: int, stride: int) -> int:
    """In origins. A block spans two horizons, whose errors overlap, and seven seasons where the data allows."""
    overlap = math.ceil(2 * horizon / stride)
    return max(overlap, round(math.sqrt(times) / 2), min(math.ceil(7 * season / stride), times // 12))
