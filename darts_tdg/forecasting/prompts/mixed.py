"""The prompts of the default method and their mix, as one value that proposes and weighs corrections."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.prompts import days, scoreboard, volatility
from darts_tdg.forecasting.prompts.arrays import stacked, weighed
from darts_tdg.forecasting.prompts.flags import Flags
from darts_tdg.forecasting.prompts.inputs import Inputs, Proposal
from darts_tdg.forecasting.prompts.kinds import CALENDAR, CODES, CONTEXT, GENERIC, KINDS, LEVEL, TREES
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.periods import Timeline
from darts_tdg.prompting.calendar import CalendarPrompts
from darts_tdg.prompting.heads import RECENT_MEMORY, HeadInputs, HeadPrompt, Heads
from darts_tdg.prompting.matching import Holidays
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.spread import Spread, SpreadPrompt
from darts_tdg.prompting.trees import Trees
from darts_tdg.serialization import fields_of

DESCRIBED_PERIODS = 12
_SUMMED = ("heads", "mix", "calendar_mix", "local_mix", "spread")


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
    """The prompts for one period: that of the heads, the weights of each mix, and the spread."""

    heads: HeadPrompt | None
    calendar: np.ndarray
    weights: np.ndarray
    local: np.ndarray | None = None
    spread: SpreadPrompt | None = None


@dataclass(frozen=True)
class Corrections:
    """What each kind of prompt would add to some rows, before the mix weighs them.

    Attributes
    ----------
    inputs, values
        The rows, and their corrections in the shape (rows, horizon, corrections).
    series, familiarity, effects
        The number of each row's series, how like the learned ones it is, and the calendar's effects.
    """

    inputs: Inputs
    values: np.ndarray
    series: np.ndarray
    familiarity: np.ndarray
    effects: np.ndarray


@dataclass(frozen=True, eq=False)
class MixedPrompts:
    """All that the default method has learned outside the network. Learning gives a new value.

    Attributes
    ----------
    layout, heads, calendar, trees
        What corrects the base's forecast. Without a `layout` nothing does, and the mix only decides on the codes.
    flags
        What rare states of the future covariates do to the target. They have the last word.
    spread, quantiles, calibrates
        The distribution of the errors; the user's levels; and whether that takes the place of the base's own.
    scores
        For the latest periods, the `scoreboard` of the forecasts whose last label arrived then.
    calendar_mix
        Weighs the calendar's effects among themselves. Its memory is long, since each event comes once a year.
    local_mix
        Beside a foundation model, it weighs the corrections into one local forecast. It learns from every window, which
        leaves `mix` two weights to learn from the few calls of the base.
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
    local_mix: Mix | None = None
    trees: Trees | None = None
    flags: Flags | None = None
    spread: Spread | None = None
    quantiles: list[float] | None = None
    calibrates: bool = False
    scores: dict[int, np.ndarray] = field(default_factory=dict)
    holidays: Holidays = field(default_factory=Holidays)
    names: list[Name] = field(default_factory=list)
    period: int = -1
    issued: dict[int, Issue] = field(default_factory=dict)
    record: dict[int, np.ndarray] = field(default_factory=dict)
    path: dict[int, np.ndarray] = field(default_factory=dict)
    unused: tuple[str, ...] = ()

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each proposal."""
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

    def blank(self) -> Self:
        """The same prompts with their sums at zero, into which one worker learns its part of a period."""
        parts = {name: _with_sums(np.zeros_like, getattr(self, name)) for name in _SUMMED}
        return replace(self, **parts, scores={}, record={})

    def plus(self, other: Self) -> Self:
        """With what `other` has learned since it was `blank`."""
        parts = {name: _with_sums(np.add, getattr(self, name), getattr(other, name)) for name in _SUMMED}
        scores = {p: scoreboard.added(self.scores.get(p), sums) for p, sums in other.scores.items()}
        record = {p: self.record.get(p, 0) + sums for p, sums in other.record.items()}
        return replace(self, **parts, scores=self.scores | scores, record=self.record | record)

    def issue(self, month: int) -> Issue:
        """The prompts as they now stand, for a period that starts in `month`."""
        heads = self.heads.prompt(month) if self.heads else None
        return Issue(
            heads,
            self._calendar_weights,
            self.weights,
            self._local_weights,
            self.spread.prompt if self.spread else None,
        )

    def current_corrections(self, inputs: Inputs, timeline: Timeline) -> Corrections:
        """Those of the prompts as they now stand. They are the same whichever kinds are switched off."""
        assert self.heads is not None
        periods, read = inputs.for_rows(inputs.batch.period) // self.sampling.merged, self.head_inputs(inputs)
        distinct, places = np.unique(periods, return_inverse=True)
        prompt, *later = (self.heads.prompt(timeline.month(one * self.sampling.merged)) for one in distinct.tolist())
        heads = prompt.corrections(read)
        for place, other in enumerate(later, 1):  # only their seasonal part differs
            heads[places == place, :, 1] = read.window[places == place] @ other.window[..., 1]
        heads[..., 2] *= 0.5 ** ((periods - self.period - 1).clip(0) / RECENT_MEMORY)[:, None]
        familiarity, effects = prompt.familiarity(read), self.calendar_effects(inputs)
        values = self.corrections(inputs, heads, familiarity, effects, self._calendar_weights, self.trees)
        return Corrections(inputs, values, read.series, familiarity, effects)

    def change(
        self, found: Corrections, prompted: np.ndarray, width: np.ndarray | None, sized: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """What to add to the bare forecast and, if `sized`, the size of the error that is then expected.

        Those are in the user's units, as are what prompting the base adds, and the `width` of its own distribution.
        """
        inputs, effects, familiarity = found.inputs, found.effects, found.familiarity
        proposals = self.proposals(inputs, found.values, familiarity, self._local_weights, prompted)
        change = weighed(proposals, self.by_row(self.weights, inputs)) * inputs.ready[:, None]
        sizes = np.zeros_like(change)
        if sized and self.spread is not None:
            signs = volatility.signs(inputs, Proposal(proposals, effects, familiarity), inputs.bare + change, width)
            sizes = self.spread.prompt.sizes(signs, found.series)
            sizes = np.maximum(sizes, self.spread.usual * inputs.young[:, None])
        change, sizes = inputs.in_windows(change), inputs.in_windows(sizes)
        if self.flags is None or GENERIC in self.unused:
            return change, sizes
        point, usual = (
            inputs.in_windows(inputs.bare - inputs.zero) + change,
            inputs.in_windows(inputs.anchor - inputs.zero),
        )
        given = (
            usual * inputs.ready.reshape(len(usual), 1, -1),
            inputs.future_covariates,
            self.numbers(inputs.batch.series),
        )
        held = self.flags.held(point, *given)
        below, above = (self.flags.held(held + side * sizes, *given) for side in (-1, 1))
        return change + (held - point), (above - below) / 2

    def corrections(
        self,
        inputs: Inputs,
        heads: np.ndarray,
        familiarity: np.ndarray,
        effects: np.ndarray,
        weights: np.ndarray,
        trees: Trees | None,
    ) -> np.ndarray:
        """Those that need no second call of the base, as (rows, horizon, corrections).

        In an unfamiliar window, the new level takes over from what was learned. The calendar's corrections stay whole,
        since a holiday is what makes many windows unfamiliar.

        Parameters
        ----------
        inputs, heads, familiarity
            The windows, and the corrections and the familiarity that their head prompt gives.
        effects, weights
            Their `calendar_effects`, and the weights of those.
        trees
            The trees to ask.
        """
        kinds, familiar, base = (self.local_mix or self.mix).kinds, familiarity[:, None], inputs.base
        parts = [familiar[..., None] * heads, familiar * (inputs.usual - base), familiar * (inputs.mean - base)]
        if CALENDAR in kinds:
            weighted = effects * weights.astype(np.float32)  # the heads undo echoes too, so those are weighed apart
            parts += [part.sum(axis=2) for part in np.split(weighted, [len(days.EFFECTS)], axis=2)]
        if LEVEL in kinds:
            series = self.numbers(inputs.batch.series)
            explained = days.of_late(inputs, self.calendar, self.holidays, series) if self.calendar else 0
            parts.append((1 - familiar) * (inputs.at_present_level(explained) - base))
        if TREES in kinds:
            forecast = trees.predict(self.tree_inputs(inputs, effects)) + inputs.anchor if trees else base
            parts.append(familiar * (forecast - base))
        return stacked(parts, base.shape)

    def proposals(
        self, inputs: Inputs, found: np.ndarray, familiarity: np.ndarray, local: np.ndarray | None, prompted: np.ndarray
    ) -> np.ndarray:
        """What `mix` weighs, as (rows, horizon, proposals).

        Parameters
        ----------
        inputs, found, familiarity
            The windows, and their `corrections`.
        local
            The weights that make one local forecast of those, if there is a `local_mix`. It fades in an unfamiliar
            window, since a foundation model follows a break by itself.
        prompted
            What codes or context prompts add, in the user's units.
        """
        if local is not None:
            found = (familiarity[:, None] * (inputs.base + found @ local - inputs.bare))[..., None]
        if not self.prompts_base:
            return found
        trust = familiarity[:, None] if CODES in self.mix.kinds else 1
        return stacked([found, trust * inputs.in_rows(prompted)], inputs.base.shape)

    def by_row(self, weights: np.ndarray, inputs: Inputs | None) -> np.ndarray:
        """The mix's `weights` as (rows, 1, proposals). After a break that the base ignores, the new level counts fully.

        Most series have had no such break from which the mix could have learned that.
        """
        if inputs is None or LEVEL not in self.mix.kinds or LEVEL in self.unused:
            return weights[None, None]
        lacking = (np.array(self.mix.kinds) == LEVEL) * (1 - weights).clip(0)
        return weights + inputs.left_behind[..., None] * lacking

    def head_inputs(self, inputs: Inputs) -> HeadInputs:
        """What the heads read. They take each component for a series."""
        return HeadInputs(
            inputs.window, inputs.steps, self.components(inputs.batch.series, inputs.width), inputs.of_target
        )

    def calendar_effects(self, inputs: Inputs) -> np.ndarray:
        """What the calendar's own mix weighs, as (rows, horizon, effects). Without a calendar, there are none."""
        if self.calendar is None:
            return np.zeros((*inputs.base.shape, 0), np.float32)
        return days.effects(inputs, self.calendar, self.holidays, self.numbers(inputs.batch.series))

    def context_prompts(self, inputs: Inputs) -> np.ndarray:
        """The future covariate that the base gets, as (windows, steps, 1)."""
        assert self.calendar is not None
        return days.for_context(inputs, self.calendar, self.holidays, self.numbers(inputs.batch.series))

    def tree_inputs(self, inputs: Inputs, effects: np.ndarray) -> np.ndarray:
        """What the trees read, given the `calendar_effects`."""
        series = self.numbers(inputs.batch.series)
        calendar = days.for_trees(inputs, self.calendar, effects, series) if self.calendar else []
        return inputs.for_trees(self.components(inputs.batch.series, inputs.width), calendar)

    def numbers(self, names: Iterable[Name]) -> np.ndarray:
        """The number of each series, or -1 for one that is not known."""
        return np.fromiter(map(self._numbers.get, names, repeat(-1)), np.int64)

    def components(self, names: Iterable[Name], width: int) -> np.ndarray:
        """The number of each row, where every component of a series counts as one; or -1."""
        return (self.numbers(names)[:, None] * width + np.arange(width)).ravel().clip(-1)

    @cached_property
    def _calendar_weights(self) -> np.ndarray:
        return self.calendar_mix.weights() if self.calendar_mix else np.zeros(0)

    @cached_property
    def _local_weights(self) -> np.ndarray | None:
        return None if self.local_mix is None else self.local_mix.weights(self.unused)

    @cached_property
    def _numbers(self) -> dict[Name, int]:
        return {name: number for number, name in enumerate(self.names)}

    @property
    def size(self) -> int:
        """How many numbers make up one period's prompts and the trees."""
        records = filter(None, [self.heads and self.heads.prompt(0), self.trees])
        return self.weights.size + sum(part.size for record in records for part in fields_of(record).values())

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
            p: Issue(**one | {name: record(**one[name]) for name, record in _ISSUED.items() if one.get(name)})
            for p, one in saved["issued"].items()
        }
        fields.update(holidays=Holidays.of(saved["holidays"]), issued=issued)
        return cls(**fields)


_ISSUED: dict[str, Any] = {"heads": HeadPrompt, "spread": SpreadPrompt}
_RECORDS: dict[str, Any] = {
    "mix": Mix,
    "calendar_mix": Mix,
    "local_mix": Mix,
    "sampling": Sampling,
    "layout": Layout,
    "heads": Heads,
    "calendar": CalendarPrompts,
    "trees": Trees,
    "flags": Flags,
    "spread": Spread,
}


def _with_sums(function: Callable, *parts: Any) -> Any:
    """The first of `parts`, with each of its `SUMS` replaced by a function of that sum in all of them."""
    first = parts[0]
    return first and replace(first, **{name: function(*(getattr(one, name) for one in parts)) for name in first.SUMS})
