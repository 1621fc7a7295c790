"""The sizes and cycles with which the prompts read a window. They are settled by `fit`."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.forecasting.defaults import season_length, week_or_season
from darts_tdg.forecasting.panel.panel import ROLES
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.periods import step_length
from darts_tdg.prompting.calendar import REACH, SPREAD_DAYS

MAX_CYCLE = 1024  # steps
MIN_CYCLES = 3  # in the training data
MIN_LEVEL_STEPS = 3
MAX_LEVEL_LAGS = 24
MAX_CALENDAR_LEAD = 300  # days; beyond that, the matching day of last year is not yet known
MAX_RANDOM_INPUTS = 512
WINDOWS_PER_RANDOM_INPUT = 16
WINDOWS_PER_HARMONIC = 300


@dataclass(frozen=True)
class Layout:
    """What the prompts need to know of the data.

    Attributes
    ----------
    season, cycle
        The steps in the shortest and in the longest cycle that the data can show, such as a day and a week. Where there
        is none, both are a quarter of the base's look-back.
    level_steps
        How many last steps show the present level: those of a week, but at least three, and at most a cycle.
    step_days
        The length of a step, or 0 for an integer index.
    weekly
        Whether the `cycle` is a week of seven days.
    slots
        The parts of a day that have a calendar prompt each. Without calendar prompts, it is 0.
    harmonics, random_inputs
        How many nonlinear inputs the window head has. Little data gets few.
    corrects_base
        Whether the prompts correct the base's forecast. A foundation model is too costly to call on every window, so
        beside one they correct the usual cycle, and so make a local forecast.
    covariates
        For each role, how many columns are the user's own. Those of the encoders follow them, and are not read.
    """

    shift: int
    horizon: int
    season: int
    cycle: int
    level_steps: int
    step_days: float
    weekly: bool
    slots: int
    harmonics: int
    random_inputs: int
    corrects_base: bool
    covariates: dict[str, int]
    tz: str | None

    @classmethod
    def of(cls, shape: WindowShape, schema: Schema, tz: str | None, length: int, windows: int) -> Self:
        """For training series of up to `length` steps, from which so many `windows` are learned."""
        freq, season = schema.freq, season_length(schema.freq)
        days = _step_days(freq)
        cycles = [steps for steps in (season, week_or_season(freq)) if 1 < steps <= min(MAX_CYCLE, length / MIN_CYCLES)]
        cycles = cycles or [min(max(math.ceil(shape.min_training_look_back / 4), 2), MAX_CYCLE)]
        return cls(
            shape.shift,
            shape.horizon,
            season=cycles[0],
            cycle=cycles[-1],
            level_steps=min(max(round(7 / days), MIN_LEVEL_STEPS) if days else MAX_CYCLE, cycles[-1]),
            step_days=days,
            weekly=math.isclose(cycles[-1] * days, 7),
            slots=calendar_slots(shape, freq),
            harmonics=min(windows // WINDOWS_PER_HARMONIC, 3) if days else 0,
            random_inputs=min(windows // WINDOWS_PER_RANDOM_INPUT, MAX_RANDOM_INPUTS),
            corrects_base=not shape.grows,
            covariates={role: len(schema.columns[role][0]) for role in ROLES[1:] if role in schema.columns},
            tz=tz,
        )

    @property
    def context(self) -> int:
        """The steps of the target that are read: eight weeks of days, or else four cycles."""
        return self.cycle * (8 if self.weekly and self.step_days == 1 else 4)

    @property
    def level_lags(self) -> np.ndarray:
        """An even sample of the `level_steps`, counted back from -1."""
        return -np.arange(1, self.level_steps + 1, math.ceil(self.level_steps / MAX_LEVEL_LAGS))

    @property
    def memory(self) -> int:
        """The steps before its new labels that an update reads."""
        calendar = math.ceil((REACH + max(REACH, SPREAD_DAYS) + 1) / self.step_days) if self.slots else 0
        return max(self.context + self.shift + self.horizon, calendar)


def calendar_slots(shape: WindowShape, freq: Any) -> int:
    """How many parts of a day get a calendar prompt: at most 24, and none if steps are longer than a day."""
    days = _step_days(freq)
    return (
        min(round(1 / days), 24) if 0 < days <= 1 and (shape.shift + shape.horizon) * days <= MAX_CALENDAR_LEAD else 0
    )


def _step_days(freq: Any) -> float:
    return 0 if isinstance(freq, int) else step_length(freq) / pd.Timedelta(days=1)
