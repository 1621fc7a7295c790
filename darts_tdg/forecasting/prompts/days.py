"""Between series and the calendar prompts: the days that those learn, and what they expect of a window."""

import numpy as np

from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.prompts import context
from darts_tdg.forecasting.prompts.arrays import stacked, weighed
from darts_tdg.forecasting.prompts.clock import Clock
from darts_tdg.forecasting.prompts.inputs import MIN_SPREAD, Inputs
from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.prompting.calendar import KEPT_DAYS, LAGS, CalendarPrompts
from darts_tdg.prompting.matching import NO_DAY, RULES, Holidays, weekday
from darts_tdg.prompting.mix import Mix

# The first weight of each effect that a day may have.
EFFECTS = dict(zip(RULES, (0.25, 0.2, 0.12, 0.25, 0.35, 0.6), strict=True))
EFFECTS |= {"a known holiday as a Sunday": 0.2, "a new holiday as a Sunday": 0.4, "a bridge day as a Sunday": 0.2}
# Those in the look-back have misled the base, and are undone.
ECHOES = {"the last same weekday": 0.25, "the last day": 0.25}
ECHO_FADE = 0.75  # of the last day's, for each day ahead

_PRIOR = np.array(list(EFFECTS.values()), np.float32)


def first_mix() -> Mix:
    """The mix of the `effects`, before any evidence."""
    return Mix.of(list((EFFECTS | ECHOES).items()), firmness=1, memory=36)


def learned(
    calendar: CalendarPrompts | None, layout: Layout, scaling: Scaling, panel: Panel, series: np.ndarray, new: list[int]
) -> CalendarPrompts:
    """`calendar` with the days of a panel. `series` holds the number of each, and `new` its first new step."""
    clocks = [Clock.of(series.time_index.to_numpy(), layout.tz) for series in panel.series]
    start, stop = min(clock.days[0] for clock in clocks), max(clock.days[-1] for clock in clocks) + 1
    means = np.empty((len(panel), panel.series[0].width, (stop - start) * layout.slots), np.float32)
    for at, (one, clock) in enumerate(zip(panel.series, clocks, strict=True)):
        values, cells = one.values(copy=False), (clock.days - start) * layout.slots + clock.slots(layout.slots)
        units = scaling.moments([panel.names[at]], {"series": values[None]})["series"]
        values, real = units.apply(values)[0], ~np.isnan(values) & panel.has_weight(at)
        for column, own, known in zip(means[at], values.T, real.T, strict=True):
            sums, counts = (np.bincount(cells[known], part, len(column)) for part in (own[known], None))
            column[:] = np.where(counts > 0, sums / counts.clip(1), np.nan)
    means = means.reshape(*means.shape[:2], -1, layout.slots)
    first_new = np.array([clock.days[step] for clock, step in zip(clocks, new, strict=True)])
    # Context prompts reach back another three years, over the look-back.
    kept = KEPT_DAYS * (1 if layout.corrects_base or layout.slots > 1 else 2)
    calendar = calendar or CalendarPrompts.empty(means, int(start), kept)
    return calendar.learned(series, means, int(start), first_new, MIN_SPREAD)


