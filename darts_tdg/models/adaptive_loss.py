"""The adaptive robust loss of Barron (2019), which learns how heavy the tails of the errors are."""

import math

import torch
from torch import Tensor, nn

_MARGIN = 1e-3  # the formula is singular at the shapes 0 (Cauchy) and 2 (Gaussian)


class AdaptiveLoss(nn.Module):
    """The negative log-likelihood of each error, with a learned shape and scale for each component."""

    def __init__(self, components: int) -> None:
        super().__init__()
        self.latent_shape = nn.Parameter(torch.zeros(components))
        self.log_scale = nn.Parameter(torch.zeros(components))

    @property
    def shape(self) -> Tensor:
        return _MARGIN + (2 - 2 * _MARGIN) * self.latent_shape.sigmoid()

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        shape = self.shape
        return _rho((prediction - target) / self.log_scale.exp(), shape) + self.log_scale + _log_partition(shape)


def _rho(x: Tensor, shape: Tensor) -> Tensor:
    return (2 - shape) / shape * torch.expm1(shape / 2 * torch.log1p(x.square() / (2 - shape)))


def _log_partition(shape: Tensor) -> Tensor:
    """The log of the integral of exp(-rho), by the midpoint rule in x = tan(angle), where the tails are finite."""
    count = 128
    angles = (torch.arange(count).to(shape)[:, None] + 0.5) * math.pi / (2 * count)
    return torch.logsumexp(-_rho(angles.tan(), shape) - 2 * angles.cos().log(), dim=0) + math.log(math.pi / count)
