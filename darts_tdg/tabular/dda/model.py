"""A fitted DDA model, and the sample of a domain that it keeps to simulate from."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import torch

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.training import Runner
from darts_tdg.tabular.data import batches_of, labels_of
from darts_tdg.tabular.dda.networks import FeatureExtractor, logits

SIMULATED_ROWS = 1024
ENOUGH_ROWS = 256  # with which a domain needs no rows of earlier ones, however large those were


def embed(extractor: FeatureExtractor | None, x: np.ndarray | torch.Tensor) -> np.ndarray:
    """The features of dense rows, which without an extractor are the rows themselves."""
    x = torch.as_tensor(x)
    return (x.flatten(1) if extractor is None else extractor(x)).double().numpy()


def embed_all(extractor: FeatureExtractor | None, samples: Samples) -> np.ndarray:
    """The features of all samples."""
    return np.concatenate([embed(extractor, batch.x) for batch in batches_of(samples)])


def spread(count: int, limit: int) -> np.ndarray:
    """At most `limit` of `count` positions, spread evenly."""
    positions = np.arange(count)
    return Samples(positions, positions, positions).thinned(limit).rows if limit else positions[:0]


def usual_size(before: float, rows: float) -> float:
    """A running mean of the domains' sizes, from 0. A smaller domain is filled up to it with simulated rows."""
    return min(((before or rows) + rows) / 2, ENOUGH_ROWS)


@dataclass(frozen=True)
class DomainSample:
    """The features `z` and classes `y` of up to `SIMULATED_ROWS` of the `rows` of one domain."""

    z: np.ndarray
    y: np.ndarray
    rows: int
    period: int

    @classmethod
    def of(cls, extractor: FeatureExtractor | None, own: Samples) -> Self:
        """A sample of the rows of one domain."""
        chosen = own.thinned(SIMULATED_ROWS)
        return cls(embed_all(extractor, chosen).astype(np.float32), labels_of(chosen), len(own), int(own.periods[0]))

    def __add__(self, other: Self) -> Self:
        """A sample of two batches of one domain, in proportion to their rows."""
        rows = self.rows + other.rows
        share = round(min(rows, SIMULATED_ROWS) * self.rows / rows)
        first, second = spread(len(self.y), share), spread(len(other.y), SIMULATED_ROWS - share)
        z, y = np.concatenate([self.z[first], other.z[second]]), np.r_[self.y[first], other.y[second]]
        return type(self)(z, y, rows, self.period)


class Simulation(NamedTuple):
    """The `heads` and `features` of the latest domain and of each one ahead. The features keep their `labels`."""

    heads: np.ndarray
    features: np.ndarray
    labels: np.ndarray
    transformation: np.ndarray | None = None


class Simulator(Protocol):
    """What a form of DDA keeps of the domains so far, in bounded memory, to simulate those ahead."""

    @property
    def latest(self) -> DomainSample:
        """A sample of the latest domain."""

    def with_rows(self, own: Samples, sample: DomainSample) -> Self:
        """Add rows, of which there is a `sample`, to the latest domain or as a later one."""

    def simulate(self) -> Simulation:
        """Move the latest domain ahead, and adapt a head to each step."""

    def pack(self) -> dict[str, Any]:
        """Plain values and arrays."""


@dataclass(frozen=True)
class DomainHeads:
    """A fitted DDA model: a feature extractor and linear heads. Head i serves the domains from `starts[i]` on.

    Attributes
    ----------
    simulated
        Rows of the latest domain, then the same rows as simulated for each domain ahead; with their `labels`.
    transformation
        For linear DDA, the matrix that moves a row, with a 1 appended, one domain ahead.
    simulator
        What updates need. A pooled model has none, nor has one that was saved before DDA could be updated.
    """

    extractor: FeatureExtractor | None
    heads: np.ndarray
    starts: np.ndarray
    simulated: Any = None
    labels: Any = None
    transformation: np.ndarray | None = None
    simulator: Simulator | None = None
    simulator_class: ClassVar[Any]

    @classmethod
    def for_all_domains(cls, extractor: FeatureExtractor | None, head: np.ndarray) -> Self:
        """One head for every domain, as pooled training gives."""
        return cls(extractor, head[None], np.zeros(1, np.int64))

    @property
    def pooled(self) -> bool:
        """Whether all domains share one head."""
        return len(self.heads) == 1

    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """The logits of dense rows, each by the head of its domain."""
        z, chosen = embed(self.extractor, x), (np.searchsorted(self.starts, periods, side="right") - 1).clip(0)
        outputs = np.empty((len(z), self.heads.shape[-1]))
        for index in np.unique(chosen):
            outputs[chosen == index] = logits(z[chosen == index], self.heads[index])
        return outputs

    def updated(self, own: Samples, runner: Runner | None = None) -> Self:
        """Learn rows of one domain, unless it lies before the latest. No network is trained, so no runner is used."""
        if self.simulator is None or own.periods[0] < self.simulator.latest.period:
            return self
        simulator = self.simulator.with_rows(own, DomainSample.of(self.extractor, own))
        return self.continued(simulator, simulator.simulate())

    def continued(self, simulator: Simulator, simulation: Simulation) -> Self:
        """Serve the simulator's latest domain, and those ahead, by its `simulation`. Earlier ones keep their heads."""
        period = simulator.latest.period
        return replace(
            self,
            heads=np.concatenate([self.heads[self.starts < period], simulation.heads], dtype=float),
            starts=np.r_[self.starts[self.starts < period], period + np.arange(len(simulation.heads))],
            simulated=simulation.features,
            labels=simulation.labels,
            transformation=simulation.transformation,
            simulator=simulator,
        )

    def pack(self) -> dict[str, Any]:
        extractor = None if self.extractor is None else self.extractor.pack()
        return vars(self) | {"extractor": extractor, "simulator": self.simulator and self.simulator.pack()}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        extractor, simulator = state["extractor"], state.get("simulator")
        parts = {name: state[name] for name in ("heads", "starts", "simulated", "labels", "transformation")}
        extractor = extractor and FeatureExtractor.unpack(extractor)
        return cls(extractor, simulator=simulator and cls.simulator_class.unpack(simulator), **parts)
