"""The feature extractor, phi in the paper."""

import copy
import math
from typing import Any, Self

import torch
from torch import Tensor, nn

from darts_tdg.serialization import load_weights, weights_of

WAVES = 8  # for each input
TOP_FREQUENCY = 4  # radians for each standard deviation
MAX_WAVED_INPUTS = 64
SPARSITY = 15  # over the number of rows


class _Mlp(nn.Module):
    """Two hidden layers over the inputs and learned sine waves of each, which let it continue a periodic boundary."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        waves = WAVES if inputs <= MAX_WAVED_INPUTS else 0
        self.frequencies = nn.Parameter(TOP_FREQUENCY / WAVES * torch.arange(1.0, waves + 1).repeat(inputs, 1))
        self.phases = nn.Parameter(2 * math.pi * torch.rand(inputs, waves))
        self.heights = nn.Parameter(torch.ones(inputs, waves))
        self.layers = nn.Sequential(
            nn.Linear(inputs * (1 + waves), width), nn.GELU(), nn.Linear(width, width), nn.GELU()
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        waves = self.heights * torch.addcmul(self.phases, x[..., None], self.frequencies).sin()
        return self.layers(torch.cat([x, waves.flatten(1)], dim=1))

    def complexity(self) -> Tensor:
        """Penalised, so that only the waves that the data calls for remain."""
        return self.heights.abs().sum() + self.layers.get_parameter("0.weight").square().sum()


class Extractor(nn.Module):
    """The user's `module` or an MLP, with its features standardised so that one inner step size suits any."""

    def __init__(self, shape: tuple[int, ...], width: int, module: nn.Module | None) -> None:
        super().__init__()
        self.shape, self.width = shape, width
        self.body = _Mlp(math.prod(shape), width) if module is None else copy.deepcopy(module).cpu().float()
        try:
            self.size = self.body.eval()(torch.zeros(2, *shape)).flatten(1).shape[1]
        except (RuntimeError, ValueError, IndexError, AttributeError) as error:
            raise ValueError(
                f"`feature_extractor` must map a float32 batch of the shape (rows, {', '.join(map(str, shape))}) to a "
                f"tensor of features, but it failed: {error}"
            ) from error
        self.norm = nn.BatchNorm1d(self.size, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        assert self.norm.running_mean is not None
        return self.norm(self.body(x.to(self.norm.running_mean.dtype)).flatten(1))

    def penalty(self, rows: int) -> Tensor | float:
        return SPARSITY / rows * self.body.complexity() if isinstance(self.body, _Mlp) else 0.0

    def frozen(self) -> Self:
        """The MLP turns to double precision, in which a row's features do not depend on its batch."""
        return (self.double() if isinstance(self.body, _Mlp) else self.float()).eval().requires_grad_(False)

    def pack(self) -> dict[str, Any]:
        module = None if isinstance(self.body, _Mlp) else self.body
        return {"config": {"shape": self.shape, "width": self.width, "module": module}, "weights": weights_of(self)}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        extractor = cls(**state["config"]).frozen()
        load_weights(extractor, state["weights"])
        return extractor
