"""Where networks run outside Lightning's Trainer, following the settings that a Trainer would get."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

import pytorch_lightning as pl
import torch
from pytorch_lightning.accelerators import CUDAAccelerator, MPSAccelerator
from torch import nn

from darts_tdg.wording import option

_MIXED = {"16": torch.float16, "16-mixed": torch.float16, "bf16": torch.bfloat16, "bf16-mixed": torch.bfloat16}


@dataclass(frozen=True)
class Hardware:
    """One device, and the number type of mixed precision if that was asked for."""

    device: torch.device
    mixed: torch.dtype | None = None

    @classmethod
    def of(cls, trainer_kwargs: Mapping[str, Any]) -> Self:
        """Of several devices, each process takes its own."""
        accelerator, device = trainer_kwargs.get("accelerator") or "auto", torch.device("cpu")
        any_gpu = accelerator in ("auto", "gpu")
        if (any_gpu or accelerator == "cuda" or isinstance(accelerator, CUDAAccelerator)) and torch.cuda.is_available():
            given = trainer_kwargs.get("devices", "auto")
            devices = CUDAAccelerator.parse_devices(-1 if given == "auto" else given) or [0]
            device = torch.device("cuda", devices[int(os.environ.get("LOCAL_RANK", 0)) % len(devices)])
        elif (any_gpu or accelerator == "mps") and MPSAccelerator.is_available():
            device = torch.device("mps")
        elif accelerator in ("gpu", "cuda", "mps"):
            raise ValueError(f"{option('accelerator', accelerator)} was asked for, but PyTorch finds no GPU.")
        mixed = _MIXED.get(str(trainer_kwargs.get("precision")))
        return cls(device, torch.bfloat16 if mixed and device.type == "cpu" else mixed)

    @contextmanager
    def holding(self, *modules: nn.Module) -> Iterator[None]:
        """Keep `modules` on the device inside the block. Between calls they live on the CPU."""
        if self.device.type == "cpu":
            yield
            return
        holder = pl.LightningModule()  # unlike a plain module, it updates the `device` of Darts' networks
        holder.held = nn.ModuleList(modules)
        try:
            holder.to(self.device)
            yield
        finally:
            holder.cpu()

    def autocast(self) -> AbstractContextManager:
        """The context for calls in the chosen precision."""
        return torch.autocast(self.device.type, self.mixed) if self.mixed else nullcontext()
