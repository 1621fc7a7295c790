"""`TemporalPromptClassifier` and `TemporalPromptRegressor`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.methods import Method, unpack_prompts
from darts_tdg.prompting.prompts import MIN_PERIODS
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.data import RowDataset, hold_out
from darts_tdg.tabular.estimator import DomainClassifier, DomainEstimator, TrainingSet
from darts_tdg.tabular.prompts.model import PromptedTableModel
from darts_tdg.tabular.prompts.network import TableNetwork
from darts_tdg.tabular.training import NetworkMixin

BACKBONES = ("mlp", "transformer")
REGRESSION_LOSSES = ("squared_error", "absolute_error")
BATCH_SIZE = 256
PASSES, LEAST_STEPS = 20, 400
PROMPT_STEPS = 600
# Weight decay is strong up to this many rows. Held-out rows resemble their neighbours, so stopping on them is too late.
DECAY_ROWS = 10_000


class _TemporalPromptEstimator(NetworkMixin, DomainEstimator):
    loss: str
    _model_class = PromptedTableModel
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
        """Learn the prompts of newly labelled rows. The network stays frozen, and a failure changes nothing.

        Parameters
        ----------
        X, y
            The rows and their labels. Pass each row once.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the domain after the last seen.
        """
        table, labels = self._check_X(X, domains)
        fitted = self._state
        if fitted.model.prompts is None:
            raise ValueError(f"There are no prompts to update. {self.summary()} Call `fit` on all the data.")
        y = self._encode_target(self._check_y(y, len(table)), fitted.target)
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

    def _fit_model(self, data: TrainingSet) -> PromptedTableModel:
        seed = self._seed()
        with seeded(seed):
            model = self._fit_network(data)
        if model.prompts is None or not self.fallback:
            return model
        earlier, count, last = split_for_check(data.samples, data.sources, MIN_PERIODS)
        with seeded(seed):
            trial = self._fit_network(replace(data, samples=earlier, sources=data.sources[:count]))
        with seeded(seed):
            return replace(model, check=replace(trial, check=Check()).updated(last, self._runner()).check)

    def _fit_network(self, data: TrainingSet) -> PromptedTableModel:
        """Train the network on the pooled rows, freeze it, and fit its prompts on the source domains."""
        network = TableNetwork(self.backbone, data.shape, self.width, data.n_outputs, self.loss)
        train, held_out = split = hold_out(data.samples)
        steps, decay = self._n_steps(len(train), BATCH_SIZE, PASSES, LEAST_STEPS), min(DECAY_ROWS / len(train), 1)
        self._train_pooled(network, lambda batch: network.loss(batch, NO_PROMPT), split, steps, BATCH_SIZE, decay)
        periods = [own.periods[0] for own in data.sources] or data.samples.periods[:1].tolist()
        train, held_out, by_period = (part.where(np.isin(part.periods, periods)) for part in (*split, data.samples))
        prompt_data = TrainingData(train, held_out, by_period, data.per_year)
        method = self._prompt_method() if data.sources else replace(self._prompt_method(), name="none")
        prompts, _ = method.fit(
            network.requires_grad_(False), prompt_data, self._runner(), Budget(batch_size=BATCH_SIZE)
        )
        # In double precision, a row's prediction does not depend on the batch that it comes in.
        prompts = unpack_prompts(prompts.pack() if prompts else None, torch.float64)
        return PromptedTableModel(network.double(), prompts, prompt_data.n_periods)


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
        "mlp", with two hidden layers, or the paper's one-layer "transformer"; and the size of its layers.
    generic_prompt, temporal_prompt
        Whether to learn the prompt that all domains share, and the one that changes.
    max_steps, learning_rate
        The network's batches of 256 rows, by default from 400 to 3,000 as the data grows, and AdamW's rate.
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
    """A regression network that is trained on all domains and frozen, with a forecast prompt for each domain.

    Parameters
    ----------
    loss
        "squared_error" predicts the mean, and "absolute_error" the median.
    method, period, domain_column, fallback, backbone, width, generic_prompt, temporal_prompt
        The prompts, the domains and the network, as in `TemporalPromptClassifier`.
    max_steps, prompt_steps, learning_rate, random_state, verbose, pl_trainer_kwargs
        The training, as in `TemporalPromptClassifier`.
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
        """Predict the target of each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the domain after the last seen.
        """
        outputs = self._outputs(X, domains)[:, 0]
        centre, scale = self._state.target
        return centre + scale * outputs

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


def _finite(y: np.ndarray) -> np.ndarray:
    if y.dtype.kind not in "biuf":
        raise ValueError(f"`y` must hold numbers, received values such as {y[:3].tolist()}.")
    if not np.isfinite(y).all():
        raise ValueError(f"`y` holds infinity, first in row {np.isinf(y).argmax()}.")
    return y.astype(float)
