"""`TemporalPromptClassifier` and `TemporalPromptRegressor`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.prompts import MIN_PERIODS
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.data import RowDataset
from darts_tdg.tabular.estimator import DomainClassifier, DomainEstimator, TrainingSet
from darts_tdg.tabular.prompts.model import PROMPT_STEPS, PromptedNetwork, TableNetwork
from darts_tdg.tabular.training import NetworkMixin

BACKBONES = ("mlp", "transformer")
REGRESSION_LOSSES = ("squared_error", "absolute_error")


class _TemporalPromptEstimator(NetworkMixin, DomainEstimator):
    loss: str
    _model_class = PromptedNetwork
    _method = "temporal prompting"

    def __init__(
        self,
        method: str = "auto",
        *,
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        backbone: str = "mlp",
        width: int = 64,
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        max_steps: int | None = None,
        prompt_steps: int = PROMPT_STEPS,
        learning_rate: float = 0.01,
        random_state: Any = None,
        verbose: bool = False,
        pl_trainer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.method, self.period, self.domain_column, self.fallback = method, period, domain_column, fallback
        self.backbone, self.width = backbone, width
        self.generic_prompt, self.temporal_prompt = generic_prompt, temporal_prompt
        self.max_steps, self.prompt_steps, self.learning_rate = max_steps, prompt_steps, learning_rate
        self.random_state, self.verbose, self.pl_trainer_kwargs = random_state, verbose, pl_trainer_kwargs

    def update(self, X: Any, y: Any, domains: Any = None) -> Self:
        """Learn the prompts of newly labelled rows, by default as the next domain. The network stays frozen.

        Pass each row once. If this fails, the model is as it was.
        """
        table, labels = self._read(X, domains)
        fitted = self._state
        if fitted.model.prompts is None:
            raise ValueError(f"There are no prompts to update. {self.summary()} Call `fit` on all the data.")
        y = self._encode_target(self._labels(y, len(table)), fitted.target)
        known, periods = fitted.domains.extended(labels, len(y))
        samples = RowDataset(fitted.features, fitted.features.encode(table), y, periods).samples()
        with seeded(self._seed()):
            self._state = replace(fitted, domains=known, model=fitted.model.updated(samples.split(), self._runner()))
        return self

    def _check_parameters(self) -> None:
        self._check_training_parameters()
        self._prompt_method()
        if self.backbone not in BACKBONES:
            raise ValueError(f"Unknown `backbone` {self.backbone!r}. Expected one of {list(BACKBONES)}.")

    def _prompt_method(self) -> Method:
        return Method(self.method, self.generic_prompt, self.temporal_prompt, True, self.prompt_steps)

    def _fit_model(self, data: TrainingSet) -> PromptedNetwork:
        seed, runner, method = self._seed(), self._runner(), self._prompt_method()
        if not data.sources:
            method = replace(method, name="none")

        def fit(samples: Samples, sources: list[Samples]) -> PromptedNetwork:
            with seeded(seed):
                network = TableNetwork(self.backbone, data.shape, self.width, data.n_outputs, self.loss)
                settings = (method, data.per_year, self.max_steps, self.learning_rate, runner)
                return PromptedNetwork.fit(network, samples, sources, *settings)

        model = fit(data.samples, data.sources)
        if model.prompts is None or not self.fallback:
            return model
        earlier, count, last = split_for_check(data.samples, data.sources, MIN_PERIODS)
        trial = replace(fit(earlier, data.sources[:count]), check=Check())
        with seeded(seed):
            return replace(model, check=trial.updated(last, runner).check)


class TemporalPromptClassifier(_TemporalPromptEstimator, DomainClassifier):
    """A network that is trained on all domains and frozen, with a forecast prompt for each domain.

    Parameters
    ----------
    method
        "auto", "paper" or "none", as in `TemporalPromptForecaster`.
    period
        Cuts timestamps into domains: "day", "week", "month", "quarter", "year", a multiple such as "2 weeks", or a
        list of boundaries. For numbers, a whole width.
    domain_column
        The name or position of the column of X that holds the domains. It is not a feature.
    fallback
        Check the prompts on the last domains, and serve the bare network unless they do clearly better.
    backbone, width
        "mlp", with two hidden layers, or the paper's one-layer "transformer".
    generic_prompt, temporal_prompt
        Whether to learn the prompt that all domains share, and the one that changes.
    max_steps, learning_rate
        The batches of 256 rows that the network trains on, by default from 400 to 3,000 as the data grows.
    prompt_steps
        The batches of each stage of prompt training.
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

    loss = "log_loss"


class TemporalPromptRegressor(RegressorMixin, _TemporalPromptEstimator):
    """`TemporalPromptClassifier` for a number, with one more parameter.

    Parameters
    ----------
    loss
        "squared_error" predicts the mean, and "absolute_error" the median.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        loss: str = "squared_error",
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        backbone: str = "mlp",
        width: int = 64,
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        max_steps: int | None = None,
        prompt_steps: int = PROMPT_STEPS,
        learning_rate: float = 0.01,
        random_state: Any = None,
        verbose: bool = False,
        pl_trainer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(
            method,
            period=period,
            domain_column=domain_column,
            fallback=fallback,
            backbone=backbone,
            width=width,
            generic_prompt=generic_prompt,
            temporal_prompt=temporal_prompt,
            max_steps=max_steps,
            prompt_steps=prompt_steps,
            learning_rate=learning_rate,
            random_state=random_state,
            verbose=verbose,
            pl_trainer_kwargs=pl_trainer_kwargs,
        )
        self.loss = loss

    def predict(self, X: Any, domains: Any = None) -> np.ndarray:
        """The targets in `domains`, one for all rows or one each. Without them or a domain column, in the next."""
        outputs = self._outputs(X, domains)[:, 0]
        centre, scale = self._state.target
        return centre + scale * outputs

    def score(self, X: Any, y: Any, sample_weight: Any = None, domains: Any = None) -> float:
        """The coefficient of determination of `predict`."""
        return r2_score(y, self.predict(X, domains), sample_weight=sample_weight)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.loss not in REGRESSION_LOSSES:
            raise ValueError(f"Unknown `loss` {self.loss!r}. Expected one of {list(REGRESSION_LOSSES)}.")

    def _fit_target(self, y: np.ndarray) -> np.ndarray:
        values = _finite(y)
        if self.loss == "squared_error":
            return np.array([values.mean(), values.std()])
        # An outlier must not shrink all other targets to nothing, since the median ignores it.
        centre, distances = np.median(values), np.abs(values - np.median(values))
        return np.array([centre, distances.clip(max=np.quantile(distances, 0.99)).mean() or distances.mean()])

    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        return ((_finite(y) - target[0]) / (target[1] or 1)).astype(np.float32)

    def _n_outputs(self, target: np.ndarray) -> int:
        return 1


def _finite(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf":
        raise ValueError(f"`y` must hold numbers, received values such as {y[:3].tolist()}.")
    if not np.isfinite(y).all():
        raise ValueError(f"`y` holds infinity, first in row {np.isinf(y).argmax()}.")
    return y.astype(float)
