"""The two values that make up a forecaster: its settings, and everything that it has learned."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.defaults import calendar_features, default_period, week_or_season
from darts_tdg.forecasting.fitted import FitReport
from darts_tdg.forecasting.panel.names import Name, SeriesNames, Unnamed
from darts_tdg.forecasting.panel.panel import ROLES, Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.screening import Screen
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.panel.young import Young
from darts_tdg.forecasting.prompts.kinds import CALENDAR, CONTEXT, SEASONAL, TEMPORAL
from darts_tdg.forecasting.prompts.mixed import MixedPrompts
from darts_tdg.forecasting.quantiles import CalibratedQuantiles
from darts_tdg.forecasting.revisions import Checkpoint
from darts_tdg.forecasting.watch import Watch
from darts_tdg.periods import Period, Time, Timeline, on_wall_clock
from darts_tdg.prompting.matching import Holidays
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.prompts import Ablation, Prompts
from darts_tdg.prompting.sites import NO_PROMPT, Prompt

Spans: TypeAlias = list[tuple[Time, Time]]

HUBER_DELTA = 0.3  # of the recommended base, in standard deviations
OWN_SCALING_WINDOWS = 10  # worth of values, before a new series gets a scaling of its own


@dataclass(frozen=True)
class ModelConfig:
    """The constructor's arguments, checked. `recommended` says that no base was given."""

    spec: BaseSpec
    period: Period | None
    method: Method
    recommended: bool
    holidays: Holidays
    trees: bool | None
    quantiles: list[float] | None

    def period_for(self, panel: Panel) -> Period:
        """The period that was given, or else the one that suits the frequency."""
        return self.period or default_period(panel.series[0].freq)

    def wants_trees(self, step_days: float) -> bool:
        """Whether the mix gets trees. On steps shorter than a day, they cost much time and gain little."""
        return (self.recommended or self.spec.pretrained or step_days >= 1) if self.trees is None else self.trees

    def spec_for(self, panel: Panel) -> BaseSpec:
        """The base with every default filled in, to suit the frequency and length of the training data."""
        freq, spec = panel.series[0].freq, self.spec
        if self.recommended:
            robust = {} if spec.params.get("likelihood") else {"loss_fn": torch.nn.HuberLoss(delta=HUBER_DELTA)}
            spec = replace(spec, params=robust | calendar_features(freq, panel.time_zone) | spec.params)
        return spec.configured(freq, int(np.median([len(series) for series in panel.series])))


