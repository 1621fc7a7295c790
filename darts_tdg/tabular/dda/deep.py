"""`DDAClassifier` and its meta-learning."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils import check_scalar
from torch import Tensor, nn

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.training import seeded
from darts_tdg.serialization import fields_of, load_weights, weights_of
from darts_tdg.tabular.data import Batch, hold_out
from darts_tdg.tabular.dda.base import BaseDDAClassifier
from darts_tdg.tabular.dda.model import SIMULATED_ROWS, DomainHeads, DomainSample, Simulation, spread, usual_size
from darts_tdg.tabular.dda.networks import DomainTransformer, FeatureExtractor, InnerLoop, converged, logits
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


class Adapter(nn.Module):
    """The parts that work on features: the domain transformer, and the inner loop that adapts a head to its output."""

    def __init__(self, size: int, n_classes: int, steps: int, distillation: float, horizon: int) -> None:
        super().__init__()
        self.config, self.horizon = (size, n_classes, int(steps), float(distillation), int(horizon)), horizon
        self.inner_loop, self.transformer = InnerLoop(size, n_classes, steps, distillation), DomainTransformer(size)

    def simulate(
        self, z: Tensor, y: Tensor, history: Tensor, lags: Tensor, weights: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The simulated features and their heads, one domain further ahead each time. The labels stay `y`."""
        with torch.no_grad():
            teacher = logits(z, self.inner_loop(z, y, None, weights))
        for ahead in range(self.horizon):
            z = self.transformer(z, history, torch.where(lags < 0, lags, lags + ahead))
            yield z, self.inner_loop(z, y, teacher, weights)


class MetaLearner(nn.Module):
    """The outer loop: trains all three parts so that a head adapted on a simulated domain fits the real one."""

    def __init__(self, extractor: FeatureExtractor, adapter: Adapter) -> None:
        super().__init__()
        self.extractor, self.adapter = extractor, adapter

    def loss(self, episode: Episode) -> Tensor:
        """The meta-loss of one episode."""
        y, window, inner_loop = episode.y, episode.period, self.adapter.inner_loop
        features = self.extractor(torch.cat([episode.x.flatten(0, 1), episode.earlier_x]))
        z, earlier = features[: y.numel()].unflatten(0, y.shape), features[y.numel() :]
        history = torch.cat([z[:, :KEYS_PER_DOMAIN].flatten(0, 1), earlier])
        lags = window[:, None] - torch.cat([window.repeat_interleave(KEYS_PER_DOMAIN), episode.earlier_period])

        # Heads that adapt on real features serve the source domains, and teach the others.
        (support, query), (support_y, query_y) = z.chunk(2, dim=1), y.chunk(2, dim=1)
        loss = OWN_DOMAIN_WEIGHT * _cross_entropy(query, query_y, inner_loop(support, support_y))

        classes = nn.functional.one_hot(y, inner_loop.start.shape[1]).mT.to(z) / y.shape[1]
        real_sums = classes @ z.detach()
        for ahead, (simulated, heads) in zip(
            range(1, len(z)), self.adapter.simulate(z, y, history, lags), strict=False
        ):
            # Matching each class's sum keeps simulated features among real ones, where the next step can take them.
            mismatch = ((classes @ simulated)[:-ahead] - real_sums[ahead:]).square().sum(dim=1).mean()
            loss = loss + (_cross_entropy(z[ahead:], y[ahead:], heads[:-ahead]) + MATCH_WEIGHT * mismatch) / ahead
        return loss


def _cross_entropy(z: Tensor, y: Tensor, heads: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits(z, heads).flatten(0, 1), y.flatten())


class Keys(NamedTuple):
    """Features that attention reads, with the period of each, and a random number by which old ones are sampled."""

    z: np.ndarray
    periods: np.ndarray
    lots: np.ndarray


class CarriedRows(NamedTuple):
    """Rows of earlier domains, moved up to the latest. `shares` sum to 1, and `recent` marks the domain before."""

    z: np.ndarray
    y: np.ndarray
    shares: np.ndarray
    recent: np.ndarray


