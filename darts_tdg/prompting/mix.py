"""The mix: how much of each proposed correction to apply, learned from errors that were made forwards in time."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import nnls


@dataclass(frozen=True)
class Mix:
    """A least-squares fit of the base's error on the corrections, with no negative weight. Zeros give the bare base.

    Attributes
    ----------
    kinds, prior
        For each correction: the kind of prompt that makes it, and its weight before there is any evidence.
    firmness, memory
        How many independent errors those first weights are worth, and the half-life of evidence in periods.
    sums
        The fading sum of z z', where z holds the corrections and then the error.
    evidence
        How many independent errors that sum stands for.
    """

    SUMS: ClassVar = ("sums", "evidence")

    kinds: list[str]
    prior: np.ndarray
    firmness: float
    memory: float
    sums: np.ndarray
    evidence: float = 0.0

    @classmethod
    def of(cls, priors: list[tuple[str, float]], firmness: float = 3, memory: float = 6) -> Self:
        """Without evidence, from the kind and the first weight of each correction."""
        kinds, prior = zip(*priors, strict=True)
        return cls(list(kinds), np.array(prior, float), firmness, memory, np.zeros((len(kinds) + 1, len(kinds) + 1)))

    def aged(self, periods: int) -> Self:
        """The same mix so many periods later."""
        fade = 0.5 ** (periods / self.memory)
        return replace(self, sums=fade * self.sums, evidence=fade * self.evidence)

    def learned(
        self, corrections: np.ndarray, errors: np.ndarray, weights: np.ndarray, evidence: float, age: int
    ) -> Self:
        """With the `errors` of `age` periods ago, and the `corrections` that were proposed before those were known."""
        rows = np.column_stack([corrections.reshape(errors.size, -1), errors.ravel()]).astype(np.float64)
        new = replace(self, sums=rows.T @ (rows * weights.reshape(-1, 1)), evidence=evidence).aged(age)
        return replace(self, sums=self.sums + new.sums, evidence=self.evidence + new.evidence)

    def weights(self, without: Collection[str] = ()) -> np.ndarray:
        """The weight of each correction, if the kinds in `without` get none."""
        used = np.flatnonzero(~np.isin(self.kinds, list(without)))
        weights = np.zeros(len(self.kinds))
        weights[used] = self.prior[used]
        gram, moments = self.sums[np.ix_(used, used)], self.sums[used, -1]
        residual = np.append(0 * weights, -1)
        # The pull of the prior depends on the noise: first taken as the base's error, then as what is left of it.
        for _ in range(2 if gram.trace() > 0 else 0):
            ridge = self.firmness * max(residual @ self.sums @ residual, 0) / self.evidence + 1e-9 * gram.trace()
            root = np.linalg.cholesky(gram + ridge * np.eye(len(used)))
            weights[used] = residual[used] = nnls(root.T, np.linalg.solve(root, moments + ridge * self.prior[used]))[0]
        return weights

    def loss(self, without: Collection[str] = ()) -> float:
        """The squared error that the best weights leave of the record."""
        residual = np.append(self.weights(without), -1)
        return float(residual @ self.sums @ residual)
