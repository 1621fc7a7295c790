"""`DDAClassifier` and its meta-learning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.training import Runner, seeded
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.data import Batch, absent_classes, hold_out, labels_of
from darts_tdg.tabular.dda.base import SIMULATED_ROWS, BaseDDAClassifier, DomainHeads, embed_all
from darts_tdg.tabular.dda.networks import DomainTransformer, FeatureExtractor, InnerLoop, logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.training import NetworkMixin, TrainingConfig, default_steps, train_pooled

WINDOW = 8  # domains
ROWS_PER_DOMAIN = 64
EARLIER_ROWS = 32
KEYS_PER_DOMAIN = 16
TRANSFORMER_RATE = 0.3  # of the learning rate
OWN_DOMAIN_WEIGHT = 0.3
MATCH_WEIGHT = 0.3
MAX_GRADIENT_NORM = 1.0
BATCH_SIZE = WINDOW * ROWS_PER_DOMAIN
PASSES, LEAST_STEPS = 10, 600
MAX_HORIZON = WINDOW - 1


class Episode(NamedTuple):
    """`x` and `y` have a row of samples for each `period` of a window. Periods here are ranks, without gaps."""

    x: Tensor
    y: Tensor
    period: Tensor
    earlier_x: Tensor
    earlier_period: Tensor


@dataclass(frozen=True)
class EpisodeSampler:
    """For any seed, a random window of consecutive `domains`, and a few rows from all domains before it."""

    domains: list[Samples]

    def __getitem__(self, seed: int) -> Episode:
        rng, width = np.random.default_rng(seed), min(WINDOW, len(self.domains))
        # Windows that would stick out are pushed in, so that the last domains are not drawn less than the others.
        first = np.clip(rng.integers(len(self.domains) + 1) - width // 2, 0, len(self.domains) - width)
        window = np.arange(first, first + width)
        earlier = rng.integers(first, size=EARLIER_ROWS) if first else window[:0]

        def draw(ranks: np.ndarray, count: int) -> Batch:
            pools = [self.domains[rank].rows for rank in ranks]
            rows = np.array([pool[rng.integers(len(pool), size=count)] for pool in pools], np.int64)
            return self.domains[0].source[rows.reshape(len(ranks), count)]

        batch = draw(window, ROWS_PER_DOMAIN)
        return Episode(batch.x, batch.y, torch.tensor(window), draw(earlier, 1).x[:, 0], torch.tensor(earlier))


class MetaLearner(nn.Module):
    def __init__(self, extractor: FeatureExtractor, inner_loop: InnerLoop, horizon: int) -> None:
        super().__init__()
        self.extractor, self.inner_loop, self.horizon = extractor, inner_loop, horizon
        self.transformer = DomainTransformer(extractor.size)

    def simulate(self, z: Tensor, y: Tensor, history: Tensor, lags: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The simulated features and their heads, one domain further ahead each time. The labels stay `y`."""
        with torch.no_grad():
            teacher = logits(z, self.inner_loop(z, y))
        for ahead in range(self.horizon):
            z = self.transformer(z, history, torch.where(lags < 0, lags, lags + ahead))
            yield z, self.inner_loop(z, y, teacher)

    def loss(self, episode: Episode) -> Tensor:
        y, window = episode.y, episode.period
        features = self.extractor(torch.cat([episode.x.flatten(0, 1), episode.earlier_x]))
        z, earlier = features[: y.numel()].unflatten(0, y.shape), features[y.numel() :]
        history = torch.cat([z[:, :KEYS_PER_DOMAIN].flatten(0, 1), earlier])
        lags = window[:, None] - torch.cat([window.repeat_interleave(KEYS_PER_DOMAIN), episode.earlier_period])

        # Heads that adapt on real features serve the source domains, and teach the others.
        (support, query), (support_y, query_y) = z.chunk(2, dim=1), y.chunk(2, dim=1)
        loss = OWN_DOMAIN_WEIGHT * _cross_entropy(query, query_y, self.inner_loop(support, support_y))

        classes = nn.functional.one_hot(y, self.inner_loop.start.shape[1]).mT.to(z) / y.shape[1]
        real_sums = classes @ z.detach()
        for ahead, (simulated, heads) in zip(range(1, len(z)), self.simulate(z, y, history, lags), strict=False):
            # Matching each class's sum keeps simulated features among real ones, where the next step can take them.
            mismatch = ((classes @ simulated)[:-ahead] - real_sums[ahead:]).square().sum(dim=1).mean()
            loss = loss + (_cross_entropy(z[ahead:], y[ahead:], heads[:-ahead]) + MATCH_WEIGHT * mismatch) / ahead
        return loss

    def fit(self, domains: list[Samples], config: TrainingConfig, runner: Runner) -> None:
        groups = [
            {"params": [*self.extractor.parameters(), *self.inner_loop.parameters()]},
            {"params": self.transformer.parameters(), "lr": TRANSFORMER_RATE * config.rate},
        ]
        rows, seeds = sum(map(len, domains)), torch.randint(2**31, (config.steps,)).tolist()

        def objective(episode: Episode) -> Tensor:
            return self.loss(episode) + self.extractor.penalty(rows)

        module = TrainingModule(objective, lambda: config.optimizer(groups), self)
        trainer = runner.trainer("Meta-learning", max_epochs=1, gradient_clip_val=MAX_GRADIENT_NORM)
        runner.run("Meta-learning", trainer, module, EpisodeSampler(domains), seeds, None)


