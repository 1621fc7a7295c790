"""Head prompts for tables: linear corrections of the base's outputs, each solved from the sums of earlier domains."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from darts_tdg.prompting.sums import ridge
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.data import is_full
from darts_tdg.tabular.head_inputs import HeadInputs
from darts_tdg.tabular.history import FIRM, LIGHT, MEMORIES, REFITTED_RIDGE, DomainSums, History, solved, telling
from darts_tdg.tabular.losses import Loss, Rows

STEPS, REFITTED_STEPS = 3, 4  # of reweighted least squares
SIMULATED_ROWS = 1024
MAX_SIMULATED_AHEAD = 10
OPEN_FULL_DOMAINS, OPEN_DOMAINS = 2, 8
KINDS = ["generic", "seasonal", *["recent"] * 2 * len(MEMORIES), "trend", "refitted", "simulated", "shrinking"]


@dataclass(frozen=True, eq=False)
class TableHeads:
    """The heads of one model. No row is kept, so a domain that comes in pieces is learned piece by piece.

    Attributes
    ----------
    usual
        The usual size of a domain.
    closed, open
        The earlier domains, and the last few by their periods.
    fitted
        The head that suits each full domain.
    """

    inputs: HeadInputs
    loss: Loss
    per_year: int | None
    usual: float
    closed: History
    open: dict[int, DomainSums]
    fitted: dict[int, np.ndarray]

    @cached_property
    def now(self) -> int:
        """The last period that stands for its time, or -1."""
        return max([self.closed.period, *telling(self.open, self.usual)])

    def before(self, period: int) -> History:
        """The domains from which the heads of `period` are forecast."""
        earlier = [one for one in sorted(self.open) if one < period]
        if not earlier:
            return self.closed
        if (last := earlier[-1]) not in self._histories:
            history = self.before(last)
            reached = last if last in telling(self.open, self.usual) else history.period
            self._histories[last] = history.followed_by(self.open[last], reached, self._angle(last))
        return self._histories[last]

    def forecast(self, period: int) -> np.ndarray:
        """A head for each of `KINDS`, as (inputs, outputs, kinds)."""
        history = self.before(period)
        generic, *recents, refitted, simulated = history.heads
        seasonal = solved(history.sums.season(self._angle(period)), FIRM, generic) if self.per_year else 0 * generic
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

    def is_closed(self, period: int) -> bool:
        """Whether rows of this domain come too late for any but the long and recent sums."""
        return period <= self.closed.period

    def learned(self, x: np.ndarray, rows: Rows, period: int, mixture: np.ndarray) -> Self:
        """With some rows of one domain, for which the `KINDS` were served with the weights `mixture`."""
        if self.is_closed(period):
            return self._with_late_rows(rows, period)
        history, start = self.before(period), self.forecast(period) @ mixture
        domain = self.open.get(period) or history.next_domain()
        root = np.sqrt(count := domain.rows + len(x))
        # A piece that is smaller than those before it hardly moves the optimum.
        steps, more = (STEPS, REFITTED_STEPS) if len(x) > domain.rows else (1, 1)
        own, squares = self.loss.moments_near_optimum(rows, start, LIGHT * root, domain.own, steps)
        bare = self._without_base(rows)
        refitted, _ = self.loss.moments_near_optimum(
            bare, history.heads[-2], REFITTED_RIDGE * root, domain.refitted, more
        )
        domain = self._simulating(domain, x, rows, history, period)
        domain = replace(domain, rows=count, own=own, refitted=refitted, squares=domain.squares + squares)
        fitted = self.fitted | ({period: _own_head(domain, start)} if is_full(count, self.usual) else {})
        return replace(self, open=self.open | {period: domain}, fitted=fitted)._closing()

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays."""
        parts = {"inputs": fields_of(self.inputs), "loss": fields_of(self.loss), "closed": self.closed.pack()}
        return fields_of(self) | parts | {"open": {period: fields_of(one) for period, one in self.open.items()}}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The heads that `pack` described."""
        return replace(
            cls(**saved),
            inputs=HeadInputs(**saved["inputs"]),
            loss=Loss(**saved["loss"]),
            closed=History.unpack(saved["closed"]),
            open={period: DomainSums(**one) for period, one in saved["open"].items()},
        )

    @cached_property
    def _histories(self) -> dict[int, History]:
        """The history up to each open domain, as far as it has been asked for."""
        return {}

    def _closing(self) -> Self:
        """The first open domain is closed once enough others follow it."""
        first, *later = sorted(self.open)
        if (
            sum(is_full(self.open[one].rows, self.usual) for one in later) < OPEN_FULL_DOMAINS
            and len(later) < OPEN_DOMAINS
        ):
            return self
        return replace(self, closed=self.before(first + 1), open={one: self.open[one] for one in later})._closing()

    def _simulating(self, domain: DomainSums, x: np.ndarray, rows: Rows, history: History, period: int) -> DomainSums:
        """The domain of `period`, with these rows in its class sums and its simulated domain."""
        if not (movement := history.movement).features:
            return domain
        classes = rows.y if self.loss.name == "log_loss" else rows.y > np.median(rows.y)
        domain = replace(domain, class_sums=domain.class_sums + movement.class_sums(x, classes, rows.weights))
        if (count := min(SIMULATED_ROWS - domain.rows, len(x))) <= 0:
            return domain
        chosen = np.linspace(0, len(x) - 1, count).astype(int)
        moved = movement.followed_by(domain.class_sums, period - history.period).moved(x[chosen], 1)
        nothing = 0 * rows.outputs[chosen]
        ahead = Rows(self.inputs(moved, nothing, np.float32), nothing, rows.y[chosen], rows.weights[chosen])
        start, penalty = 0 * history.heads[-1], REFITTED_RIDGE * np.sqrt(domain.rows + count)
        sums, _ = self.loss.moments_near_optimum(ahead, start, penalty, domain.simulated, REFITTED_STEPS)
        return replace(domain, simulated=sums)

    def _without_base(self, rows: Rows) -> Rows:
        kept = ~self.inputs.cancelling(rows.outputs.shape[1]).any(axis=1)
        return replace(rows, inputs=rows.inputs * kept, outputs=0 * rows.outputs)

    def _with_late_rows(self, rows: Rows, period: int) -> Self:
        """Labels of a domain that has been closed count as they would have by now."""
        start, sums = self.fitted.get(period, self.closed.heads[0]), self.closed.sums.aged(0)
        new, _ = self.loss.moments_near_optimum(rows, start, LIGHT * np.sqrt(len(rows.y)), 0 * sums.values[0], STEPS)
        sums.add(new, self._angle(period), self.closed.period - period)
        return replace(self, closed=replace(self.closed, sums=sums))

    def _angle(self, period: int) -> float:
        return 2 * np.pi * period / (self.per_year or 1)


def _own_head(domain: DomainSums, start: np.ndarray) -> np.ndarray:
    """The head that was forecast, moved towards the domain's best fit as far as noise does not explain the way."""
    size, penalty = len(start), LIGHT * np.sqrt(domain.rows)
    gram, change = domain.own[:, :size], ridge(domain.own, penalty, start)
    inverse_root, _ = lapack.dtrtri(np.linalg.cholesky(gram + penalty * np.eye(size)), lower=1)
    freedom = size - penalty * np.square(inverse_root).sum()
    noise = domain.squares * freedom / max(domain.rows - freedom, 1)
    explained = np.vdot(change, gram @ change + penalty * change)
    return (start + max(1 - noise / max(explained, 1e-12), 0) * change).astype(np.float32)
