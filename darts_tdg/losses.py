"""What a `loss_fn` allows. It may be anyone's, so it is tried on made-up values."""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class LossTraits(NamedTuple):
    """What is true of a loss.

    Attributes
    ----------
    shifts, scales
        It picks the same forecast after a shift of the target, or after a change of its scale.
    compares_values
        The best forecast is the target itself, and not its logit or its logarithm.
    weighs
        It can give the loss of each label.
    """

    shifts: bool = True
    scales: bool = True
    compares_values: bool = True
    weighs: bool = True


def loss_traits(loss_fn: Any, horizon: int) -> LossTraits:
    """The traits of `loss_fn`, where None is the squared error."""
    # Huber's threshold is taken to be in standard deviations.
    if loss_fn is None or type(loss_fn) in (nn.MSELoss, nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss):
        return LossTraits()
    forecast, target = 0.1 + 0.8 * torch.rand(2, 8, horizon, 1, generator=torch.Generator().manual_seed(0))
    target[::2, ::2] = 0.5  # a shift turns these into zeros, which some losses pass over

    def loss(scale: float = 1, shift: float = 0) -> float:
        return _tried(loss_fn, scale * forecast + shift, scale * target + shift).mean().item()

    def agree(one: float, other: float) -> bool:
        return 0 < abs(one) < math.inf and math.isclose(one, other, rel_tol=1e-3)

    low, exact, high = (_tried(loss_fn, factor * target, target).mean().item() for factor in (0.9, 1, 1.1))
    each = _tried(loss_fn, forecast, target, reduction="none")
    return LossTraits(
        shifts=all(agree(loss(shift=shift), loss()) for shift in (100, -100, -0.5)),
        scales=agree(loss() * loss(1e4), loss(100) ** 2),  # as for any power of the scale
        compares_values=exact <= min(low, high) + 1e-6,
        weighs=hasattr(loss_fn, "reduction") and (each.ndim == target.ndim or bool(each.isnan().all())),
    )


@torch.no_grad()
def _tried(loss_fn: Any, forecast: Tensor, target: Tensor, reduction: str | None = None) -> Tensor:
    """The loss, from a copy since some keep totals. It is NaN for values that the loss refuses."""
    loss_fn = copy.deepcopy(loss_fn)
    if reduction:
        loss_fn.reduction = reduction
    try:
        return loss_fn(forecast, target)
    except (RuntimeError, ValueError, IndexError, AssertionError):
        return torch.tensor(torch.nan)
