"""Head prompts for tables: linear corrections of the base's outputs, each solved from the sums of earlier domains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from darts_tdg.prompting.sums import FadingSums, ridge
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import is_full
from darts_tdg.tabular.head_inputs import CONSTANT, HeadInputs
from darts_tdg.tabular.losses import Loss, Rows
from darts_tdg.tabular.movement import Movement

MEMORIES = (2, 0.2)  # half-lives in domains; the second is the last domain alone
# Penalties, over the root of the rows' weight. Each recent sum is solved with a firm and with a light one.
FIRM, LIGHT = 2.0, 0.3
STEPS = 3  # of reweighted least squares
# The refitted and the simulated head replace the base, and so have more to learn.
REFITTED_MEMORY, REFITTED_RIDGE, REFITTED_STEPS = 1, 0.07, 4
SIMULATED_ROWS = 1024
MAX_SIMULATED_AHEAD = 10
KINDS = ["generic", "seasonal", *["recent"] * 2 * len(MEMORIES), "trend", "refitted", "simulated", "shrinking"]


@dataclass(frozen=True, eq=False)
class DomainSums:
    """What is kept of the latest domain, to which more rows may still come.

    Attributes
    ----------
    own, refitted, simulated
        The moments of its rows; the same without the base; and again after the rows were moved one domain ahead.
    start
        The head that was forecast for it.
    """

    period: int
    rows: int
    own: np.ndarray
    refitted: np.ndarray
    simulated: np.ndarray
    class_sums: np.ndarray
    start: np.ndarray


@dataclass(frozen=True, eq=False)
class History:
    """What the domains up to `period` say of later ones. `refitted` and `simulated` hold moments."""

    period: int
    sums: FadingSums
    movement: Movement
    refitted: np.ndarray
    simulated: np.ndarray

    @cached_property
    def heads(self) -> list[np.ndarray]:
        """The generic head, the recent ones, and then the refitted and the simulated one, which do without the base."""
        long, _, _, *recent = self.sums.values
        generic = _solved(long, FIRM)
        recents = [_solved(sums, penalty, generic) for sums in recent for penalty in (FIRM, LIGHT)]
        return [generic, *recents, *(_solved(sums, REFITTED_RIDGE) for sums in (self.refitted, self.simulated))]


@dataclass(frozen=True, eq=False)
class TableHeads:
    """The heads of one model. No row is kept, so a domain that comes in pieces is learned piece by piece.

    Attributes
    ----------
    usual
        The usual size of a domain. One that is not full beside that joins the sums of the one before.
    earlier, latest
        All domains but the latest, and that one.
    fitted
        The head that fits each domain best, if it is large enough.
    """

    inputs: HeadInputs
    loss: Loss
    per_year: int | None
    usual: float
    earlier: History
    latest: DomainSums | None
    fitted: dict[int, np.ndarray]

    @classmethod
    def empty(
        cls, inputs: HeadInputs, loss: Loss, n_outputs: int, moved: int, per_year: int | None, usual: float
    ) -> Self:
        """Before any domain. `moved` counts the leading features that a simulated domain moves, if any."""
        size = len(inputs.cancelling(n_outputs))
        sums = FadingSums(np.zeros((3 + len(MEMORIES), size, size + n_outputs)), MEMORIES)
        history = History(-1, sums, Movement.still(moved, max(n_outputs, 2)), sums.values[0], sums.values[0])
        return cls(inputs, loss, per_year, usual, history, None, {})

    @cached_property
    def history(self) -> History:
        """All domains, with the latest."""
        earlier, latest = self.earlier, self.latest
        if latest is None:
            return earlier
        steps = latest.period - earlier.period if is_full(latest.rows, self.usual) else 0
        sums = earlier.sums.aged(steps)
        sums.add(latest.own, self._angle(latest.period), 0)
        refitted = 0.5 ** (steps / REFITTED_MEMORY) * earlier.refitted + latest.refitted
        if not steps:
            return replace(earlier, sums=sums, refitted=refitted)
        movement = earlier.movement.followed_by(latest.class_sums, steps)
        return History(latest.period, sums, movement, refitted, latest.simulated)

    def before(self, period: int) -> History:
        """The domains from which the heads of `period` are forecast."""
        return self.earlier if self.latest is not None and period <= self.latest.period else self.history

    def forecast(self, period: int) -> np.ndarray:
        """A head for each of `KINDS`, as (inputs, outputs, kinds)."""
        history = self.before(period)
        generic, *recents, refitted, simulated = history.heads
        seasonal = _solved(history.sums.season(self._angle(period)), FIRM, generic) if self.per_year else 0 * generic
        cancelling = self.inputs.cancelling(generic.shape[1])
        trend = recents[-2] - recents[0]  # how far the last domain is ahead of those before it
        replacing = [head + cancelling * head.any() for head in (refitted, simulated)]
        return np.stack([generic, seasonal, *recents, trend, *replacing, cancelling], axis=2)

    def corrections(self, x: np.ndarray, outputs: np.ndarray, period: int, inputs: np.ndarray) -> np.ndarray:
        """What each of `KINDS` would add to the base's `outputs` for rows with these `inputs`, on a last axis."""
        history = self.before(period)
        corrections = np.tensordot(inputs, self.forecast(period).astype(inputs.dtype), 1)
        if history.simulated.any() and (further := min(period - history.period, MAX_SIMULATED_AHEAD) - 1) > 0:
            # Only the next domain was simulated, so rows of a later one are moved back to it.
            moved = self.inputs(history.movement.moved(x, -further), 0 * outputs)
            corrections[..., KINDS.index("simulated")] = moved @ history.heads[-1] - outputs
        return corrections

    def learned(self, x: np.ndarray, rows: Rows, period: int, mixture: np.ndarray) -> Self:
        """With some rows of one domain, for which the `KINDS` were served with the weights `mixture`."""
        if self.latest is not None and period < self.latest.period:
            return self._with_late_rows(rows, period)
        heads = self if self.latest is not None and period == self.latest.period else self._opened(period, mixture)
        latest = heads.latest
        assert latest is not None
        count = latest.rows + len(x)
        # A piece that is smaller than those before it hardly moves the optimum.
        steps, more = (STEPS, REFITTED_STEPS) if len(x) > latest.rows else (1, 1)
        own = self.loss.moments_near_optimum(rows, latest.start, LIGHT * np.sqrt(count), latest.own, steps)
        start, penalty = heads.earlier.heads[-2], REFITTED_RIDGE * np.sqrt(count)
        refitted = self.loss.moments_near_optimum(self._without_base(rows), start, penalty, latest.refitted, more)
        fitted = self.fitted
        if is_full(count, self.usual):
            fitted = fitted | {period: (latest.start + ridge(own, LIGHT * np.sqrt(count), latest.start)).astype("f4")}
        return replace(
            heads, latest=replace(heads._simulating(x, rows), rows=count, own=own, refitted=refitted), fitted=fitted
        )

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays."""
        earlier = fields_of(self.earlier) | {
            "sums": fields_of(self.earlier.sums),
            "movement": fields_of(self.earlier.movement),
        }
        parts = {"inputs": fields_of(self.inputs), "loss": fields_of(self.loss), "earlier": earlier}
        return fields_of(self) | parts | {"latest": self.latest and fields_of(self.latest)}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The heads that `pack` described."""
        earlier, latest = saved["earlier"], saved["latest"]
        earlier = earlier | {"sums": FadingSums(**earlier["sums"]), "movement": Movement(**earlier["movement"])}
        parts = {"inputs": HeadInputs(**saved["inputs"]), "loss": Loss(**saved["loss"]), "earlier": History(**earlier)}
        return cls(**saved | parts | {"latest": latest and DomainSums(**latest)})

    def _opened(self, period: int, mixture: np.ndarray) -> Self:
        history = self.history
        nothing, start = 0 * history.simulated, self.forecast(period) @ mixture
        return replace(
            self,
            earlier=history,
            latest=DomainSums(period, 0, nothing, nothing, nothing, 0 * history.movement.last, start),
        )

    def _simulating(self, x: np.ndarray, rows: Rows) -> DomainSums:
        """The latest domain, with these rows in its class sums and its simulated domain."""
        latest, movement = self.latest, self.earlier.movement
        assert latest is not None
        if not movement.features:
            return latest
        classes = rows.y if self.loss.name == "log_loss" else rows.y > np.median(rows.y)
        latest = replace(latest, class_sums=latest.class_sums + movement.class_sums(x, classes, rows.weights))
        if (count := min(SIMULATED_ROWS - latest.rows, len(x))) <= 0:
            return latest
        chosen = np.linspace(0, len(x) - 1, count).astype(int)
        moved = movement.followed_by(latest.class_sums, latest.period - self.earlier.period).moved(x[chosen], 1)
        nothing = 0 * rows.outputs[chosen]
        ahead = Rows(self.inputs(moved, nothing, np.float32), nothing, rows.y[chosen], rows.weights[chosen])
        penalty = REFITTED_RIDGE * np.sqrt(latest.rows + count)
        sums = self.loss.moments_near_optimum(ahead, 0 * latest.start, penalty, latest.simulated, REFITTED_STEPS)
        return replace(latest, simulated=sums)

    def _without_base(self, rows: Rows) -> Rows:
        kept = ~self.inputs.cancelling(rows.outputs.shape[1]).any(axis=1)
        return replace(rows, inputs=rows.inputs * kept, outputs=0 * rows.outputs)

    def _with_late_rows(self, rows: Rows, period: int) -> Self:
        """Labels of a domain that has been closed count as they would have by now."""
        start, sums = self.fitted.get(period, self.earlier.heads[0]), self.earlier.sums.aged(0)
        new = self.loss.moments_near_optimum(rows, start, LIGHT * np.sqrt(len(rows.y)), 0 * sums.values[0], STEPS)
        sums.add(new, self._angle(period), max(self.earlier.period - period, 0))
        return replace(self, earlier=replace(self.earlier, sums=sums))

    def _angle(self, period: int) -> float:
        return 2 * np.pi * period / (self.per_year or 1)


def _solved(sums: np.ndarray, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
    """The head for some sums, pulled towards `start`. Their first entry holds the weight of their rows."""
    change = ridge(sums, penalty * np.sqrt(max(sums[0, 0], 0) / CONSTANT**2 + 1), start)
    return change if start is None else start + change
