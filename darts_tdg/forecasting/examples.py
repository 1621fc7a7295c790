"""What the default method learns from: a sample of windows, with the errors that the base makes on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.training_set import TrainedBase
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.prompts.inputs import Inputs, as_rows
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.forecasting.prompts.mixed import Sampling
from darts_tdg.forecasting.serving import centre
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.training import Runner

BATCH_SIZE = 512
CHUNK_VALUES = 2**16  # labels that are read at a time
MAX_LABELS = 1_500_000  # of a fit, unless that leaves a series fewer than `MIN_WINDOWS`
MIN_WINDOWS = 48
MAX_REPLAYED = 72  # periods


@dataclass(frozen=True)
class Examples:
    """The windows at `rows` with the base's point forecasts: `bare`, and `coded` with the prompts inside it."""

    state: ModelState
    windows: Windows
    rows: np.ndarray
    in_sample: np.ndarray
    bare: np.ndarray
    coded: np.ndarray

    @classmethod
    def of(
        cls,
        state: ModelState,
        windows: Windows,
        rows: np.ndarray,
        runner: Runner,
        trained: TrainedBase,
    ) -> Self:
        """Where a row has a stand-in, that forecasts in place of the base."""
        bare, left = np.zeros((len(rows), state.base.shape.horizon, windows.values["series"].shape[1])), rows
        for base, own in [*trained.stand_ins, (state.base, rows)]:
            chosen, left = np.intersect1d(left, own), np.setdiff1d(left, own)
            if len(chosen):
                bare[np.searchsorted(rows, chosen)] = _centres(
                    replace(state, base=base), windows, chosen, runner, False
                )
        return cls(state, windows, rows, np.isin(rows, trained.in_sample), bare, bare)

    def with_codes(self, state: ModelState, runner: Runner) -> Self:
        """With the forecasts of a state that has codes."""
        return replace(self, coded=_centres(state, self.windows, self.rows, runner, True))

    def periods(self, step: int, sampling: Sampling) -> np.ndarray:
        """The merged period in which this step of each window lies."""
        return self.windows.periods[self.rows + step] // sampling.merged

    def chunks(self, positions: np.ndarray, layout: Layout | None) -> Iterator["Chunk"]:
        """The examples at `positions`, as many at a time as fit in memory."""
        size = max(CHUNK_VALUES // self.bare[0].size, 1)
        return (Chunk(self, own, layout) for own in np.split(positions, range(size, len(positions), size)))


class Chunk:
    """Some examples as rows: the base's `errors`, which are zero where there is no label, and the labels' `weights`."""

    def __init__(self, examples: Examples, positions: np.ndarray, layout: Layout | None) -> None:
        self.rows, bare = examples.rows[positions], examples.bare[positions]
        batch: Any = examples.windows.batch(self.rows, context=layout.context if layout else 0)
        units, errors = batch.moments(examples.state.scaling), np.nan_to_num(batch.future_target - bare)
        self.in_sample = examples.in_sample[positions].repeat(bare.shape[2])[:, None]
        self.weights, self.coded = as_rows(batch.sample_weight).astype(np.float32), examples.coded[positions] - bare
        self.inputs: Any = Inputs(layout, batch, bare, units) if layout else None
        if self.inputs is None:
            errors, self.coded = (as_rows(one / units["series"].scale) for one in (errors, self.coded))
        else:
            errors, self.weights = self.inputs.in_rows(errors), self.weights * self.inputs.ready[:, None]
        # A row's unit in its series' deviations, also where a look-back in other units has been scaled by itself.
        trained = examples.state.scaling.moments(list(batch.series), {"series": batch.past_target}, adapt=False)
        self.unit = as_rows(units["series"].scale / trained["series"].scale) * (
            self.inputs.spread if self.inputs else 1
        )
        self.errors = np.where(self.weights > 0, errors, 0)
        self.sizes = _sizes(self.errors)


def sampled(windows: Windows, rows: np.ndarray, share: float) -> np.ndarray:
    """About this share of `rows`. Each is chosen by its series and its time alone."""
    if share >= 1:
        return rows
    times, names = windows.times[rows], pd.util.hash_array(windows.names.astype(str).astype(object))
    keys = (times.astype("M8[ns]") if times.dtype.kind == "M" else times).astype(np.uint64)
    return rows[pd.util.hash_array(keys + names[windows.series_of(rows)]) < share * 2.0**64]


def plan_sampling(windows: Windows, rows: np.ndarray, limit: int | None, absolute: bool) -> Sampling:
    """How a model that is fitted on these windows learns, if its base may be called on at most `limit` of them."""
    series, width, horizon = len(windows.names), windows.values["series"].shape[1], windows.shape.horizon
    share = min((limit or max(MAX_LABELS // (horizon * width), MIN_WINDOWS * series)) / len(rows), 1)
    weights, merged = windows.label_weights, math.ceil((windows.periods[rows].max() + 1) / MAX_REPLAYED)
    evidence = 1 / max(horizon * share * (series * width) ** 0.5, 1)
    return Sampling(share, merged, evidence, usual_weight=float(weights[weights > 0].mean()), absolute=absolute)


def usual_errors(examples: Examples, layout: Layout | None) -> tuple[float, float]:
    """The median size of the base's error in a row; and that of the usual cycle at the present level."""
    own, others = [], []
    for chunk in examples.chunks(np.arange(len(examples.rows))[:: len(examples.rows) // 2048 + 1], layout):
        moved = chunk.inputs.at_present_level() - chunk.inputs.base if layout else 0
        own.append(chunk.sizes)
        others.append(_sizes(np.where(chunk.weights > 0, chunk.errors - moved, 0)))
    first, second = (np.concatenate(sizes) for sizes in (own, others))
    return _median_size(first), _median_size(second)


def _sizes(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(errors, dtype=np.float64).mean(axis=1, keepdims=True))


def _median_size(sizes: np.ndarray) -> float:
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0


def _centres(state: ModelState, windows: Windows, rows: np.ndarray, runner: Runner, coded: bool) -> np.ndarray:
    options = ForecastOptions(state.base.shape.horizon, Hardware.of(runner.trainer_kwargs), BATCH_SIZE)
    batches = (windows.batch(own) for own in np.split(rows, range(BATCH_SIZE, len(rows), BATCH_SIZE)))
    with state.base.running(options):
        return np.concatenate([centre(state, batch, options, coded) for batch in batches])
