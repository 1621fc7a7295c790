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
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular.check import Check, split_for_check
from darts_tdg.tabular.data import Batch, absent_classes, hold_out, labels_of
from darts_tdg.tabular.dda.base import SIMULATED_ROWS, BaseDDAClassifier, DomainHeads, embed_all
from darts_tdg.tabular.dda.networks import DomainTransformer, FeatureExtractor, InnerLoop, logits
from darts_tdg.tabular.estimator import TrainingSet
from darts_tdg.tabular.training import NetworkMixin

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
    """One batch of meta-learning: `x` and `y` hold the rows of each domain, whose rank is its `period`."""

    x: Tensor
    y: Tensor
    period: Tensor
    earlier_x: Tensor
    earlier_period: Tensor


@dataclass(frozen=True)
class EpisodeSampler:
    """Draws a window of consecutive `domains`, and a few rows of those before it. Its size is bounded."""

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
    """The outer loop: trains all three parts so that a head adapted on a simulated domain fits the real one."""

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
        """The meta-loss of one episode."""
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

    def simulate_ahead(self, domains: list[Samples]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The heads of the domains ahead, the features of the last domain and of those ahead, and their labels."""
        z, y = self.features(domains[-1], SIMULATED_ROWS)
        if absent := absent_classes(*domains[-2:]):
            count = max(round(y.numel() * len(absent) / len(domains[-2])), 1)
            earlier_z, earlier_y = self.features(absent, count)
            moved = self.transformer(earlier_z, *self._history(domains[:-1]))
            z, y = torch.cat([z, moved], dim=1), torch.cat([y, earlier_y], dim=1)
        simulated, heads = zip(*self.simulate(z, y, *self._history(domains)), strict=True)
        return torch.cat(heads).numpy(), torch.cat([z, *simulated]).numpy(), y[0].numpy()

    def features(self, domain: Samples, limit: int) -> tuple[Tensor, Tensor]:
        """The features and labels of up to `limit` rows, shaped as an episode with one domain."""
        chosen = domain.thinned(limit)
        return torch.tensor(embed_all(self.extractor, chosen))[None].float(), torch.tensor(labels_of(chosen))[None]

    def _history(self, domains: list[Samples]) -> tuple[Tensor, Tensor]:
        """Attention keys, and their lags. The domains before the window share as many keys as in training."""
        earlier = max(EARLIER_ROWS // max(len(domains) - WINDOW, 1), 1)
        keys = [
            self.features(domain, KEYS_PER_DOMAIN if lag < WINDOW else earlier)[0][0]
            for lag, domain in enumerate(reversed(domains))
        ]
        return torch.cat(keys), torch.repeat_interleave(torch.tensor([len(rows) for rows in keys]))[None]


def _cross_entropy(z: Tensor, y: Tensor, heads: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits(z, heads).flatten(0, 1), y.flatten())


class DDAClassifier(NetworkMixin, BaseDDAClassifier):
    """Directional domain augmentation: simulates the features of the next domain, and adapts a classifier to them.

    Parameters
    ----------
    feature_extractor, width
        A torch module from a float32 batch to features, of which a copy is trained. It gets images as they are,
        and tables scaled and one-hot encoded. By default, an MLP whose two hidden layers have this `width`.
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
        The episodes of 512 rows to train on, by default from 600 to 3,000 as the data grows, and AdamW's rate.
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
        sources, seed, check = data.sources, self._seed(), None
        if sources and self.fallback:
            earlier, count, last = split_for_check(data.samples, sources)
            pooled, trial = self._fit_pooled(earlier, data, seed), self._meta_train(sources[:count], data, seed)
            check = Check()
            for known, own in enumerate(last, start=count):
                heads, _, _ = trial.simulate_ahead(sources[:known])
                pooled_scores = logits(embed_all(pooled.extractor, own), pooled.heads[0])
                check = check.with_rows(own, pooled_scores, logits(embed_all(trial.extractor, own), heads[0]))
        if not sources or (check and not check.passed):
            return replace(self._fit_pooled(data.samples, data, seed), check=check)
        learner = self._meta_train(sources, data, seed)
        source_heads = torch.cat([learner.inner_loop(*learner.features(own, SIMULATED_ROWS)) for own in sources])
        future_heads, simulated, labels = learner.simulate_ahead(sources)
        heads = np.concatenate([source_heads, future_heads], dtype=float)
        starts = DomainHeads.starts_of(sources, learner.horizon)
        return DomainHeads(learner.extractor, heads, starts, simulated, labels, check=check)

    def _fit_pooled(self, samples: Samples, data: TrainingSet, seed: int) -> DomainHeads:
        with seeded(seed):
            extractor = FeatureExtractor(data.shape, self.width, self.feature_extractor)
            head = nn.Linear(extractor.size, data.n_outputs)
            network = nn.Sequential(extractor, head)

            def objective(batch: Batch) -> Tensor:
                loss = nn.functional.cross_entropy(network(batch.x), batch.y)
                return loss + extractor.penalty(len(samples)) if network.training else loss

            steps = self._n_steps(len(samples), BATCH_SIZE, PASSES, LEAST_STEPS)
            self._train_pooled(network, objective, hold_out(samples), steps, BATCH_SIZE)
        weights = torch.cat([head.weight.T, head.bias[None]]).detach().double().numpy()
        return DomainHeads.for_all_domains(extractor.frozen(), weights)

    def _meta_train(self, domains: list[Samples], data: TrainingSet, seed: int) -> MetaLearner:
        rows, runner = sum(map(len, domains)), self._runner()
        steps = self._n_steps(rows, BATCH_SIZE, PASSES, LEAST_STEPS)
        with seeded(seed):
            extractor = FeatureExtractor(data.shape, self.width, self.feature_extractor)
            inner_loop = InnerLoop(extractor.size, data.n_outputs, self.inner_steps, self.distillation)
            # It simulates no further ahead than the data lets it practise.
            learner = MetaLearner(extractor, inner_loop, min(self.horizon, len(domains) - 1))
            groups = [
                {"params": [*extractor.parameters(), *inner_loop.parameters()]},
                {"params": learner.transformer.parameters(), "lr": TRANSFORMER_RATE * self.learning_rate},
            ]
            seeds = torch.randint(2**31, (steps,)).tolist()
            module = TrainingModule(
                lambda episode: learner.loss(episode) + extractor.penalty(rows),
                lambda: self._optimizer(groups, steps),
                learner,
            )
            trainer = runner.trainer("Meta-learning", max_epochs=1, gradient_clip_val=MAX_GRADIENT_NORM)
            runner.run("Meta-learning", trainer, module, EpisodeSampler(domains), seeds, None)
        learner.float().requires_grad_(False)  # whichever precision it trained in
        extractor.frozen()
        return learner
