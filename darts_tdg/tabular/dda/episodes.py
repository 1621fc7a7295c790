"""The batches of meta-learning. Their size does not grow with the number of domains or rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.rows import Batch

WINDOW = 8  # domains
ROWS_PER_DOMAIN = 64
EARLIER_ROWS = 32


class Episode(NamedTuple):
    """`x` and `y` have a row of samples for each `period` of a window. Periods here are ranks, without gaps."""

    x: Tensor
    y: Tensor
    period: Tensor
    earlier_x: Tensor
    earlier_period: Tensor


@dataclass(frozen=True)
class Episodes:
    """For any seed, a random window of consecutive `domains`, and a few rows from all domains before it."""

    domains: list[Samples]

    def __getitem__(self, seed: int) -> Episode:
        rng, width = np.random.default_rng(seed), min(WINDOW, len(self.domains))
        # Windows that would stick out are pushed in, so that the last domains are not drawn less than the others.
        first = np.clip(rng.integers(len(self.domains) + 1) - width // 2, 0, len(self.domains) - width)
        window = np.arange(first, first + width)
        earlier = rng.integers(first, size=EARLIER_ROWS) if first else window[:0]

        def draw(ranks: np.ndarray, count: int) -> Batch:
            pools = [self.domains[rank].rows for rank in ranks]
            rows = np.array([pool[rng.integers(len(pool), size=count)] for pool in pools], np.int64)
            return self.domains[0].source[rows.reshape(len(ranks), count)]

        batch = draw(window, ROWS_PER_DOMAIN)
        return Episode(batch.x, batch.y, torch.tensor(window), draw(earlier, 1).x[:, 0], torch.tensor(earlier))
