"""`TemporalPromptClassifier` and `TemporalPromptRegressor`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from darts_tdg.periods import Period
from darts_tdg.tabular.bases import is_fitted
from darts_tdg.tabular.classifier import DomainClassifier
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.model import HeadSettings
from darts_tdg.tabular.objectives import class_weight_of, quantile_of
from darts_tdg.tabular.prompts.base import PROMPT_STEPS, TemporalPromptEstimator
from darts_tdg.tabular.weighting import Weighting, class_weights

REGRESSION_LOSSES = ("squared_error", "absolute_error")


class TemporalPromptClassifier(TemporalPromptEstimator, DomainClassifier):
    """A classifier that is trained once and frozen, with a forecast prompt for each domain.

    Parameters
    ----------
    method
        "auto", "paper" or "none", as in `TemporalPromptForecaster`. "paper" needs a network as the base.
    class_weight
        "balanced", or a dict of weights by class. By default, that of `base` if it has one.
    base
        Any scikit-learn classifier or pipeline, which gets X as you pass it, without the domain column. A fitted one
        is copied and not trained; wrap it in `FrozenEstimator` to keep it so in a search.
        By default boosted trees, or for images a network.
    period
        Cuts timestamps into domains: "day", "week", "month", "quarter", "year", a multiple such as "2 weeks", or a
        list of boundaries. For numbers, a whole width.
    domain_column
        The name or position of the column of X that holds the domains. It is not a feature.
    fallback
        For a network: mix its own prompts with the heads and the bare network. If false, they serve alone.
    backbone, width
        A network in place of `base`: "mlp", with two hidden layers, or the paper's one-layer "transformer"; and the
        size of its layers.
    generic_prompt, temporal_prompt
        Whether to learn the prompt that all domains share, and the one that changes.
    sequential
        Whether the paper's generator trains on the domains in order, or on all at once.
    max_steps, learning_rate
        A network's batches of 256 rows, by default from 400 to 3,000 as the data grows, and AdamW's rate.
    prompt_steps
        The batches of each stage in which the prompts inside a network are trained.
    random_state, verbose, pl_trainer_kwargs
        The seed; progress bars; arguments for Lightning's Trainer, which by default stays on the CPU.

    Examples
    --------
    >>> from darts_tdg.data.drifting_tables import rotated_moons
    >>> X, y, domains = rotated_moons()
    >>> model = TemporalPromptClassifier(random_state=0).fit(X[:-200], y[:-200], domains=domains[:-200])
    >>> model.score(X[-200:], y[-200:]) > 0.95
    True
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        class_weight: Any = None,
        base: Any = None,
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        backbone: str | None = None,
        width: int = 64,
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        sequential: bool = True,
        max_steps: int | None = None,
        prompt_steps: int = PROMPT_STEPS,
        learning_rate: float = 0.01,
        random_state: Any = None,
        verbose: bool = False,
        pl_trainer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.base, self.period, self.domain_column = method, base, period, domain_column
        self.fallback, self.backbone, self.width = fallback, backbone, width
        self.generic_prompt, self.temporal_prompt, self.sequential = generic_prompt, temporal_prompt, sequential
        self.max_steps, self.prompt_steps, self.learning_rate = max_steps, prompt_steps, learning_rate
        self.random_state, self.verbose, self.pl_trainer_kwargs = random_state, verbose, pl_trainer_kwargs
        self.class_weight = class_weight

    def _fit_target(self, y: np.ndarray) -> np.ndarray:
        """A fitted base may know classes that `y` lacks."""
        known = np.asarray(getattr(self.base, "classes_", y[:0]) if is_fitted(self.base) else y[:0])
        if (lacking := pd.Index(y).unique().get_indexer(known) < 0).all() and len(known):
            raise ValueError(f"`base` was fitted on the classes {known.tolist()}, but `y` holds {y[:3].tolist()}.")
        return super()._fit_target(np.concatenate([y, known[lacking]]) if lacking.any() else y)

    def _fit_weighting(
        self, y: np.ndarray, weights: np.ndarray | None, target: np.ndarray
    ) -> tuple[Weighting, np.ndarray | None]:
        """A base that weighs the classes itself is given no such weights, but the prompts must not undo them."""
        if (own := class_weight_of(self.base, target)) is not None or self.class_weight is None:
            return Weighting.fit(y, weights, self.class_weight or own, target), weights
        given = class_weights(self.class_weight, target, y)[y] * (1 if weights is None else weights)
        return Weighting.fit(y, weights, self.class_weight, target), given


