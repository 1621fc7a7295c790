"""What the saved formats of the forecaster and the estimators share."""

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn


class Versioned:
    """A model that is pickled as one dictionary of plain values and arrays, with a format version.

    Attributes
    ----------
    migrations
        One function for each earlier version, from 1 on, which turns its dictionary into that of the next version.
    """

    migrations: ClassVar[Sequence[Callable[[dict[str, Any]], dict[str, Any]]]] = ()

    @classmethod
    def format_version(cls) -> int:
        """The version of the format in which this release saves."""
        return len(cls.migrations) + 1

    def _pack(self) -> dict[str, Any]:
        raise NotImplementedError

    def _unpack(self, saved: dict[str, Any]) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return self._pack() | {"format_version": self.format_version()}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        saved = dict(saved)
        if (version := saved.pop("format_version")) > self.format_version():
            raise ValueError(
                f"This model was saved in format version {version} by a newer darts_tdg; this one reads versions up "
                f"to {self.format_version()}. Upgrade darts_tdg to load it."
            )
        for migrate in self.migrations[version - 1 :]:
            saved = migrate(saved)
        with torch.random.fork_rng(devices=[]):  # building a module draws its initial weights
            self._unpack(saved)


def fields_of(record: Any) -> dict[str, Any]:
    """The fields of a dataclass, not copied."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    """Parameters and buffers as arrays, which, unlike tensors, all of Darts' safe loaders accept."""
    tensors = {name: tensor.detach().cpu() for name, tensor in module.state_dict().items()}
    return {k: (v.float() if v.dtype == torch.bfloat16 else v).numpy().copy() for k, v in tensors.items()}


def load_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    """Put what `weights_of` gave back into a module of the same shape."""
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
