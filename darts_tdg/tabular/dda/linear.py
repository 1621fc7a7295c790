"""`LinearDDAClassifier`: DDA in closed form.

Rows end in a 1, labels are +1 or -1 for each class, and X M is the next domain.
"""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise, product
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_scalar

from darts_tdg.checks import check_positive
from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import batches_of, held_out_domains, labels_of
from darts_tdg.tabular.dda.base import BaseDDAClassifier
from darts_tdg.tabular.dda.model import DomainHeads, DomainSample, Simulation, embed, embed_all, usual_size
from darts_tdg.tabular.dda.networks import logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.features import ColumnEncoder
from darts_tdg.tabular.model import HeadSettings

RIDGE = 10  # rows' worth
MAX_ITERATIONS = 200
CALIBRATION_ROWS = 8192
UNSEEN_LOGIT = -30.0
SHRINKAGES = (100, 1, 0.1, 0.01, 0.001)
MEMORIES = (0, 0.5, 0.8)
UNTUNED = (0.1, 0)  # the shrinkage and memory when no domain can be left out to choose them
VALIDATION_ROWS = 4096
MAX_HORIZON = 50
KEPT_DOMAINS = (8, 64)  # for updates: the fewest and the most
KEPT_MOMENTS = 2**22  # numbers, which those domains should fit in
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
        parts = (cls.of_rows(embed(None, batch.x), batch.y.numpy(), n_classes) for batch in batches_of(samples))
        return reduce(cls.__add__, parts)

    @classmethod
    def of_rows(cls, x: np.ndarray, y: np.ndarray, n_classes: int, weight: float = 1.0) -> Self:
        """The moments of these rows, each with this `weight`."""
        x, signs = _with_ones(x), np.where(y[:, None] == np.arange(n_classes), 1.0, -1.0)
        return cls(weight * (x.T @ x), weight * (x.T @ signs), weight * len(y))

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
    """The moments of one domain and, if it lacks some classes, of their rows in the domain before.

    That one lies `gap` periods earlier. `usual` is the size of the domains up to there.
    """

    own: Moments
    absent: Moments | None = None
    gap: int = 1
    usual: float = 0.0

    def followed_by(self, own: Moments, sample: DomainSample, period: int) -> Self:
        """The next domain, which lies in `period`. `sample` is of this one."""
        counts = (own.cross[-1] + own.rows) / 2
        lacking, weight = counts[sample.y] < 0.5, min(own.rows, sample.rows) / len(sample.y)
        absent = Moments.of_rows(sample.z[lacking], sample.y[lacking], len(counts), weight) if lacking.any() else None
        return type(self)(own, absent, period - sample.period, usual_size(self.usual, self.own.rows))

    def across_gap(self, matrix: np.ndarray) -> np.ndarray:
        """The map from the domain before to this one."""
        return np.linalg.matrix_power(matrix, min(self.gap, MAX_HORIZON))

    def completed(self, matrix: np.ndarray) -> Moments:
        """The moments with those of the absent classes, moved up."""
        return self.own + self.absent.moved(self.across_gap(matrix)) if self.absent else self.own

    def pack(self) -> dict[str, Any]:
        return fields_of(self) | {"own": fields_of(self.own), "absent": self.absent and fields_of(self.absent)}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        absent = state["absent"] and Moments(**state["absent"])
        return cls(Moments(**state["own"]), absent, state["gap"], state["usual"])


def _transformation(domains: list[DomainMoments], prior: np.ndarray, shrinkage: float) -> np.ndarray:
    """Fit M on the domains that are neighbours. Absent classes are moved by M, so with any the fit is iterated."""
    matrix = np.eye(len(prior))
    for _ in range(3 if any(domain.absent for domain in domains) else 1):
        completed = pairwise(domain.completed(matrix) for domain in domains)
        if neighbours := [pair for pair, later in zip(completed, domains[1:], strict=True) if later.gap == 1]:
            matrix = fit_transformation(neighbours, prior, shrinkage)
    return matrix


def _carried_forward(domains: list[DomainMoments], matrix: np.ndarray, memory: float) -> Iterator[Moments]:
    """Yield each domain's moments plus the earlier ones moved up to it.

    Those are discounted by `memory` a step, but keep enough weight to fill up a small domain.
    """
    known = None
    for domain in domains:
        own = domain.completed(matrix)
        if known and (weight := max(memory**domain.gap, min((domain.usual - own.rows) / known.rows, 1))):
            own += known.moved(domain.across_gap(matrix), weight)
        yield (known := own)


