"""From a trained meta-learner to the head of each domain."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.dda.episodes import EARLIER_ROWS, WINDOW
from darts_tdg.tabular.dda.heads import SIMULATED_ROWS, Heads, embed_all
from darts_tdg.tabular.dda.meta import KEYS_PER_DOMAIN, MetaLearner
from darts_tdg.tabular.rows import absent_classes, labels_of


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


def all_heads(learner: MetaLearner, domains: list[Samples]) -> Heads:
    own = torch.cat([learner.adaptation(*_features(learner, rows, SIMULATED_ROWS)) for rows in domains])
    future = simulate_ahead(learner, domains)
    heads, starts = np.concatenate([own, future.heads], dtype=float), Heads.starts_of(domains, len(future.heads))
    return Heads(learner.extractor, heads, starts, future.features, future.labels)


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
