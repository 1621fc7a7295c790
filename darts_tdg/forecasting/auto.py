"""Fitting the prompts of the default method to a frozen base."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch import nn

from darts_tdg.forecasting import calls, learning
from darts_tdg.forecasting.bases.training_set import TrainedBase
from darts_tdg.forecasting.examples import Examples, plan_sampling, sampled, usual_errors
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.prompts.kinds import (
    CODES,
    CONTEXT,
    GENERIC,
    LEVEL,
    RECENT,
    SEASONAL,
    SERIES,
    TEMPORAL,
    first_mixes,
)
from darts_tdg.forecasting.prompts.layout import MAX_CALENDAR_LEAD, Layout, calendar_slots
from darts_tdg.forecasting.prompts.mixed import MixedPrompts
from darts_tdg.forecasting.state import ModelConfig, ModelState
from darts_tdg.prompting.mix import Mix
from darts_tdg.prompting.training import Runner
from darts_tdg.units import gives_values
from darts_tdg.wording import option

DRIFT = 0.03  # Codes are trained if the seasonal and recent heads remove this share of the error that the rest leaves.
NAIVE_MARGIN = 1.2  # Up to this multiple of the base's error, a naive forecast counts as keeping up with it.


def check_prompts(config: ModelConfig, has_heads: bool, shape: WindowShape, freq: Any) -> None:
    """Raise if there are `holidays` or `quantiles`, and no prompts to use them."""
    if ((holidays := config.holidays) or config.quantiles) and not has_heads:
        raise ValueError(
            f"{option('holidays' if holidays else 'quantiles')} need the prompts that move a forecast. Those are "
            "switched off, or this base's likelihood or loss does not allow them."
        )
    if holidays and not calendar_slots(shape, freq):
        raise ValueError(
            f"{option('holidays')} need dates, steps of a day or less, and a horizon within {MAX_CALENDAR_LEAD} days. "
            f"The series has the frequency {getattr(freq, 'freqstr', freq)}."
        )


def with_auto_prompts(
    state: ModelState,
    config: ModelConfig,
    panel: Panel,
    windows: Windows,
    rows: np.ndarray,
    trained: TrainedBase,
    with_codes: Callable[[ModelState], ModelState],
    runner: Runner,
) -> ModelState:
    """Replay the training periods for the heads, the calendar and the mix. Train codes only if the heads show drift.

    Parameters
    ----------
    state
        The model with its frozen base, and no prompts.
    config, runner
        The forecaster's settings, and what shows progress.
    panel, windows, rows
        The training data in the user's units.
    trained
        Says on which of those rows the base's errors mislead.
    with_codes
        Trains the codes inside the network, if there is one.
    """
    method, base = config.method, state.base
    if not method.learns_heads:
        return state
    sampling = plan_sampling(windows, rows, _aims_at_median(state))
    rows, layout = sampled(windows, rows, sampling.share), None
    if any(base.locations) or config.quantiles:
        count = len(rows) * panel.series[0].width
        layout = Layout.of(base.shape, state.schema, state.timeline.tz, max(map(len, panel.series)), count)
    elif (state := with_codes(state)).prompts is None:
        return state
    unused = (GENERIC, SERIES, LEVEL) * (not method.generic) + TEMPORAL * (not method.temporal)
    start = MixedPrompts(Mix.of([(CODES, 1)]), sampling, layout, holidays=config.holidays, unused=unused)
    calibrates = layout is not None and bool(config.quantiles or base.likelihood)
    start = replace(start, quantiles=config.quantiles, calibrates=calibrates)
    if not state.forecasts_values:
        return replace(state, mixed=start)
    with runner.step("Base errors"):
        start = learning.with_days(start, state, panel, [0] * len(panel))
        called, importance = calls.chosen(start, examples := Examples.of(state, windows, rows))
        examples = examples.with_bare(trained, importance, runner)
        error, naive_error = usual_errors(examples, layout)
        start = replace(start, sampling=replace(sampling, calls=called, usual_error=error))
    # After a break, a naive forecast is trusted as far as it usually keeps up with the base.
    level = min(NAIVE_MARGIN * error / naive_error, 1) ** 4
    tree_stand_ins: list = []
    if layout and config.wants_trees(layout.step_days):
        with runner.step("Trees"):
            trees, tree_stand_ins = learning.fit_trees(start, examples) or (None, [])
        start = replace(start, trees=trees)

    def replayed(stage: str) -> MixedPrompts:
        prompted = CODES if state.prompts else CONTEXT if method.temporal and _takes_context(state, layout) else None
        mix, local_mix = first_mixes(layout, start.trees is not None, prompted, level)
        mixed = replace(start, mix=mix, local_mix=local_mix)
        with runner.timed(stage):
            own = examples.with_prompted(replace(state, mixed=mixed), runner)
            return learning.learn(mixed, own, tree_stand_ins, partial(runner.progress, stage))

    if layout and method.steps:
        state = with_codes(state)
    mixed = replayed("Replay")
    drifts = mixed.mix.loss(unused) < (1 - DRIFT) * mixed.mix.loss([*unused, SEASONAL, RECENT])
    if drifts and not (state.prompts or state.spec.pretrained) and (state := with_codes(state)).prompts is not None:
        mixed = replayed("Replay with codes")
    return replace(state, mixed=mixed)


def _takes_context(state: ModelState, layout: Layout | None) -> bool:
    """A foundation model learns a new covariate from its look-back, which on daily data holds years of events."""
    daily = layout is not None and layout.slots == 1
    return daily and state.spec.pretrained and state.spec.model().supports_future_covariates


def _aims_at_median(state: ModelState) -> bool:
    if state.base.likelihood is not None:
        return gives_values(state.base.likelihood)
    loss = state.spec.params.get("loss_fn")
    return loss is not None and type(loss) not in (nn.MSELoss, nn.HuberLoss, nn.SmoothL1Loss)
