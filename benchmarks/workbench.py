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
from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.windows import Shape, Windows
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.task import NO_PROMPT, Budget, Task
from darts_tdg.prompting.training import Runner


@dataclass(frozen=True)
class Entry:
    """`outputs` maps a batch to scaled forecasts. The other figures include the base's."""

    outputs: Callable[[Any], Tensor]
    parameters: int
    seconds: float


@dataclass(frozen=True)
class Workbench:
    fitted: Fitted
    task: Task
    seconds: float
    seed: int

    @classmethod
    def of(cls, model: TemporalPromptForecaster, inputs: Inputs, seed: int) -> Self:
        """Fits `model`, which must have `method="none"`."""
        started = time.process_time()
        fitted = model.fit(**vars(inputs), verbose=False)._fitted
        seconds, windows = time.process_time() - started, _windows(fitted, inputs)
        rows = (rows := windows.rows())[windows.usable(rows)]
        task = Task(fitted.network, *windows.split(rows), windows.by_period(rows), fitted.timeline.calendar.per_year)
        return cls(fitted, task, seconds, seed)

    @property
    def budget(self) -> Budget:
        return self.fitted.base.backbone.budget_for("auto", self.fitted.base.params["batch_size"])

    def windows(self, inputs: Inputs) -> Windows:
        """Of the training series, in their order, over any span."""
        return _windows(self.fitted, inputs)

    def base(self) -> Entry:
        return Entry(partial(self.task.network.outputs, prompt=NO_PROMPT), _count(self.task.network), self.seconds)

    def prompts(self, method: str, generic: bool = True, temporal: bool = True) -> Entry:
        def fit(task: Task, runner: Runner, budget: Budget) -> Any:
            return Prompted(task.network, Method(method, generic, temporal, True, None).fit(task, runner, budget)[0])

        return self.adapted(fit)

    def attempt(self) -> Entry:
        return self.adapted(fit_attempt)

    def drain(self) -> Entry:
        return self.adapted(fit_drain)

    def adapted(self, fit: Callable[[Task, Runner, Budget], nn.Module]) -> Entry:
        """`fit` returns a module that holds the base, and maps a batch to its outputs."""
        torch.manual_seed(self.seed)
        started = time.process_time()
        module = fit(self.task, Runner({"accelerator": "cpu"}, verbose=False), self.budget).eval()
        return Entry(module, _count(module), self.seconds + time.process_time() - started)


class Prompted(nn.Module):
    def __init__(self, network: Any, prompts: Any) -> None:
        super().__init__()
        self.network, self.prompts = network, prompts

    def forward(self, batch: Any) -> Tensor:
        return self.network.outputs(batch, self.prompts(batch.period))


def _windows(fitted: Fitted, inputs: Inputs) -> Windows:
    shape, identities = Shape.of(fitted.network.base), list(range(len(inputs.series)))
    return Windows.cut(inputs, shape, fitted.scaling, identities, fitted.timeline, torch.float32)


def _count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())
