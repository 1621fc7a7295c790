"""Prompts with a few numbers for each period: prompt(t) = generic + code(t) @ basis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.prompts import MIN_PERIODS, Ablation, Promptable, Prompts
from darts_tdg.prompting.quadratic import QuadraticStats, measure, measure_by_descent
from darts_tdg.prompting.replay import RULES, choose_weights, forecast_path, proposals
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.training import NOT_FINITE, Runner
from darts_tdg.serialization import fields_of

CODE_PENALTY = 0.01
YEARS_AHEAD = 10  # or as many months where there are no years; the code is zero after that
SAMPLES_PER_UPDATED_PERIOD = 256
MAX_CHECKED_SAMPLES = 2048


@dataclass(frozen=True, eq=False)
class CodePrompts(Prompts):
    """Serves each period the code that was forecast for it from earlier periods.

    Attributes
    ----------
    sizes
        How many numbers of a prompt modulate the network, and how many go to its shortcut.
    stats
        Each period's loss as a function of its code.
    unit
        The loss that counts as 100%.
    anchored
        Whether codes are found by descent from their forecast, as a network with `damping` needs.
    fixed_weights
        For an ablation, the weights of the forecasting rules, in place of those that did best in the replay.
    """

    sizes: tuple[int, int]
    generic: Tensor | None
    basis: Tensor
    stats: QuadraticStats
    per_year: int | None
    unit: float
    anchored: bool = False
    fixed_weights: np.ndarray | None = None

    @cached_property
    def codes(self) -> np.ndarray:
        """The code that fits each period best."""
        return self.stats.codes(CODE_PENALTY, self.anchored)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weights of the rules that forecast a code."""
        if self.fixed_weights is not None:
            return self.fixed_weights
        forecastable = len(self.basis) > 0 and np.count_nonzero(self.stats.count) >= MIN_PERIODS
        return choose_weights(self.stats, self.codes, self.per_year) if forecastable else np.zeros(len(RULES))

    @cached_property
    def _path(self) -> np.ndarray:
        path = forecast_path(self.codes, self.weights, YEARS_AHEAD * (self.per_year or 12), self.per_year)
        return np.concatenate([path, np.zeros_like(path[:1])])

    def __call__(self, periods: Tensor) -> Prompt:
        codes = torch.from_numpy(self._path_at(periods.cpu().numpy()))
        return self.with_codes(codes.to(periods.device, self.basis.dtype))

    def _path_at(self, periods: np.ndarray) -> np.ndarray:
        return self._path[periods.clip(0, len(self._path) - 1)]

    def with_codes(self, codes: Tensor) -> Prompt:
        """The prompts that one code for each sample stands for, on the device of the codes."""
        basis = self.basis.to(codes.device)
        vectors = codes @ basis if self.generic is None else torch.addmm(self.generic.to(codes.device), codes, basis)
        modulation, shortcut = vectors.split(list(self.sizes), dim=1)
        return Prompt(modulation=modulation, shortcut=shortcut if self.sizes[1] else None)

    def measure(self, network: Promptable, own: Samples, start: np.ndarray, unit: float, limit: int) -> QuadraticStats:
        """Approximate the loss of one period near the code `start`, from about `limit` of its samples."""
        limit = max(limit, network.cheap_samples)
        if self.anchored:
            return measure_by_descent(network, own, self.with_codes, start, unit, limit, CODE_PENALTY)
        return measure(network, own, self.with_codes, start, unit, limit)

    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """Two Gauss-Newton steps from each new period's forecast code. The basis stays as it is."""
        if not len(self.basis):
            return self
        state = self
        with runner.holding(network):
            for own in runner.progress("New periods", samples.split()):
                with network.remembering():
                    state = state._with_period(network, own)
        return state

    def _with_period(self, network: Promptable, own: Samples) -> Self:
        loss = network.mean_loss(own.thinned(MAX_CHECKED_SAMPLES), self)
        if not np.isfinite(loss):
            raise FloatingPointError(NOT_FINITE)
        # A period with outliers has a large loss, and must not outweigh the others for it.
        unit, period = max(self.unit, network.loss_unit(loss)), own.periods[0]
        begun = self.anchored and period < len(self.stats) and self.stats.count[period]
        code = self.codes[period] if begun else self._path_at(period)
        for _ in range(2):
            stats = self.stats + self.measure(network, own, code, unit, SAMPLES_PER_UPDATED_PERIOD)
            code = stats.codes(CODE_PENALTY, self.anchored)[period]
        return replace(self, stats=stats)

    def ablated(self, keep: Ablation) -> Self:
        return replace(self, fixed_weights=np.eye(len(RULES))[0] * (keep == "last"))

    def pack(self) -> dict[str, Any]:
        config = {name: getattr(self, name) for name in ("sizes", "per_year", "unit")}
        config |= {"code_size": len(self.basis), "generic": self.generic is not None, "anchored": self.anchored}
        tensors = {"generic": self.generic, "basis": self.basis}
        weights = {name: tensor.numpy().copy() for name, tensor in tensors.items() if tensor is not None}
        return {"method": "auto", "config": config | {"evidence": fields_of(self.stats)}, "weights": weights}

    @classmethod
    def unpack(cls, config: dict[str, Any], weights: dict[str, np.ndarray], dtype: torch.dtype) -> Self:
        tensors: dict[str, Any] = {name: torch.tensor(array, dtype=dtype) for name, array in weights.items()}
        kept = {name: config[name] for name in ("sizes", "per_year", "unit", "anchored") if name in config}
        stats = QuadraticStats(**config["evidence"])
        return cls(generic=tensors.get("generic"), basis=tensors["basis"], stats=stats, **kept)

    def vectors(self, periods: np.ndarray) -> np.ndarray:
        return self._path_at(periods) @ self.basis.double().numpy()

    def describe(self) -> str:
        parts = ["the generic prompt"] if self.generic is not None else []
        if len(self.basis):
            # A rule with nothing to go on, such as last year's code in the first year, adds nothing to the next code.
            weights = self.weights * proposals(self.codes, np.array([1]), self.per_year)[0].any(axis=1)
            blend = [f"{w:.2f} x {rule}" for w, rule in zip(weights, RULES, strict=True) if w >= 0.005]
            parts.append(
                f"a code for each period, the next forecast as {' + '.join(blend) or 'zero'}, with weights from a "
                f"replay of {np.count_nonzero(self.stats.count)} periods"
            )
        return " and ".join(parts)
