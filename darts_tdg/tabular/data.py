"""Serves encoded rows in batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.features import Features

HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 30
MAX_HELD_OUT_DOMAINS = 5
FULL_DOMAIN = 64  # rows, with which a domain counts however large the others are
VALUES_PER_CHUNK = 2**18


class Batch(NamedTuple):
    """Inputs, labels and the period of each row."""

    x: Tensor
    y: Tensor
    period: Tensor


@dataclass(frozen=True)
class RowDataset:
    """Encoded rows as a source of batches.

    Attributes
    ----------
    y, periods, weights
        Class numbers or standardised targets; the domains; and how much each row counts, which is 1 on average.
    table, labels, given_weights
        The rows, `y` and their weights as the user's own estimator takes them.
    """

    features: Features
    encoded: np.ndarray
    y: np.ndarray
    periods: np.ndarray
    weights: np.ndarray | None = None
    table: Any = None
    labels: Any = None
    given_weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> Batch:
        """`rows` may have any shape, which the batch keeps as its first axes."""
        x = self.features.dense(self.encoded[rows.ravel()]).reshape(*rows.shape, *self.features.shape)
        return Batch(*map(torch.from_numpy, (x, self.y[rows], self.periods[rows])))

    def samples(self) -> Samples:
        """All rows that count, in the order of their domains."""
        order = np.argsort(self.periods, kind="stable")
        order = order if self.weights is None else order[self.weights[order] > 0]
        return Samples(self, order, self.periods[order])


def hold_out(samples: Samples) -> tuple[Samples, Samples]:
    """Split off validation rows at random, if there are enough. Each domain keeps a row for training."""
    rows, copies = np.unique(samples.rows, return_inverse=True)
    held = (torch.rand(len(rows)) < HELD_OUT_SHARE).numpy()[copies]
    held &= np.diff(samples.periods, prepend=-1) == 0
    held &= held.sum() >= MIN_HELD_OUT
    return samples.where(~held), samples.where(held)


def held_out_domains(count: int) -> int:
    """How many of so many domains are left out at the end for a test: a third, or three if as many remain."""
    return min(max(count // 3, min(count // 2, 3)), MAX_HELD_OUT_DOMAINS)


def is_full(rows: int, usual: float) -> bool:
    """Whether a domain of so many rows stands for its time, unlike a month just begun."""
    return rows >= min(FULL_DOMAIN, usual / 2)


def resampled(samples: Samples) -> Samples:
    """Each row about as often as its weight says, for a method that takes no weights."""
    if source_of(samples).weights is None:
        return samples
    weights = weights_of_rows(samples)
    return samples.where(np.searchsorted(weights.cumsum(), (np.arange(len(samples)) + 0.5) * weights.mean()))


def chunks(rows: int, shape: tuple[int, ...]) -> list[slice]:
    """Slices of a table whose rows, dense and of this `shape`, take little memory."""
    size = int(np.clip(VALUES_PER_CHUNK // max(math.prod(shape), 1), 16, 4096))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def in_chunks(samples: Samples, by_period: bool = False) -> Iterator[np.ndarray]:
    """The positions of all samples in `chunks`, each within one domain if `by_period`."""
    order = np.argsort(samples.periods, kind="stable") if by_period else np.arange(len(samples))
    for group in np.split(order, np.flatnonzero(np.diff(samples.periods[order])) + 1 if by_period else []):
        yield from (group[part] for part in chunks(len(group), source_of(samples).features.shape))


def batches_of(samples: Samples) -> Iterator[Batch]:
    """All of `samples`, in order."""
    return (samples[positions] for positions in in_chunks(samples))


def source_of(samples: Samples) -> RowDataset:
    """The rows from which `samples` are taken."""
    return cast(RowDataset, samples.source)


def dense_rows(samples: Samples) -> np.ndarray:
    """The features of each sample."""
    return source_of(samples).features.dense(source_of(samples).encoded[samples.rows])


def labels_of(samples: Samples) -> np.ndarray:
    """The label of each sample."""
    return source_of(samples).y[samples.rows]


def weights_of_rows(samples: Samples) -> np.ndarray:
    """The weight of each sample."""
    weights = source_of(samples).weights
    return np.ones(len(samples)) if weights is None else weights[samples.rows]
