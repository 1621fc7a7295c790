"""On which windows a foundation model is called, so that its few calls teach the mix most."""

import numpy as np

from darts_tdg.forecasting.examples import Examples, sampled
from darts_tdg.forecasting.prompts import days
from darts_tdg.forecasting.prompts.mixed import MixedPrompts

FIT_CALLS = 1000  # of univariate windows
CALLED_PERIODS = 12  # The mix would forget earlier ones.
# A window counts once more for each such effect of the calendar, in spreads, since the mix learns from large proposals.
EVENT = 0.15
MAX_INTEREST = 5


def interest(mixed: MixedPrompts, examples: Examples) -> np.ndarray:
    """How many times as likely as an ordinary one each window is to be called. Old ones are not."""
    periods = examples.periods(0, mixed.sampling)
    found = (periods > periods.max() - CALLED_PERIODS).astype(float)
    if mixed.calendar is not None:
        recent, size = np.flatnonzero(found), examples.bare[0].size
        effects = (days.total(mixed.calendar_effects(chunk.inputs)) for chunk in examples.chunks(recent, mixed.layout))
        sizes = np.concatenate([np.sqrt(np.square(one).reshape(-1, size).mean(axis=1)) for one in effects])
        found[recent] = np.minimum(1 + sizes / EVENT, MAX_INTEREST)
    return found


def affordable(interests: np.ndarray, width: int) -> float:
    """The share of ordinary windows that a fit calls."""
    return min(FIT_CALLS / width / float(interests.sum()), 1)


def importance(mixed: MixedPrompts, examples: Examples, interests: np.ndarray) -> np.ndarray:
    """Zero for a window that is not called, and else the weight that undoes the choice by its `interests`."""
    sampling, chances = mixed.sampling, np.minimum(mixed.sampling.calls * interests, 1)
    called = np.isin(examples.rows, sampled(examples.windows, examples.rows, sampling.share * chances))
    return np.divide(sampling.calls, chances, np.zeros(len(chances)), where=called)
