"""One frozen base with its training windows, on which every way to adapt it is fitted and scored alike."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from benchmarks.attempt import fit_attempt
from benchmarks.drain import fit_drain
from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Runner


@dataclass(frozen=True)
class Entry:
    """`outputs` maps a batch to scaled forecasts. The other figures include the base's."""

    outputs: Callable[[Any], Tensor]
    parameters: int
    seconds: float


@dataclass(frozen=True)
class Workbench:
    state: ModelState
    network: Any
    data: TrainingData
    seconds: float
    seed: int

    @classmethod
    def of(cls, model: TemporalPromptForecaster, panel: Panel, seed: int) -> Self:
        """Fits `model`, which must have `method="none"`."""
        started = time.process_time()
        state = model.fit(**panel.arguments(), verbose=False).state
        seconds, source = time.process_time() - started, _source(state, panel)
        rows = (rows := source.windows.rows())[source.windows.usable(rows)]
        return cls(
            state, state.base.network, source.training_data(rows, state.timeline.calendar.per_year), seconds, seed
        )

    @property
    def budget(self) -> Budget:
        return self.network.backbone.budget_for("auto", self.state.spec.params["batch_size"])

    def source(self, panel: Panel) -> WindowSource:
        """The windows of the training series, over any span."""
        return _source(self.state, panel)

    def base(self) -> Entry:
        return Entry(partial(self.network.outputs, prompt=NO_PROMPT), _count(self.network), self.seconds)

    def prompts(self, method: str, generic: bool = True, temporal: bool = True, sequential: bool = True) -> Entry:
        def fit(network: Promptable, data: TrainingData, runner: Runner, budget: Budget) -> Any:
            return Prompted(
                network, Method(method, generic, temporal, sequential, None).fit(network, data, runner, budget)[0]
            )

        return self.adapted(fit)

    def attempt(self) -> Entry:
        return self.adapted(fit_attempt)

    def drain(self) -> Entry:
        return self.adapted(fit_drain)

    def adapted(self, fit: Callable[[Promptable, TrainingData, Runner, Budget], nn.Module]) -> Entry:
        """`fit` returns a module that holds the base, and maps a batch to its outputs."""
        torch.manual_seed(self.seed)
        started = time.process_time()
        module = fit(self.network, self.data, Runner({"accelerator": "cpu"}, verbose=False), self.budget).eval()
        return Entry(module, _count(module), self.seconds + time.process_time() - started)


class Prompted(nn.Module):
    def __init__(self, network: Any, prompts: Any) -> None:
        super().__init__()
        self.network, self.prompts = network, prompts

    def forward(self, batch: Any) -> Tensor:
        return self.network.outputs(batch, self.prompts(batch.period))


def _source(state: ModelState, panel: Panel) -> WindowSource:
    return WindowSource.of(state.windows(panel), state.scaling, torch.float32)


def _count(module: nn.Module) -> int:
    saved = module.prompts.pack()["weights"].values() if isinstance(module, Prompted) else ()
    own = module.network if isinstance(module, Prompted) else module
    return sum(weights.numel() for weights in own.parameters()) + sum(a.size for a in saved if a.dtype != bool)