class TemporalPromptRegressor(RegressorMixin, TemporalPromptEstimator):
    """A regressor that is trained once and frozen, with a forecast prompt for each domain.

    Parameters
    ----------
    loss
        "squared_error" predicts the mean, and "absolute_error" the median. By default, the mean or else the
        quantile that `base` aims at.
    method, base, period, domain_column, fallback, backbone, width, generic_prompt, temporal_prompt, sequential
        The prompts, the domains and the base, as in `TemporalPromptClassifier`.
    max_steps, prompt_steps, learning_rate, random_state, verbose, pl_trainer_kwargs
        The training, as in `TemporalPromptClassifier`.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        loss: str | None = None,
        base: Any = None,
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        backbone: str | None = None,
        width: int = 64,
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        sequential: bool = True,
        max_steps: int | None = None,
        prompt_steps: int = PROMPT_STEPS,
        learning_rate: float = 0.01,
        random_state: Any = None,
        verbose: bool = False,
        pl_trainer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.base, self.period, self.domain_column = method, base, period, domain_column
        self.fallback, self.backbone, self.width = fallback, backbone, width
        self.generic_prompt, self.temporal_prompt, self.sequential = generic_prompt, temporal_prompt, sequential
        self.max_steps, self.prompt_steps, self.learning_rate = max_steps, prompt_steps, learning_rate
        self.random_state, self.verbose, self.pl_trainer_kwargs = random_state, verbose, pl_trainer_kwargs
        self.loss = loss

    def predict(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predict the target of each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the domain after the last seen.
        """
        outputs = self._outputs(X, domains)[:, 0]
        centre, scale, floor = self._state.target
        return np.maximum(centre + scale * outputs, floor if self.method != "none" else -np.inf)

    def score(self, X: Any, y: Any, sample_weight: Any = None, domains: Any = None) -> float:
        """Return the coefficient of determination of `predict`.

        Parameters
        ----------
        X, domains
            As in `predict`.
        y, sample_weight
            The true target of each row, and optionally its weight.
        """
        return r2_score(y, self.predict(X, domains), sample_weight=sample_weight)

    @property
    def _loss(self) -> str:
        return self.loss or ("squared_error" if quantile_of(self.base) is None else "absolute_error")

    def _head_settings(self, data: TrainingSet) -> HeadSettings:
        return replace(super()._head_settings(data), quantile=quantile_of(self.base) or 0.5)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.loss not in (*REGRESSION_LOSSES, None):
            raise ValueError(f"Unknown `loss` {self.loss!r}. Expected one of {list(REGRESSION_LOSSES)}.")

    def _fit_target(self, y: np.ndarray) -> np.ndarray:
        values = _finite(y)
        if self._loss == "squared_error":
            usual = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))  # without any glitch
            return self._updated_target(values, np.array([usual.mean(), usual.std() or values.std(), 0]))
        # An outlier must not shrink all other targets to nothing, since the median ignores it.
        centre, distances = np.median(values), np.abs(values - np.median(values))
        scale = distances.clip(max=np.quantile(distances, 0.99)).mean() or distances.mean()
        return self._updated_target(values, np.array([centre, scale, 0]))

    def _updated_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        """A target that has never been negative is not predicted to be."""
        return target if y.min() >= 0 else np.r_[target[:2], -np.inf]

    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        return ((_finite(y) - target[0]) / (target[1] or 1)).astype(np.float32)


def _finite(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf":
        raise ValueError(f"`y` must hold numbers, received values such as {y[:3].tolist()}.")
    if not np.isfinite(y).all():
        raise ValueError(f"`y` holds infinity, first in row {np.isinf(y).argmax()}.")
    return y.astype(float)
