"""Everything that fitting learns."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.inputs import Schema
from darts_tdg.forecasting.network import PromptedNetwork
from darts_tdg.forecasting.scaling import Scaling
from darts_tdg.periods import Time, Timeline
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import NO_PROMPT


@dataclass(frozen=True)
class FitReport:
    """What a fit saw and did.

    Attributes
    ----------
    cutoff
        The last time whose target the model has seen.
    periods
        The periods from the first training window to the last; `empty_periods` of them had no window.
    windows
        The windows that were used; `skipped_windows` more had nothing real to read or to forecast.
    missing
        For the target and each kind of covariate, how many values were NaN.
    prompts
        Which prompts are in use, and why.
    seconds
        The time that each stage took.
    """

    cutoff: Time
    periods: int
    empty_periods: int
    windows: int
    skipped_windows: int
    missing: dict[str, int]
    base_steps: int
    prompts: str
    seconds: dict[str, float]


@dataclass(frozen=True)
class Fitted:
    base: Base
    sample_shapes: dict[str, Any]
    encoders: Any
    schema: Schema
    scaling: Scaling
    timeline: Timeline
    network: PromptedNetwork
    prompts: nn.Module | None
    report: FitReport

    def prompt(self, periods: Tensor) -> Prompt:
        return NO_PROMPT if self.prompts is None else self.prompts(periods)
