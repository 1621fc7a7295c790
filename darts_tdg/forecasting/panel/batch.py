"""Some windows as arrays, and their way into the units of the base."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from darts_tdg.forecasting.panel.scaling import Scaling, Units

# The fields of a batch that each role fills, in the order of time. The first is its look-back.
FIELDS = {
    "series": ("past_target",),
    "past_covariates": ("past_covariates", "future_past_covariates"),
    "future_covariates": ("historic_future_covariates", "skipped_future_covariates", "future_covariates"),
}


@dataclass(frozen=True)
class WindowBatch:
    """Some windows, as arrays of the shape (windows, steps, components) under Darts' names.

    Attributes
    ----------
    series, origin, period
        For each window: the name of its series, the first time that it does not know, and the period of the first
        step that it forecasts.
    future_past_covariates
        For a forecast beyond the base's horizon, the past covariates that later passes read.
    skipped_future_covariates
        With an `output_chunk_shift`, those between the look-back and the horizon.
    elapsed
        How many steps the windows have been `advanced`. Their `origin` and `period` stay as they were.
    context, past_times, times
        For the prompts: a longer look-back of the target, with NaN before the series starts; the time of each step
        that the base reads or skips; and that of each step that is forecast.
    future_target, sample_weight
        For training, the labels and their weights, which are zero where a label was filled.
    """

    series: np.ndarray
    origin: np.ndarray
    period: np.ndarray
    past_target: np.ndarray
    past_covariates: np.ndarray | None = None
    future_past_covariates: np.ndarray | None = None
    historic_future_covariates: np.ndarray | None = None
    future_covariates: np.ndarray | None = None
    static_covariates: np.ndarray | None = None
    future_target: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    skipped_future_covariates: np.ndarray | None = None
    elapsed: int = 0
    context: np.ndarray | None = None
    past_times: np.ndarray | None = None
    times: np.ndarray | None = None

    def only(self, roles: Collection[str]) -> Self:
        """Without the other kinds of input."""
        dropped: dict[str, Any] = {name: None for role in FIELDS.keys() - set(roles) for name in FIELDS[role]}
        return replace(self, **dropped)

    def moments(self, scaling: Scaling) -> dict[str, Units]:
        """For each role, the mean and the deviation of each window's series."""
        return scaling.moments(list(self.series), self._look_backs())

    def joined(self, role: str) -> np.ndarray:
        """All steps of one kind of input, from the start of the look-back."""
        return np.concatenate([part for name in FIELDS[role] if (part := getattr(self, name)) is not None], axis=1)

    def tiled(self, times: int) -> Self:
        """The whole batch several times over."""
        arrays = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and times > 1}
        tiled: dict[str, Any] = {name: np.concatenate([array] * times) for name, array in arrays.items()}
        return replace(self, **tiled)

    def advanced(self, values: np.ndarray) -> Self:
        """The inputs for a forecast from a later origin, given the target's `values` until then."""
        steps, look_back = values.shape[1], self.past_target.shape[1]
        moved: dict[str, Any] = {"past_target": np.concatenate([self.past_target, values], axis=1)[:, steps:]}
        for role, (past, *_, future) in list(FIELDS.items())[1:]:
            if getattr(self, past) is not None:
                moved[past], moved[future] = np.split(self.joined(role)[:, steps:], [look_back], axis=1)
        if self.context is not None and self.past_times is not None and self.times is not None:
            moved["past_times"] = np.hstack([self.past_times, self.times[:, :steps]])[:, steps:]
            moved |= {"context": np.hstack([self.context, values])[:, steps:], "times": self.times[:, steps:]}
        return replace(self, **moved, elapsed=self.elapsed + steps)

    def held(self, scaling: Scaling) -> Self:
        """With the covariates in the range that the base has been trained on."""
        held: dict[str, Any] = {}
        for role, limits in scaling.limits(list(self.series), self._look_backs()).items():
            past = getattr(self, FIELDS[role][0])
            held |= {f: limits.hold(part, past) for f in FIELDS[role] if (part := getattr(self, f)) is not None}
        return replace(self, **held)

    def scaled(self, scaling: Scaling, keep_padding: bool) -> tuple[Self, Units]:
        """The inputs in the units of the base, and the target's units. `keep_padding` leaves leading NaNs."""
        present = {role: [f for f in fields if getattr(self, f) is not None] for role, fields in FIELDS.items()}
        units = scaling.units(list(self.series), self._look_backs(), adapt=True)
        scaled: dict[str, Any] = {f: units[role].apply(getattr(self, f)) for role in units for f in present[role]}
        if keep_padding:
            padding = np.isnan(self.past_target).all(axis=2)
            padding[:, -1] = False
            for role in units:
                scaled[present[role][0]][padding] = np.nan
        if self.static_covariates is not None:
            scaled["static_covariates"] = scaling.scale_static(self.static_covariates)
        return replace(self, **scaled), units["series"]

    def _look_backs(self) -> dict[str, np.ndarray]:
        return {role: past for role, fields in FIELDS.items() if (past := getattr(self, fields[0])) is not None}
