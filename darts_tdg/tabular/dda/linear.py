"""`LinearDDAClassifier`: DDA in closed form.

Rows end in a 1, labels are +1 or -1 for each class, and X M is the next domain.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice, pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_scalar

from darts_tdg.checks import check_positive
from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.data import absent_classes, batches_of, labels_of
from darts_tdg.tabular.dda.base import SIMULATED_ROWS, BaseDDAClassifier, DomainHeads, embed, embed_all
from darts_tdg.tabular.dda.networks import logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.features import ColumnEncoder

RIDGE = 10  # rows' worth
MAX_ITERATIONS = 200
CALIBRATION_ROWS = 8192
UNSEEN_LOGIT = -30.0
SHRINKAGES = (100, 1, 0.1, 0.01, 0.001)
MEMORIES = (0, 0.5, 0.8)
MAX_HORIZON = 50
MAX_MOMENTS = 200_000_000  # numbers held, over all domains


@dataclass(frozen=True)
class Moments:
    """The sufficient statistics of least squares, X'X and X'Y, and the number of rows behind them."""

    gram: np.ndarray
    cross: np.ndarray
    rows: float

    @classmethod
    def of(cls, samples: Samples, n_classes: int) -> Self:
        """The moments of these samples."""
        gram = cross = np.zeros(())
        for batch in batches_of(samples):
            x = _with_ones(embed(None, batch.x))
            signs = np.where(batch.y.numpy()[:, None] == np.arange(n_classes), 1.0, -1.0)
            gram, cross = gram + x.T @ x, cross + x.T @ signs
        return cls(gram, cross, len(samples))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.gram + other.gram, self.cross + other.cross, self.rows + other.rows)

    def moved(self, matrix: np.ndarray, weight: float = 1.0) -> Self:
        """The moments of the same rows after the map `matrix`, with this `weight`."""
        return type(self)(weight * matrix.T @ self.gram @ matrix, weight * matrix.T @ self.cross, weight * self.rows)

    def head(self, prior: np.ndarray | float = 0.0) -> np.ndarray:
        """The ridge regression of Y on X, shrunk towards `prior`."""
        return np.linalg.solve(self.gram + RIDGE * np.eye(len(self.gram)), self.cross + RIDGE * prior)


@dataclass(frozen=True)
class DomainMoments:
    """The moments of each domain and, where it lacks some classes, of their rows in the domain before."""

    own: list[Moments]
    absent: dict[int, Moments]

    @classmethod
    def of(cls, domains: list[Samples], n_classes: int) -> Self:
        """The moments of these domains."""
        absent = {rank: absent_classes(*pair) for rank, pair in enumerate(pairwise(domains), start=1)}
        own = [Moments.of(rows, n_classes) for rows in domains]
        return cls(own, {rank: Moments.of(rows, n_classes) for rank, rows in absent.items() if rows})

    def transformation(self, count: int, prior: np.ndarray, shrinkage: float) -> np.ndarray:
        """Fit M on the first `count` domains. Absent classes are moved by M, so with any the fit is iterated."""
        matrix = np.eye(len(prior))
        for _ in range(3 if min(self.absent, default=count) < count else 1):
            matrix = fit_transformation(list(islice(self._completed(matrix), count)), prior, shrinkage)
        return matrix

    def carried_forward(self, matrix: np.ndarray, memory: float) -> Iterator[Moments]:
        """Yield each domain's moments plus the earlier ones moved up to it, discounted by `memory` a step."""
        domains = self._completed(matrix)
        return accumulate(domains, lambda earlier, own: earlier.moved(matrix, memory) + own) if memory else domains

    def _completed(self, matrix: np.ndarray) -> Iterator[Moments]:
        return (own + self.absent[i].moved(matrix) if i in self.absent else own for i, own in enumerate(self.own))


def _with_ones(x: np.ndarray) -> np.ndarray:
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

    pull = np.asarray(sum(gram @ gap @ (weight * slopes.T) for gram, weight, slopes, gap in pairs))
    change, _ = cg(LinearOperator((pull.size, pull.size), product, dtype=float), pull.ravel(), maxiter=MAX_ITERATIONS)
    return np.eye(size) + np.pad(change.reshape(size, size - 1), ((0, 0), (0, 1)))


