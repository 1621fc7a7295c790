"""A forecaster that remembers the table it came from."""

import copy
import os
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries

from darts_tdg import wording
from darts_tdg.evaluation.walk import SAMPLES
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.scaling import UNKNOWN
from darts_tdg.forecasting.updating import OWN_SCALING_WINDOWS
from darts_tdg.reading.cells import Source
from darts_tdg.reading.reader import read_with_plans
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
        layout = replace(self.recent.layout, **options)
        try:
            table = read_with_plans(source, replace(layout, target=()) if layout.open_ended else layout)
        except ValueError as error:
            if not any(option in str(error) for option in ("`--freq", "`--group", "`--tz")):
                raise
            fixed = f"The model keeps its step of {layout.freq!r}, its columns and its zone; for others, fit again."
            raise ValueError(f"{error} {fixed}") from error
        return memory.continued(memory.renamed(table, self.recent), self.recent)

    def update(self, table: Table, verbose: bool = True) -> Self:
        """The model after learning the prompts of what is new in `table`."""
        notes = self._news(table)
        known = memory.joined(self.recent, table)
        if revised := memory.revisions(self.recent, known):
            notes.append(
                f"Took in {wording.count(revised, 'late or revised value')}, which the next forecast may read."
            )
        usable, forecaster = long_enough(known, self.forecaster), copy.deepcopy(self.forecaster)
        with naming_series(usable):
            forecaster.update(**usable.inputs, verbose=verbose)
        return self._of(forecaster, known, usable.notes + notes)

    def forecast(self, table: Table | None = None) -> tuple[pd.DataFrame, list[str]]:
        """The steps after the last target value of each series in `table`, or else in `recent`; and notes."""
        model, horizon = self.forecaster, self.forecaster.output_chunk_length
        ready = ready_to_forecast(self.recent, table or self.recent, model._fitted.scaling, horizon)
        samples: dict[str, Any] = {"num_samples": 1 if model.likelihood is None else SAMPLES, "random_state": 0}
        with naming_series(ready):
            forecasts = model.predict(horizon, **ready.inputs, **samples, verbose=False, show_warnings=False)
        return as_frame(list(map(self._point, forecasts, ready.series)), ready.names, ready.layout), ready.notes

    def _point(self, forecast: TimeSeries, series: TimeSeries) -> TimeSeries:
        """The median, and not below zero where the series has touched zero and never crossed it."""
        scaling, lowest = self.forecaster._fitted.scaling, series.to_dataframe().min().to_numpy()
        if (identity := scaling.recognise(series)) != UNKNOWN:
            lowest = np.fmin(lowest, scaling.stats["series"][identity, 2])
        median = np.median(forecast.all_values(copy=False), axis=-1)
        return forecast.with_values(np.where((lowest == 0) & (median < 0), 0, median))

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
