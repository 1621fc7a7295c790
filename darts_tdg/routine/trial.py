"""`compare` on the last periods of a table."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pandas as pd
from darts import metrics

from darts_tdg.checks import check_positive
from darts_tdg.evaluation.bootstrap import block_length, suffices
from darts_tdg.evaluation.comparison import compare
from darts_tdg.evaluation.result import Comparison
from darts_tdg.forecasting.defaults import season_length
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.periods import Time, make_calendar
from darts_tdg.reading.table import Table
from darts_tdg.routine.recipe import Recipe, long_enough, naming_series, window

TEST_PERIODS = 6  # or a quarter of all, if that is fewer; and up to half of all, if a verdict needs them
MAX_ORIGINS = 5000


@dataclass(frozen=True)
class Trial:
    """The `result`, and the table's `notes` with those that the comparison adds."""

    result: Comparison
    notes: list[str]


def compare_table(
    table: Table,
    recipe: Recipe,
    test_periods: int | None = None,
    stride: int | None = None,
    metric: str = "mse",
    skip: Collection[str] = (),
    verbose: bool = True,
) -> Trial:
    """Train the recommended model on the earlier periods, and walk through the last `test_periods`."""
    check_positive(test_periods=test_periods, stride=stride)
    starts = _possible_starts(Inputs(table.series), recipe.period_for(table), test_periods)
    start = _test_start(table, recipe, starts, stride)
    model = recipe.model(table, lengths := _steps_before(table, start))
    if max(lengths) < window(model):
        raise ValueError(
            f"The data is too short: it has {max(lengths):,} steps before the test, and the model needs "
            f"{model.input_chunk_length} to read and {model.output_chunk_length} to forecast. Give a shorter `horizon`."
        )
    table = long_enough(table, model)
    stride = stride or _stride(table, start)
    with naming_series(table):
        options: dict[str, Any] = {
            "stride": stride,
            "metric": getattr(metrics, metric),
            "skip": skip,
            "verbose": verbose,
        }
        return Trial(compare(model, start=start, **table.inputs, **options), table.notes)


def _steps_before(table: Table, start: Time) -> list[int]:
    return [int(series.time_index.searchsorted(start)) for series in table.series]


def _test_start(table: Table, recipe: Recipe, starts: list[Time], stride: int | None) -> Time:
    """The first of `starts` that gives a verdict, unless so little training data would make it another model."""
    season, preferred = season_length(table.series[0].freq), recipe.model(table, _steps_before(table, starts[0]))
    horizon, least_look_back = preferred.output_chunk_length, min(preferred.input_chunk_length, season)
    for start in starts:
        model = recipe.model(table, lengths := _steps_before(table, start))
        if (
            model.output_chunk_length < horizon
            or model.input_chunk_length < least_look_back
            or max(lengths) < 2 * window(model)
        ):
            break
        origins = max(len(series) - length for series, length in zip(table.series, lengths, strict=True)) - horizon + 1
        step = stride or _stride(table, start)
        times = max(math.ceil(origins / step), 0)
        if suffices(times, block_length(times, horizon, season, step)):
            return start
    return starts[0]


def _possible_starts(inputs: Inputs, period: str, wanted: int | None) -> list[Time]:
    """The one that is preferred, and then earlier ones."""
    calendar = make_calendar(period, inputs.start, inputs.series[0].freq, inputs.time_zone)
    first, last = calendar.number_at(inputs.start), calendar.number_at(inputs.end)
    begins, ends = (pd.Timestamp(calendar.start(number)) for number in (last, last + 1))
    if inputs.end - begins < (ends - begins) / 2:  # a stub is scored, but not counted
        last -= 1
    periods = last - first + 1
    if (count := wanted or max(min(TEST_PERIODS, periods // 4), 1)) >= periods:
        raise ValueError(
            f"The data spans {periods} period(s) of a {period}, which leaves none to train on before a test on "
            f"{count}. Give {'fewer `test_periods` or ' * (count > 1)}a shorter `period`, such as 'week'."
        )
    return [calendar.start(last - more + 1) for more in range(count, (wanted or max(count, periods // 2)) + 1)]


def _stride(table: Table, start: Time) -> int:
    """One that keeps the origins few, and shares no factor with a day or a week, so that they cover both evenly."""
    steps = sum(map(len, table.series)) - sum(_steps_before(table, start))
    stride = math.ceil(steps / max(MAX_ORIGINS, 50 * len(table.series))) or 1
    while math.gcd(stride, 7 * season_length(table.series[0].freq)) > 1:
        stride += 1
    return stride
