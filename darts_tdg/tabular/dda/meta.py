"""The outer loop: train all three parts so that a head adapted on a simulated domain fits the real one."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.module import TrainingModule
from darts_tdg.prompting.training import Runner
from darts_tdg.tabular.dda.adaptation import Adaptation, logits
from darts_tdg.tabular.dda.episodes import Episode, Episodes
from darts_tdg.tabular.dda.extractor import Extractor
from darts_tdg.tabular.dda.transformer import DomainTransformer
from darts_tdg.tabular.training import Schedule

KEYS_PER_DOMAIN = 16
TRANSFORMER_RATE = 0.3  # of the learning rate
OWN_DOMAIN_WEIGHT = 0.3
MATCH_WEIGHT = 0.3
MAX_GRADIENT_NORM = 1.0


class MetaLearner(nn.Module):
    def __init__(self, extractor: Extractor, adaptation: Adaptation, horizon: int) -> None:
        super().__init__()
        self.extractor, self.adaptation, self.horizon = extractor, adaptation, horizon
        self.transformer = DomainTransformer(extractor.size)

    def simulate(self, z: Tensor, y: Tensor, history: Tensor, lags: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The simulated features and their heads, one domain further ahead each time. The labels stay `y`."""
        with torch.no_grad():
            teacher = logits(z, self.adaptation(z, y))
        for ahead in range(self.horizon):
            z = self.transformer(z, history, torch.where(lags < 0, lags, lags + ahead))
            yield z, self.adaptation(z, y, teacher)

    def loss(self, episode: Episode) -> Tensor:
        y, window = episode.y, episode.period
        features = self.extractor(torch.cat([episode.x.flatten(0, 1), episode.earlier_x]))
        z, earlier = features[: y.numel()].unflatten(0, y.shape), features[y.numel() :]
        history = torch.cat([z[:, :KEYS_PER_DOMAIN].flatten(0, 1), earlier])
        lags = window[:, None] - torch.cat([window.repeat_interleave(KEYS_PER_DOMAIN), episode.earlier_period])

        # Heads that adapt on real features serve the source domains, and teach the others.
        (support, query), (support_y, query_y) = z.chunk(2, dim=1), y.chunk(2, dim=1)
        loss = OWN_DOMAIN_WEIGHT * _cross_entropy(query, query_y, self.adaptation(support, support_y))

        classes = nn.functional.one_hot(y, self.adaptation.start.shape[1]).mT.to(z) / y.shape[1]
        real_sums = classes @ z.detach()
        for ahead, (simulated, heads) in zip(range(1, len(z)), self.simulate(z, y, history, lags), strict=False):
            # Matching each class's sum keeps simulated features among real ones, where the next step can take them.
            mismatch = ((classes @ simulated)[:-ahead] - real_sums[ahead:]).square().sum(dim=1).mean()
            loss = loss + (_cross_entropy(z[ahead:], y[ahead:], heads[:-ahead]) + MATCH_WEIGHT * mismatch) / ahead
        return loss

    def fit(self, domains: list[Samples], schedule: Schedule, runner: Runner) -> None:
        groups = [
            {"params": [*self.extractor.parameters(), *self.adaptation.parameters()]},
            {"params": self.transformer.parameters(), "lr": TRANSFORMER_RATE * schedule.rate},
        ]
        rows, seeds = sum(map(len, domains)), torch.randint(2**31, (schedule.steps,)).tolist()

        def objective(episode: Episode) -> Tensor:
            return self.loss(episode) + self.extractor.penalty(rows)

        module = TrainingModule(objective, lambda: schedule.optimizer(groups), self)
        trainer = runner.trainer("Meta-learning", max_epochs=1, gradient_clip_val=MAX_GRADIENT_NORM)
        runner.run("Meta-learning", trainer, module, Episodes(domains), seeds, None)


def _cross_entropy(z: Tensor, y: Tensor, heads: Tensor) -> Tensor:
    return nn.functional.cross_entropy(logits(z, heads).flatten(0, 1), y.flatten())
