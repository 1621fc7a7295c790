"""What the spread prompt reads: signs of how large the next errors will be."""

import numpy as np

from darts_tdg.forecasting.prompts import days
from darts_tdg.forecasting.prompts.arrays import stacked
from darts_tdg.forecasting.prompts.inputs import Inputs, Proposal
from darts_tdg.prompting.matching import weekday

SMALL = 0.03  # in a row's spreads. It keeps the logarithm of a size finite.
COUNT = 36


def signs(
    inputs: Inputs,
    proposal: Proposal,
    point: np.ndarray,
    width: np.ndarray | None,
    in_sample: np.ndarray | bool = False,
) -> np.ndarray:
    """The inputs of the spread prompt, as (rows, horizon, inputs).

    Parameters
    ----------
    inputs, proposal
        The windows, and what the prompts propose for them.
    point
        The corrected forecast, in a row's units.
    width
        That of the base's own distribution if it has one, in the user's units.
    in_sample
        Whether the base has trained on a row, and so errs less than it will.
    """
    layout, cycles, surprise = inputs.layout, inputs.cycles, inputs.surprise
    season, ahead = layout.season, inputs.ahead
    scatter, changes = np.abs(cycles - inputs.profile[:, None]), np.abs(np.diff(surprise))
    by_slot = scatter.mean(axis=1)
    by_season = by_slot.reshape(len(cycles), -1, season).mean(axis=1)
    recent = [np.abs(surprise[:, -3:]), np.abs(surprise[:, -season:]), changes[:, -3:], changes[:, -season:], changes]
    recent += [scatter[:, -1], by_slot]
    sizes = [one.mean(axis=1, keepdims=True) for one in recent]
    sizes += [by_slot[:, ahead % layout.cycle], by_season[:, ahead % season], np.abs(proposal.corrections).mean(axis=2)]
    departure = np.abs(point - inputs.anchor)
    sizes += [
        departure,
        departure.mean(axis=1, keepdims=True),
        np.abs(point - inputs.usual),
        np.abs(point - inputs.bare),
    ]
    sizes += [
        np.abs(days.total(proposal.effects) if proposal.effects.size else np.zeros(1)),
        np.abs(point - cycles[:, -1, -1:]),
        np.abs(point - inputs.zero),
        inputs.spread,
    ]
    logs = [
        np.log(size + np.float32(SMALL))
        for size in (*sizes, np.ones(1) - SMALL if width is None else inputs.in_rows(width))
    ]
    steps = np.arange(layout.horizon, dtype=np.float32)
    fading = np.exp(-4 * steps / layout.horizon)
    times = [
        np.ones(1),
        np.log1p(steps),
        fading,
        steps == 0,
        point.clip(-3, 3),
        fading * logs[2],
        fading * logs[3],
        fading * logs[6],
    ]
    angles = (2 * np.pi * inputs.for_rows(inputs.clock.fractions)).astype(np.float32)
    times += [wave(order * angles) for order in (1, 2, 3) for wave in (np.sin, np.cos)]
    times += [(inputs.for_rows(weekday(inputs.clock.days)) >= 5) & (0 < layout.step_days <= 1)]
    times += [proposal.familiarity[:, None], in_sample]
    return stacked([*times, *logs], point.shape)
