"""Linear DDA in closed form. Rows end in a 1, labels are +1 or -1 for each class, and X M is the next domain."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, islice, pairwise
from typing import Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.rows import Batch, absent_classes, batches_of

RIDGE = 10  # rows' worth
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Moments:
    """X'X and X'Y of some rows."""

    gram: np.ndarray
    cross: np.ndarray
    rows: float

    @classmethod
    def of(cls, samples: Samples, n_classes: int) -> Self:
        return reduce(operator.add, (cls._of_batch(batch, n_classes) for batch in batches_of(samples)))

    @classmethod
    def _of_batch(cls, batch: Batch, n_classes: int) -> Self:
        x = with_ones(batch.x.flatten(1).double().numpy())
        return cls(x.T @ x, x.T @ np.where(batch.y.numpy()[:, None] == np.arange(n_classes), 1.0, -1.0), len(x))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.gram + other.gram, self.cross + other.cross, self.rows + other.rows)

    def moved(self, matrix: np.ndarray, weight: float = 1.0) -> Self:
        return type(self)(weight * matrix.T @ self.gram @ matrix, weight * matrix.T @ self.cross, weight * self.rows)

    def head(self, prior: np.ndarray | float = 0.0) -> np.ndarray:
        """The least-squares classifier, which keeps to `prior` in directions that these rows leave open."""
        return np.linalg.solve(self.gram + RIDGE * np.eye(len(self.gram)), self.cross + RIDGE * prior)


@dataclass(frozen=True)
class History:
    """The moments of each domain and, where it lacks some classes, of their rows in the domain before."""

    own: list[Moments]
    absent: dict[int, Moments]

    @classmethod
    def of(cls, domains: list[Samples], n_classes: int) -> Self:
        absent = {rank: absent_classes(*pair) for rank, pair in enumerate(pairwise(domains), start=1)}
        own = [Moments.of(rows, n_classes) for rows in domains]
        return cls(own, {rank: Moments.of(rows, n_classes) for rank, rows in absent.items() if rows})

    def transformation(self, count: int, prior: np.ndarray, shrinkage: float) -> np.ndarray:
        """M from the first `count` domains. Moving the absent classes takes an M, hence the repeats."""
        matrix = np.eye(len(prior))
        for _ in range(3 if min(self.absent, default=count) < count else 1):
            matrix = fit_transformation(list(islice(self._completed(matrix), count)), prior, shrinkage)
        return matrix

    def carried_forward(self, matrix: np.ndarray, memory: float) -> Iterator[Moments]:
        """Each domain, joined by the earlier ones moved up to it. Their weight falls by the factor `memory` a step."""
        domains = self._completed(matrix)
        return accumulate(domains, lambda earlier, own: earlier.moved(matrix, memory) + own) if memory else domains

    def _completed(self, matrix: np.ndarray) -> Iterator[Moments]:
        return (own + self.absent[i].moved(matrix) if i in self.absent else own for i, own in enumerate(self.own))


def with_ones(x: np.ndarray) -> np.ndarray:
    return np.pad(x, ((0, 0), (0, 1)), constant_values=1)


def fit_transformation(domains: list[Moments], prior: np.ndarray, shrinkage: float) -> np.ndarray:
    """The M with which each domain's moved rows best fit the classifier W of the next.

    With M = I + D, it minimises the sum over t of |X_t M W_{t+1} - Y_t|^2, plus a penalty on D. The paper's Kronecker
    system has (features)^4 entries, so it is solved by conjugate gradients, which never build it.
    """
    size, heads = len(prior), [domain.head(prior) for domain in domains]
    # A pair counts as much as its smaller domain. Y_t enters through W_t, so that the ridge does not pass for drift.
    pairs = [
        (now.gram, min(later.rows / now.rows, 1), head[:-1], own - head)
        for (now, later), (own, head) in zip(pairwise(domains), pairwise(heads), strict=True)
    ]
    penalty = shrinkage * sum(weight * gram[-1, -1] * np.square(slopes).sum() for gram, weight, slopes, _ in pairs)

    def product(flat: np.ndarray) -> np.ndarray:
        change = flat.reshape(size, size - 1)
        terms = (gram @ (change @ slopes) @ (weight * slopes.T) for gram, weight, slopes, _ in pairs)
        return (penalty * change + sum(terms)).ravel()

    pull = reduce(operator.add, (gram @ gap @ (weight * slopes.T) for gram, weight, slopes, gap in pairs))
    change, _ = cg(LinearOperator((pull.size, pull.size), product, dtype=float), pull.ravel(), maxiter=MAX_ITERATIONS)
    return np.eye(size) + np.pad(change.reshape(size, size - 1), ((0, 0), (0, 1)))
