"""ATTEMPT as a baseline: each input attends over the periods' frozen prompts, whose order it ignores."""

from typing import Any

import torch
from torch import Tensor, nn

from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.paper import GENERIC_RATE, PaperPrompts, learn_specific_prompts
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Runner

BOTTLENECK = 32
QUERY_RATE = 1e-3


class _Mixer(nn.Module):
    def __init__(self, sources: Tensor) -> None:
        super().__init__()
        width = sources.shape[1]
        self.sources = nn.Parameter(sources, requires_grad=False)
        self.target = nn.Parameter(torch.zeros(width))
        self.query = nn.Sequential(
            nn.Linear(width, BOTTLENECK), nn.SiLU(), nn.Linear(BOTTLENECK, width), nn.LayerNorm(width)
        )

    def forward(self, pooled: Tensor) -> Tensor:
        prompts = torch.cat([self.sources, self.target[None]])
        weights = (self.query(pooled) @ prompts.T / prompts.shape[1] ** 0.5).softmax(dim=1)
        return (self.target + weights @ prompts)[:, None]


class Attempt(nn.Module):
    def __init__(self, network: Promptable, sources: PaperPrompts) -> None:
        super().__init__()
        self.network, self.mixer = network, _Mixer(sources.specific.data[sources.seen])
        self.with_tokens = sources.with_tokens

    def forward(self, batch: Any) -> Tensor:
        """A first pass without a prompt finds the embedded input."""
        entry, embedded = self.network.sites.entry, []
        module = self.network.get_submodule(f"base.{entry.module}")
        with torch.no_grad(), module.register_forward_pre_hook(lambda _, args: embedded.append(args[0])):
            self.network.outputs(batch, NO_PROMPT)
        return self.network.outputs(batch, self.with_tokens(self.mixer(embedded[0].amax(dim=1 - entry.batch_axis))))


def fit_attempt(network: Promptable, data: TrainingData, runner: Runner, budget: Budget) -> Attempt:
    """Two stages, with the budget and tokens of the paper's method. No target domain is known, so all stand in."""
    sources = PaperPrompts(network.sites.entry.width, data.n_periods, generic=False, temporal=True)
    learn_specific_prompts(sources, network, data.by_period, runner, budget)
    model = Attempt(network, sources)
    mixer = model.mixer
    groups = [
        {"params": [mixer.target], "lr": GENERIC_RATE},
        {"params": list(mixer.query.parameters()), "lr": QUERY_RATE},
    ]

    def objective(batch: Any) -> Tensor:
        return network.score(model(batch), batch)

    runner.fit_prompts("ATTEMPT", objective, mixer, groups, network, data.train, data.held_out, budget)
    return model
