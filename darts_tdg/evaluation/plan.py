"""Where a backtest starts, and the origins from which it forecasts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.evaluation.bootstrap import block_length, suffices
from darts_tdg.evaluation.schedule import Schedule, steps_before
from darts_tdg.forecasting.defaults import season_length
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.state import ModelConfig, ModelState
from darts_tdg.periods import Time, Timeline, make_calendar, on_wall_clock
from darts_tdg.wording import option

TEST_PERIODS = 6  # or a quarter of all, if that is fewer; and up to half of all, if a verdict needs them


@dataclass(frozen=True)
class BacktestPlan:
    """The origins of a backtest. An origin is the first step that its forecast does not know.

    Attributes
    ----------
    panel, timeline
        All the data, and the model's calendar.
    origins
        A row for each forecast: the position of its `series`, its own `position` there, its `time` and its `period`.
    horizon, shift, stride
        The steps that are scored, those before them that are skipped, and the usual number between two origins.
    clean
        If glitches are not to be scored, the panel with NaN in their place.
    screened
        What rivals then read: the panel with NaN for the values that looked like glitches on arrival.
    """

    panel: Panel
    timeline: Timeline
    origins: pd.DataFrame
    horizon: int
    shift: int
    stride: int
    clean: Panel | None = None
    screened: Panel | None = None

    @classmethod
    def of(
        cls, state: ModelState, panel: Panel, start: Time, end: Time | None, horizon: int, schedule: Schedule
    ) -> Self:
        """The origins of `schedule` from `start` to before `end` that have a look-back and `horizon` steps."""
        shape, schedule, positions, times = state.base.shape, schedule.settled(panel, start), [], []
        for name, series in zip(panel.names, panel.series, strict=True):
            index, look_back = series.time_index, 1 if state.is_young(name) else shape.min_training_look_back
            first, stop = int(index.searchsorted(start)), len(index) if end is None else int(index.searchsorted(end))
            stop = min(stop, len(index) - shape.shift - horizon + 1)
            positions.append(own := schedule.positions(index, max(first, look_back), stop, state.timeline.tz))
            times.append(index.to_numpy()[own])
        numbers = np.arange(len(panel)).repeat(list(map(len, positions)))
        origins = pd.DataFrame({"series": numbers, "position": np.hstack(positions), "time": np.hstack(times)})
        if origins.empty:
            raise ValueError(
                f"There is nothing to score: no series has {shape.shift + horizon} steps from {start} on"
                f"{'' if end is None else f', at an origin before {end}'}. The data ends at {panel.end}."
            )
        origins["period"] = state.timeline.periods(pd.Index(origins["time"]))
        return cls(panel, state.timeline, origins, horizon, shape.shift, schedule.spacing(state.schema.freq))

    def by_series(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For each series with origins: its position, their rows in `origins`, and their positions in the series."""
        for series in self.origins["series"].unique().tolist():
            own = np.arange(*self.origins["series"].searchsorted([series, series + 1]))
            yield series, own, self.origins["position"].to_numpy()[own]

    def rows(self, windows: Windows) -> np.ndarray:
        """The window of each origin."""
        return windows.rows_at(self.origins["series"].to_numpy(), self.origins["position"].to_numpy())

    @cached_property
    def steps(self) -> np.ndarray:
        """Where the scored steps lie when all series are laid end to end, in the shape (origins, horizon)."""
        starts = np.cumsum([0, *map(len, self.panel.series)])[self.origins["series"]]
        return (starts + self.origins["position"].to_numpy() + self.shift)[:, None] + np.arange(self.horizon)

    @cached_property
    def actuals(self) -> np.ndarray:
        """The real values, in the shape (origins, horizon, components), as are all forecasts."""
        return np.concatenate([series.values(copy=False) for series in (self.clean or self.panel).series])[self.steps]

    @cached_property
    def times(self) -> np.ndarray:
        """The times of the scored steps, in the shape (origins, horizon)."""
        return np.concatenate([series.time_index.to_numpy() for series in self.panel.series])[self.steps]

    @cached_property
    def insample(self) -> list[np.ndarray]:
        """What a scaled error takes its scale from: each series before the test, or all of it if that never changes."""
        panel = self.clean or self.panel
        wholes = [series.values(copy=False).astype(np.float64) for series in panel.series]
        earlier = [
            own[:known] for own, known in zip(wholes, steps_before(panel, self.origins["time"].min()), strict=True)
        ]
        changes = [(abs(np.diff(own, axis=0)) > 0).any(axis=0).all() for own in earlier]
        return [own if changed else whole for own, whole, changed in zip(earlier, wholes, changes, strict=True)]

    @cached_property
    def calendar(self) -> pd.Series:
        """The start of every period up to the last origin's, on the local clock."""
        starts = map(self.timeline.period_start, range(self.origins["period"].max() + 1))
        return pd.Series([on_wall_clock(start, self.timeline.tz) for start in starts])

    @property
    def period_starts(self) -> pd.Series:
        """The start of each origin's period, on the local clock."""
        return self.origins["period"].map(self.calendar)

    @property
    def names(self) -> Any:
        """The name of each origin's series. Text is held as categories, which take little memory."""
        labels, numbers = self.panel.labels, self.origins["series"].to_numpy()
        whole_numbers = all(isinstance(label, int) for label in labels)
        return np.array(labels)[numbers] if whole_numbers else pd.Categorical.from_codes(numbers, pd.Index(labels))


