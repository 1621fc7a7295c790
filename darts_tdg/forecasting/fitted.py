"""Everything that fitting learns."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.coverage import Spans
from darts_tdg.forecasting.inputs import Schema
from darts_tdg.forecasting.network import PromptedNetwork
from darts_tdg.forecasting.scaling import Scaling
from darts_tdg.periods import Time, Timeline
from darts_tdg.prompting.prompts import Prompts
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import NO_PROMPT


@dataclass(frozen=True)
class FitReport:
    """What a fit saw and did.

    Attributes
    ----------
    cutoff
        The last time whose target the model has seen.
    periods_with_data
        The periods that had a window. The first is 0.
    windows
        The windows that were used; `skipped_windows` more had nothing real to read or to forecast.
    missing
        For the target and each kind of covariate, how many values were NaN.
    remark
        Why there are fewer prompts than were asked for, if so.
    seconds
        The time that each stage took.
    """

    cutoff: Time
    periods_with_data: list[int]
    windows: int
    skipped_windows: int
    missing: dict[str, int]
    base_steps: int = 0
    remark: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def periods(self) -> int:
        return self.periods_with_data[-1] + 1

    @property
    def empty_periods(self) -> int:
        return self.periods - len(self.periods_with_data)


@dataclass(frozen=True)
class Fitted:
    base: Base
    sample_shapes: dict[str, Any]
    encoders: Any
    schema: Schema
    scaling: Scaling
    timeline: Timeline
    network: PromptedNetwork
    prompts: Prompts | None
    seen: dict[str, Spans]  # by series: the labels that the prompts have learned from
    fit_arguments: dict[str, Any]  # those that shaped the training of the base, so that `compare` can repeat it
    report: FitReport

    def prompt(self, periods: Tensor) -> Prompt:
        return NO_PROMPT if self.prompts is None else self.prompts(periods)
