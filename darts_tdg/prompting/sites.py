"""Where a prompt enters a network: forward hooks that exist for the length of one call."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Site:
    """A submodule, by its dotted name, whose tensors have `width` features.

    Of an output that is a tuple, the first member counts. The batch axis may hold several rows for each sample,
    one sample after another, as it does where components are folded into the batch.
    """

    module: str
    width: int
    batch_axis: int = 0
    feature_axis: int = -1


@dataclass(frozen=True)
class Prompt:
    """What each sample of a batch receives.

    `tokens` has the shape (batch, tokens, width). `modulation` has the shape (batch, size) and holds a scale
    and a shift for every modulated site. `shortcut`, also (batch, size), holds the weights of a linear map
    from the network's input to its output. `shift` has the shape (batch, width), and is added to each step of the
    sequence that tokens are prepended to. Zeros in those three leave the network as it is.
    """

    tokens: Tensor | None = None
    modulation: Tensor | None = None
    shortcut: Tensor | None = None
    shift: Tensor | None = None

    @property
    def is_empty(self) -> bool:
        """Whether it leaves the network alone."""
        return all(part is None for part in vars(self).values())

    def to(self, device: torch.device) -> "Prompt":
        """The same prompt on another device."""
        return Prompt(*(None if part is None else part.to(device) for part in vars(self).values()))

    def tiled(self, rows: int) -> "Prompt":
        """The prompt for a batch of `rows` that holds this one's several times over."""
        parts = vars(self).values()
        return Prompt(*(p if p is None or len(p) == rows else torch.cat([p] * (rows // len(p))) for p in parts))


NO_PROMPT = Prompt()


def add_tokens(site: Site, module: nn.Module, tokens: Tensor) -> AbstractContextManager:
    """Add the tokens to the output, which is what prepending them to the input of a linear layer amounts to."""
    return _on_output(module, lambda output: output + _spread(tokens.sum(1), site, output))


def prepend_tokens(site: Site, module: nn.Module, tokens: Tensor) -> AbstractContextManager:
    """Put the tokens before the sequence that is the module's first argument."""
    return module.register_forward_pre_hook(lambda _, args: (with_tokens(args[0], tokens, site.batch_axis), *args[1:]))


@contextmanager
def prepend_and_strip_tokens(site: Site, module: nn.Module, tokens: Tensor) -> Iterator[None]:
    """Prepend the tokens, and drop their positions from the output, for a head that needs a fixed length."""
    with prepend_tokens(site, module, tokens), stripping(site, module, tokens.shape[1]):
        yield


@dataclass(frozen=True)
class Sites:
    """The places in one network that take a prompt.

    Attributes
    ----------
    entry, insert
        Where and how the paper's tokens enter.
    modulated
        The outputs that the default method scales and shifts.
    """

    entry: Site
    modulated: tuple[Site, ...]
    insert: Callable[[Site, nn.Module, Tensor], AbstractContextManager] = add_tokens

    @property
    def modulation_size(self) -> int:
        """How many scales and shifts the modulated sites take."""
        return 2 * sum(site.width for site in self.modulated)

    def check(self, network: nn.Module) -> None:
        """Raise unless `network` has a submodule for every site."""
        names = {name for name, _ in network.named_modules(remove_duplicate=False)}
        if missing := sorted({site.module for site in (self.entry, *self.modulated)} - names):
            raise ValueError(
                f"{type(network).__name__} has no submodule {missing[0]!r} to take a prompt. Its top-level ones are "
                f"{[name for name, _ in network.named_children()]}."
            )

    @contextmanager
    def applied(self, network: nn.Module, prompt: Prompt) -> Iterator[None]:
        """Make `network` see `prompt` inside the block."""
        with ExitStack() as hooks:
            # Where tokens are added to a layer and not prepended, they reach every step already.
            if prompt.shift is not None and self.insert in (prepend_tokens, prepend_and_strip_tokens):
                hooks.enter_context(_shifting_input(self.entry, network.get_submodule(self.entry.module), prompt.shift))
            if prompt.tokens is not None:
                hooks.enter_context(self.insert(self.entry, network.get_submodule(self.entry.module), prompt.tokens))
            if prompt.modulation is not None:
                parts = prompt.modulation.split([2 * site.width for site in self.modulated], dim=1)
                for site, part in zip(self.modulated, parts, strict=True):
                    scale, shift = part.chunk(2, dim=1)
                    change = partial(_modulate, site, 1 + scale, shift)
                    hooks.enter_context(_on_output(network.get_submodule(site.module), change))
            yield


NO_SITES = Sites(Site("", 0), ())


def with_tokens(sequence: Tensor, tokens: Tensor, batch_axis: int = 0) -> Tensor:
    """A batch of sequences, with each sample's tokens in front."""
    tokens = _for_each_row(tokens, sequence.shape[batch_axis]).movedim(0, batch_axis).to(sequence.dtype)
    return torch.cat([tokens, sequence], dim=1 - batch_axis)


def stripping(site: Site, module: nn.Module, count: int) -> AbstractContextManager:
    """A context in which the module's output loses its first `count` positions."""
    axis = 1 - site.batch_axis
    return _on_output(module, lambda output: output.narrow(axis, count, output.shape[axis] - count))


def _shifting_input(site: Site, module: nn.Module, shift: Tensor) -> AbstractContextManager:
    return module.register_forward_pre_hook(lambda _, args: (args[0] + _spread(shift, site, args[0]), *args[1:]))


def _on_output(module: nn.Module, change: Callable[[Tensor], Tensor]) -> AbstractContextManager:
    def hook(_module: nn.Module, _args: tuple, output: Any) -> Any:
        return (change(output[0]), *output[1:]) if isinstance(output, tuple) else change(output)

    return module.register_forward_hook(hook)


def _modulate(site: Site, scale: Tensor, shift: Tensor, output: Tensor) -> Tensor:
    with torch.autocast("cuda", enabled=False):  # with bf16, cuDNN's RNNs give float16, which autocast refuses here
        return torch.addcmul(_spread(shift, site, output), output, _spread(scale, site, output))


def _spread(vectors: Tensor, site: Site, like: Tensor) -> Tensor:
    """Shape (batch, width) so that it broadcasts over the other axes of `like`."""
    if like.shape[site.feature_axis] != site.width:
        raise ValueError(f"{site} does not match that module's output, whose shape is {tuple(like.shape)}.")
    rows = _for_each_row(vectors, like.shape[site.batch_axis]).to(like.dtype)
    return rows.reshape(*rows.shape, *[1] * (like.ndim - 2)).movedim((0, 1), (site.batch_axis, site.feature_axis))


def _for_each_row(values: Tensor, rows: int) -> Tensor:
    if rows % len(values):
        raise ValueError(f"A site has {rows} rows on its `batch_axis` for a batch of {len(values)} samples.")
    return values if rows == len(values) else values.repeat_interleave(rows // len(values), dim=0)