def _with_ones(x: np.ndarray) -> np.ndarray:
    return np.pad(np.asarray(x, float), ((0, 0), (0, 1)), constant_values=1)


def fit_transformation(neighbours: list[tuple[Moments, Moments]], prior: np.ndarray, shrinkage: float) -> np.ndarray:
    """The M with which the moved rows of the first domain of each pair best fit the classifier W of the second.

    With M = I + D, it minimises the sum over t of |X_t M W_{t+1} - Y_t|^2, plus a penalty on D. The paper's Kronecker
    system has (features)^4 entries, so it is solved by conjugate gradients, which never build it.
    """
    size, heads = len(prior), [(now.head(prior), later.head(prior)) for now, later in neighbours]
    # A pair counts as much as its smaller domain. Y_t enters through W_t, so that the ridge does not pass for drift.
    pairs = [
        (now.gram, min(later.rows / now.rows, 1), head[:-1], own - head)
        for (now, later), (own, head) in zip(neighbours, heads, strict=True)
    ]
    penalty = shrinkage * sum(weight * gram[-1, -1] * np.square(slopes).sum() for gram, weight, slopes, _ in pairs)

    def multiply(flat: np.ndarray) -> np.ndarray:
        change = flat.reshape(size, size - 1)
        terms = (gram @ (change @ slopes) @ (weight * slopes.T) for gram, weight, slopes, _ in pairs)
        return (penalty * change + sum(terms)).ravel()

    pull = np.asarray(sum(gram @ gap @ (weight * slopes.T) for gram, weight, slopes, gap in pairs))
    change, _ = cg(LinearOperator((pull.size, pull.size), multiply, dtype=float), pull.ravel(), maxiter=MAX_ITERATIONS)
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


@dataclass(frozen=True)
class LinearSimulator:
    """The moments of the last `domains` and of all rows, with samples of the `latest` domain and the one `before`."""

    domains: list[DomainMoments]
    total: Moments
    latest: DomainSample
    before: DomainSample
    calibration: Calibration
    shrinkage: float
    memory: float
    horizon: int

    def with_rows(self, own: Samples, sample: DomainSample) -> Self:
        moments = new = Moments.of(own, self.total.cross.shape[1])
        domains, before = self.domains, self.latest
        if sample.period == self.latest.period:
            moments, sample, domains, before = new + domains[-1].own, self.latest + sample, domains[:-1], self.before
        domains = _kept([*domains, domains[-1].followed_by(moments, before, sample.period)])
        return replace(self, domains=domains, total=self.total + new, latest=sample, before=before)

    def simulate(self, matrix: np.ndarray | None = None, known: Moments | None = None) -> Simulation:
        """Refit M, unless it is given as `matrix`, with the moments that are `known` at the latest domain."""
        prior = self.total.head()
        if matrix is None or known is None:
            matrix = _transformation(self.domains, prior, self.shrinkage)
            *_, known = _carried_forward(self.domains, matrix, self.memory)
        powers = [np.linalg.matrix_power(matrix, ahead) for ahead in range(self.horizon + 1)]
        heads = self.calibration(np.stack([known.moved(power).head(prior) for power in powers]))
        features = np.stack([_with_ones(self.latest.z) @ power[:, :-1] for power in powers])
        return Simulation(heads, features, self.latest.y, matrix)

    def pack(self) -> dict[str, Any]:
        records = {name: fields_of(getattr(self, name)) for name in _RECORDS}
        return fields_of(self) | records | {"domains": [domain.pack() for domain in self.domains]}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        records: dict[str, Any] = {name: record(**state[name]) for name, record in _RECORDS.items()}
        records["domains"] = list(map(DomainMoments.unpack, state["domains"]))
        return cls(**state | records)


_RECORDS = {"total": Moments, "latest": DomainSample, "before": DomainSample, "calibration": Calibration}