@dataclass(frozen=True)
class ModelState:
    """Everything that a forecaster has learned. It never changes: `fit` and `update` each make a new one.

    Attributes
    ----------
    spec, sample_shapes
        How the base is built: its arguments with all defaults filled in, and Darts' sizes of its inputs.
    base, prompts
        The frozen model, and the prompts inside its network if it has any.
    mixed
        For the default method, the other prompts and the mix that weighs them all.
    schema, encoders, screen, scaling, timeline
        What the data must look like, and how it becomes windows. Without a `screen`, glitches are read as they are.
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
    watch
        What was normal in training, and what updates have found unusual.
    checkpoint
        From where corrected values are learned again. Before the first update, that is this state itself.
    """

    spec: BaseSpec
    sample_shapes: dict[str, Any]
    base: Base
    prompts: Prompts | None
    mixed: MixedPrompts | None
    schema: Schema
    encoders: Any
    screen: Screen | None
    scaling: Scaling
    timeline: Timeline
    names: SeriesNames
    seen: dict[Name, Spans]
    lowest: dict[Name, np.ndarray] | None
    history: Panel | None
    fit_arguments: dict[str, Any]
    report: FitReport
    watch: Watch
    checkpoint: Checkpoint | None = None

    @property
    def next_time(self) -> Time:
        """The first time after all the data that the model has seen."""
        return self.report.cutoff + self.schema.freq

    @property
    def likelihood(self) -> Any:
        """What the forecasts' parameters are: the user's quantiles, or those of the base's likelihood if it has one."""
        levels = self.mixed and self.mixed.quantiles
        return CalibratedQuantiles(levels) if levels else self.base.likelihood

    @property
    def base_roles(self) -> list[str]:
        """The inputs that the base reads. Any other covariates reach the head prompts alone."""
        return [role for role in ROLES if role == "series" or self.sample_shapes.get(role)]

    @property
    def input_shapes(self) -> dict[str, Any]:
        """Like `sample_shapes`, with those other covariates."""
        shapes, look_back, horizon = dict(self.sample_shapes), self.base.shape.look_back, self.base.shape.horizon
        for role in self.schema.columns.keys() & set(ROLES) - set(self.base_roles):
            shapes[role] = (horizon if role == "future_covariates" else look_back, len(self.schema.columns[role][0]))
        if future := shapes.get("future_covariates"):
            shapes["historic_future_covariates"] = (look_back, future[-1])
        return shapes

    @property
    def forecasts_values(self) -> bool:
        """Whether a forecast is in the units of the target, and not its logit or its logarithm."""
        return self.base.likelihood is not None or any(self.base.locations)

    @property
    def context(self) -> int:
        """How many steps of the target the prompts read."""
        return self.mixed.layout.context if self.mixed and self.mixed.layout else 0

    @property
    def memory(self) -> int:
        """How many steps before its new labels an update reads."""
        return max(self.mixed.layout.memory if self.mixed and self.mixed.layout else 0, self.base.shape.length)

    def is_young(self, name: Name) -> bool:
        """Whether a series may be forecast from less than a look-back: it joins many, and has yet to be learned."""
        return len(self.names.labels) > 1 and name not in self.seen and not isinstance(name, Unnamed)

    def prompt(self, periods: np.ndarray) -> Prompt:
        """The prompt inside the network that is forecast for each of `periods`."""
        return NO_PROMPT if self.prompts is None else self.prompts(torch.tensor(periods))

    def windows(self, encoded: Panel, steps: int = 0, earlier: Panel | None = None) -> Windows:
        """The windows of a panel that has the encoders' columns: for forecasts of `steps`, or else for training.

        What the prompts read before the start of a series comes from `earlier`, by default the history.
        """
        flags, young = np.array([self.is_young(name) for name in encoded.names]), None
        if steps and flags.any():
            young = Young.of(encoded, flags, week_or_season(self.schema.freq), self.base.shape, self.encoders)
        windows = Windows.of(encoded, self.base.shape, self.timeline, bool(self.schema.static_covariates), steps, young)
        if self.context and (earlier := earlier or self.history):
            return replace(windows, earlier=earlier.leading_to(encoded, self.context))
        return windows

    def ablated(self, keep: Ablation | None) -> Self:
        """The same model with all or a part of its prompts or, for None, without them."""
        if keep == "all":
            return self
        if keep is None:
            return replace(self, prompts=None, mixed=None, checkpoint=None)
        mixed = self.mixed and self.mixed.without(TEMPORAL if keep == "generic" else (SEASONAL, CALENDAR, CONTEXT))
        return replace(self, prompts=self.prompts and self.prompts.ablated(keep), mixed=mixed, checkpoint=None)

    def screened(self, windows: Windows, rows: np.ndarray) -> Windows:
        """`windows` as forecasts from `rows` read them: with estimates for glitches, and a past for young series."""
        if windows.is_screened:
            return windows
        young = windows.young and windows.young.beside(self.history, self.memory)
        windows = replace(windows, young=young, is_screened=True)
        return windows if self.screen is None or not len(rows) else self.screen.applied(windows, rows)

    def remembering(self, panel: Panel) -> Self:
        """With `panel` as its history: a lone series whole, as in Darts, and of many what is `needed`."""
        lone = len(self.names.labels) == 1
        return replace(self, history=panel.since([panel.start]) if lone else replace(self, history=panel).needed)

    @property
    def needed(self) -> Panel | None:
        """The last steps of each series: those since the checkpoint, and before them what an update reads.

        A series without a scaling of its own keeps enough to earn one.
        """
        if (panel := self.history) is None:
            return None
        checkpoint, starts = self.checkpoint or Checkpoint.of(self), []
        for name, series in zip(panel.names, panel.series, strict=True):
            end, times = checkpoint.end_of(name), series.time_index
            first = 0 if end is None else int(times.searchsorted(end, "right")) - self.memory
            if name not in self.scaling:
                first = min(first, len(times) - (OWN_SCALING_WINDOWS + 1) * self.base.shape.min_length)
            starts.append(times[max(first, 0)])
        return panel.since(starts)

    def summary(self) -> str:
        """The model in words, one line for each part."""
        report, shape, tz, size = self.report, self.base.shape, self.timeline.tz, self.base.size
        trained = f"trained on {report.base_steps:,} batches" if report.base_steps else "fitted on this data"
        origin = "frozen as it was given" if self.spec.is_frozen else trained
        first, cutoff = (on_wall_clock(time, tz) for time in (self.timeline.period_start(0), report.cutoff))
        names, reads = list(self.names.labels), f"{'up to ' * bool(shape.padding)}{shape.look_back}"
        in_base = "" if size is None else f"{size:,} in the base, "
        saved = self.prompts.pack()["weights"].values() if self.prompts else ()
        in_prompts = sum(weights.size for weights in saved if weights.dtype != bool) + (
            self.mixed.size if self.mixed else 0
        )
        lines = {
            "Base": f"{self.spec.name}, {reads} steps in and {shape.horizon} out, {origin}",
            "Prompts": self.mixed.describe() if self.mixed else self.prompts.describe() if self.prompts else "none",
            "Codes": self.mixed and self.prompts and self.prompts.describe(),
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