def first_origin(state: ModelState, panel: Panel, start: Any) -> Time:
    """`start`, which must follow the data that the model has seen, and by default does so directly."""
    if (start := read_time("start", start, panel)) is None:
        return state.next_time
    if start <= state.report.cutoff:
        raise ValueError(
            f"`start` is {start}, but the model has seen data up to {state.report.cutoff}, so those origins would be "
            "in-sample. Start later, or pass `model.untrained_model()` to have it fitted on the data before `start`."
        )
    return start


def read_time(name: str, time: Any, panel: Panel) -> Time | None:
    """The argument `name` as a value of the index. It may also be a fraction of the first series."""
    first = panel.series[0]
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
    if panel.time_zone is None:
        raise ValueError(f"`{name}` is {time}, but the series has no time zone. Give it as the series does.")
    return pd.Timestamp(time).tz_convert(None)


def default_start(
    config: ModelConfig, panel: Panel, periods: int | None, horizon: int | None, schedule: Schedule
) -> Time:
    """Where the test of an unfitted model starts: `periods` before the end, or else as late as gives a verdict.

    It does not start so early that the little training data would make it another model.
    """
    starts, season = _possible_starts(config, panel, periods), season_length(panel.series[0].freq)
    shapes = (WindowShape.of(config.spec_for(panel.before(start)).model()) for start in starts)
    preferred = None
    for start, shape in zip(starts, shapes, strict=True):
        preferred, known = preferred or shape, steps_before(panel, start)
        shrunk = shape.horizon < preferred.horizon or shape.min_look_back < min(preferred.min_look_back, season)
        if shrunk or known.max() < 2 * shape.min_length:
            break
        steps, step = horizon or shape.horizon, schedule.settled(panel, start).spacing(panel.series[0].freq)
        times = max(math.ceil((max(list(map(len, panel.series)) - known) - shape.shift - steps + 1) / step), 0)
        if suffices(times, block_length(times, steps, season, step)):
            return start
    return starts[0]


def _possible_starts(config: ModelConfig, panel: Panel, wanted: int | None) -> list[Time]:
    """The one that is preferred, and then earlier ones."""
    calendar = make_calendar(config.period_for(panel), panel.start, panel.series[0].freq, panel.time_zone)
    first, last = calendar.number_at(panel.start), calendar.number_at(panel.end)
    begins: Any = calendar.start(last)
    if panel.end - begins < (calendar.start(last + 1) - begins) / 2:  # a stub is scored, but not counted
        last -= 1
    periods = last - first + 1
    if (count := wanted or max(min(TEST_PERIODS, periods // 4), 1)) >= periods:
        fewer = f"fewer {option('test_periods')} or " * (count > 1)
        raise ValueError(
            f"The data spans {periods} period(s), which leaves none to train on before a test on {count}. Give "
            f"{fewer}a shorter {option('period')}, such as 'week'."
        )
    return [calendar.start(last - more + 1) for more in range(count, (wanted or max(count, periods // 2)) + 1)]
