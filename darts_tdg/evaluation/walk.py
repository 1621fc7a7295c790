"""The origins of a comparison, and any Darts model's forecasts at them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import GlobalForecastingModel

from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.periods import Time, Timeline

SAMPLES = 100  # whose median is the point forecast of a model with a likelihood


@dataclass(frozen=True)
class Walk:
    """`origins` has a row for each forecast: its `series`, `position` there, `time` and `period`."""

    inputs: Inputs
    origins: pd.DataFrame
    horizon: int
    shift: int
    stride: int
    timeline: Timeline

    @classmethod
    def plan(
        cls,
        inputs: Inputs,
        start: Time,
        horizon: int,
        shift: int,
        stride: int,
        timeline: Timeline,
        look_back: int,
        end: Time | None = None,
    ) -> Self:
        tables = []
        for number, series in enumerate(inputs.series):
            first = max(int(series.time_index.searchsorted(start)), look_back)
            stop = len(series) if end is None else int(series.time_index.searchsorted(end))
            positions = np.arange(first, min(stop, len(series) - shift - horizon + 1), stride)
            tables.append(pd.DataFrame({"series": number, "position": positions, "time": series.time_index[positions]}))
        origins = pd.concat(tables, ignore_index=True)
        if origins.empty:
            raise ValueError(
                f"There is nothing to score: no series has {shift + horizon} steps from {start} on"
                f"{'' if end is None else f', at an origin before {end}'}. The data ends at {inputs.end}."
            )
        return cls(
            inputs, origins.assign(period=timeline.periods(pd.Index(origins["time"]))), horizon, shift, stride, timeline
        )

    @cached_property
    def periods(self) -> list[tuple[Time, pd.DataFrame]]:
        """The time at which each period, or the walk, begins, and the origins in that period."""
        start = self.origins["time"].min()
        return [
            (max(self.timeline.period_start(int(own["period"].iloc[0])), start), own)
            for _, own in self.origins.groupby("period")
        ]

    @cached_property
    def actuals(self) -> np.ndarray:
        """In the shape (origins, horizon, components), as are all forecasts."""
        steps = self.shift + np.arange(self.horizon)
        return np.concatenate(
            [
                self.inputs.series[number].values(copy=False)[origins["position"].to_numpy()[:, None] + steps]
                for number, origins in self.origins.groupby("series")
            ]
        ).astype(np.float64)

    def times(self, origin: int) -> pd.Index:
        """The times that one origin's forecast is for."""
        first = self.origins["position"][origin] + self.shift
        return self.inputs.series[self.origins["series"][origin]].time_index[first : first + self.horizon]

    @cached_property
    def filled(self) -> Self:
        """The same walk for stock Darts models, which take neither NaN nor mixed number types."""
        dtype = np.result_type(*{series.dtype for series in self.inputs.series})
        groups = {role: [_filled(series).astype(dtype) for series in group] for role, group in self.inputs.roles()}
        return replace(self, inputs=Inputs(**groups))

    def forecast(self, model: Any, origins: pd.DataFrame, parameters: bool = False) -> np.ndarray:
        """Backtest `model` at `origins`, for points or its likelihood's `parameters`. NaN is for no forecast."""
        width = self.inputs.series[0].width * (model.likelihood.num_parameters if parameters else 1)
        forecasts = np.full((len(origins), self.horizon, width), np.nan)
        steps = self.shift + self.horizon
        probabilistic = model.likelihood is not None and not parameters
        for number, own in origins.groupby("series"):
            series, positions = self.inputs.series[number], own["position"].to_numpy()
            if fits_once(model) and positions[-1] < -(model.extreme_lags[0] or 0):
                continue
            covariates = {role: group[number] for role, group in covariates_for(model, self.inputs).items()}
            if (future := covariates.get("future_covariates")) is not None and model.uses_future_covariates:
                reach = max(model.extreme_lags[5] or 0, 0)
                if series.time_index[positions[0]] + reach * series.freq > future.end_time():
                    continue
            found = model.historical_forecasts(
                series[: int(positions[-1]) + steps],
                **covariates,
                start=int(positions[0]),
                start_format="position",
                forecast_horizon=steps - model.output_chunk_shift,
                stride=self.stride,
                num_samples=SAMPLES if probabilistic else 1,
                predict_likelihood_parameters=parameters,
                retrain=not fits_once(model),
                last_points_only=False,
                verbose=False,
                show_warnings=False,
                random_state=0,
            )
            ends = series.time_index.get_indexer([forecast.end_time() for forecast in found])
            rows = pd.Index(positions + steps - 1).get_indexer(ends)
            values = np.median([forecast.all_values(copy=False)[-self.horizon :] for forecast in found], axis=-1)
            forecasts[origins.index.get_indexer(own.index[rows[rows >= 0]])] = values[rows >= 0]
        return forecasts


