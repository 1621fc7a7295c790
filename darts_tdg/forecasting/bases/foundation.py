"""A foundation model as a `Base`. Its calls are costly, so none is made twice."""

from collections import OrderedDict
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b

import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput
from torch import Tensor

from darts_tdg.forecasting.bases import int8
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.torch_base import TorchBase
from darts_tdg.prompting.sites import Prompt

KEPT_WINDOWS, KEPT_VALUES = 50_000, 2_000_000  # the most that are kept, of the latest forecasts


@dataclass(frozen=True)
class FoundationBase(TorchBase):
    """It keeps its latest outputs, by their inputs.

    Attributes
    ----------
    exact
        Whether it always runs as Darts runs it. Otherwise a CPU runs the backbone's `accelerated` copy.
    """

    exact: bool = True
    _kept: OrderedDict[bytes, Tensor] = field(default_factory=OrderedDict, repr=False, compare=False)

    def call(self, inputs: PLModuleInput, prompt: Prompt, options: ForecastOptions) -> PLModuleOutput:
        if options.mc_dropout or not prompt.is_empty:
            return super().call(inputs, prompt, options)
        keys, kept = _keys(inputs, str(options.hardware)), self._kept
        found = {key: kept[key] for key in keys if key in kept}
        if new := {key: at for at, key in enumerate(keys) if key not in found}:
            chosen = inputs.replace(**{name: part[list(new.values())] for name, part in _parts(inputs).items()})
            fast = not self.exact and options.hardware.device.type == "cpu" and not options.hardware.mixed
            outputs = (self._accelerated(chosen) if fast else super().call(chosen, prompt, options)).prediction
            found |= zip(new, outputs.cpu(), strict=True)
            kept.update(found)
            for _ in range(len(kept) - min(KEPT_WINDOWS, KEPT_VALUES // outputs[0].numel())):
                kept.popitem(last=False)
        return PLModuleOutput(torch.stack([found[key] for key in keys]).to(inputs.past_target.device))

    @cached_property
    def _accelerated(self) -> torch.nn.Module:
        network = self.network.backbone.accelerated(int8.sharing_weights(self.network.base))
        return int8.quantised(network) if int8.is_fast() else network

    def __getstate__(self) -> dict:
        """A copy, whose weights may then change, starts afresh."""
        return {"shape": self.shape, "network": self.network, "exact": self.exact, "_kept": OrderedDict()}


def _parts(inputs: PLModuleInput) -> dict[str, Tensor]:
    names = ("past_target", "past_covariates", "historic_future_covariates", "future_covariates", "static_covariates")
    return {name: part for name in names if (part := getattr(inputs, name)) is not None}


def _keys(inputs: PLModuleInput, hardware: str) -> list[bytes]:
    rows = torch.cat([part.flatten(1) for part in _parts(inputs).values()], dim=1).cpu().numpy()
    return [blake2b(row.tobytes() + hardware.encode(), digest_size=16).digest() for row in rows]