def _cross_entropy(z: Tensor, y: Tensor, heads: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits(z, heads).flatten(0, 1), y.flatten())


class Future(NamedTuple):
    """`features` starts with the last domain's own, and `heads` with the next domain's."""

    features: np.ndarray
    labels: np.ndarray
    heads: np.ndarray


def simulate_ahead(learner: MetaLearner, domains: list[Samples]) -> Future:
    z, y = _features(learner, domains[-1], SIMULATED_ROWS)
    if absent := absent_classes(*domains[-2:]):
        count = max(round(y.numel() * len(absent) / len(domains[-2])), 1)
        earlier_z, earlier_y = _features(learner, absent, count)
        moved = learner.transformer(earlier_z, *_history(learner, domains[:-1]))
        z, y = torch.cat([z, moved], dim=1), torch.cat([y, earlier_y], dim=1)
    simulated, heads = zip(*learner.simulate(z, y, *_history(learner, domains)), strict=True)
    return Future(torch.cat([z, *simulated]).numpy(), y[0].numpy(), torch.cat(heads).numpy())


def all_heads(learner: MetaLearner, domains: list[Samples]) -> DomainHeads:
    own = torch.cat([learner.inner_loop(*_features(learner, rows, SIMULATED_ROWS)) for rows in domains])
    future = simulate_ahead(learner, domains)
    heads, starts = np.concatenate([own, future.heads], dtype=float), DomainHeads.starts_of(domains, len(future.heads))
    return DomainHeads(learner.extractor, heads, starts, future.features, future.labels)


def _features(learner: MetaLearner, own: Samples, limit: int) -> tuple[Tensor, Tensor]:
    """As an episode with one domain."""
    chosen = own.thinned(limit)
    return torch.tensor(embed_all(learner.extractor, chosen))[None].float(), torch.tensor(labels_of(chosen))[None]


def _history(learner: MetaLearner, domains: list[Samples]) -> tuple[Tensor, Tensor]:
    """Keys, and their lags behind the last domain. Those before the window share as many as they did in training."""
    earlier = max(EARLIER_ROWS // max(len(domains) - WINDOW, 1), 1)
    keys = [
        _features(learner, own, KEYS_PER_DOMAIN if lag < WINDOW else earlier)[0][0]
        for lag, own in enumerate(reversed(domains))
    ]
    return torch.cat(keys), torch.arange(len(keys)).repeat_interleave(torch.tensor([len(rows) for rows in keys]))[None]


class DDAClassifier(NetworkMixin, BaseDDAClassifier):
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

    def _fit_model(self, data: TrainingSet) -> DomainHeads:
        samples, sources = data.samples, data.sources
        settings, check = (data.shape, data.n_outputs, self._seed()), None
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

    def _schedule(self, rows: int) -> TrainingConfig:
        steps = self.max_steps or default_steps(rows, BATCH_SIZE, PASSES, LEAST_STEPS)
        return TrainingConfig(steps, BATCH_SIZE, self.learning_rate)

    def _pooled(self, samples: Samples, shape: tuple[int, ...], n_classes: int, seed: int) -> DomainHeads:
        with seeded(seed):
            extractor = FeatureExtractor(shape, self.width, self.feature_extractor)
            head = nn.Linear(extractor.size, n_classes)
            network = nn.Sequential(extractor, head)

            def objective(batch: Batch) -> Tensor:
                loss = nn.functional.cross_entropy(network(batch.x), batch.y)
                return loss + extractor.penalty(len(samples)) if network.training else loss

            train_pooled(network, objective, *hold_out(samples), self._schedule(len(samples)), self._runner())
        weights = torch.cat([head.weight.T, head.bias[None]]).detach().double().numpy()
        return DomainHeads.for_all_domains(extractor.frozen(), weights)

    def _learner(self, domains: list[Samples], shape: tuple[int, ...], n_classes: int, seed: int) -> MetaLearner:
        with seeded(seed):
            extractor = FeatureExtractor(shape, self.width, self.feature_extractor)
            inner_loop = InnerLoop(extractor.size, n_classes, self.inner_steps, self.distillation)
            # It simulates no further ahead than the data lets it practise.
            learner = MetaLearner(extractor, inner_loop, min(self.horizon, len(domains) - 1))
            learner.fit(domains, self._schedule(sum(map(len, domains))), self._runner())
        learner.float().requires_grad_(False)  # whichever precision it trained in
        extractor.frozen()
        return learner
