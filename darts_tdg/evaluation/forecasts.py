"""The forecasts of all rows of a comparison, and the origins at which they can be compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from darts_tdg import wording
from darts_tdg.evaluation.metrics import Values
from darts_tdg.evaluation.plan import BacktestPlan


@dataclass(frozen=True)
class Forecasts:
    """Each row's `points` at the origins of `plan` and, where it has them, its `quantiles` at `levels`."""

    plan: BacktestPlan
    points: dict[str, np.ndarray]
    quantiles: dict[str, np.ndarray]
    levels: tuple[float, ...]

    @cached_property
    def actuals(self) -> np.ndarray:
        """The real values, in double precision."""
        return self.plan.actuals.astype(np.float64)

    @cached_property
    def series(self) -> np.ndarray:
        """The position of each origin's series."""
        return self.plan.origins["series"].to_numpy()

    @cached_property
    def given(self) -> pd.DataFrame:
        """For each origin and row, whether there is a forecast."""
        return pd.DataFrame({name: np.isfinite(row).all(axis=(1, 2)) for name, row in self.points.items()})

    @cached_property
    def scored(self) -> np.ndarray:
        """The origins that have a real value, and a forecast from every row."""
        return self.scored_in_series & self.given.all(axis=1).to_numpy()

    @cached_property
    def scored_in_series(self) -> np.ndarray:
        """Like `scored`, without regard to the rows that give no forecast at all for an origin's series."""
        absent = ~self.given.groupby(self.series).transform("any")
        return (self.given | absent).all(axis=1).to_numpy() & ~np.isnan(self.actuals).all(axis=(1, 2))

    def values(self, row: str) -> Values:
        """What a metric reads for one row."""
        none = np.broadcast_to(np.nan, (*self.actuals.shape, len(self.levels)))
        return Values(self.actuals, self.points[row], self.quantiles.get(row, none), self.levels)

    def check(self) -> None:
        """Raise if nothing can be scored, and name the rows and series whose lack of forecasts costs origins."""
        if not self.scored.any():
            raise ValueError(
                "No origin has both a real value to score and a forecast from every row. The share of origins that "
                f"each row forecast: {self.given.mean().round(2).to_dict()}."
            )
        given = self.given[self.given["updated"]]
        if len(lost := given.index[~given.all(axis=1)]):
            labels = self.plan.panel.labels
            where = f" in {wording.names(labels[at] for at in np.unique(self.series[lost]))}" * (len(labels) > 1)
            wording.note(
                f"No forecast from {wording.names(given.columns[~given.all()])} at {wording.count(len(lost), 'origin')}"
                f"{where}. The overall scores leave those out for all rows."
            )