def first_origin(model: Any, inputs: Inputs, start: Any) -> Time:
    """`start`, which must follow the data that a fitted `model` has seen, and by default does so directly."""
    cutoff = model.report_.cutoff if model.model_created else None
    if (start := read_time("start", start, inputs)) is None:
        if cutoff is None:
            raise ValueError("`start` is needed with an unfitted model: a copy is fitted on the data before it.")
        return cutoff + inputs.series[0].freq
    if cutoff is not None and start <= cutoff:
        raise ValueError(
            f"`start` is {start}, but the model has seen data up to {cutoff}, so those origins would be in-sample. "
            "Start later, or pass `model.untrained_model()` to have it fitted on the data before `start`."
        )
    return start


def read_time(name: str, time: Any, inputs: Inputs) -> Time | None:
    """A time, an integer index value or a fraction of the first series, as a value of the index."""
    first = inputs.series[0]
    if time is None:
        return None
    if isinstance(time, float):
        time = first.get_timestamp_at_point(time)
    elif isinstance(time, Integral) == first.has_datetime_index:
        kind = "a time" if first.has_datetime_index else "an integer"
        raise ValueError(f"`{name}` must be {kind}, like the index of the series, or a fraction, received {time!r}.")
    time = pd.Timestamp(time) if first.has_datetime_index else int(time)
    if getattr(time, "tz", None) is None:
        return time
    if inputs.time_zone is None:
        raise ValueError(f"`{name}` is {time}, but the series has no time zone. Give it as the series does.")
    return pd.Timestamp(time).tz_convert(None)


def before(inputs: Inputs, time: Time, min_length: int, since: Time | None = None) -> Inputs:
    """What was known from `since` until just before `time`, without series of fewer than `min_length` steps."""
    spans = [series.time_index.searchsorted([since or series.start_time(), time]).tolist() for series in inputs.series]
    lengths = [stop - start for start, stop in spans]
    kept = [number for number, length in enumerate(lengths) if length >= min_length]
    if not kept:
        raise ValueError(f"No series has the {min_length} steps before {time} that training needs. Start later.")
    known = inputs.take(kept)
    past = known.past_covariates and [_until(series, time) for series in known.past_covariates]
    return replace(
        known, series=[inputs.series[number][slice(*spans[number])] for number in kept], past_covariates=past
    )


def fits_once(model: Any) -> bool:
    """Whether it forecasts from any origin without being refitted, as global models do."""
    return model._supports_non_retrainable_historical_forecasts and isinstance(model, GlobalForecastingModel)


def covariates_for(model: Any, inputs: Inputs) -> dict[str, Sequence[TimeSeries]]:
    return {role: group for role, group in inputs.roles() if role != "series" and getattr(model, f"supports_{role}")}


def _until(series: TimeSeries, time: Time) -> TimeSeries:
    return series[: int(series.time_index.searchsorted(time))]


def _filled(series: TimeSeries) -> TimeSeries:
    # Zeros stand in only before the first observation, where looking forward would be the alternative.
    return series.with_values(series.to_dataframe().ffill().fillna(0).to_numpy())
