"""Linear layers in 8-bit integers, which a CPU with AVX-512 VNNI multiplies about six times as fast as floats."""

import copy
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)

LARGEST = 127
MIN_FEATURES = 256  # Narrower layers gain no speed. They are those that read and write the series, and so lose most.


def is_fast() -> bool:
    """Whether PyTorch has a fast integer product for this processor."""
    return torch.cpu._is_vnni_supported()


class Int8Linear(nn.Module):
    """Each output has a scale for its weights, and each token one for its inputs, so no window affects another."""

    weight: Tensor
    scale: Tensor

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        rounded, scale = _rounded(weight.detach())
        self.register_buffer("weight", rounded.T.contiguous())
        self.register_buffer("scale", scale.T)
        self.bias = bias

    def forward(self, inputs: Tensor) -> Tensor:
        rounded, scale = _rounded(inputs.reshape(-1, inputs.shape[-1]))
        # torchao calls the same kernel, but without a compiler it reaches a third of this speed.
        outputs = torch._int_mm(rounded, self.weight).float().mul_(scale).mul_(self.scale)
        return (outputs if self.bias is None else outputs.add_(self.bias)).unflatten(0, inputs.shape[:-1])


def quantised(network: Network) -> Network:
    """A copy of `network` with its wide linear layers in int8. It shares all other weights."""
    network = sharing_weights(network)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= MIN_FEATURES:
            network.set_submodule(name, Int8Linear(layer.weight, layer.bias))
    return network


def sharing_weights(network: Network) -> Network:
    """A copy whose layers can be replaced."""
    return copy.deepcopy(network, {id(weights): weights for weights in network.parameters()})


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    scale = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-30) / LARGEST
    return (rows / scale).round_().to(torch.int8), scale
