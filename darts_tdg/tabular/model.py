"""A fitted estimator's model: a frozen base, the corrections that are proposed for it, and their mix."""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.replay import FADE
from darts_tdg.prompting.training import Runner
from darts_tdg.serialization import fields_of
from darts_tdg.tabular.bases import EstimatorBase, TreeBase
from darts_tdg.tabular.data import dense_rows, in_chunks, labels_of, resampled, source_of, weights_of_rows
from darts_tdg.tabular.features import ColumnEncoder
from darts_tdg.tabular.head_inputs import HeadInputs
from darts_tdg.tabular.heads import KINDS, TableHeads
from darts_tdg.tabular.history import History
from darts_tdg.tabular.losses import Loss, Rows

METHOD = "method"
LASTING = ("generic", "seasonal")  # the other corrections fade with each further domain ahead
PRIORS = {"generic": 0.1, "recent": 0.1, "refitted": 0.35, METHOD: 0.25}  # of each correction of these kinds
EVIDENCE = 20  # the independent errors that a domain is worth, since its rows err together
TELLING_ROWS = 256  # with which any domain is worth that
MAX_MOVED_FEATURES = 32
MEASURED_ROWS = 4096
ROWS_PER_PIECE, VALUES_PER_PIECE = 8192, 2**22
NEGLIGIBLE_WEIGHT = 0.005


@dataclass(frozen=True)
class HeadSettings:
    """What the heads are built with, once they get their first rows. The kinds in `without` are not used."""

    loss: str
    per_year: int | None
    waves: int
    without: tuple[str, ...] = ()
    quantile: float = 0.5


