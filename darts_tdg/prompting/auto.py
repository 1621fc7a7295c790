"""The default method: fit a basis and a smooth path of codes, then learn to forecast the codes."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.codes import CODE_PENALTY, CodePrompts
from darts_tdg.prompting.task import NO_PROMPT, Budget, Task
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Runner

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


def fit_code_prompts(task: Task, runner: Runner, budget: Budget, generic: bool, temporal: bool) -> CodePrompts:
    """Learn the prompts for a trained, frozen network."""
    network, every_window, task = task.network, task.train, task.thinned(budget.samples)
    with runner.on_gpu(network):
        unit = network.loss_unit(network.mean_loss(task.train.thinned(UNIT_SAMPLES), lambda _: NO_PROMPT))
    sizes = (network.sites.modulation_size, network.shortcut_size)
    prompts = CodePrompts(
        sizes, CODE_SIZE if temporal else 0, task.per_year, unit, generic, anchored=network.damping > 0
    )
    prompts.to(next(network.parameters()))
    if prompts.generic is not None:
        with runner.step("Linear blend"), runner.on_gpu(network):
            held_out = task.held_out.thinned(MAX_VALIDATION_SAMPLES)
            prompts.generic.data[sizes[0] :] = network.initial_shortcut(every_window, held_out)
    path = _learn_path(prompts, task, runner, budget)
    prompts.requires_grad_(False)
    if temporal:
        # The path is smoothed over both sides of a period. What is forecast from must rest on that period alone.
        limit = max(MEASURED_SAMPLES // task.n_periods, MIN_SAMPLES_PER_PERIOD)
        with runner.timed("Period codes"), runner.on_gpu(network, prompts):
            periods = runner.progress("Period codes", task.by_period.split())
            found = (prompts.measure(network, own, path[own.periods[0]], unit, limit) for own in periods)
            prompts.set_evidence(sum(found, prompts.evidence))
    if task.held_out:
        with runner.on_gpu(network, prompts):
            prompts.test(network, task.held_out)
    return prompts


def _learn_path(prompts: CodePrompts, task: Task, runner: Runner, budget: Budget) -> np.ndarray:
    """Fit the generic prompt, the basis and all codes together. Returns the codes."""
    codes = nn.Parameter(_initial_path(task.n_periods, task.per_year)[:, : len(prompts.basis)].to(prompts.basis))
    generic = codes.new_zeros(()) if prompts.generic is None else prompts.generic
    start = generic.detach().clone()

    def centred() -> Tensor:
        return codes - codes.mean(dim=0)  # so that the generic prompt is the average period's

    def objective(batch: Any) -> Tensor:
        path = centred()
        loss = task.network.loss(batch, prompts.with_codes(path[batch.period])) / prompts.unit
        on_path = CODE_PENALTY * path.square().sum() + BEND_PENALTY * path.diff(n=2, dim=0).square().sum()
        on_generic = budget.caution * GENERIC_PENALTY * (generic - start.to(generic)).square().sum()
        # Codes and basis trade size, so their product feels the square root of this factor.
        on_basis = budget.caution**2 * BASIS_PENALTY * prompts.basis.square().sum()
        return loss + on_path / len(path) + on_basis + on_generic

    rate = PROMPT_RATE / math.sqrt(budget.caution)
    groups = [{"params": list(prompts.parameters()), "lr": rate}, {"params": [codes], "lr": CODE_RATE}]
    trained = nn.ModuleList([prompts, nn.ParameterList([codes])])
    runner.fit_prompts("Prompt basis", objective, trained, groups, task.network, task.train, None, budget)
    return centred().detach().double().numpy()


def _initial_path(n_periods: int, per_year: int | None) -> Tensor:
    """Slow waves and the yearly cycle. From zero, codes and basis would each wait for the other to move."""
    periods = torch.arange(n_periods, dtype=torch.float64)
    waves = [torch.cos(math.pi * order * (periods + 0.5) / n_periods) for order in range(1, CODE_SIZE + 1)]
    if per_year:
        waves[1:1] = [wave(2 * math.pi * periods / per_year) for wave in (torch.cos, torch.sin)]
    return torch.stack(waves[:CODE_SIZE], dim=1)
