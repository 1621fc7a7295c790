"""Fitting the codes of the default method: a basis, and a smooth path of codes along it."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.codes import CODE_PENALTY, CodePrompts
from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.quadratic import QuadraticStats
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Runner

CODE_SIZE = 6
PROMPT_RATE = 0.012
CODE_RATE = 0.05
# Penalties, as shares of the loss. Those on the codes and the basis together drop directions that explain little.
BEND_PENALTY = 0.3
BASIS_PENALTY = 0.005
GENERIC_PENALTY = 0.05
UNIT_SAMPLES = 512
MEASURED_SAMPLES = 3072
MIN_SAMPLES_PER_PERIOD = 32


def fit_code_prompts(
    network: Promptable, data: TrainingData, runner: Runner, budget: Budget, generic: bool, temporal: bool
) -> CodePrompts:
    """Learn the `generic` prompt and the `temporal` ones, where asked, for a trained and frozen network."""
    data, like = data.thinned(budget.samples), next(network.parameters())
    with runner.holding(network):
        unit = network.loss_unit(network.mean_loss(data.train.thinned(UNIT_SAMPLES), lambda _: NO_PROMPT))
    sizes, code_size = (network.sites.modulation_size, network.shortcut_size), CODE_SIZE if temporal else 0
    shared = like.new_zeros(sum(sizes)) if generic else None
    basis, stats = like.new_zeros(code_size, sum(sizes)), QuadraticStats.empty(1, code_size)
    prompts = CodePrompts(sizes, shared, basis, stats, data.per_year, unit, anchored=network.damping > 0)
    prompts, path = _learn_path(prompts, network, data, runner, budget)
    if not temporal:
        return prompts
    # The path is smoothed over both sides of a period. What is forecast from must rest on that period alone.
    limit = max(MEASURED_SAMPLES // data.n_periods, MIN_SAMPLES_PER_PERIOD)
    with runner.holding(network), runner.timed("Period codes"):
        periods = runner.progress("Period codes", data.by_period.split())
        found = (prompts.measure(network, own, path[own.periods[0]], unit, limit) for own in periods)
        return replace(prompts, stats=sum(found, stats))


def _learn_path(
    initial: CodePrompts, network: Promptable, data: TrainingData, runner: Runner, budget: Budget
) -> tuple[CodePrompts, np.ndarray]:
    """Fit the generic prompt, the basis and all codes together. Returns the prompts and the codes."""
    codes = nn.Parameter(_initial_path(data.n_periods, data.per_year)[:, : len(initial.basis)].to(initial.basis))
    tensors = {"generic": initial.generic, "basis": initial.basis}
    trained: dict[str, Any] = {name: nn.Parameter(one.clone()) for name, one in tensors.items() if one is not None}
    prompts = replace(initial, **trained)
    generic = codes.new_zeros(()) if prompts.generic is None else prompts.generic

    def centred() -> Tensor:
        return codes - codes.mean(dim=0)  # so that the generic prompt is the average period's

    def objective(batch: Any) -> Tensor:
        path = centred()
        loss = network.loss(batch, prompts.with_codes(path[batch.period])) / prompts.unit
        on_path = CODE_PENALTY * path.square().sum() + BEND_PENALTY * path.diff(n=2, dim=0).square().sum()
        on_generic = budget.caution * GENERIC_PENALTY * generic.square().sum()
        # Codes and basis trade size, so their product feels the square root of this factor.
        on_basis = budget.caution**2 * BASIS_PENALTY * prompts.basis.square().sum()
        return loss + on_path / len(path) + on_basis + on_generic

    rate = PROMPT_RATE / math.sqrt(budget.caution)
    groups = [{"params": list(trained.values()), "lr": rate}, {"params": [codes], "lr": CODE_RATE}]
    module = nn.ParameterList([*trained.values(), codes])
    runner.fit_prompts("Prompt basis", objective, module, groups, network, data.train, None, budget)
    learned: dict[str, Any] = {name: one.detach() for name, one in trained.items()}
    return replace(initial, **learned), centred().detach().double().numpy()


def _initial_path(n_periods: int, per_year: int | None) -> Tensor:
    """Slow waves and the yearly cycle. From zero, codes and basis would each wait for the other to move."""
    periods = torch.arange(n_periods, dtype=torch.float64)
    waves = [torch.cos(math.pi * order * (periods + 0.5) / n_periods) for order in range(1, CODE_SIZE + 1)]
    if per_year:
        waves[1:1] = [wave(2 * math.pi * periods / per_year) for wave in (torch.cos, torch.sin)]
    return torch.stack(waves[:CODE_SIZE], dim=1)
