"""What the heads keep of the domains: sums, in which the last few stay apart because their labels may still come."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np

from darts_tdg.prompting.sums import FadingSums, ridge
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import is_full
from darts_tdg.tabular.head_inputs import CONSTANT
from darts_tdg.tabular.movement import Movement

MEMORIES = (2, 0.2)  # half-lives in domains; the second is the last domain alone
# Penalties, over the root of the rows' weight. Each recent sum is solved with a firm and with a light one.
FIRM, LIGHT = 2.0, 0.3
# The refitted and the simulated head replace the base, and so have more to learn.
REFITTED_MEMORY, REFITTED_RIDGE = 1, 0.07


@dataclass(frozen=True, eq=False)
class DomainSums:
    """What is kept of an open domain.

    Attributes
    ----------
    own, refitted, simulated
        The moments of its rows; the same without the base; and again after the rows were moved one domain ahead.
    squares
        The weighted squared errors that its own head left.
    """

    rows: int
    own: np.ndarray
    refitted: np.ndarray
    simulated: np.ndarray
    class_sums: np.ndarray
    squares: float = 0.0


@dataclass(frozen=True, eq=False)
class History:
    """What the domains up to `period` say of later ones. `refitted` and `simulated` hold moments."""

    period: int
    sums: FadingSums
    movement: Movement
    refitted: np.ndarray
    simulated: np.ndarray

    @classmethod
    def empty(cls, inputs: int, outputs: int, moved: int) -> Self:
        """Before any domain. `moved` counts the leading features that a simulated domain moves, if any."""
        sums = FadingSums(np.zeros((3 + len(MEMORIES), inputs, inputs + outputs)), MEMORIES)
        return cls(-1, sums, Movement.still(moved, max(outputs, 2)), sums.values[0], sums.values[0])

    @cached_property
    def heads(self) -> list[np.ndarray]:
        """The generic head, the recent ones, and then the refitted and the simulated one, which do without the base."""
        long, _, _, *recent = self.sums.values
        generic = solved(long, FIRM)
        recents = [solved(sums, penalty, generic) for sums in recent for penalty in (FIRM, LIGHT)]
        return [generic, *recents, *(solved(sums, REFITTED_RIDGE) for sums in (self.refitted, self.simulated))]

    def next_domain(self) -> DomainSums:
        """The sums of a domain without rows."""
        nothing = np.zeros_like(self.refitted)
        return DomainSums(0, nothing, nothing, nothing, np.zeros_like(self.movement.last))

    def followed_by(self, domain: DomainSums, period: int, angle: float) -> Self:
        """With the domain of `period`, at this `angle` of the year. If that is its own period, nothing grows older."""
        sums = self.sums.aged(steps := period - self.period)
        sums.add(domain.own, angle, 0)
        refitted = 0.5 ** (steps / REFITTED_MEMORY) * self.refitted + domain.refitted
        if not steps:
            return replace(self, sums=sums, refitted=refitted)
        return type(self)(period, sums, self.movement.followed_by(domain.class_sums, steps), refitted, domain.simulated)

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays."""
        return fields_of(self) | {"sums": fields_of(self.sums), "movement": fields_of(self.movement)}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The history that `pack` described."""
        return replace(cls(**saved), sums=FadingSums(**saved["sums"]), movement=Movement(**saved["movement"]))


def telling(domains: dict[int, DomainSums], usual: float) -> list[int]:
    """The periods that stand for their time: full ones, and runs of small ones that are full together.

    Any other, such as a month just begun or a mistyped date, does not make what came before it older.
    """
    found = []
    for _, run in groupby(
        enumerate(sorted(domains)), lambda one: (one[1] - one[0], is_full(domains[one[1]].rows, usual))
    ):
        periods = [period for _, period in run]
        found += periods * is_full(sum(domains[period].rows for period in periods), usual)
    return found


def solved(sums: np.ndarray, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
    """The head for some sums, pulled towards `start`. Their first entry holds the weight of their rows."""
    change = ridge(sums, penalty * np.sqrt(max(sums[0, 0], 0) / CONSTANT**2 + 1), start)
    return change if start is None else start + change
