"""The weights of a module, as they are saved."""

import numpy as np
import torch
from torch import nn


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Parameters and buffers as arrays, which, unlike tensors, all of Darts' safe loaders accept."""
    tensors = {name: tensor.detach().cpu() for name, tensor in module.state_dict().items()}
    return {k: (v.float() if v.dtype == torch.bfloat16 else v).numpy().copy() for k, v in tensors.items()}


def load_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
