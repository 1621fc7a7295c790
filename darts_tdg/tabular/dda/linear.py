"""`LinearDDAClassifier`."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.utils import check_scalar

from darts_tdg.periods import Period
from darts_tdg.prompting.task import Samples
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.dda.base import SimulatingClassifier
from darts_tdg.tabular.dda.heads import SIMULATED_ROWS, Heads, embed_all, scores
from darts_tdg.tabular.dda.least_squares import Moments, carried_forward, fit_transformation, with_ones
from darts_tdg.tabular.domains import Domains
from darts_tdg.tabular.features import Columns
from darts_tdg.tabular.rows import labels_of, supports

SHRINKAGES = (100, 1, 0.1, 0.01, 0.001)
MEMORIES = (0, 0.5, 0.8)
MAX_HORIZON = 50
MAX_MOMENTS = 200_000_000  # numbers held, over all domains
CALIBRATION_ROWS = 8192


class LinearDDAClassifier(SimulatingClassifier):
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
        features, matrix = self._fitted.features, self._fitted.model.transformation
        scale = np.ones(math.prod(features.shape))
        if isinstance(features, Columns):
            scale[: len(features.scale)] = np.where(np.isinf(features.scale), 1, features.scale)
        return np.eye(len(scale)) if matrix is None else matrix[:-1, :-1] * scale / scale[:, None]

    def _check_parameters(self) -> None:
        check_scalar(self.horizon, "horizon", Integral, min_val=1, max_val=MAX_HORIZON)
        if self.shrinkage is not None:
            self._check_positive("shrinkage", kind=Real)
        if self.memory is not None:
            check_scalar(self.memory, "memory", Real, min_val=0, max_val=1)

    def _fit_model(self, samples: Samples, shape: tuple[int, ...], n_outputs: int, domains: Domains) -> Heads:
        if (len(domains.numbers) + 10) * math.prod(shape) ** 2 > MAX_MOMENTS:
            raise ValueError(
                f"{math.prod(shape):,} features in {len(domains.numbers)} domains are too many for linear DDA: "
                f"(domains + 10) x features^2 may be at most {MAX_MOMENTS:,}. Reduce them, or use `DDAClassifier`."
            )
        if not self._enough(domains):
            return Heads.for_all_domains(None, _pooled_head(samples, n_outputs))
        sources = supports(samples)
        moments = [Moments.of(own, n_outputs) for own in sources]
        (shrinkage, memory), check = self._choose(samples, sources, moments, n_outputs)
        if self.fallback and not check.passed:
            return replace(Heads.for_all_domains(None, _pooled_head(samples, n_outputs)), check=check)
        prior = Moments.of(samples, n_outputs).head()
        matrix = fit_transformation(moments, prior, shrinkage)
        powers = [np.linalg.matrix_power(matrix, ahead) for ahead in range(self.horizon + 1)]
        own_heads, next_heads = [], []
        for known in carried_forward(moments, matrix, memory):
            own_heads.append(known.head(prior))
            next_heads.append(known.moved(matrix).head(prior))
        heads = np.stack([*own_heads, *(known.moved(power).head(prior) for power in powers[1:])])
        heads *= _sharpness(next_heads[:-1], sources[1:])
        last = sources[-1].thinned(SIMULATED_ROWS)
        simulated = np.stack([with_ones(embed_all(None, last)) @ power[:, :-1] for power in powers])
        starts = Heads.starts_of(sources, self.horizon)
        return Heads(None, heads, starts, simulated, labels_of(last), matrix, check if self.fallback else None)

    def _choose(
        self, samples: Samples, sources: list[Samples], moments: list[Moments], n_classes: int
    ) -> tuple[tuple[float, float], Check]:
        """The shrinkage and memory that do best on the last domains when those are left out, and how they do."""
        earlier, last = split_for_check(samples)
        count, prior = len(sources) - len(last), Moments.of(earlier, n_classes).head()
        pooled, checks = _pooled_head(earlier, n_classes), {}
        for shrinkage in SHRINKAGES if self.shrinkage is None else [self.shrinkage]:
            matrix = fit_transformation(moments[:count], prior, shrinkage)
            for memory in MEMORIES if self.memory is None else [self.memory]:
                heads = [known.moved(matrix).head(prior) for known in carried_forward(moments[:-1], matrix, memory)]
                sharpness, check = _sharpness(heads[: count - 1], sources[1:count]), Check()
                for head, own in zip(heads[count - 1 :], last, strict=True):
                    x = embed_all(None, own)
                    check = check.with_domain(
                        scores(x, pooled), sharpness * scores(x, head), labels_of(own), "log_loss"
                    )
                checks[shrinkage, memory] = check
        return max(checks.items(), key=lambda item: item[1].gain)


def _pooled_head(samples: Samples, n_classes: int) -> np.ndarray:
    head = Moments.of(samples, n_classes).head()
    return _sharpness([head], [samples]) * head


def _sharpness(heads: list[np.ndarray], domains: list[Samples]) -> float:
    """The factor with which each head's scores give its domain the highest likelihood."""
    chosen = [own.thinned(max(CALIBRATION_ROWS // len(domains), 32)) for own in domains]
    values = np.concatenate([scores(embed_all(None, own), head) for own, head in zip(chosen, heads, strict=True)])
    y = np.concatenate([labels_of(own) for own in chosen])

    def log_loss(log_factor: float) -> float:
        return -log_softmax(math.exp(log_factor) * values, axis=1)[np.arange(len(y)), y].mean()

    return math.exp(minimize_scalar(log_loss, bounds=(-4, 3), method="bounded").x)