@dataclass(frozen=True)
class DeepSimulator:
    """The frozen adapter, and what it simulates from.

    The `carried` rows fill up a latest domain that is smaller than `usual`, or that lacks some of their classes. The
    `keys` are those of the domains before it. `new_rows` counts the rows since the end of the fit, and is None in it.
    """

    adapter: Adapter
    latest: DomainSample
    carried: CarriedRows
    keys: Keys
    usual: float
    new_rows: int | None = None

    @classmethod
    def starting_with(cls, adapter: Adapter, first: DomainSample) -> Self:
        """A simulator that knows one domain."""
        z, y, none = first.z[:0], first.y[:0], np.zeros(0)
        return cls(adapter, first, CarriedRows(z, y, none, none > 0), Keys(z, y, none), 0.0)

    def with_rows(self, own: Samples, sample: DomainSample) -> Self:
        new_rows = None if self.new_rows is None else self.new_rows + sample.rows
        if sample.period == self.latest.period:
            return replace(self, latest=self.latest + sample, new_rows=new_rows)
        (z, y, weights), keys = self._rows(), self._keys()
        history, lags = self._history(keys)
        for ahead in range(min(sample.period - self.latest.period, self.adapter.horizon)):
            z = self.adapter.transformer(z, history, lags + ahead)
        kept = weights[:SIMULATED_ROWS].double().numpy()
        recent = np.arange(len(kept)) < len(self.latest.y)
        carried = CarriedRows(z[0, : len(kept)].numpy(), y[0, : len(kept)].numpy(), kept / kept.sum(), recent)
        return type(self)(self.adapter, sample, carried, keys, usual_size(self.usual, self.latest.rows), new_rows)

    def simulate(self) -> Simulation:
        z, y, weights = self._rows()
        simulated, heads = zip(*self.adapter.simulate(z, y, *self._history(self._keys()), weights), strict=True)
        adapted = torch.cat([self.adapter.inner_loop(z, y, None, weights), *heads]).double().numpy()
        features, count = torch.cat([z, *simulated]).numpy(), len(self.latest.y)
        if self.new_rows and self.adapter.inner_loop.steps:
            # The few inner steps were learned for the features of the source domains, and fall short on later ones.
            trust = min(self.new_rows / self.usual, 1) * count / self.latest.rows
            rows = y[0].numpy(), trust * weights.double().numpy()
            adapted = np.stack([converged(head, own, *rows) for head, own in zip(adapted, features, strict=True)])
        return Simulation(adapted, features[:, :count], self.latest.y)

    def pack(self) -> dict[str, Any]:
        adapter = {"config": self.adapter.config, "weights": weights_of(self.adapter)}
        parts = {"latest": fields_of(self.latest), "carried": self.carried._asdict(), "keys": self.keys._asdict()}
        return parts | {"adapter": adapter, "usual": self.usual, "new_rows": self.new_rows}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        adapter = Adapter(*state["adapter"]["config"]).float().requires_grad_(False)
        load_weights(adapter, state["adapter"]["weights"])
        parts = DomainSample(**state["latest"]), CarriedRows(**state["carried"]), Keys(**state["keys"])
        return cls(adapter, *parts, state["usual"], state["new_rows"])

    def _rows(self) -> tuple[Tensor, Tensor, Tensor]:
        """The latest domain and the carried rows that fill it up, as an episode with one domain; and their weights."""
        latest, carried = self.latest, self.carried
        absent = carried.recent & ~np.isin(carried.y, latest.y)
        filling = carried.shares * np.maximum(self.usual - latest.rows, latest.rows * absent)
        z, y = np.concatenate([latest.z, carried.z[filling > 0]]), np.r_[latest.y, carried.y[filling > 0]]
        weights = np.r_[np.full(len(latest.y), latest.rows / len(latest.y)), filling[filling > 0]]
        return torch.tensor(z)[None], torch.tensor(y)[None], torch.tensor(weights).float()

    def _keys(self) -> Keys:
        """The keys with the latest domain's, which are fewer if it is small. Old ones are as many as in training."""
        latest = self.latest
        z = latest.z[spread(len(latest.z), round(KEYS_PER_DOMAIN * latest.rows / max(self.usual, latest.rows)))]
        own = Keys(z, np.full(len(z), latest.period), np.random.default_rng(latest.period).random(len(z)))
        keys = Keys(*map(np.concatenate, zip(self.keys, own, strict=True)))
        old = np.flatnonzero(keys.periods <= latest.period - WINDOW)
        dropped = old[np.argsort(keys.lots[old])[EARLIER_ROWS:]]
        return Keys(*(np.delete(part, dropped, axis=0) for part in keys))

    def _history(self, keys: Keys) -> tuple[Tensor, Tensor]:
        return torch.tensor(keys.z), torch.tensor(self.latest.period - keys.periods)[None]


class DeepHeads(DomainHeads):
    """A fitted model of `DDAClassifier`."""

    simulator_class = DeepSimulator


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
        Mix DDA with pooled training and heads for recent domains, by their record. If false, DDA serves alone.
    horizon
        How many domains ahead are simulated, up to 7. Later ones get the last of those, fading in the mix.
    inner_steps
        The gradient steps in which the head adapts to a domain.
    distillation
        The share of the inner loss that follows the previous domain's classifier, not the labels: 1 - lambda.
    max_steps, learning_rate
        The episodes of 512 rows to train on, by default from 600 to 3,000 as the data grows, and AdamW's rate.
    random_state, verbose, pl_trainer_kwargs
        The seed; progress bars; arguments for Lightning's Trainer, which by default stays on the CPU.
    """

    _model_class = DeepHeads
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

    def _fit_method(self, data: TrainingSet, seed: int) -> DeepHeads:
        learner, (first, *later) = self._meta_train(data, seed), data.sources
        simulator = DeepSimulator.starting_with(learner.adapter, DomainSample.of(learner.extractor, first))
        simulation = simulator.simulate()
        model = DeepHeads.for_all_domains(learner.extractor, simulation.heads[0]).continued(simulator, simulation)
        model = reduce(DeepHeads.updated, later, model)
        assert isinstance(model.simulator, DeepSimulator)
        return replace(model, simulator=replace(model.simulator, new_rows=0))

    def _fit_pooled(self, data: TrainingSet, seed: int) -> DeepHeads:
        samples = data.samples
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
        return DeepHeads.for_all_domains(extractor.frozen(), weights)

    def _meta_train(self, data: TrainingSet, seed: int) -> MetaLearner:
        domains = data.sources
        rows, runner = sum(map(len, domains)), self._runner()
        steps = self._n_steps(rows, BATCH_SIZE, PASSES, LEAST_STEPS)
        with seeded(seed):
            extractor = FeatureExtractor(data.shape, self.width, self.feature_extractor)
            horizon = min(self.horizon, len(domains) - 1)  # no further ahead than the data lets it practise
            adapter = Adapter(extractor.size, data.n_outputs, self.inner_steps, self.distillation, horizon)
            learner = MetaLearner(extractor, adapter)
            groups = [
                {"params": [*extractor.parameters(), *adapter.inner_loop.parameters()]},
                {"params": adapter.transformer.parameters(), "lr": TRANSFORMER_RATE * self.learning_rate},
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
