"""Gauss-Newton approximations of each period's loss as a function of its code.

Sums of quadratics are all that has to be kept: new data adds to them, and the loss of any code on any past
period can be replayed without the data or the network.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.training import NOT_FINITE

PROBE = 0.25  # the step of the finite differences, in the units of a code
DESCENT_STEPS = 15
STEADY_SAMPLES = 64  # fewer are held more firmly to where they start


@dataclass(frozen=True)
class QuadraticStats:
    """Summed over its `count[t]` samples, period t has the loss c' curvature[t] c - 2 pull[t]' c + constant."""

    curvature: np.ndarray
    pull: np.ndarray
    count: np.ndarray

    @classmethod
    def empty(cls, n_periods: int, size: int) -> Self:
        """The sums of no data, for codes of this `size`."""
        return cls(np.zeros((n_periods, size, size)), np.zeros((n_periods, size)), np.zeros(n_periods))

    def __len__(self) -> int:
        return len(self.count)

    def __add__(self, other: Self) -> Self:
        total = self.empty(max(len(self), len(other)), self.pull.shape[1])
        for part in (self, other):
            total.curvature[: len(part)] += part.curvature
            total.pull[: len(part)] += part.pull
            total.count[: len(part)] += part.count
        return total

    @property
    def typical_count(self) -> float:
        """The median number of samples in a period that has any."""
        return float(np.median(self.count[self.count > 0])) if self.count.any() else 0.0

    def codes(self, ridge: float, anchored: bool = False) -> np.ndarray:
        """The best code of each period. The less data a period has, the more it keeps of the one before.

        Sums that are `anchored` to a forecast need none of that, unless they hold no data at all.
        """
        full = self.typical_count or 1
        penalty = ridge * np.maximum(self.count, 1)[:, None, None] * np.eye(self.pull.shape[1])
        codes = np.linalg.solve(self.curvature + penalty, self.pull[..., None])[..., 0]
        shares = np.sign(self.count) if anchored else np.minimum(self.count / (0.9 * full), 1)
        for period, share in enumerate(shares[1:], start=1):
            codes[period] = share * codes[period] + (1 - share) * codes[period - 1]
        return codes


def measure(
    network: Promptable,
    samples: Samples,
    prompt: Callable[[Tensor], Prompt],
    around: np.ndarray,
    unit: float,
    limit: int,
) -> QuadraticStats:
    """The Gauss-Newton model of one period's loss, in `unit`s, near the code `around`.

    At most `limit` of the period's `samples` stand for all of them.
    """
    stats = QuadraticStats.empty(samples.periods[0] + 1, len(around))
    chosen, code = samples.thinned(limit), torch.tensor(around).to(next(network.parameters()))
    for positions in chosen.chunks():
        gradient, hessian = _expand(network, network.on_device(chosen[positions]), prompt, code)
        weight = samples.represented * len(positions) / len(chosen) / (2 * unit)
        stats.curvature[-1] += weight * hessian
        stats.pull[-1] += weight * (hessian @ around - gradient)
    stats.count[-1] = samples.represented
    return stats


def measure_by_descent(
    network: Promptable,
    samples: Samples,
    prompt: Callable[[Tensor], Prompt],
    start: np.ndarray,
    unit: float,
    limit: int,
    ridge: float,
) -> QuadraticStats:
    """Like `measure`, but its best code under `ridge` is a minimum of the true loss near `start`."""
    chosen = samples.thinned(limit)
    batch = network.on_device(chosen[np.arange(len(chosen))])

    damping = network.damping * max(STEADY_SAMPLES / len(samples), 1)

    @torch.enable_grad()
    def penalised(code: np.ndarray) -> tuple[float, np.ndarray]:
        leaf = torch.tensor(code).to(next(network.parameters())).requires_grad_()
        loss = network.loss(batch, prompt(leaf.expand(len(chosen), -1))) / unit
        gradient = torch.autograd.grad(loss, leaf)[0].double().cpu().numpy()
        pull = ridge * code + damping * (code - start)
        penalty = ridge * code @ code + damping * (code - start) @ (code - start)
        return loss.item() + penalty, gradient + 2 * pull

    code = minimize(penalised, start, jac=True, method="L-BFGS-B", options={"maxiter": DESCENT_STEPS, "ftol": 1e-4}).x
    stats = measure(network, samples, prompt, code, unit, limit)
    stats.curvature[-1] += stats.count[-1] * network.damping * np.eye(len(code))
    stats.pull[-1] = stats.curvature[-1] @ code + stats.count[-1] * ridge * code
    return stats


def _expand(
    network: Promptable, batch: Any, prompt: Callable[[Tensor], Prompt], code: Tensor
) -> tuple[np.ndarray, np.ndarray]:
    """Gradient and Hessian of the loss with the network's outputs taken as linear in the code.

    Differences stand in for second derivatives, which absolute and quantile losses do not have.
    """
    probes = PROBE * torch.eye(len(code)).to(code)
    with torch.no_grad():
        centre, *moved = (
            network.outputs(batch, prompt(c.expand(len(batch.period), -1))) for c in [code, *code + probes]
        )
    slopes = (torch.stack(moved, dim=-1) - centre[..., None]) / PROBE

    def gradient_at(step: Tensor) -> Tensor:
        with torch.enable_grad():
            step = step.clone().requires_grad_()
            return torch.autograd.grad(network.score(centre + slopes @ step, batch), step)[0]

    gradient = gradient_at(torch.zeros_like(code)).double().cpu().numpy()
    columns = torch.stack([gradient_at(probe) - gradient_at(-probe) for probe in probes]).double().cpu().numpy()
    if not (np.isfinite(gradient).all() and np.isfinite(columns).all()):
        raise FloatingPointError(NOT_FINITE)
    values, vectors = np.linalg.eigh((columns + columns.T) / (4 * PROBE))
    return gradient, (vectors * np.abs(values)) @ vectors.T
