"""A frozen network with its prompts: fitting, checking and updating them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from darts_tdg.prompting.data import Budget, Samples, TrainingData
from darts_tdg.prompting.methods import Method, unpack_prompts
from darts_tdg.prompting.prompts import Prompts
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import Runner
from darts_tdg.serialization import load_weights, weights_of
from darts_tdg.tabular.check import ROWS_PER_CHECKED_DOMAIN, Check
from darts_tdg.tabular.prompts.network import TableNetwork
from darts_tdg.tabular.rows import batches_of, hold_out
from darts_tdg.tabular.training import Schedule, default_steps, train_pooled

BATCH_SIZE = 256
PASSES, LEAST_STEPS = 20, 400
PROMPT_STEPS = 600
# Weight decay is strong up to this many rows. Held-out rows resemble their neighbours, so stopping on them is too late.
DECAY_ROWS = 10_000


@dataclass(frozen=True)
class Prompted:
    """With a `check`, prompts are served only while it is passed. `seen` counts the domains, gaps included."""

    network: TableNetwork
    prompts: Prompts | None
    seen: int
    check: Check | None = None

    @classmethod
    def fit(
        cls,
        network: TableNetwork,
        samples: Samples,
        sources: list[Samples],
        method: Method,
        per_year: int | None,
        steps: int | None,
        rate: float,
        runner: Runner,
    ) -> Self:
        train, held_out = hold_out(samples)
        steps = steps or default_steps(len(train), BATCH_SIZE, PASSES, LEAST_STEPS)
        schedule = Schedule(steps, BATCH_SIZE, rate, min(DECAY_ROWS / len(train), 1))
        train_pooled(network, lambda batch: network.loss(batch, NO_PROMPT), train, held_out, schedule, runner)
        periods = [own.periods[0] for own in sources] or samples.periods[:1].tolist()
        train, held_out, by_period = (part.where(np.isin(part.periods, periods)) for part in (train, held_out, samples))
        data = TrainingData(train, held_out, by_period, per_year)
        prompts, _ = method.fit(network.requires_grad_(False), data, runner, Budget(batch_size=BATCH_SIZE))
        # In double precision, a row's prediction does not depend on the batch that it comes in.
        prompts = unpack_prompts(prompts.ablated("forecast").pack() if prompts else None, torch.float64)
        return cls(network.double(), prompts, data.n_periods)

    @property
    def pooled(self) -> bool:
        return self.prompts is None or (self.check is not None and not self.check.passed)

    @cached_property
    def _previous(self) -> Prompts:
        """Serves each domain the prompt that was fitted on the one before."""
        assert self.prompts is not None
        return self.prompts.ablated("last")

    @torch.no_grad()
    def outputs(self, x: np.ndarray, periods: np.ndarray) -> np.ndarray:
        """A domain that has been seen gets the prompt that was fitted on it, and a later one the forecast prompt."""
        rows, numbers = torch.from_numpy(x), torch.from_numpy(periods)
        if self.prompts is None or self.pooled:
            return self.network(rows, NO_PROMPT).numpy()
        outputs, seen = torch.empty(len(x), self.network.head.out_features, dtype=torch.float64), numbers < self.seen
        if seen.any():
            outputs[seen] = self.network(rows[seen], self._previous(numbers[seen] + 1))
        if not seen.all():
            outputs[~seen] = self.network(rows[~seen], self.prompts(numbers[~seen]))
        return outputs.numpy()

    def updated(self, domains: list[Samples], runner: Runner) -> Self:
        """Rows of the latest domain, and of new ones, are first predicted for the check, and then learned."""
        assert self.prompts is not None
        prompts, check = self.prompts, self.check
        for own in domains:
            if check is not None and own.periods[0] >= max(self.seen - 1, *check.sums, 0):
                check = self._checked(check, prompts, own.thinned(ROWS_PER_CHECKED_DOMAIN))
            prompts = prompts.updated(self.network, own, runner).ablated(
                "forecast"
            )  # the check replaces their own test
        return replace(self, prompts=prompts, check=check, seen=max(self.seen, int(domains[-1].periods[0]) + 1))

    @torch.no_grad()
    def _checked(self, check: Check, prompts: Prompts, own: Samples) -> Check:
        pairs = [(self.network(b.x, NO_PROMPT), self.network(b.x, prompts(b.period))) for b in batches_of(own)]
        pooled, prompted = (torch.cat(outputs).numpy() for outputs in zip(*pairs, strict=True))
        loss = self.network.config["loss"]
        return check.with_rows(own, pooled, prompted, "brier" if loss == "log_loss" else loss)

    def pack(self) -> dict[str, Any]:
        prompts = self.prompts and self.prompts.pack()
        network = {"config": self.network.config, "weights": weights_of(self.network)}
        return {"network": network, "prompts": prompts, "seen": self.seen, "check": self.check and self.check.sums}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        network = TableNetwork(**state["network"]["config"]).double().eval().requires_grad_(False)
        load_weights(network, state["network"]["weights"])
        prompts = unpack_prompts(state["prompts"], torch.float64)
        return cls(network, prompts, state["seen"], state["check"] and Check(state["check"]))
