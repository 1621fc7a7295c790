"""Arithmetic on many short rows, in the forms in which NumPy is fast at it."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np


def as_rows(values: np.ndarray) -> np.ndarray:
    """From (windows, steps, components) to (rows, steps)."""
    return values.mT.reshape(-1, values.shape[1])


def stacked(parts: Sequence[np.ndarray | float], shape: tuple[int, ...]) -> np.ndarray:
    """Columns that broadcast to `shape`, and blocks of them with one more axis, side by side in float32.

    The columns are on the last axis, but each lies whole in memory, which is several times quicker to write and read.
    """
    blocks = [part.transpose(2, 0, 1) if isinstance(part, np.ndarray) and part.ndim > 2 else [part] for part in parts]
    columns, start = np.empty((sum(map(len, blocks)), *shape), np.float32), 0
    for block in blocks:
        columns[start : start + len(block)] = block if isinstance(block, np.ndarray) else block[0]
        start += len(block)
    return columns.transpose(1, 2, 0)


def weighed(columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted sum of `stacked` columns. The weights broadcast over them."""
    return np.einsum("...k,...k->...", columns, weights.astype(np.float32))


def clipped(values: np.ndarray, limit: float) -> np.ndarray:
    """Within `limit` of zero, in float32."""
    return values.clip(-limit, limit, out=np.empty_like(values, np.float32))


def trimmed_mean(values: np.ndarray) -> np.ndarray:
    """Along the second axis, without the highest and the lowest."""
    return (values.sum(axis=1) - values.min(axis=1) - values.max(axis=1)) / (values.shape[1] - 2)


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis. Sorting is several times faster than NumPy's own median."""
    ordered, count = np.sort(values), values.shape[-1]
    return (ordered[..., (count - 1) // 2] + ordered[..., count // 2]) / 2


def cosines(values: np.ndarray, count: int) -> np.ndarray:
    """The first terms of the orthonormal cosine transform, along the last axis."""
    return values @ _cosine_basis(values.shape[-1], count)


@lru_cache(64)
def _cosine_basis(length: int, count: int) -> np.ndarray:
    terms = np.arange(min(count, length))
    waves = np.cos(np.pi / length * np.outer(np.arange(length) + 0.5, terms))
    return (waves * np.sqrt((1 + (terms > 0)) / length)).astype(np.float32)
