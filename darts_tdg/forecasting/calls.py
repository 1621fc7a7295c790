"""On which windows a foundation model is called, so that its few calls teach the mix most."""

import numpy as np

from darts_tdg.forecasting.examples import Examples, sampled
from darts_tdg.forecasting.prompts import days
from darts_tdg.forecasting.prompts.mixed import MixedPrompts

MAX_WINDOWS = 1000  # univariate ones, in a fit or an update. With a context prompt, each takes two calls.
CALLED_PERIODS = 12  # The mix would forget earlier ones.
# A window counts once more for each such effect of the calendar, in spreads, since the mix learns from large proposals.
EVENT = 0.15
MAX_INTEREST = 5


def chosen(mixed: MixedPrompts, examples: Examples) -> tuple[float, np.ndarray]:
    """Choose the windows on which to call the base. Any but a foundation model is called on all.

    Returns
    -------
    tuple
        The share of ordinary windows that are called, which is at most `Sampling.calls`. And for each window, zero if
        it is not called, and else the weight that undoes the choice.
    """
    sampling = mixed.sampling
    if mixed.layout is None or mixed.layout.corrects_base:
        return 1, np.ones(len(examples.rows))
    interests = _interests(mixed, examples)
    share = min(MAX_WINDOWS / examples.bare.shape[2] / float(interests.sum()), sampling.calls)
    chances = np.minimum(share * interests, 1)
    called = np.isin(examples.rows, sampled(examples.windows, examples.rows, sampling.share * chances))
    return share, np.divide(share, chances, np.zeros(len(chances)), where=called)


def _interests(mixed: MixedPrompts, examples: Examples) -> np.ndarray:
    """How many times as likely as an ordinary one each window is to be called. Old ones are not."""
    periods = examples.periods(0, mixed.sampling)
    found = (periods > periods.max() - CALLED_PERIODS).astype(float)
    if mixed.calendar is not None:
        recent, size = np.flatnonzero(found), examples.bare[0].size
        effects = (days.total(mixed.calendar_effects(chunk.inputs)) for chunk in examples.chunks(recent, mixed.layout))
        sizes = np.concatenate([np.sqrt(np.square(one).reshape(-1, size).mean(axis=1)) for one in effects])
        found[recent] = np.minimum(1 + sizes / EVENT, MAX_INTEREST)
    return found
