"""The recommended model for a table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import darts.models
import numpy as np
import pandas as pd
from pytorch_lightning.accelerators import CUDAAccelerator, MPSAccelerator

import darts_tdg.models
from darts_tdg import wording
from darts_tdg.checks import check_positive
from darts_tdg.forecasting.backbones.backbone import Backbone
from darts_tdg.forecasting.backbones.table import find_backbone
from darts_tdg.forecasting.defaults import window_lengths
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import step_length, time_zone
from darts_tdg.reading.table import Table, label

_DAY = pd.Timedelta(days=1)


@dataclass(frozen=True)
class Recipe:
    """The few choices that are left once the recommended configuration is taken.

    Attributes
    ----------
    horizon
        The steps to forecast. By default, they follow the frequency.
    period
        By default a month, a quarter for weekly data, and a year for coarser data.
    base
        The name of a model class in `darts.models` or `darts_tdg.models`.
    seed, accelerator
        Darts' `random_state`, and Lightning's accelerator.
    """

    horizon: int | None = None
    period: str | None = None
    base: str = "TiDEModel"
    seed: int = 0
    accelerator: str = "cpu"

    def period_for(self, table: Table) -> str:
        step = step_length(table.series[0].freq)
        return self.period or ("month" if step < 5 * _DAY else "quarter" if step < 28 * _DAY else "year")

    def model(self, table: Table, lengths: list[int]) -> TemporalPromptForecaster:
        """An unfitted model for the series of `table`, of which it will be trained on `lengths` steps."""
        check_positive(horizon=self.horizon)
        first, (base, backbone) = table.series[0], _find_base(self.base)
        given = {} if self.horizon is None else {"output_chunk_length": self.horizon}
        length = int(np.median([length for length in lengths if length] or [0]))
        params: dict[str, Any] = window_lengths(
            first.freq, length, backbone.max_look_back, given, backbone.min_look_back
        )
        if base is darts.models.TiDEModel and (step := step_length(first.freq)) < 7 * _DAY:
            calendar: dict[str, Any] = {"cyclic": {"future": ["hour", "dayofweek"] if step < _DAY else ["dayofweek"]}}
            if tz := time_zone(first):
                calendar["tz"] = tz
            params |= {"add_encoders": calendar, "temporal_width_future": 0}
        return TemporalPromptForecaster(
            base, self.period_for(table), random_state=self.seed, pl_trainer_kwargs=hardware(self.accelerator), **params
        )


def _find_base(name: str) -> tuple[type, Backbone]:
    base = getattr(darts_tdg.models, name, None) or getattr(darts.models, name, None)
    expected = "Expected one of Darts' torch models, such as 'TiDEModel' or 'NHiTSModel'."
    if not isinstance(base, type):
        raise ValueError(f"Unknown `base` {name!r}. {expected} Other libraries' classes work from Python.")
    if base is darts.models.RNNModel:
        raise ValueError("As `base`, 'RNNModel' would forecast one step only. Use 'BlockRNNModel'.")
    try:
        return base, find_backbone(base, {})
    except TypeError:
        raise ValueError(f"The `base` {name!r} cannot take prompts. {expected}") from None


def hardware(accelerator: str) -> dict[str, Any]:
    if accelerator == "gpu" and not (CUDAAccelerator.is_available() or MPSAccelerator.is_available()):
        raise ValueError("`accelerator='gpu'` was asked for, but PyTorch finds no GPU.")
    return {"accelerator": accelerator, "devices": 1}  # more would run the whole command once on each


def window(model: TemporalPromptForecaster) -> int:
    return model.input_chunk_length + model.output_chunk_length


def long_enough(table: Table, model: TemporalPromptForecaster) -> Table:
    """`table` without the series that hold no window, of which it takes note."""
    kept = [at for at, series in enumerate(table.series) if len(series) >= window(model)]
    need = f"{model.input_chunk_length} steps to read and {model.output_chunk_length} to forecast"
    if not kept:
        longest = wording.count(max(map(len, table.series)), "step")
        raise ValueError(f"The data is too short: it has {longest}, and the model needs {need}.")
    short = [label(name) for name, series in zip(table.names, table.series, strict=True) if len(series) < window(model)]
    notes = [f"Too short to learn from, which takes {need}: {wording.names(short)}."] if short else []
    return replace(table.take(kept), notes=table.notes + notes)


@contextmanager
def naming_series(table: Table) -> Iterator[None]:
    """The forecaster's errors know a series by its position, and the user by its name."""
    try:
        yield
    except ValueError as error:
        named = re.sub(r"`?series`? (\d+)", lambda at: f"series {label(table.names[int(at[1])])!r}", str(error))
        raise ValueError(named.replace("`series`", "the target")) from error
