"""Prompts with a few numbers for each period: prompt(t) = generic + code(t) @ basis."""

import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.evidence import Evidence, measure, measure_by_descent
from darts_tdg.prompting.prompts import MIN_PERIODS, Ablation, Prompts
from darts_tdg.prompting.replay import RULES, choose_weights, forecast_path
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import NO_PROMPT, Promptable, Samples
from darts_tdg.prompting.training import Runner

CODE_PENALTY = 0.01
YEARS_AHEAD = 10  # or as many months where there are no years; the code is zero after that
SAMPLES_PER_UPDATED_PERIOD = 256
MAX_CHECKED_SAMPLES = 2048
# One test moves the standing by at most this share of the loss, so that a faulty reading cannot settle it.
MAX_TEST_EFFECT = 0.05
TEST_NOISE = 0.015  # a smaller loss to the bare network says nothing about the next period
STANDING_HALF_LIFE = 3  # periods


class CodePrompts(Prompts):
    """Serves each period the code that was forecast for it from earlier periods.

    Attributes
    ----------
    unit
        The loss that counts as 100%.
    standing
        A fading sum of how the prompts have done against the bare network, on samples that they were not fitted
        on. While it is negative, no prompt is served.
    last_test
        The share of the loss that they saved in the latest of those tests, and its number of samples.
    anchored
        Whether codes are found by descent from their forecast, as a network with `damping` needs.
    """

    def __init__(
        self,
        sizes: tuple[int, int],
        code_size: int,
        per_year: int | None,
        unit: float,
        generic: bool,
        standing: float = 0.0,
        last_test: tuple[float, int] | None = None,
        evidence: dict[str, np.ndarray] | None = None,
        anchored: bool = False,
    ) -> None:
        super().__init__()
        self.anchored = anchored
        self.sizes, self.per_year, self.unit = sizes, per_year, unit
        self.standing, self.last_test = standing, last_test
        self.generic = nn.Parameter(torch.zeros(sum(sizes))) if generic else None
        self.basis = nn.Parameter(torch.zeros(code_size, sum(sizes)))
        self.set_evidence(Evidence(**evidence) if evidence else Evidence.empty(1, code_size))

    @property
    def config(self) -> dict[str, Any]:
        kept = {name: getattr(self, name) for name in ("sizes", "per_year", "unit", "standing", "last_test")}
        shape = {"code_size": len(self.basis), "generic": self.generic is not None}
        return kept | shape | {"evidence": dict(vars(self.evidence))} | ({"anchored": True} if self.anchored else {})

    def set_evidence(self, evidence: Evidence) -> None:
        self.evidence, self.codes = evidence, evidence.codes(CODE_PENALTY, self.anchored)
        forecastable = len(self.basis) > 0 and np.count_nonzero(evidence.count) >= MIN_PERIODS
        self._set_weights(choose_weights(evidence, self.codes, self.per_year) if forecastable else np.zeros(len(RULES)))

    def _set_weights(self, weights: np.ndarray) -> None:
        self.weights = weights
        path = forecast_path(self.codes, weights, YEARS_AHEAD * (self.per_year or 12), self.per_year)
        self._path = np.concatenate([path, np.zeros_like(path[:1])])

    def forward(self, periods: Tensor) -> Prompt:
        return NO_PROMPT if self.standing < 0 else self._forecast(periods)

    def _forecast(self, periods: Tensor) -> Prompt:
        return self.with_codes(torch.from_numpy(self._path_at(periods.cpu().numpy())).to(self.basis))

    def _path_at(self, periods: np.ndarray) -> np.ndarray:
        return self._path[periods.clip(0, len(self._path) - 1)]

    def with_codes(self, codes: Tensor) -> Prompt:
        modulation, shortcut = self._vectors(codes).split(list(self.sizes), dim=1)
        return Prompt(modulation=modulation, shortcut=shortcut if self.sizes[1] else None)

    def _vectors(self, codes: Tensor) -> Tensor:
        return codes @ self.basis if self.generic is None else torch.addmm(self.generic, codes, self.basis)

    def measure(self, network: Promptable, own: Samples, start: np.ndarray, unit: float, limit: int) -> Evidence:
        """What the samples of one period say about its code."""
        limit = max(limit, network.cheap_samples)
        if self.anchored:
            return measure_by_descent(network, own, self.with_codes, start, unit, limit, CODE_PENALTY)
        return measure(network, own, self.with_codes, start, unit, limit)

    def test(self, network: Promptable, unseen: Samples) -> float:
        """Note how the forecast prompts do on samples that they were not fitted on. Returns their loss."""
        chosen = unseen.thinned(MAX_CHECKED_SAMPLES)
        bare, prompted = (network.mean_loss(chosen, prompt) for prompt in (lambda _: NO_PROMPT, self._forecast))
        saved = (bare - prompted) / network.loss_unit(bare)
        periods = unseen.represented / (self.evidence.typical_count or unseen.represented)
        effect = periods * np.clip(saved + TEST_NOISE, -MAX_TEST_EFFECT, MAX_TEST_EFFECT)
        self.standing = float(self.standing * 0.5 ** (periods / STANDING_HALF_LIFE) + effect)
        self.last_test = (saved, len(unseen))
        return prompted

    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """Two Gauss-Newton steps from each new period's forecast code. The basis stays as it is."""
        new = copy.deepcopy(self)
        with runner.on_gpu(network, new):
            for own in runner.progress("New periods", samples.split()):
                with network.remembering():
                    new._learn_period(network, own)
        return new

    def _learn_period(self, network: Promptable, own: Samples) -> None:
        # A period with outliers has a large loss, and must not outweigh the others for it.
        unit = max(self.unit, network.loss_unit(self.test(network, own)))
        if len(self.basis):
            period = own.periods[0]
            begun = self.anchored and period < len(self.evidence) and self.evidence.count[period]
            code = self.codes[period] if begun else self._path_at(period)
            for _ in range(2):
                evidence = self.evidence + self.measure(network, own, code, unit, SAMPLES_PER_UPDATED_PERIOD)
                code = evidence.codes(CODE_PENALTY, self.anchored)[period]
            self.set_evidence(evidence)

    def ablated(self, keep: Ablation) -> Self:
        new = copy.deepcopy(self)
        new.standing = 0.0
        if keep == "forecast":
            new.last_test = None
        else:
            new._set_weights(np.eye(len(RULES))[0] * (keep == "last"))
        return new

    def vectors(self, periods: np.ndarray) -> np.ndarray:
        return self._path_at(periods) @ self.basis.detach().cpu().double().numpy()

    def describe(self) -> str:
        test = ""
        if self.last_test:
            saved, count = self.last_test
            test = (
                f"; in the latest test, on {count:,} windows that they were not fitted on, prompts "
                f"{'lowered' if saved > 0 else 'raised'} the loss by {abs(saved):.1%}"
            )
        if self.standing < 0:
            return f"none, because the base alone has done better of late{test}"
        parts = ["the generic prompt"] if self.generic is not None else []
        if len(self.basis):
            blend = [f"{w:.2f} x {rule}" for w, rule in zip(self.weights, RULES, strict=True) if w >= 0.005]
            parts.append(
                f"a code for each period, forecast as {' + '.join(blend) or 'zero'}, which did best in a replay of "
                f"{np.count_nonzero(self.evidence.count)} periods"
            )
        return " and ".join(parts) + test