@dataclass(frozen=True, eq=False)
class TableModel:
    """Serves the base's outputs plus the mix of all corrections. No method changes it.

    Attributes
    ----------
    base
        The model of the pooled rows.
    method
        DDA, or a network with prompts inside it. Its difference from the base is one of the corrections.
    mix, settings, heads
        Without a mix, the method serves alone, or else the base. The heads are built from the first rows they learn.
    """

    base: Any
    method: Any = None
    mix: Mix | None = None
    settings: HeadSettings | None = None
    heads: TableHeads | None = None

    @classmethod
    def mixed(cls, base: Any, method: Any, settings: HeadSettings) -> Self:
        """A model whose heads and mix have seen nothing."""
        return cls(base, method, Mix.of([(kind, PRIORS.get(kind, 0)) for kind in [*KINDS, METHOD]]), settings)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each correction in the next domain. The method's is the last."""
        assert self.mix is not None
        assert self.settings is not None
        idle = KINDS if self.heads is None or self.heads.now < 0 else [] if self.settings.per_year else ["seasonal"]
        return self.mix.weights([*self.settings.without, *idle, *[METHOD] * (self.method is None)])

    @property
    def pooled(self) -> bool:
        """Whether later domains get the outputs of the pooled model."""
        if self.mix is None:
            return (self.method or self.base).pooled
        return self.base.pooled and not (self.weights > NEGLIGIBLE_WEIGHT).any()

    def shares(self) -> dict[str, float]:
        """The weight of each kind of correction that has any."""
        if self.mix is None:
            return {}
        sums = {kind: float(self.weights[np.equal(self.mix.kinds, kind)].sum()) for kind in self.mix.kinds}
        return {kind: share for kind, share in sums.items() if share > NEGLIGIBLE_WEIGHT}

    def outputs(self, samples: Samples) -> np.ndarray:
        """Logits or standardised targets. A domain that was learned gets the head that was fitted on it."""
        if self.mix is None:
            return outputs_of(self.method or self.base, samples)
        base, share = outputs_of(self.base, samples), self.weights[-1]
        method = outputs_of(self.method, samples) - base if share else np.zeros_like(base)
        if self.heads is None or self.heads.now < 0:
            return base + share * method
        temporal = not (self.settings and "recent" in self.settings.without)
        fitted = self.heads.fitted if temporal else {}
        outputs, known = base.copy(), sorted(fitted)
        for positions in in_chunks(samples, by_period=True):
            x, period = dense_rows(samples.where(positions)), int(samples.periods[positions[0]])
            inputs = self.heads.inputs(x, base[positions])
            period = period if temporal else max(self.heads.open) + 1
            if fitted and period <= known[-1]:
                head = fitted[known[max(bisect(known, period) - 1, 0)]]
                outputs[positions] += (kept := min(share, 1)) * method[positions] + (1 - kept) * (inputs @ head)
            else:
                corrections = self._corrections(x, base[positions], period, inputs, method[positions])
                outputs[positions] += corrections @ self.weights
        return outputs

    def updated(self, samples: Samples, runner: Runner | None) -> Self:
        """Each domain in turn is first predicted, which teaches the mix, and then learned."""
        model, outputs = self, None if self.mix is None else outputs_of(self.base, samples)
        if outputs is not None:
            model = model.with_heads(samples, outputs)
        for period in np.unique(samples.periods):
            own = samples.where(chosen := samples.periods == period)
            if outputs is not None:
                model = model.learned(own, outputs[chosen])
            # A few rows far ahead, as with a mistyped date, must not make the method skip the domains before them.
            if model.method is not None and (model.heads is None or period <= model.heads.now + 1):
                model = replace(model, method=model.method.updated(resampled(own), runner))
        return model

    def with_heads(self, samples: Samples, outputs: np.ndarray) -> Self:
        """With empty heads that suit these rows and the base's `outputs` for them, unless it has heads."""
        if self.heads is not None or self.settings is None:
            return self
        features, settings = source_of(samples).features, self.settings
        inputs = HeadInputs.fit(dense_rows(samples.thinned(MEASURED_ROWS)), outputs, settings.waves)
        moved = len(features.numeric) if isinstance(features, ColumnEncoder) else 0
        moved *= moved <= MAX_MOVED_FEATURES and "simulated" not in settings.without
        usual = float(np.median(np.unique(samples.periods, return_counts=True)[1]))
        loss = Loss(settings.loss, settings.quantile).in_units_of(outputs, labels_of(samples))
        history = History.empty(len(inputs.cancelling(count := outputs.shape[1])), count, moved)
        return replace(self, heads=TableHeads(inputs, loss, settings.per_year, usual, history, {}, {}))

    def learned(self, samples: Samples, outputs: np.ndarray, tested: bool = True) -> Self:
        """With heads that have learned these rows, for which the base gave `outputs`.

        If `tested`, neither those outputs nor the method's rest on the rows, so that the mix can learn from them too.
        """
        model, size = self, math.prod(source_of(samples).features.shape)
        for period in np.unique(samples.periods).tolist():
            positions = np.flatnonzero(samples.periods == period)
            count = int(np.ceil(len(positions) / np.clip(VALUES_PER_PIECE // max(size, 1), 256, ROWS_PER_PIECE)))
            for piece in (positions[first::count] for first in range(count)):
                model = model._with_piece(samples.where(piece), outputs[piece], period, tested)
        return model

    def pack(self) -> dict[str, Any]:
        """As plain values and arrays, but for an estimator or module of the user's."""
        parts = {
            name: part and part.pack() for name, part in fields_of(self).items() if name not in ("mix", "settings")
        }
        parts |= {"mix": self.mix and fields_of(self.mix), "settings": self.settings and fields_of(self.settings)}
        return parts | {"kind": getattr(self.base, "kind", "own")}

    @classmethod
    def unpack(cls, saved: dict[str, Any], own_class: Any) -> Self:
        """The model that `pack` described. The method, and a base that is a network, are of the `own_class`."""
        base_class = {"own": own_class, TreeBase.kind: TreeBase, EstimatorBase.kind: EstimatorBase}[saved["kind"]]
        return cls(
            saved["base"] and base_class.unpack(saved["base"]),
            saved["method"] and own_class.unpack(saved["method"]),
            saved["mix"] and Mix(**saved["mix"]),
            saved["settings"] and HeadSettings(**saved["settings"]),
            saved["heads"] and TableHeads.unpack(saved["heads"]),
        )

    def _with_piece(self, own: Samples, outputs: np.ndarray, period: int, tested: bool) -> Self:
        heads, mix, x = self.heads, self.mix, dense_rows(own)
        assert heads is not None
        assert mix is not None
        rows = Rows(heads.inputs(x, outputs, np.float32), outputs, labels_of(own), weights_of_rows(own))
        learned = heads.learned(x, rows, period, (self.weights * self._fades(period))[:-1])
        mix = mix.aged(int(tested and learned.now > heads.now))
        if tested and not heads.is_closed(period) and heads.before(period).period >= 0:
            method = np.zeros_like(outputs) if self.method is None else outputs_of(self.method, own) - outputs
            corrections = self._corrections(x, outputs, period, rows.inputs, method)
            errors, weights = heads.loss.approximated(outputs + (served := corrections @ self.weights), rows.y)
            weights = weights * rows.weights * heads.loss.trust(errors)
            known = heads.open[period].rows if period in heads.open else 0
            share = np.diff(np.minimum(np.array([known, known + len(x)]) / min(heads.usual, TELLING_ROWS), 1)).item()
            weights = np.broadcast_to(weights[:, None], errors.shape)
            mix = mix.learned(corrections, errors + served, weights, EVIDENCE * max(share, 1e-3), 0)
        return replace(self, heads=learned, mix=mix)

    def _corrections(
        self, x: np.ndarray, outputs: np.ndarray, period: int, inputs: np.ndarray, method: np.ndarray
    ) -> np.ndarray:
        assert self.heads is not None
        return np.dstack([self.heads.corrections(x, outputs, period, inputs), method]) * self._fades(period)

    def _fades(self, period: int) -> np.ndarray:
        assert self.heads is not None
        further = max(period - self.heads.before(period).period - 1, 0)
        return np.where(np.isin([*KINDS, METHOD], LASTING), 1, FADE**further)


def outputs_of(model: Any, samples: Samples) -> np.ndarray:
    """The outputs of a base or a method. Logits have the mean 0, so that they can be compared and mixed."""
    if isinstance(model, EstimatorBase):
        outputs = model.predict(samples)
    else:
        outputs = np.empty(0)
        for positions in in_chunks(samples):
            part = model.outputs(dense_rows(own := samples.where(positions)), own.periods)
            # Filled in place: small results kept between large temporaries would stop the heap from shrinking.
            outputs = outputs if len(outputs) else np.empty((len(samples), part.shape[1]))
            outputs[positions] = part
    return outputs - outputs.mean(axis=1, keepdims=True) if outputs.shape[1] > 1 else outputs.astype(float)
