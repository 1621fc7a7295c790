"""DRAIN as a baseline: an LSTM writes all of the network's weights for each period, from those of the one before."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Batches, Runner

LATENT_SIZE = 32
SKIP = 0.5
RATE = 1e-4
State = tuple[Tensor, tuple[Tensor, Tensor] | None]  # the change of the weights, and the LSTM's memory


class _Forward(nn.Module):
    def __init__(self, network: Promptable) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Any) -> Tensor:
        return self.network.outputs(batch, NO_PROMPT)


class Drain(nn.Module):
    """It writes changes to the trained base, and so starts where the prompt methods do."""

    def __init__(self, network: Promptable) -> None:
        super().__init__()
        self.bare = _Forward(network)
        size = sum(weight.numel() for weight in network.parameters())
        self.encoder = nn.Sequential(nn.Linear(size, LATENT_SIZE), nn.ReLU(), nn.Linear(LATENT_SIZE, LATENT_SIZE))
        self.lstm = nn.LSTMCell(LATENT_SIZE, LATENT_SIZE)
        last = nn.Linear(LATENT_SIZE, size)
        self.decoder = nn.Sequential(nn.Linear(LATENT_SIZE, LATENT_SIZE), nn.ReLU(), last)
        for weight in last.parameters():
            nn.init.zeros_(weight)
        self.states: list[State] = [(torch.zeros(size), None)]  # before the first period, then after each

    def next_state(self) -> State:
        change, memory = self.states[-1]
        memory = self.lstm(self.encoder(change), memory)
        return SKIP * change + self.decoder(memory[0]), memory

    @torch.no_grad()
    def advance(self) -> None:
        self.states.append(self.next_state())

    def with_change(self, batch: Any, change: Tensor) -> Tensor:
        weights = dict(self.bare.named_parameters())
        parts = change.split([weight.numel() for weight in weights.values()])
        changed = {name: w + part.view_as(w) for (name, w), part in zip(weights.items(), parts, strict=True)}
        return functional_call(self.bare, changed, (batch,))

    def forward(self, batch: Any) -> Tensor:
        """For a batch from one period."""
        (period,) = batch.period.unique().tolist()
        while len(self.states) < period + 2:
            self.advance()
        return self.with_change(batch, self.states[period + 1][0])


def fit_drain(network: Promptable, data: TrainingData, _runner: Runner, budget: Budget) -> Drain:
    """The periods in order, with as many batches in all as two stages of prompts."""
    model, steps = Drain(network), math.ceil(2 * budget.steps / data.n_periods)
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], RATE, fused=True)
    for period in range(data.n_periods):
        own = data.by_period.where(np.equal(data.by_period.periods, period))
        for positions in Batches(own, budget.batch_size, steps) if own else ():
            batch = own[positions]
            optimizer.zero_grad()
            network.score(model.with_change(batch, model.next_state()[0]), batch).backward()
            optimizer.step()
        model.advance()
    return model
