"""A forecaster that remembers the table it came from."""

import copy
import os
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.updating import OWN_SCALING_WINDOWS
from darts_tdg.reading import wording
from darts_tdg.reading.cells import Source
from darts_tdg.reading.reader import read_table
from darts_tdg.reading.table import Table, label
from darts_tdg.routine import memory
from darts_tdg.routine.origins import ready_to_forecast
from darts_tdg.routine.output import as_frame
from darts_tdg.routine.recipe import Recipe, hardware, long_enough, naming_series, window


@dataclass(frozen=True)
class TableModel:
    """What `darts-tdg fit` saves. No method changes it.

    Attributes
    ----------
    forecaster
        The fitted model.
    recent
        The last steps of each series, with the layout of their table.
    notes
        What the call that made this one dropped, merged or assumed.
    """

    forecaster: TemporalPromptForecaster
    recent: Table
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: Table, recipe: Recipe, verbose: bool = True) -> Self:
        """Train the model of `recipe` on all of `table`."""
        forecaster = recipe.model(table, [len(series) for series in table.series])
        usable = long_enough(table, forecaster)
        with naming_series(usable):
            forecaster.fit(**usable.inputs, verbose=verbose)
        return cls._of(forecaster, table, usable.notes)

    def read(self, source: Source, **options: Any) -> Table:
        """Read a table with the remembered columns and options. Those of `read_series` that are given replace them."""
        return memory.renamed(read_table(source, **asdict(self.recent.layout) | options), self.recent)

    def update(self, table: Table, verbose: bool = True) -> Self:
        """The model after learning the prompts of what is new in `table`."""
        notes = self._news(table)
        known = memory.joined(self.recent, table)
        usable, forecaster = long_enough(known, self.forecaster), copy.deepcopy(self.forecaster)
        with naming_series(usable):
            forecaster.update(**usable.inputs, verbose=verbose)
        return self._of(forecaster, known, usable.notes + notes)

    def forecast(self, table: Table | None = None) -> tuple[pd.DataFrame, list[str]]:
        """The steps after the last target value of each series in `table`, or else in `recent`; and notes."""
        look_back, horizon = self.forecaster.input_chunk_length, self.forecaster.output_chunk_length
        ready = ready_to_forecast(self.recent, table or self.recent, look_back, horizon)
        with naming_series(ready):
            forecasts = self.forecaster.predict(horizon, **ready.inputs, verbose=False, show_warnings=False)
        return as_frame(forecasts, ready.names, ready.layout), ready.notes

    def save(self, path: str | os.PathLike) -> None:
        """Replace `path` in one step. `TemporalPromptForecaster.load` opens the file too."""
        self.forecaster.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike, accelerator: str = "cpu") -> Self:
        forecaster = TemporalPromptForecaster.load(path, hardware(accelerator))
        if forecaster._table is None:
            raise ValueError(
                f"{path} was not made by `darts-tdg fit`, so it knows no columns. Use it from Python, or fit again."
            )
        recent = memory.unpack(forecaster._table)
        if len(recent.names) == 1 and forecaster.training_series is not None:  # it may have been updated from Python
            past, future = (None if one is None else [one] for one in forecaster._history[1:])
            recent = memory.joined(
                recent, Table(recent.layout, recent.names, [forecaster.training_series], past, future)
            )
        return cls(forecaster, recent)

    @classmethod
    def _of(cls, forecaster: TemporalPromptForecaster, table: Table, notes: list[str]) -> Self:
        # Enough for a new series to earn its own scaling from several files.
        recent = memory.latest(table, (OWN_SCALING_WINDOWS + 1) * window(forecaster))
        forecaster._table = memory.pack(recent)
        model = cls(forecaster, recent, tuple(notes))
        model._check_it_forecasts()
        return model

    def _check_it_forecasts(self) -> None:
        """On each series' last window, for which the future covariates are known."""
        usable, horizon = long_enough(self.recent, self.forecaster), self.forecaster.output_chunk_length
        inputs = usable.inputs | {"series": [series[:-horizon] for series in usable.series]}
        forecasts = self.forecaster.predict(horizon, **inputs, verbose=False, show_warnings=False)
        if not all(np.isfinite(forecast.values(copy=False)).all() for forecast in forecasts):
            raise FloatingPointError("After this data the model gives no finite forecast. Look for extreme values.")

    def _news(self, table: Table) -> list[str]:
        """What is surprising about the series and times of `table`."""
        shown, cutoff = self.recent.layout.shown, self.forecaster.report_.cutoff
        start, step = Inputs(table.series).start, table.series[0].freq
        if start - cutoff > cutoff - self.forecaster._fitted.timeline.start:
            raise ValueError(
                f"The new data starts at {shown(start)}, and the model's ends at {shown(cutoff)}: a gap longer than "
                "all that it has seen. Check the dates, or fit again."
            )
        notes = [f"There is no data between {shown(cutoff)} and {shown(start)}."] if start > cutoff + step else []
        known = set(self.recent.names)
        if new := [label(name) for name in table.names if name not in known]:
            notes.append(f"New series: {wording.names(new)}.")
        return notes