def _kept(domains: list[DomainMoments]) -> list[DomainMoments]:
    return domains[-np.clip(KEPT_MOMENTS // domains[0].own.gram.size, *KEPT_DOMAINS) :]


class LinearHeads(DomainHeads):
    """A fitted model of `LinearDDAClassifier`."""

    simulator_class = LinearSimulator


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

    _model_class = LinearHeads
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
        features, matrix = self._state.features, self._dda.transformation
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

    def _head_settings(self, data: TrainingSet) -> HeadSettings:
        """Its boundary stays linear, and it continues the drift by itself."""
        return replace(super()._head_settings(data), waves=0, without=("trend", "simulated"))

    def _tested_domains(self, count: int) -> int:
        """All that can be: an update refits the matrix, and a few domains would let luck pass for a direction."""
        return count

    def _fit_pooled(self, data: TrainingSet, seed: int) -> LinearHeads:
        _check_size(data)
        head = Moments.of(data.samples, data.n_outputs).head()
        return LinearHeads.for_all_domains(None, Calibration.fit([head], [data.samples])(head))

    def _fit_method(self, data: TrainingSet, seed: int) -> LinearHeads:
        _check_size(data)
        sources, starts = data.sources, np.array([own.periods[0] for own in data.sources])
        domains = [DomainMoments(Moments.of(sources[0], data.n_outputs))]
        for earlier, own in pairwise(sources):
            before = DomainSample.of(None, earlier)
            domains.append(domains[-1].followed_by(Moments.of(own, data.n_outputs), before, int(own.periods[0])))
        shrinkage, memory = self._select_parameters(sources, domains)
        total = _total(domains)
        matrix = _transformation(domains, prior := total.head(), shrinkage)
        calibration = Calibration.fit(_forecast_heads(domains, matrix, memory, prior), sources[1:])
        heads = []
        for known in _carried_forward(domains, matrix, memory):
            heads.append(known.head(prior))
        latest, settings = DomainSample.of(None, sources[-1]), (float(shrinkage), float(memory), int(self.horizon))
        simulator = LinearSimulator(_kept(domains), total, latest, before, calibration, *settings)
        model = LinearHeads(None, calibration(np.stack(heads)), starts)
        return model.continued(simulator, simulator.simulate(matrix, known))

    def _select_parameters(self, sources: list[Samples], domains: list[DomainMoments]) -> tuple[float, float]:
        """The shrinkage and memory with the lowest Brier score on the last domains, when those are left out."""
        shrinkages = SHRINKAGES if self.shrinkage is None else [self.shrinkage]
        memories = MEMORIES if self.memory is None else [self.memory]
        count = max(len(domains) - held_out_domains(len(domains)), 2)  # M needs two
        if count == len(domains):
            return self.shrinkage or UNTUNED[0], UNTUNED[1] if self.memory is None else self.memory
        prior, losses = _total(domains[:count]).head(), dict.fromkeys(product(shrinkages, memories), 0.0)
        for shrinkage in shrinkages:
            matrix = _transformation(domains[:count], prior, shrinkage)
            for memory in memories:
                heads = _forecast_heads(domains, matrix, memory, prior)
                calibrated = Calibration.fit(heads[: count - 1], sources[1:count])
                for head, own in zip(heads[count - 1 :], sources[count:], strict=True):
                    losses[shrinkage, memory] += _brier_score(calibrated(head), own.thinned(VALIDATION_ROWS))
        return min(losses, key=losses.__getitem__)


def _check_size(data: TrainingSet) -> None:
    size, count = math.prod(data.shape), len(data.sources)
    if (count + 10) * size**2 > MAX_MOMENTS:
        raise ValueError(
            f"{size:,} features in {count} domains are too many for linear DDA: (domains + 10) x "
            f"features^2 may be at most {MAX_MOMENTS:,}. Reduce them, or use `DDAClassifier`."
        )


def _total(domains: list[DomainMoments]) -> Moments:
    return reduce(Moments.__add__, (domain.own for domain in domains))


def _forecast_heads(
    domains: list[DomainMoments], matrix: np.ndarray, memory: float, prior: np.ndarray
) -> list[np.ndarray]:
    """For each domain but the first, the head that is simulated from those before it."""
    steps = zip(_carried_forward(domains[:-1], matrix, memory), domains[1:], strict=True)
    return [known.moved(later.across_gap(matrix)).head(prior) for known, later in steps]


def _brier_score(head: np.ndarray, own: Samples) -> float:
    errors = softmax(logits(embed_all(None, own), head), axis=1) - (labels_of(own)[:, None] == np.arange(head.shape[1]))
    return float(np.square(errors).sum(axis=1).mean())
