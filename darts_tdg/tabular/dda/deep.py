"""`DDAClassifier`."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.dda.adaptation import Adaptation, logits
from darts_tdg.tabular.dda.base import SimulatingClassifier
from darts_tdg.tabular.dda.episodes import ROWS_PER_DOMAIN, WINDOW
from darts_tdg.tabular.dda.extractor import Extractor
from darts_tdg.tabular.dda.heads import Heads, embed_all
from darts_tdg.tabular.dda.inference import all_heads, simulate_ahead
from darts_tdg.tabular.dda.meta import MetaLearner
from darts_tdg.tabular.estimator import Problem
from darts_tdg.tabular.rows import Batch, hold_out
from darts_tdg.tabular.training import NetworkMixin, Schedule, default_steps, train_pooled

BATCH_SIZE = WINDOW * ROWS_PER_DOMAIN
PASSES, LEAST_STEPS = 10, 600
MAX_HORIZON = WINDOW - 1


class DDAClassifier(NetworkMixin, SimulatingClassifier):
    """Directional domain augmentation: simulates the features of the next domain, and adapts a classifier to them.

    Parameters
    ----------
    feature_extractor
        A torch module from a float32 batch to features, of which a copy is trained. It gets images as they are,
        and tables scaled and one-hot encoded. By default, an MLP of this `width`.
    period
        Cuts timestamps into domains: "day", "week", "month", "quarter", "year", a multiple such as "2 weeks", or a
        list of boundaries. For numbers, a whole width.
    domain_column
        The name or position of the column of X that holds the domains. It is not a feature.
    fallback
        Check DDA on the last domains, and use pooled training unless it does clearly better.
    horizon
        How many domains ahead are simulated, up to 7. Later ones are treated as the last of those.
    inner_steps
        The gradient steps in which the head adapts to a domain.
    distillation
        The share of the inner loss that follows the previous domain's classifier, not the labels: 1 - lambda.
    max_steps, learning_rate
        The episodes of 512 rows to train on, by default from 600 to 3,000 as the data grows.
    random_state, verbose, pl_trainer_kwargs
        The seed; progress bars; arguments for Lightning's Trainer, which by default stays on the CPU.
    """

    _method = "DDA"

    def __init__(
        self,
        feature_extractor: nn.Module | None = None,
        *,
        period: Period | None = None,
        domain_column: Any = None,
        fallback: bool = True,
        horizon: int = 3,
        width: int = 64,
        inner_steps: int = 3,
        distillation: float = 0.5,
        max_steps: int | None = None,
        learning_rate: float = 0.01,
        random_state: Any = None,
        verbose: bool = False,
        pl_trainer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.feature_extractor, self.period, self.domain_column = feature_extractor, period, domain_column
        self.fallback, self.horizon, self.width = fallback, horizon, width
        self.inner_steps, self.distillation = inner_steps, distillation
        self.max_steps, self.learning_rate = max_steps, learning_rate
        self.random_state, self.verbose, self.pl_trainer_kwargs = random_state, verbose, pl_trainer_kwargs

    @property
    def _scales_images(self) -> bool:
        return self.feature_extractor is None

    def _check_parameters(self) -> None:
        self._check_training_parameters()
        check_scalar(self.horizon, "horizon", Integral, min_val=1, max_val=MAX_HORIZON)
        check_scalar(self.inner_steps, "inner_steps", Integral, min_val=0)
        check_scalar(self.distillation, "distillation", Real, min_val=0, max_val=1)
        if not isinstance(self.feature_extractor, nn.Module | None):
            raise TypeError(f"`feature_extractor` must be a torch module or None, received {self.feature_extractor!r}.")

    def _fit_model(self, problem: Problem) -> Heads:
        samples, sources = problem.samples, problem.sources
        settings, check = (problem.shape, problem.n_outputs, self._seed()), None
        if sources and self.fallback:
            earlier, count, last = split_for_check(samples, sources)
            pooled, trial, check = self._pooled(earlier, *settings), self._learner(sources[:count], *settings), Check()
            for known, own in enumerate(last, start=count):
                head = simulate_ahead(trial, sources[:known]).heads[0]
                pooled_scores = logits(embed_all(pooled.extractor, own), pooled.heads[0])
                check = check.with_rows(own, pooled_scores, logits(embed_all(trial.extractor, own), head))
        if not sources or (check and not check.passed):
            return replace(self._pooled(samples, *settings), check=check)
        return replace(all_heads(self._learner(sources, *settings), sources), check=check)

    def _schedule(self, rows: int) -> Schedule:
        steps = self.max_steps or default_steps(rows, BATCH_SIZE, PASSES, LEAST_STEPS)
        return Schedule(steps, BATCH_SIZE, self.learning_rate)

    def _pooled(self, samples: Samples, shape: tuple[int, ...], n_classes: int, seed: int) -> Heads:
        with seeded(seed):
            extractor = Extractor(shape, self.width, self.feature_extractor)
            head = nn.Linear(extractor.size, n_classes)
            network = nn.Sequential(extractor, head)

            def objective(batch: Batch) -> Tensor:
                loss = nn.functional.cross_entropy(network(batch.x), batch.y)
                return loss + extractor.penalty(len(samples)) if network.training else loss

            train_pooled(network, objective, *hold_out(samples), self._schedule(len(samples)), self._runner())
        weights = torch.cat([head.weight.T, head.bias[None]]).detach().double().numpy()
        return Heads.for_all_domains(extractor.frozen(), weights)

    def _learner(self, domains: list[Samples], shape: tuple[int, ...], n_classes: int, seed: int) -> MetaLearner:
        with seeded(seed):
            extractor = Extractor(shape, self.width, self.feature_extractor)
            adaptation = Adaptation(extractor.size, n_classes, self.inner_steps, self.distillation)
            # It simulates no further ahead than the data lets it practise.
            learner = MetaLearner(extractor, adaptation, min(self.horizon, len(domains) - 1))
            learner.fit(domains, self._schedule(sum(map(len, domains))), self._runner())
        learner.float().requires_grad_(False)  # whichever precision it trained in
        extractor.frozen()
        return learner
