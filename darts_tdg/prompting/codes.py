"""Prompts with a few numbers for each period: prompt(t) = generic + code(t) @ basis."""

import copy
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.evidence import Evidence, measure
from darts_tdg.prompting.prompts import MIN_PERIODS, Prompts
from darts_tdg.prompting.replay import RULES, choose_weights, forecast_path
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import NO_PROMPT, Promptable, Samples
from darts_tdg.prompting.training import Runner

CODE_PENALTY = 0.01
YEARS_AHEAD = 10  # or as many months where there are no years; the code is zero after that
SAMPLES_PER_UPDATED_PERIOD = 256
MAX_CHECKED_SAMPLES = 2048


class CodePrompts(Prompts):
    """Serves each period the code that was forecast for it from earlier periods.

    Attributes
    ----------
    unit
        The loss that counts as 100%.
    gain, checked
        By how many `unit`s in all the prompts have beaten the bare network, on how many samples that they
        were not fitted on. While the gain is negative, no prompt is served.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        code_size: int,
        per_year: int | None,
        unit: float,
        generic: bool,
        gain: float = 0.0,
        checked: int = 0,
        evidence: dict[str, np.ndarray] | None = None,
    ) -> None:
        super().__init__()
        self.sizes, self.per_year, self.unit, self.gain, self.checked = sizes, per_year, unit, gain, checked
        self.generic = nn.Parameter(torch.zeros(sum(sizes))) if generic else None
        self.basis = nn.Parameter(torch.zeros(code_size, sum(sizes)))
        self.set_evidence(Evidence(**evidence) if evidence else Evidence.empty(1, code_size))

    @property
    def config(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("sizes", "per_year", "unit", "gain", "checked")}
        shape = {"code_size": len(self.basis), "generic": self.generic is not None}
        return kept | shape | {"evidence": dict(vars(self.evidence))}

    def set_evidence(self, evidence: Evidence) -> None:
        self.evidence, self.codes = evidence, evidence.codes(CODE_PENALTY)
        forecastable = len(self.basis) > 0 and np.count_nonzero(evidence.count) >= MIN_PERIODS
        self._set_weights(choose_weights(evidence, self.codes, self.per_year) if forecastable else np.zeros(len(RULES)))

    def _set_weights(self, weights: np.ndarray) -> None:
        self.weights = weights
        path = forecast_path(self.codes, weights, YEARS_AHEAD * (self.per_year or 12), self.per_year)
        self._path = np.concatenate([path, np.zeros_like(path[:1])])

    def forward(self, periods: Tensor) -> Prompt:
        return NO_PROMPT if self.gain < 0 else self._forecast(periods)

    def _forecast(self, periods: Tensor) -> Prompt:
        return self.with_codes(torch.from_numpy(self._path_at(periods.cpu().numpy())).to(self.basis))

    def _path_at(self, periods: np.ndarray) -> np.ndarray:
        return self._path[periods.clip(0, len(self._path) - 1)]

    def with_codes(self, codes: Tensor) -> Prompt:
        modulation, shortcut = self._vectors(codes).split(list(self.sizes), dim=1)
        return Prompt(modulation=modulation, shortcut=shortcut if self.sizes[1] else None)

    def _vectors(self, codes: Tensor) -> Tensor:
        return codes @ self.basis if self.generic is None else torch.addmm(self.generic, codes, self.basis)

    def check(self, network: Promptable, unseen: Samples) -> None:
        """Add to `gain` how the forecast prompts do on samples that they were not fitted on."""
        if len(unseen):
            chosen = unseen.thinned(MAX_CHECKED_SAMPLES)
            saved = network.mean_loss(chosen, lambda _: NO_PROMPT) - network.mean_loss(chosen, self._forecast)
            self.gain += len(unseen) * saved / self.unit
            self.checked += len(unseen)

    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """Two Gauss-Newton steps from each new period's forecast code. The basis stays as it is."""
        new = copy.deepcopy(self)
        for period in runner.progress("New periods", np.unique(samples.periods)):
            own = samples.where(samples.periods == period)
            new.check(network, own)
            around = new._path_at(np.arange(period + 1))
            for _ in range(2):
                added = measure(network, own, new.with_codes, around, new.unit, SAMPLES_PER_UPDATED_PERIOD)
                around = (new.evidence + added).codes(CODE_PENALTY)
            new.set_evidence(new.evidence + added)
        return new

    def ablated(self, keep: Literal["generic", "last"]) -> Self:
        new = copy.deepcopy(self)
        new.gain = 0.0
        new._set_weights(np.eye(len(RULES))[0] * (keep == "last"))
        return new

    def vectors(self, periods: np.ndarray) -> np.ndarray:
        return self._path_at(periods) @ self.basis.detach().cpu().double().numpy()

    def describe(self) -> str:
        change = f"{abs(self.gain) / max(self.checked, 1):.1%}"
        tested = f"on {self.checked:,} windows that they were not fitted on"
        if self.gain < 0:
            return f"none, because prompts raised the loss by {change} {tested}"
        parts = ["the generic prompt"] if self.generic is not None else []
        seen = np.count_nonzero(self.evidence.count)
        if len(self.basis) and seen >= MIN_PERIODS:
            blend = [f"{w:.2f} x {rule}" for w, rule in zip(self.weights, RULES, strict=True) if w >= 0.005]
            parts.append(
                f"a code for each period, forecast as {' + '.join(blend) or 'zero'}, which did best in a replay of "
                f"{seen} periods"
            )
        return " and ".join(parts or ["none"]) + (
            f"; they lowered the loss by {change} {tested}" if self.checked else ""
        )
