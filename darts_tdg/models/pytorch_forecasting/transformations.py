"""The `transformation` of a normaliser, in a form that Darts' safe loader accepts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from darts.utils.serialization import add_safe_globals
from torch import Tensor

from darts_tdg.extras import require

_CLIPPED = ("softplus", "logit")  # They stop an epsilon short of zero, so the number type decides what zero becomes.
_ELEMENTWISE = "abs arcsinh asinh atanh exp exp2 expm1 log log1p log2 log10 logit relu sigmoid sinh sqrt square tanh"


@dataclass(frozen=True)
class NamedFunction:
    """An elementwise function of torch or pytorch-forecasting. With `double`, it computes in float64."""

    name: str
    double: bool = False

    def __call__(self, values: Tensor) -> Tensor:
        function = _functions()[self.name]
        return function(values.double()).to(values.dtype) if self.double else function(values)


add_safe_globals([NamedFunction])


def pack_transformation(normaliser: Any) -> str | dict[str, Callable] | None:
    """That of a fitted normaliser. Functions of the user's own stay as they are."""
    given, double = normaliser.transformation, _transforms_in_double(normaliser)
    if given is None or (isinstance(given, str) and not (double and given in _CLIPPED)):
        return given
    names, functions = {function: name for name, function in _functions().items()}, normaliser.get_transform(given)
    forward, reverse = functions["forward"], functions["reverse"]
    return {
        "forward": NamedFunction(names[forward], double) if forward in names else forward,
        "reverse": NamedFunction(names[reverse]) if reverse in names else reverse,
    }


def value_range(normaliser: Any) -> tuple[float, float]:
    """The bounds of what a normaliser gives back: none, zero and above, or zero to one."""
    if normaliser is None:
        return -math.inf, math.inf
    low, high = normaliser.inverse_preprocess(torch.tensor([-50.0, 50.0]))
    return (0, 1 if high <= 1 else math.inf) if low >= 0 else (-math.inf, math.inf)


def _transforms_in_double(normaliser: Any) -> bool:
    """The library transforms a table in its own number type, which the statistics keep, and a window in float32."""
    if (kind := type(normaliser).__name__) != "GroupNormalizer":
        identity = normaliser.method == "identity"  # whose statistics are made up
        return kind == "TorchNormalizer" and (identity or np.asarray(normaliser.center_).dtype != np.float32)
    statistics = next(iter(normaliser.norm_.values())) if normaliser.scale_by_group else normaliser.norm_
    scales = np.asarray(statistics["scale"])
    if normaliser.method == "robust":  # Its quantiles are always float64, but those of float32 fractions end early.
        return bool((scales * 2**36 % 1).any() or not (scales * 2**10 % 1).any())
    return scales.dtype != np.float32


@cache
def _functions() -> dict[str, Callable]:
    """The only functions that a saved file can name."""
    named = require("pytorch_forecasting.data").TorchNormalizer.TRANSFORMATIONS
    functions = {f"{name}.{way}": pair[way] for name, pair in named.items() for way in ("forward", "reverse")}
    return functions | {name: getattr(torch, name) for name in _ELEMENTWISE.split()}
