"""The prompts of the default method and their mix, as one value that proposes and weighs corrections."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.prompts import days
from darts_tdg.forecasting.prompts.inputs import Inputs
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.periods import Timeline
from darts_tdg.prompting.calendar import CalendarPrompts
from darts_tdg.prompting.heads import RECENT_MEMORY, HeadInputs, HeadPrompt, Heads
from darts_tdg.prompting.matching import Holidays
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.trees import Trees
from darts_tdg.serialization import fields_of

KINDS = GENERIC, SEASONAL, RECENT, SERIES, CALENDAR, TREES, CODES, LEVEL, CONTEXT = (
    "generic head",
    "seasonal head",
    "recent head",
    "series heads",
    "calendar",
    "trees",
    "codes",
    "new level",
    "context",
)
TEMPORAL = (SEASONAL, RECENT, CALENDAR, CONTEXT)
# The first weights of the corrections, in the order of `proposals`. The last two move the forecast to the usual
# cycle and to the series' mean.
HEAD_PRIORS = [
    (GENERIC, 0.8),
    (SEASONAL, 0.4),
    (RECENT, 0.1),
    (GENERIC, 0.1),
    (SERIES, 0.3),
    (GENERIC, 0),
    (GENERIC, 0),
]
WHOLE_HEADS = np.array([1, 0, 0, 1, 0], np.float32)  # the others add to these
CALENDAR_PRIORS = [(CALENDAR, 0.8), (CALENDAR, 0.5)]
TREES_PRIOR = 0.65
PROMPTED_PRIORS = {CODES: 1, CONTEXT: 0.6}
# The share of the other first weights that is kept beside codes, and beside a foundation model.
SHARE_BESIDE_CODES = 0.5
LOCAL_SHARE = 0.3
FOUNDATION_FIRMNESS = 30
DESCRIBED_PERIODS = 12


@dataclass(frozen=True)
class Sampling:
    """How windows become evidence. It is settled by `fit`, so that data counts alike however it is split into updates.

    Attributes
    ----------
    share
        Of all windows, those that are learned.
    calls
        Of those, the share of the ordinary ones on which the base is called, so that the mix can judge them.
    merged
        How many periods count as one here, so that no fit replays very many.
    evidence
        What one row is worth in independent errors, since windows overlap and series move together.
    usual_error, usual_weight
        The median error of a row in training, and the mean weight of a label.
    absolute
        Whether the base aims at the median, so that the mix minimises the absolute error.
    """

    share: float = 1.0
    calls: float = 1.0
    merged: int = 1
    evidence: float = 1.0
    usual_error: float = np.inf
    usual_weight: float = 1.0
    absolute: bool = False


@dataclass(frozen=True)
class Issue:
    """The prompts for one period: that of the heads, the weights of the calendar's effects, and those of the mix."""

    heads: HeadPrompt | None
    calendar: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class MixedPrompts:
    """All that the default method has learned outside the network. Learning gives a new value.

    Attributes
    ----------
    layout, heads, calendar, trees
        What corrects the base's forecast. Without a `layout` nothing does, and the mix only decides on the codes.
    calendar_mix
        Weighs the calendar's effects among themselves. Its memory is long, since each event comes once a year.
    names
        The series, in the order in which those number them.
    period
        The latest that has been learned from. Periods are counted as `sampling` merges them.
    issued
        For each period from which a forecast may still await its labels, the prompts as they were at its
        start. Those are what the mix judges, since later ones have seen some of the labels.
    record
        For the latest periods: the base's squared error, and how much of it each of `KINDS` removed. Windows that the
        base has trained on do not count.
    path
        For the same periods: what the season and the recent past added to the issued window head, over its steps.
    unused
        The kinds that are switched off.
    """

    mix: Mix
    sampling: Sampling = Sampling()
    layout: Layout | None = None
    heads: Heads | None = None
    calendar: CalendarPrompts | None = None
    calendar_mix: Mix | None = None
    trees: Trees | None = None
    holidays: Holidays = field(default_factory=Holidays)
    names: list[Name] = field(default_factory=list)
    period: int = -1
    issued: dict[int, Issue] = field(default_factory=dict)
    record: dict[int, np.ndarray] = field(default_factory=dict)
    path: dict[int, np.ndarray] = field(default_factory=dict)
    unused: tuple[str, ...] = ()

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each correction."""
        return self.mix.weights(self.unused)

    @property
    def prompts_base(self) -> bool:
        """Whether it weighs a second forecast of the base, with codes or context prompts."""
        return self.mix.kinds[-1] in (CODES, CONTEXT)

    @property
    def serves_prompted(self) -> bool:
        """Whether a forecast needs that second one. Where nothing can be mixed, the better one serves."""
        return self.prompts_base and self.weights[-1] > (0 if self.layout else 0.5)

    def without(self, kinds: Iterable[str]) -> Self:
        """The same prompts with these kinds switched off too, and the others weighed as if those had never been."""
        return replace(self, unused=tuple(dict.fromkeys([*self.unused, *kinds])))

    def issue(self, month: int) -> Issue:
        """The prompts as they now stand, for a period that starts in `month`."""
        return Issue(self.heads.prompt(month) if self.heads else None, self._calendar_weights, self.weights)

    def correction(self, inputs: Inputs, prompted: np.ndarray, timeline: Timeline) -> np.ndarray:
        """What to add to the bare forecast, in the user's units. `prompted` is what prompting the base adds."""
        assert self.heads is not None
        periods, read = inputs.for_rows(inputs.batch.period) // self.sampling.merged, self.head_inputs(inputs)
        heads = np.empty((*inputs.base.shape, 5), np.float32)
        for period in np.unique(periods).tolist():
            prompt = self.heads.prompt(timeline.month(period * self.sampling.merged))
            heads[periods == period] = prompt.corrections(read.take(periods == period))
        heads[..., 2] *= 0.5 ** ((periods - self.period - 1).clip(0) / RECENT_MEMORY)[:, None]
        trees = None if TREES in self.unused else self.trees
        proposals = self.proposals(
            inputs, heads, self.calendar_effects(inputs), self._calendar_weights, trees, prompted
        )
        return inputs.in_windows(
            self.held_back(proposals, prompt.familiarity(read)) @ self.weights * inputs.ready[:, None]
        )

    def proposals(
        self,
        inputs: Inputs,
        heads: np.ndarray,
        effects: np.ndarray,
        weights: np.ndarray,
        trees: Trees | None,
        prompted: np.ndarray,
    ) -> np.ndarray:
        """Every correction that the mix weighs, as (rows, horizon, corrections).

        Parameters
        ----------
        inputs, heads
            The windows, and the corrections of their head prompt.
        effects, weights
            Their `calendar_effects`, and the weights of those.
        trees, prompted
            The trees to ask, and what codes or context prompts add in the user's units.
        """
        heads = heads + (inputs.start - inputs.base)[..., None] * WHOLE_HEADS
        parts = [heads, inputs.usual - inputs.base, inputs.mean - inputs.base]
        if CALENDAR in self.mix.kinds:
            weighted = effects * weights.astype(np.float32)  # the heads undo echoes too, so those are weighed apart
            parts += [part.sum(axis=2) for part in np.split(weighted, [len(days.EFFECTS)], axis=2)]
        if LEVEL in self.mix.kinds:
            series = self.numbers(inputs.batch.series)
            explained = days.of_late(inputs, self.calendar, self.holidays, series) if self.calendar else 0
            parts.append(inputs.at_present_level(explained) - inputs.base)
        if TREES in self.mix.kinds:
            parts.append(
                trees.predict(self.tree_inputs(inputs, effects)) + inputs.anchor - inputs.base
                if trees
                else 0 * inputs.base
            )
        if self.prompts_base:
            parts.append(inputs.in_rows(prompted))
        return np.dstack(parts)

    def held_back(self, proposals: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
        """In an unfamiliar window, the new level takes over from what was learned.

        The calendar's proposals stay whole, since a holiday is what makes many windows unfamiliar.
        """
        kinds, familiar = np.array(self.mix.kinds), familiarity[:, None, None]
        return proposals * np.select(
            [np.isin(kinds, (CALENDAR, CONTEXT)), kinds == LEVEL], [np.float32(1), 1 - familiar], familiar
        )

    def head_inputs(self, inputs: Inputs) -> HeadInputs:
        """What the heads read. They take each component for a series."""
        return HeadInputs(inputs.window, inputs.steps, self._components(inputs), inputs.of_target)

    def calendar_effects(self, inputs: Inputs) -> np.ndarray:
        """What the calendar's own mix weighs, as (rows, horizon, effects). Without a calendar, there are none."""
        if self.calendar is None:
            return np.zeros((*inputs.base.shape, 0), np.float32)
        return days.effects(inputs, self.calendar, self.holidays, self.numbers(inputs.batch.series))

    def context_prompts(self, inputs: Inputs) -> np.ndarray:
        """The future covariates that the base gets, as (windows, steps, columns)."""
        assert self.calendar is not None
        return days.for_context(inputs, self.calendar, self.holidays, self.numbers(inputs.batch.series))

    def tree_inputs(self, inputs: Inputs, effects: np.ndarray) -> np.ndarray:
        """What the trees read, given the `calendar_effects`."""
        if self.calendar is not None:
            effects = days.for_trees(inputs, self.calendar, effects, self.numbers(inputs.batch.series))
        return inputs.for_trees(self._components(inputs), effects)

    def numbers(self, names: Iterable[Name]) -> np.ndarray:
        """The number of each series, or -1 for one that is not known."""
        return np.array([self._numbers.get(name, -1) for name in names])

    @cached_property
    def _calendar_weights(self) -> np.ndarray:
        return self.calendar_mix.weights() if self.calendar_mix else np.zeros(0)

    @cached_property
    def _numbers(self) -> dict[Name, int]:
        return {name: number for number, name in enumerate(self.names)}

    def _components(self, inputs: Inputs) -> np.ndarray:
        return (self.numbers(inputs.batch.series)[:, None] * inputs.width + np.arange(inputs.width)).ravel().clip(-1)

    @property
    def size(self) -> int:
        """How many numbers make up one period's prompts and the trees."""
        parts = [*vars(self.heads.prompt(0)).values()] if self.heads else []
        return sum(part.size for part in [self.weights, *parts, *(vars(self.trees).values() if self.trees else ())])

    def contributions(self) -> pd.DataFrame:
        """By period: the base's squared `error`, and how much of it each kind in use removed."""
        table = pd.DataFrame(list(self.record.values()), list(self.record), ["error", *KINDS]).sort_index()
        used = [kind for kind in KINDS if kind in self.mix.kinds and kind not in self.unused]
        return table.set_axis(table.index * self.sampling.merged)[["error", *used]]

    def vectors(self, periods: np.ndarray) -> np.ndarray:
        """The `path` at `periods`, or at the nearest that it holds."""
        if not self.path:
            return np.zeros((len(periods), 1))
        distances = np.abs(periods[:, None] // self.sampling.merged - np.array(list(self.path)))
        return np.array(list(self.path.values()))[distances.argmin(axis=1)]

    def describe(self) -> str:
        """What the kinds in use have contributed of late."""
        if self.layout is None:
            return (
                "codes inside the network" if self.serves_prompted else "none, because the base alone has done better"
            )
        table = self.contributions().tail(DESCRIBED_PERIODS)
        if not table["error"].sum() > 0:
            return f"{', '.join(table.columns[1:])}; not yet tried on a later period"
        changes = -table.sum()[1:] / table["error"].sum()
        return (
            f"{changes.sum():+.1%} squared error against the base, going forwards through the last "
            f"{wording.count(len(table) * self.sampling.merged, 'period')}: "
            + ", ".join(f"{kind} {change:+.1%}" for kind, change in changes.items())
        )

    def pack(self) -> dict[str, Any]:
        """Plain values and arrays."""
        packed = {name: one and fields_of(one) if name in _RECORDS else one for name, one in fields_of(self).items()}
        issued = {period: asdict(issue) for period, issue in self.issued.items()}
        return packed | {"holidays": self.holidays.argument(), "issued": issued}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The prompts that `pack` described."""
        fields = {name: one and _RECORDS[name](**one) if name in _RECORDS else one for name, one in saved.items()}
        issued = {
            p: Issue(**one | {"heads": one["heads"] and HeadPrompt(**one["heads"])})
            for p, one in saved["issued"].items()
        }
        fields.update(holidays=Holidays.of(saved["holidays"]), issued=issued)
        return cls(**fields)


def first_mix(layout: Layout | None, trees: bool, prompted: str | None, level: float = 0) -> Mix:
    """The mix before any evidence.

    Parameters
    ----------
    layout, trees
        What there is to weigh. Trees take some of the generic head's weight.
    prompted
        `CODES` or `CONTEXT`, if the base forecasts a second time with those.
    level
        The first weight of the new level.
    """
    if layout is None:
        return Mix.of([(CODES, 1)])
    priors = [(kind, prior * (0.75 if trees and kind == GENERIC else 1)) for kind, prior in HEAD_PRIORS]
    priors += [*CALENDAR_PRIORS * bool(layout.slots), (LEVEL, level), *[(TREES, TREES_PRIOR)] * trees]
    share = LOCAL_SHARE if not layout.reads_base else SHARE_BESIDE_CODES if prompted else 1
    priors = [(kind, prior * (1 if kind == LEVEL and layout.reads_base else share)) for kind, prior in priors]
    priors += [(prompted, PROMPTED_PRIORS[prompted])] if prompted else []
    return Mix.of(priors) if layout.reads_base else Mix.of(priors, FOUNDATION_FIRMNESS)


_RECORDS: dict[str, Any] = {
    "mix": Mix,
    "calendar_mix": Mix,
    "sampling": Sampling,
    "layout": Layout,
    "heads": Heads,
    "calendar": CalendarPrompts,
    "trees": Trees,
}
