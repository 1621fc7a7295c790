"""Serves encoded rows in batches."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.features import Features

HELD_OUT_SHARE = 0.1
MIN_HELD_OUT = 30
VALUES_PER_CHUNK = 2**18


class Batch(NamedTuple):
    """Inputs, labels and the period of each row."""

    x: Tensor
    y: Tensor
    period: Tensor


@dataclass(frozen=True)
class RowDataset:
    """Encoded rows as a source of batches. `y` holds class numbers or standardised targets, `periods` the domains."""

    features: Features
    encoded: np.ndarray
    y: np.ndarray
    periods: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> Batch:
        """`rows` may have any shape, which the batch keeps as its first axes."""
        x = self.features.dense(self.encoded[rows.ravel()]).reshape(*rows.shape, *self.features.shape)
        return Batch(*map(torch.from_numpy, (x, self.y[rows], self.periods[rows])))

    def samples(self) -> Samples:
        """All rows, in the order of their domains."""
        order = np.argsort(self.periods, kind="stable")
        return Samples(self, order, self.periods[order])


def hold_out(samples: Samples) -> tuple[Samples, Samples]:
    """Split off validation rows at random, if there are enough. Each domain keeps a row for training."""
    held = (torch.rand(len(samples)) < HELD_OUT_SHARE).numpy()
    held &= np.diff(samples.periods, prepend=-1) == 0
    held &= held.sum() >= MIN_HELD_OUT
    return samples.where(~held), samples.where(held)


def absent_classes(before: Samples, own: Samples) -> Samples:
    """The rows of the domain `before` whose class `own` lacks. One domain without a class does not end that class."""
    return before.where(~np.isin(labels_of(before), labels_of(own)))


def chunks(rows: int, shape: tuple[int, ...]) -> list[slice]:
    """Slices of a table whose rows, dense and of this `shape`, take little memory."""
    size = int(np.clip(VALUES_PER_CHUNK // math.prod(shape), 16, 4096))
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def batches_of(samples: Samples) -> Iterator[Batch]:
    """All of `samples`, in order."""
    rows: Any = samples.source
    return (rows[samples.rows[part]] for part in chunks(len(samples), rows.features.shape))


def labels_of(samples: Samples) -> np.ndarray:
    """The label of each sample."""
    rows: Any = samples.source
    return rows.y[samples.rows]
