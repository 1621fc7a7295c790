"""One batch of forecasts in the user's units: the base's own, and those that the prompts have corrected."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from darts_tdg import wording
from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.rolling import rolled
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.prompts import context
from darts_tdg.forecasting.prompts.inputs import Inputs
from darts_tdg.forecasting.prompts.kinds import CONTEXT
from darts_tdg.forecasting.prompts.mixed import Corrections
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.spread import INTERVAL, SpreadPrompt
from darts_tdg.units import gives_values, restore_parameters, scale_for, width_of

MEAN_SAMPLES = 32  # stand in for the centre of a likelihood without a location


class SharedWork:
    """One batch, with the work on it that a model shares with its ablations. Each part is done when first needed."""

    def __init__(self, state: ModelState, batch: WindowBatch, options: ForecastOptions) -> None:
        self.state, self.batch, self.options = state, batch, options

    @cached_property
    def bare(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The `centre` of the base's own forecast."""
        return centre(self.state, self.batch, self.options, prompted=False)

    @cached_property
    def corrections(self) -> Corrections:
        """What the prompts outside the base would add to that."""
        state, mixed = self.state, self.state.mixed
        assert mixed is not None
        assert mixed.layout is not None
        inputs = Inputs(mixed.layout, self.batch, self.bare[0], self.batch.moments(state.scaling))
        return mixed.current_corrections(inputs, state.timeline)


def served(state: ModelState, work: SharedWork) -> np.ndarray:
    """The forecasts of the model of `work` or of an ablation of it, as (samples, windows, steps, outputs).

    Beyond the horizon, the model reads its corrected forecasts.
    """
    batch, options = work.batch, work.options
    if state.mixed is None or state.mixed.layout is None:
        return base_values(state, batch, options, prompted=state.mixed is None or state.mixed.serves_prompted)
    if options.steps <= state.base.shape.horizon:
        return _corrected(state, work)[:, :, : options.steps]
    draws = replace(options, num_samples=min(options.num_samples, 2))  # for one, a regression model gives its median
    return rolled(lambda moved: _corrected(state, SharedWork(state, moved, draws))[0], batch, state.base.shape, options)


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


def centre(
    state: ModelState, batch: WindowBatch, options: ForecastOptions, prompted: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The base's median, location or mean, as (windows, horizon, components); and any width around it."""
    likelihood, located = state.base.likelihood, any(state.base.locations)
    samples, parameters = 1 if located or likelihood is None else MEAN_SAMPLES, located and likelihood is not None
    plain = ForecastOptions(state.base.shape.horizon, options.hardware, options.batch_size, samples, parameters)
    values = base_values(state, batch, plain, prompted)
    if not parameters:
        return values.mean(axis=0), None if likelihood is None else values.std(axis=0)
    values = values[0].reshape(*values.shape[1:3], -1, likelihood.num_parameters)
    if gives_values(likelihood):
        return values[..., likelihood._median_idx], np.ptp(values, axis=-1)
    return values[..., 0], width_of(likelihood, values[..., 1])


def _corrected(state: ModelState, work: SharedWork) -> np.ndarray:
    """One horizon."""
    mixed, base, batch, options, (bare, width) = state.mixed, state.base, work.batch, work.options, work.bare
    assert mixed is not None
    own, own_width = centre(state, batch, options, prompted=True) if mixed.serves_prompted else (bare, width)
    # For one sample, a network with a likelihood gives a draw, as in Darts. Any other model gives its point forecast.
    draws = options.num_samples > 1 or (base.network is not None and not mixed.quantiles)
    spread = mixed.spread.prompt if mixed.spread and mixed.calibrates and not options.mc_dropout else None
    sized = spread is not None and (options.parameters or draws)
    change, sizes = mixed.change(work.corrections, own - bare, width, sized)
    point = bare + change
    if not sized and (spread or (base.likelihood is None and not options.mc_dropout)):
        return point[None].repeat(options.num_samples, axis=0)
    if spread and gives_values(state.likelihood):
        return _from_spread(spread, state.likelihood.quantiles, point, sizes, options)
    # The base's own distribution moves with the point forecast, and gets the spread's 80% interval if there is one.
    wanted = None if spread is None else sizes * np.ptp(spread.quantiles(INTERVAL))
    if wanted is not None and options.parameters:
        return np.stack([point, scale_for(base.likelihood, wanted)], axis=-1).reshape(1, *point.shape[:2], -1)
    horizon = replace(options, steps=base.shape.horizon, roll_size=None)
    values = base_values(state, batch, horizon, mixed.serves_prompted)
    if wanted is not None and own_width is not None:
        return point + (values - own) * wanted / own_width.clip(1e-300)
    moved = (point - own)[..., None] * (base.locations if options.parameters else 1)
    return values + moved.reshape(*point.shape[:2], -1)


def _from_spread(
    spread: SpreadPrompt, levels: list[float], point: np.ndarray, sizes: np.ndarray, options: ForecastOptions
) -> np.ndarray:
    """The quantiles at `levels`, or samples."""
    if options.parameters:
        return (point[..., None] + sizes[..., None] * spread.quantiles(levels)).reshape(1, *point.shape[:2], -1)
    normal = torch.randn(options.num_samples, *point.mT.shape, dtype=torch.float64).numpy()
    return point + sizes * spread.paths(normal).mT
