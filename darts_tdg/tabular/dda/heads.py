"""What is left of DDA after fitting: features, and a linear head for every domain."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.check import Check
from darts_tdg.tabular.dda.adaptation import logits
from darts_tdg.tabular.dda.extractor import Extractor
from darts_tdg.tabular.rows import batches_of

SIMULATED_ROWS = 1024


def embed(extractor: Extractor | None, x: np.ndarray | torch.Tensor) -> np.ndarray:
    """The features of dense rows, which without an extractor are the rows themselves."""
    x = torch.as_tensor(x)
    return (x.flatten(1) if extractor is None else extractor(x)).double().numpy()


def embed_all(extractor: Extractor | None, samples: Samples) -> np.ndarray:
    return np.concatenate([embed(extractor, batch.x) for batch in batches_of(samples)])


@dataclass(frozen=True)
class Heads:
    """Head i serves the domains from `starts[i]` up to the next start.

    Attributes
    ----------
    simulated
        Rows of the last source domain, then the same rows as simulated for each domain ahead; with their `labels`.
    transformation
        For linear DDA, the matrix that moves a row, with a 1 appended, one domain ahead.
    """

    extractor: Extractor | None
    heads: np.ndarray
    starts: np.ndarray
    simulated: np.ndarray | None = None
    labels: np.ndarray | None = None
    transformation: np.ndarray | None = None
    check: Check | None = None

    @classmethod
    def for_all_domains(cls, extractor: Extractor | None, head: np.ndarray) -> Self:
        return cls(extractor, head[None], np.zeros(1, np.int64))

    @staticmethod
    def starts_of(domains: list[Samples], horizon: int) -> np.ndarray:
        seen = [own.periods[0] for own in domains]
        return np.r_[seen, seen[-1] + 1 + np.arange(horizon)]

    @property
    def pooled(self) -> bool:
        return len(self.heads) == 1

    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        z, chosen = embed(self.extractor, x), np.searchsorted(self.starts, periods, side="right") - 1
        outputs = np.empty((len(z), self.heads.shape[-1]))
        for index in np.unique(chosen):
            outputs[chosen == index] = logits(z[chosen == index], self.heads[index])
        return outputs

    def pack(self) -> dict[str, Any]:
        extractor = None if self.extractor is None else self.extractor.pack()
        return vars(self) | {"extractor": extractor, "check": self.check and self.check.sums}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        extractor, check = state["extractor"], state["check"]
        state = state | {"extractor": extractor and Extractor.unpack(extractor), "check": check and Check(check)}
        return cls(**state)