def effects(inputs: Inputs, calendar: CalendarPrompts, holidays: Holidays, series: np.ndarray) -> np.ndarray:
    """`EFFECTS` and then `ECHOES`, as (rows, horizon, effects). `series` holds the number of each window's."""
    layout, clock, horizon = inputs.layout, inputs.clock, inputs.layout.horizon
    passed = (inputs.ahead * layout.step_days + 1e-9).astype(np.int64)
    back = np.concatenate([0 * passed, 7 * (passed // 7 + 1), passed + 1])
    times = Clock(np.tile(clock.days, 3) - back, np.tile(clock.fractions, 3))
    found = _expected(inputs, calendar, holidays, series, times, np.tile(inputs.ahead, 3) - back * (layout.cycle // 7))
    echoes = -total(found[:, horizon:]).reshape(-1, 2, horizon)
    echoes[:, 1] *= ECHO_FADE**passed
    return stacked([found[:, :horizon], echoes.mT], inputs.base.shape)


def total(found: np.ndarray) -> np.ndarray:
    """The sum of `EFFECTS` by their first weights."""
    return weighed(found[..., : len(EFFECTS)], _PRIOR)


def of_late(inputs: Inputs, calendar: CalendarPrompts, holidays: Holidays, series: np.ndarray) -> np.ndarray:
    """The effects that were expected at the layout's `level_lags`, as (rows, lags)."""
    layout, first = inputs.layout, Clock(inputs.clock.days[:, :1], inputs.clock.fractions[:, :1])
    times = first.later((layout.level_lags - layout.shift) * layout.step_days)
    return total(_expected(inputs, calendar, holidays, series, times, layout.level_lags))


def for_context(inputs: Inputs, calendar: CalendarPrompts, holidays: Holidays, series: np.ndarray) -> np.ndarray:
    """The context prompt, as (windows, steps, 1)."""
    layout, batch = inputs.layout, inputs.batch
    assert batch.past_times is not None
    assert batch.times is not None
    times = Clock.of(np.hstack([batch.past_times, batch.times[:, : layout.horizon]]), layout.tz)
    steps = np.arange(times.days.shape[1]) - batch.past_target.shape[1]
    prompt = context.covariate(inputs, total(_expected(inputs, calendar, holidays, series, times, steps)))
    # The first year has none. Zeros would teach the base that events come without a prompt.
    return np.where((times.days < calendar.start + LAGS[0])[..., None], np.float32("nan"), prompt)


def for_trees(inputs: Inputs, calendar: CalendarPrompts, found: np.ndarray, series: np.ndarray) -> list[np.ndarray]:
    """What `effects` has `found`, with their sum, the plain effects of earlier years, and the date."""
    clock, first = inputs.clock, inputs.clock.days.min()
    dates = np.arange(first, clock.days.max() + 1).astype("M8[D]")
    earlier = calendar.earlier(series, clock.days, clock.slots(inputs.layout.slots)).reshape(*inputs.base.shape, -1)
    into = [(dates - dates.astype(unit)).astype(np.float32) for unit in ("M8[Y]", "M8[M]")]
    return [found, total(found), earlier, *(inputs.for_rows(days[clock.days - first]) for days in into)]


def _expected(
    inputs: Inputs, calendar: CalendarPrompts, holidays: Holidays, series: np.ndarray, times: Clock, steps: np.ndarray
) -> np.ndarray:
    """`EFFECTS` at the `times` of each window, which lie so many `steps` after its origin."""
    matched = calendar.expected(series, times.days, times.slots(inputs.layout.slots), holidays)
    as_sundays = _as_sundays(inputs, holidays, calendar.start, times.days, steps) if holidays else [0.0] * 3
    return stacked([matched.reshape(len(inputs.base), len(steps), -1), *as_sundays], (len(inputs.base), len(steps)))


def _as_sundays(inputs: Inputs, holidays: Holidays, start: int, days: np.ndarray, steps: np.ndarray) -> list:
    """The step from a day's usual value to Sunday's: on holidays, and on days between one and a weekend."""
    layout, falls_on, span = inputs.layout, holidays.falls_on, np.arange(days.min(), days.max() + 1)
    matched = (holidays.matches(span)[:, -1] != NO_DAY).any(axis=1)
    matched &= span - 365 > start  # a match counts once the model has lived through it
    weekdays, holiday = weekday(span), falls_on(span)
    bridge = (weekdays == 0) & falls_on(span + 1) | (weekdays == 4) & falls_on(span - 1)
    kinds = np.select([holiday & matched, holiday, bridge], [1, 2, 3]).astype(np.int8)
    days, changes = inputs.for_rows(days), np.full((len(inputs.base), len(steps)), -1, np.float32)
    kinds = kinds[days - span[0]]
    if layout.weekly:
        rows, at = special = np.nonzero(kinds)
        sundays = (steps[at] + (6 - weekday(days[special])) * (layout.cycle // 7)) % layout.cycle
        changes[special] = inputs.profile[rows, sundays] - inputs.profile[rows, steps[at] % layout.cycle]
    return [(kinds == kind) * changes for kind in (1, 2, 3)]
