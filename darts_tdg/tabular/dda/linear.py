"""`LinearDDAClassifier`."""

import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from darts_tdg.checks import check_positive
from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.dda.adaptation import logits
from darts_tdg.tabular.dda.base import SimulatingClassifier
from darts_tdg.tabular.dda.calibration import Calibration
from darts_tdg.tabular.dda.heads import SIMULATED_ROWS, Heads, embed_all
from darts_tdg.tabular.dda.least_squares import History, Moments, with_ones
from darts_tdg.tabular.estimator import Problem
from darts_tdg.tabular.features import Columns
from darts_tdg.tabular.rows import labels_of

SHRINKAGES = (100, 1, 0.1, 0.01, 0.001)
MEMORIES = (0, 0.5, 0.8)
MAX_HORIZON = 50
MAX_MOMENTS = 200_000_000  # numbers held, over all domains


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
        features, matrix = self._state.features, self._state.model.transformation
        scale = np.ones(math.prod(features.shape))
        if isinstance(features, Columns):
            scale[: len(features.scale)] = np.where(np.isinf(features.scale), 1, features.scale)
        return np.eye(len(scale)) if matrix is None else matrix[:-1, :-1] * scale / scale[:, None]

    def _check_parameters(self) -> None:
        check_scalar(self.horizon, "horizon", Integral, min_val=1, max_val=MAX_HORIZON)
        if self.shrinkage is not None:
            check_positive(shrinkage=self.shrinkage, kind=Real)
        if self.memory is not None:
            check_scalar(self.memory, "memory", Real, min_val=0, max_val=1)

    def _fit_model(self, problem: Problem) -> Heads:
        samples, sources, n_classes = problem.samples, problem.sources, problem.n_outputs
        size = math.prod(problem.shape)
        if (len(sources) + 10) * size**2 > MAX_MOMENTS:
            raise ValueError(
                f"{size:,} features in {len(sources)} domains are too many for linear DDA: (domains + 10) x "
                f"features^2 may be at most {MAX_MOMENTS:,}. Reduce them, or use `DDAClassifier`."
            )
        if not sources:
            return Heads.for_all_domains(None, _pooled_head(samples, n_classes))
        history = History.of(sources, n_classes)
        (shrinkage, memory), check = self._choose(problem, history)
        if self.fallback and not check.passed:
            return replace(Heads.for_all_domains(None, _pooled_head(samples, n_classes)), check=check)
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
        simulated = np.stack([with_ones(embed_all(None, last)) @ power[:, :-1] for power in powers])
        starts = Heads.starts_of(sources, self.horizon)
        return Heads(None, heads, starts, simulated, labels_of(last), matrix, check if self.fallback else None)

    def _choose(self, problem: Problem, history: History) -> tuple[tuple[float, float], Check]:
        """The shrinkage and memory that do best on the last domains when those are left out, and how they do."""
        earlier, count, last = split_for_check(problem.samples, problem.sources)
        prior = Moments.of(earlier, problem.n_outputs).head()
        pooled, checks = _pooled_head(earlier, problem.n_outputs), {}
        for shrinkage in SHRINKAGES if self.shrinkage is None else [self.shrinkage]:
            matrix = history.transformation(count, prior, shrinkage)
            for memory in MEMORIES if self.memory is None else [self.memory]:
                heads = [known.moved(matrix).head(prior) for known in history.carried_forward(matrix, memory)]
                calibrated, check = Calibration.fit(heads[: count - 1], problem.sources[1:count]), Check()
                for head, own in zip(heads[count - 1 : -1], last, strict=True):
                    x = embed_all(None, own)
                    check = check.with_rows(own, logits(x, pooled), logits(x, calibrated(head)))
                checks[shrinkage, memory] = check
        return max(checks.items(), key=lambda item: item[1].gain)


def _pooled_head(samples: Samples, n_classes: int) -> np.ndarray:
    head = Moments.of(samples, n_classes).head()
    return Calibration.fit([head], [samples])(head)
