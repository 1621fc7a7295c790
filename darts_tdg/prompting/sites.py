"""Where a prompt enters a network: forward hooks that exist for the length of one call."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Site:
    """A submodule, by its dotted name, whose tensors have `width` features on their last axis."""

    module: str
    width: int
    batch_axis: int = 0


@dataclass(frozen=True)
class Prompt:
    """What each sample of a batch receives.

    `tokens` has the shape (batch, tokens, width). `modulation` has the shape (batch, size) and holds a scale
    and a shift for every modulated site. `shortcut`, also (batch, size), holds the weights of a linear map
    from the network's input to its output. Zeros in those two leave the network as it is.
    """

    tokens: Tensor | None = None
    modulation: Tensor | None = None
    shortcut: Tensor | None = None

    @property
    def is_empty(self) -> bool:
        return self.tokens is None and self.modulation is None and self.shortcut is None


@dataclass(frozen=True)
class Sites:
    """The places in one network that take a prompt.

    With `attention`, tokens are prepended to the input sequence of `entry`. Without, they are added to its
    output, which is what prepending them to the input of a linear layer amounts to.
    """

    entry: Site
    attention: bool
    modulated: tuple[Site, ...]

    @property
    def modulation_size(self) -> int:
        return 2 * sum(site.width for site in self.modulated)

    @contextmanager
    def applied(self, network: nn.Module, prompt: Prompt) -> Iterator[None]:
        """Make `network` see `prompt` inside the block."""
        with ExitStack() as hooks:
            if prompt.tokens is not None:
                entry = network.get_submodule(self.entry.module)
                hooks.enter_context(
                    entry.register_forward_pre_hook(partial(_prepend, self.entry, prompt.tokens))
                    if self.attention
                    else entry.register_forward_hook(partial(_add, self.entry, prompt.tokens.sum(1)))
                )
            if prompt.modulation is not None:
                parts = prompt.modulation.split([2 * site.width for site in self.modulated], dim=1)
                for site, part in zip(self.modulated, parts, strict=True):
                    scale, shift = part.chunk(2, dim=1)
                    hook = partial(_modulate, site, 1 + scale, shift)
                    hooks.enter_context(network.get_submodule(site.module).register_forward_hook(hook))
            yield


def _prepend(site: Site, tokens: Tensor, _module: nn.Module, args: tuple) -> tuple:
    sequence, *others = args
    tokens = tokens.movedim(0, site.batch_axis).to(sequence.dtype)
    return (torch.cat([tokens, sequence], dim=1 - site.batch_axis), *others)


def _add(site: Site, shift: Tensor, _module: nn.Module, _args: tuple, output: Tensor) -> Tensor:
    return output + _spread(shift, site, output)


def _modulate(site: Site, scale: Tensor, shift: Tensor, _module: nn.Module, _args: tuple, output: Tensor) -> Tensor:
    return torch.addcmul(_spread(shift, site, output), output, _spread(scale, site, output))


def _spread(vectors: Tensor, site: Site, like: Tensor) -> Tensor:
    """Shape (batch, width) so that it broadcasts over the other axes of `like`."""
    shape = [1] * like.ndim
    shape[site.batch_axis], shape[-1] = vectors.shape
    return vectors.reshape(shape).to(like.dtype)
