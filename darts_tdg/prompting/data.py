"""The samples that prompts are learned from, and how many of them may be spent."""

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

EVALUATION_BATCH_SIZE = 512
SAMPLES_PER_COSTLY_PERIOD = 192


class Source(Protocol):
    """Whatever turns row numbers into a batch."""

    def __getitem__(self, rows: np.ndarray) -> Any:
        """A batch, whose `period` attribute holds each sample's period."""


@dataclass(frozen=True)
class Samples:
    """Some `rows` of a source of batches, with the period of each. The first training period is 0.

    After thinning, each stands for `weight` samples.
    """

    source: Source
    rows: np.ndarray
    periods: np.ndarray
    weight: float = 1.0

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: np.ndarray) -> Any:
        return self.source[self.rows[positions]]

    @property
    def represented(self) -> float:
        """How many samples these stand for."""
        return self.weight * len(self)

    def where(self, keep: np.ndarray) -> Self:
        """The samples that a mask or some positions select."""
        return replace(self, rows=self.rows[keep], periods=self.periods[keep])

    def split(self) -> list[Self]:
        """The samples of each period, in order."""
        return [self.where(self.periods == period) for period in np.unique(self.periods)]

    def chunks(self) -> list[np.ndarray]:
        """The positions of all samples, in batches for evaluation."""
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / EVALUATION_BATCH_SIZE))

    def thinned(self, limit: int) -> Self:
        """At most `limit` samples, spread evenly at irregular steps so that no season is favoured."""
        if len(self) <= limit:
            return self
        edges = np.linspace(0, len(self), limit + 1).astype(np.int64)
        chosen = self.where(np.random.default_rng(0).integers(edges[:-1], edges[1:]))
        return replace(chosen, weight=self.represented / limit)


@dataclass(frozen=True)
class Budget:
    """What the prompt stages may spend on one network.

    Attributes
    ----------
    steps, batch_size
        The most batches in a stage, and their size.
    samples
        The most distinct samples, for a network whose cost lies in its first call on each.
    caution
        How much more strongly the default method penalises its prompts, which few samples would let overfit.
    """

    steps: int = 500
    batch_size: int = 128
    samples: int | None = None
    caution: float = 1.0

    def for_update(self, new: Samples) -> Samples:
        """As many of an update's samples as may be spent."""
        if self.samples is None:
            return new
        return new.thinned(min(self.samples, SAMPLES_PER_COSTLY_PERIOD * len(np.unique(new.periods))))


@dataclass(frozen=True)
class TrainingData:
    """The samples of one fit, and how many periods make a year.

    `train` and `held_out` share no label. `by_period` covers both, with every label that lies outside its
    sample's period masked, so that what is fitted on one period knows nothing of the next.
    """

    train: Samples
    held_out: Samples
    by_period: Samples
    per_year: int | None

    def thinned(self, limit: int | None) -> Self:
        """The same data, cut to about `limit` samples in all."""
        if limit is None or len(self.by_period) <= limit:
            return self
        # Held-out samples keep a larger share, since each decision rests on them alone.
        held_out = self.held_out.thinned(limit // 5)
        by_period = self.by_period.where(np.isin(self.by_period.rows, self.train.rows)).thinned(limit - len(held_out))
        train = self.train.where(np.isin(self.train.rows, by_period.rows))
        return replace(self, train=train, held_out=held_out, by_period=by_period)

    @property
    def n_periods(self) -> int:
        """How many periods the samples span."""
        return int(max(self.by_period.periods.max(), self.train.periods.max())) + 1
