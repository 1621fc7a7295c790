"""What the default method learns from: a sample of windows, with the errors that the base makes on them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.forecasting.bases.base import BATCH_SIZE, ForecastOptions
from darts_tdg.forecasting.bases.training_set import TrainedBase
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.parallel import in_parts
from darts_tdg.forecasting.prompts.arrays import as_rows
from darts_tdg.forecasting.prompts.inputs import Inputs
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.forecasting.prompts.mixed import Sampling
from darts_tdg.forecasting.serving import centre
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.training import Runner

COSTLY_BATCH_SIZE = 64  # for a foundation model, so that its progress shows
CHUNK_LABELS, CHUNK_INPUTS = 2**16, 2**22  # the most that are read at a time
MAX_LABELS = 1_500_000  # of a fit, unless that leaves a series fewer than `MIN_WINDOWS`
MIN_WINDOWS = 48
MAX_REPLAYED = 72  # periods


@dataclass(frozen=True)
class Examples:
    """The windows at `rows` with the base's point forecasts: `bare`, and `prompted` with codes or context prompts.

    Attributes
    ----------
    importance
        The weight of each window in the mix. Where it is zero, the base has not been called, and its forecasts are
        the last known value.
    in_sample
        Whether the base has trained on it.
    widths
        Those of the base's own distributions, if it has any.
    """

    state: ModelState
    windows: Windows
    rows: np.ndarray
    importance: np.ndarray
    in_sample: np.ndarray
    bare: np.ndarray
    prompted: np.ndarray
    widths: np.ndarray | None = None

    @classmethod
    def of(cls, state: ModelState, windows: Windows, rows: np.ndarray) -> Self:
        """Before any call of the base."""
        shape, no = windows.shape, np.zeros(len(rows), bool)
        last = np.nan_to_num(windows.values["series"][rows - shape.shift - 1, None]).repeat(shape.horizon, axis=1)
        return cls(state, windows, rows, no.astype(float), no, last, last)

    def with_bare(self, trained: TrainedBase, importance: np.ndarray, runner: Runner) -> Self:
        """With the base's own forecasts. Where a row has a stand-in, that forecasts in place of the base."""
        bare, left = self.bare.astype(np.float64), self.rows[importance > 0]
        widths = None if trained.base.likelihood is None else np.zeros(bare.shape, np.float32)
        for base, own in [*trained.stand_ins, (trained.base, self.rows)]:
            chosen, left = np.intersect1d(left, own), np.setdiff1d(left, own)
            if len(chosen):
                state = replace(self.state, base=base)
                at = np.searchsorted(self.rows, chosen)
                bare[at], width = _centres(state, self.windows, chosen, runner, False)
                if widths is not None:
                    widths[at] = width
        in_sample = np.isin(self.rows, trained.in_sample)
        return replace(self, importance=importance, in_sample=in_sample, bare=bare, prompted=bare, widths=widths)

    def with_prompted(self, state: ModelState, runner: Runner) -> Self:
        """With the second forecasts, if `state` has prompts that go into the base."""
        assert state.mixed is not None
        prompted, called = self.bare.copy(), self.importance > 0
        if state.mixed.prompts_base and called.any():
            prompted[called], _ = _centres(state, self.windows, self.rows[called], runner, True)
        return replace(self, prompted=prompted)

    def periods(self, step: int, sampling: Sampling) -> np.ndarray:
        """The merged period in which this step of each window lies."""
        return self.windows.periods[self.rows + step] // sampling.merged

    def batches(self, positions: np.ndarray) -> list[np.ndarray]:
        """`positions`, as many at a time as fit in memory."""
        read = self.windows.shape.look_back * sum(values.shape[1] for values in self.windows.values.values())
        size = max(min(CHUNK_LABELS // self.bare[0].size, CHUNK_INPUTS // read), 1)
        return np.split(positions, range(size, len(positions), size))

    def chunks(self, positions: np.ndarray, layout: Layout | None) -> Iterator["Chunk"]:
        """The examples at `positions`, in `batches`."""
        return (Chunk(self, own, layout) for own in self.batches(positions))


class Chunk:
    """Some examples as rows, with the `weights` of their labels.

    `errors` are those that the prompts correct, and `bare_errors` those of the base. They differ only beside a
    foundation model. Both are zero without a label.
    """

    def __init__(self, examples: Examples, positions: np.ndarray, layout: Layout | None) -> None:
        self.rows, bare = examples.rows[positions], examples.bare[positions]
        batch: Any = examples.windows.batch(self.rows, context=layout.context if layout else 0)
        units, errors = batch.moments(examples.state.scaling), np.nan_to_num(batch.future_target - bare)
        self.in_sample, self.importance = (
            one[positions].repeat(bare.shape[2])[:, None] for one in (examples.in_sample, examples.importance)
        )
        self.weights, self.prompted = (
            as_rows(batch.sample_weight).astype(np.float32),
            examples.prompted[positions] - bare,
        )
        self.inputs: Any = Inputs(layout, batch, bare, units) if layout else None
        if self.inputs is None:
            errors, self.prompted = (as_rows(one / units["series"].scale) for one in (errors, self.prompted))
        else:
            errors, self.weights = self.inputs.in_rows(errors), self.weights * self.inputs.ready[:, None]
        # A row's unit in its series' deviations, also where a look-back in other units has been scaled by itself.
        trained = examples.state.scaling.moments(list(batch.series), {"series": batch.past_target}, adapt=False)
        self.unit = as_rows(units["series"].scale / trained["series"].scale) * (
            self.inputs.spread if self.inputs else 1
        )
        self.names, self.width, self.actuals = batch.series, bare.shape[2], np.nan_to_num(as_rows(batch.future_target))
        self.scale = as_rows(units["series"].scale) * (self.inputs.spread if self.inputs else 1)  # to the user's units
        self.own_width = None if examples.widths is None else examples.widths[positions]
        ahead = self.inputs.bare - self.inputs.base if self.inputs else 0
        self.bare_errors, self.errors = (np.where(self.weights > 0, one, 0) for one in (errors, errors + ahead))


def sampled(windows: Windows, rows: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """About this share of `rows`. Each is chosen by its series and its time alone."""
    if np.all(share >= 1):
        return rows
    names, chosen = pd.util.hash_array(windows.names.astype(str).astype(object)), []
    for start in range(0, len(rows), CHUNK_INPUTS):
        own, limits = (one[start : start + CHUNK_INPUTS] for one in np.broadcast_arrays(rows, share * 2.0**64))
        times = windows.times[own]
        keys = (times.astype("M8[ns]") if times.dtype.kind == "M" else times).astype(np.uint64)
        chosen.append(own[pd.util.hash_array(keys + names[windows.series_of(own)]) < limits])
    return np.concatenate([rows[:0].astype(np.int64), *chosen])


def plan_sampling(windows: Windows, rows: np.ndarray, absolute: bool) -> Sampling:
    """How a model that is fitted on these windows learns."""
    series, width, horizon = len(windows.names), windows.values["series"].shape[1], windows.shape.horizon
    share = min(max(MAX_LABELS // (horizon * width), MIN_WINDOWS * series) / len(rows), 1)
    weights, merged = windows.label_weights, math.ceil((windows.periods[rows].max() + 1) / MAX_REPLAYED)
    evidence = 1 / max(horizon * share * (series * width) ** 0.5, 1)
    return Sampling(
        share, merged=merged, evidence=evidence, usual_weight=float(weights[weights > 0].mean()), absolute=absolute
    )


def usual_errors(examples: Examples, layout: Layout | None) -> tuple[float, float]:
    """The median size of the base's error in a row; and that of the usual cycle at the present level."""
    own, others, called = [], [], np.flatnonzero(examples.importance)
    for chunk in examples.chunks(called[:: len(called) // 2048 + 1], layout):
        moved = chunk.inputs.at_present_level() - chunk.inputs.base if layout else 0
        own.append(sizes(chunk.bare_errors))
        others.append(sizes(np.where(chunk.weights > 0, chunk.errors - moved, 0)))
    first, second = (np.concatenate(one) for one in (own, others))
    return _median_size(first), _median_size(second)


def sizes(errors: np.ndarray) -> np.ndarray:
    """The root mean square of each row."""
    return np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))


def _median_size(found: np.ndarray) -> float:
    return float(np.median(found[found > 0])) if found.any() else 1.0


def _centres(
    state: ModelState, windows: Windows, rows: np.ndarray, runner: Runner, prompted: bool
) -> tuple[np.ndarray, Any]:
    size = COSTLY_BATCH_SIZE if state.spec.pretrained else BATCH_SIZE
    options = ForecastOptions(state.base.shape.horizon, Hardware.of(runner.trainer_kwargs), size)
    name, context = ("Prompted forecasts", state.context) if prompted else ("Base forecasts", 0)

    def work(state: ModelState, batches: Sequence[np.ndarray]) -> list[tuple]:
        with state.base.running(options):
            shown = runner.counting(name, batches)
            return [centre(state, windows.batch(own, context=context), options, prompted) for own in shown]

    parts = in_parts(work, state, np.split(rows, range(size, len(rows), size)), runner.n_jobs)
    centres, widths = zip(*chain(*parts), strict=True)
    return np.concatenate(centres), None if widths[0] is None else np.concatenate(widths)
