"""The two values that make up a forecaster: its settings, and everything that it has learned."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.defaults import calendar_features, default_period
from darts_tdg.forecasting.fitted import FitReport
from darts_tdg.forecasting.panel.names import Name, SeriesNames
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.windows import Windows, WindowShape
from darts_tdg.periods import Period, Time, Timeline, on_wall_clock
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.prompts import Ablation, Prompts
from darts_tdg.prompting.sites import NO_PROMPT, Prompt

Spans: TypeAlias = list[tuple[Time, Time]]

OWN_SCALING_WINDOWS = 10  # worth of values, before a new series gets a scaling of its own


@dataclass(frozen=True)
class ModelConfig:
    """The constructor's arguments, checked. `recommended` says that no base was given."""

    spec: BaseSpec
    period: Period | None
    method: Method
    recommended: bool

    def period_for(self, panel: Panel) -> Period:
        """The period that was given, or else the one that suits the frequency."""
        return self.period or default_period(panel.series[0].freq)

    def spec_for(self, panel: Panel) -> BaseSpec:
        """The base with every default filled in, to suit the frequency and length of the training data."""
        freq, spec = panel.series[0].freq, self.spec
        if self.recommended:
            spec = replace(spec, params=calendar_features(freq, panel.time_zone) | spec.params)
        return spec.configured(freq, int(np.median([len(series) for series in panel.series])))


@dataclass(frozen=True)
class ModelState:
    """Everything that a forecaster has learned. It never changes: `fit` and `update` each make a new one.

    Attributes
    ----------
    spec, sample_shapes
        How the base is built: its arguments with all defaults filled in, and Darts' sizes of its inputs.
    base, prompts
        The frozen model, and the state of its prompts if it has any.
    schema, encoders, scaling, timeline
        What the data must look like, and how it becomes windows.
    names
        The series that the model knows.
    seen
        By series, the stretches whose labels the prompts have learned from.
    lowest
        By series, the lowest value of each component so far. None turns the floor at zero off.
    history
        What `predict(n)` and `update` continue: one whole series, or the last steps of many.
    fit_arguments
        Those that shaped the training of the base, so that `compare` can repeat it.
    report
        The figures behind `summary()`.
    """

    spec: BaseSpec
    sample_shapes: dict[str, Any]
    base: Base
    prompts: Prompts | None
    schema: Schema
    encoders: Any
    scaling: Scaling
    timeline: Timeline
    names: SeriesNames
    seen: dict[Name, Spans]
    lowest: dict[Name, np.ndarray] | None
    history: Panel | None
    fit_arguments: dict[str, Any]
    report: FitReport

    @property
    def next_time(self) -> Time:
        """The first time after all the data that the model has seen."""
        return self.report.cutoff + self.schema.freq

    def prompt(self, periods: np.ndarray) -> Prompt:
        """The prompt that is forecast for each of `periods`."""
        return NO_PROMPT if self.prompts is None else self.prompts(torch.tensor(periods))

    def windows(self, encoded: Panel, steps: int = 0) -> Windows:
        """The windows of a panel that has the encoders' columns: for forecasts of `steps`, or else for training."""
        return Windows.of(encoded, self.base.shape, self.timeline, bool(self.schema.static_covariates), steps)

    def ablated(self, keep: Ablation | None) -> Self:
        """The same model with a part of its prompts or, for None, without them."""
        return replace(self, prompts=self.prompts.ablated(keep) if self.prompts and keep else None)

    def summary(self) -> str:
        """The model in words, one line for each part."""
        report, shape, tz, size = self.report, self.base.shape, self.timeline.tz, self.base.size
        trained = f"trained on {report.base_steps:,} batches" if report.base_steps else "fitted on this data"
        origin = "frozen as it was given" if self.spec.is_frozen else trained
        first, cutoff = (on_wall_clock(time, tz) for time in (self.timeline.period_start(0), report.cutoff))
        blend, names = self.prompt(np.array([report.periods])).shortcut, list(self.names.labels)
        share = 0 if blend is None else float(blend[0, -1])
        in_base = "" if size is None else f"{size:,} in the base, "
        saved = self.prompts.pack()["weights"].values() if self.prompts else ()
        in_prompts = sum(weights.size for weights in saved if weights.dtype != bool)
        lines = {
            "Base": f"{self.spec.name}, {shape.look_back} steps in and {shape.horizon} out, {origin}",
            "Prompts": "none" if self.prompts is None else self.prompts.describe(),
            "Linear blend": share
            and f"{share:.0%} of the forecast comes from a regression on the look-back, which is part of the generic "
            "prompt",
            "Remark": report.remark,
            "Parameters": f"{in_base}{in_prompts:,} in the prompts",
            "Series": names != [0] and wording.names(names, 6),
            "Periods": f"{report.periods} from {first}, {report.empty_periods} without data",
            "Data cutoff": f"{cutoff} in {tz}" if tz else str(cutoff),
            "Windows": f"{report.windows:,} used, {report.skipped_windows:,} skipped",
            "Missing values": ", ".join(f"{n:,} in {role}" for role, n in report.missing.items() if n) or "none",
            "Seconds": ", ".join(f"{stage.lower()} {time:.1f}" for stage, time in report.seconds.items()) or "none",
        }
        return "\n".join(f"{name + ':':<16}{text}" for name, text in lines.items() if text)


def remembered(panel: Panel, shape: WindowShape, known: int) -> Panel:
    """What a model with `known` series keeps: a lone one whole, as in Darts, and of many enough to earn a scaling."""
    return panel.latest(len(panel.series[0]) if known == 1 else (OWN_SCALING_WINDOWS + 1) * shape.length)
