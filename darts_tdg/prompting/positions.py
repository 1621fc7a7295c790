"""The position encoding that the prompt generator and the models share."""

import torch
from torch import Tensor


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """The position encoding of the original transformer, one row for each of `positions`."""
    columns = torch.arange(width).to(positions)
    angles = positions[:, None] / 10_000 ** ((columns - columns % 2) / width)
    return torch.where(columns % 2 == 0, angles.sin(), angles.cos())
