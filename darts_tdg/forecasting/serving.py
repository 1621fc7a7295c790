"""One batch of forecasts in the user's units: the base's own, and those that the prompts have corrected."""

from dataclasses import replace

import numpy as np

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.rolling import rolled
from darts_tdg.forecasting.panel.windows import WindowBatch
from darts_tdg.forecasting.prompts import context
from darts_tdg.forecasting.prompts.inputs import Inputs
from darts_tdg.forecasting.prompts.kinds import CONTEXT
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.units import gives_values, restore_parameters

MEAN_SAMPLES = 32  # stand in for the centre of a likelihood without a location


def served(state: ModelState, batch: WindowBatch, options: ForecastOptions) -> np.ndarray:
    """The model's forecasts, as (samples, windows, steps, outputs). Beyond the horizon, it reads its corrected ones."""
    if state.mixed is None or state.mixed.layout is None:
        return base_values(state, batch, options, prompted=state.mixed is None or state.mixed.serves_prompted)
    if options.steps <= state.base.shape.horizon:
        return _corrected(state, batch, options)[:, :, : options.steps]
    draws = replace(options, num_samples=min(options.num_samples, 2))  # for one, a regression model gives its median
    return rolled(lambda moved: _corrected(state, moved, draws)[0], batch, state.base.shape, options)


def base_values(state: ModelState, batch: WindowBatch, options: ForecastOptions, prompted: bool) -> np.ndarray:
    """Scale, call the base, and scale back. `prompted` says whether it gets its codes or context prompts."""
    base, mixed = state.base, state.mixed
    scaled, units = batch.only(state.base_roles).scaled(state.scaling, base.shape.min_look_back < base.shape.look_back)
    if prompted and mixed is not None and mixed.layout is not None and CONTEXT in mixed.mix.kinds:
        unforecast = np.zeros((len(batch.series), base.shape.horizon, batch.past_target.shape[2]))
        prompts = mixed.context_prompts(Inputs(mixed.layout, batch, unforecast, batch.moments(state.scaling)))
        scaled = context.added(scaled, prompts, base.shape.horizon)
    values = base.forecast(scaled, state.prompt(batch.period) if prompted else NO_PROMPT, options)
    if not np.isfinite(values).all():
        names = wording.names(dict.fromkeys(batch.series[~np.isfinite(values).all(axis=(0, 2, 3))]))
        raise FloatingPointError(
            f"The base returned NaN or infinity for the series {names}. Its inputs are probably far larger than those "
            "it was trained on."
        )
    if options.parameters:
        return restore_parameters(base.likelihood, values[0], units.shift, units.scale)[None]
    return units.undo(values)


def centre(state: ModelState, batch: WindowBatch, options: ForecastOptions, prompted: bool) -> np.ndarray:
    """The base's point forecast over its horizon, as (windows, steps, components): its median, location or mean."""
    likelihood, located = state.base.likelihood, any(state.base.locations)
    samples, parameters = 1 if located or likelihood is None else MEAN_SAMPLES, located and likelihood is not None
    plain = ForecastOptions(state.base.shape.horizon, options.hardware, options.batch_size, samples, parameters)
    values = base_values(state, batch, plain, prompted).mean(axis=0)
    if not parameters:
        return values
    return values[..., likelihood._median_idx if gives_values(likelihood) else 0 :: likelihood.num_parameters]


def _corrected(state: ModelState, batch: WindowBatch, options: ForecastOptions) -> np.ndarray:
    """One horizon. Samples and quantiles keep the base's spread, and move with the point forecast."""
    mixed, base = state.mixed, state.base
    assert mixed is not None
    assert mixed.layout is not None
    bare = centre(state, batch, options, prompted=False)
    own = centre(state, batch, options, prompted=True) if mixed.serves_prompted else bare
    inputs = Inputs(mixed.layout, batch, bare, batch.moments(state.scaling))
    point = bare + mixed.correction(inputs, own - bare, state.timeline)
    if base.likelihood is None and not options.mc_dropout:
        return point[None].repeat(options.num_samples, axis=0)
    values = base_values(
        state, batch, replace(options, steps=base.shape.horizon, roll_size=None), mixed.serves_prompted
    )
    moved = (point - own)[..., None] * (base.locations if options.parameters else 1)
    return values + moved.reshape(*point.shape[:2], -1)