@dataclass(frozen=True)
class Calibration:
    """A logistic regression from least-squares scores to classes, which all domains share.

    The scores are no logits: they never favour a rare class, or one that lies between two others.
    """

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, heads: list[np.ndarray], domains: list[Samples]) -> Self:
        """Fit on each head's scores in its domain."""
        chosen = [own.thinned(max(CALIBRATION_ROWS // len(domains), 32)) for own in domains]
        scores = np.concatenate([logits(embed_all(None, own), head) for own, head in zip(chosen, heads, strict=True)])
        y, count = np.concatenate([labels_of(own) for own in chosen]), scores.shape[1]
        if len(np.unique(y)) == 1:
            return cls(np.eye(count), np.zeros(count))
        centre, scale = scores.mean(axis=0), scores.std(axis=0) + 1e-9
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression().fit((scores - centre) / scale, y)
        weights, bias = np.zeros((count, count)), np.full(count, UNSEEN_LOGIT)
        bias[model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]  # of two classes, the second alone has coefficients
        weights[:, fitted] = (model.coef_ / scale).T
        bias[fitted] = model.intercept_ - centre @ weights[:, fitted]
        return cls(weights, bias)

    def __call__(self, heads: np.ndarray) -> np.ndarray:
        heads = heads @ self.weights
        heads[..., -1, :] += self.bias
        return heads


class LinearDDAClassifier(BaseDDAClassifier):
    """DDA in closed form: one matrix moves each domain to the next, and the classifier is least squares.

    Parameters
    ----------
    shrinkage
        How strongly the matrix is held to the identity. By default, whichever does best on the last domains.
    memory
        The weight, from 0 to 1, that a domain keeps with each step that it is moved. The paper's is 0: it simulates
        from the last domain alone. By default, chosen like `shrinkage`.
    period, domain_column, fallback, horizon
        As in `DDAClassifier`, but the horizon may be up to 50.

    Examples
    --------
    >>> from darts_tdg.data.drifting_tables import rotated_gaussian
    >>> X, y, domains = rotated_gaussian(degrees=12)
    >>> (cos, sin), _ = LinearDDAClassifier().fit(X, y, domains=domains).transformation_
    >>> round(math.degrees(math.atan2(sin, cos)))
    12
    """

    _method = "linear DDA"

    def __init__(
        self,
        shrinkage: float | None = None,
        memory: float | None = None,
        *,
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        horizon: int = 3,
    ) -> None:
        self.shrinkage, self.memory, self.period, self.domain_column = shrinkage, memory, period, domain_column
        self.fallback, self.horizon = fallback, horizon

    @property
    def transformation_(self) -> np.ndarray:
        """The matrix M in the units of X: up to a shift, `X @ M` is the next domain. The paper's psi is its transpose.

        The numeric columns come first, then flags for missing values, then categories. For a pooled model it is the
        identity.
        """
        features, matrix = self._state.features, self._state.model.transformation
        scale = np.ones(math.prod(features.shape))
        if isinstance(features, ColumnEncoder):
            scale[: len(features.scale)] = np.where(np.isinf(features.scale), 1, features.scale)
        return np.eye(len(scale)) if matrix is None else matrix[:-1, :-1] * scale / scale[:, None]

    def _check_parameters(self) -> None:
        check_scalar(self.horizon, "horizon", Integral, min_val=1, max_val=MAX_HORIZON)
        if self.shrinkage is not None:
            check_positive(shrinkage=self.shrinkage, kind=Real)
        if self.memory is not None:
            check_scalar(self.memory, "memory", Real, min_val=0, max_val=1)

    def _fit_model(self, data: TrainingSet) -> DomainHeads:
        samples, sources, n_classes = data.samples, data.sources, data.n_outputs
        size = math.prod(data.shape)
        if (len(sources) + 10) * size**2 > MAX_MOMENTS:
            raise ValueError(
                f"{size:,} features in {len(sources)} domains are too many for linear DDA: (domains + 10) x "
                f"features^2 may be at most {MAX_MOMENTS:,}. Reduce them, or use `DDAClassifier`."
            )
        if not sources:
            return DomainHeads.for_all_domains(None, _pooled_head(samples, n_classes))
        history = DomainMoments.of(sources, n_classes)
        (shrinkage, memory), check = self._select_parameters(data, history)
        if self.fallback and not check.passed:
            return replace(DomainHeads.for_all_domains(None, _pooled_head(samples, n_classes)), check=check)
        prior = Moments.of(samples, n_classes).head()
        matrix = history.transformation(len(sources), prior, shrinkage)
        powers = [np.linalg.matrix_power(matrix, ahead) for ahead in range(self.horizon + 1)]
        own_heads, next_heads = [], []
        for known in history.carried_forward(matrix, memory):
            own_heads.append(known.head(prior))
            next_heads.append(known.moved(matrix).head(prior))
        heads = np.stack([*own_heads, *(known.moved(power).head(prior) for power in powers[1:])])
        heads = Calibration.fit(next_heads[:-1], sources[1:])(heads)
        last = sources[-1].thinned(SIMULATED_ROWS)
        simulated = np.stack([_with_ones(embed_all(None, last)) @ power[:, :-1] for power in powers])
        starts = DomainHeads.starts_of(sources, self.horizon)
        return DomainHeads(None, heads, starts, simulated, labels_of(last), matrix, check if self.fallback else None)

    def _select_parameters(self, data: TrainingSet, history: DomainMoments) -> tuple[tuple[float, float], Check]:
        """The shrinkage and memory that do best on the last domains when those are left out, and how they do."""
        earlier, count, last = split_for_check(data.samples, data.sources)
        prior = Moments.of(earlier, data.n_outputs).head()
        pooled, checks = _pooled_head(earlier, data.n_outputs), {}
        for shrinkage in SHRINKAGES if self.shrinkage is None else [self.shrinkage]:
            matrix = history.transformation(count, prior, shrinkage)
            for memory in MEMORIES if self.memory is None else [self.memory]:
                heads = [known.moved(matrix).head(prior) for known in history.carried_forward(matrix, memory)]
                calibrated, check = Calibration.fit(heads[: count - 1], data.sources[1:count]), Check()
                for head, own in zip(heads[count - 1 : -1], last, strict=True):
                    x = embed_all(None, own)
                    check = check.with_rows(own, logits(x, pooled), logits(x, calibrated(head)))
                checks[shrinkage, memory] = check
        return max(checks.items(), key=lambda item: item[1].gain)


def _pooled_head(samples: Samples, n_classes: int) -> np.ndarray:
    head = Moments.of(samples, n_classes).head()
    return Calibration.fit([head], [samples])(head)
