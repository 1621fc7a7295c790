"""Forecasting codes: a few simple rules, blended by how they would have done in earlier periods."""

import numpy as np
from scipy.optimize import minimize

from darts_tdg.prompting.quadratic import QuadraticStats

RULES = ("the last code", "the code a year ago", "linear dynamics")
FIRST_REPLAYED = 2
FADE = 0.85  # per period ahead, after the first
YEARLY_FADE = 0.8  # per year ahead, after the first
DYNAMICS_RIDGE = 0.1
# The replayed periods have shaped the basis, so they flatter every rule. Moving a weight a whole unit from
# where it starts must therefore save this share of the loss.
CAUTION = 0.04
START = np.array([0.0, 0.5, 0.0])
HALF_LIVES = 4  # over the whole history, so that later periods count for more


def proposals(history: np.ndarray, ahead: np.ndarray, per_year: int | None) -> np.ndarray:
    """What each of `RULES` expects some periods `ahead` of the codes in `history`: (ahead, rules, code)."""
    expected = np.zeros((len(ahead), len(RULES), history.shape[1]))
    if len(history) == 0:
        return expected
    fade = FADE ** (ahead[:, None] - 1)
    expected[:, 0] = fade * history[-1]
    expected[:, 2] = fade * (history[-1] + ahead[:, None] * _next_change(history))
    if per_year:
        for row, steps in enumerate(ahead):
            years = (steps - 1) // per_year
            if (latest := len(history) - 1 + steps - (years + 1) * per_year) >= 0:
                expected[row, 1] = YEARLY_FADE**years * history[latest::-per_year].mean(axis=0)
    return expected


def forecast_path(codes: np.ndarray, weights: np.ndarray, ahead: int, per_year: int | None) -> np.ndarray:
    """The forecast for each period from the periods before it, and for `ahead` more."""
    future = proposals(codes, np.arange(1, ahead + 1), per_year)
    return weights @ np.concatenate([_one_step(codes, per_year), future])


def choose_weights(stats: QuadraticStats, codes: np.ndarray, per_year: int | None) -> np.ndarray:
    """The weights of `RULES` with the lowest replayed loss. What they leave short of 1 goes to the generic prompt."""
    periods = np.arange(len(codes))
    share = (periods >= FIRST_REPLAYED) * 0.5 ** (HALF_LIVES * periods[::-1] / len(codes))
    if not (total := share @ stats.count):
        return np.zeros(len(RULES))
    expected = _one_step(codes, per_year)
    start = START if per_year and len(codes) > per_year // 2 else np.zeros(len(RULES))
    curvature = np.einsum("t,trk,tkl,tsl->rs", share / total, expected, stats.curvature, expected)
    curvature += CAUTION * np.eye(len(RULES))
    pull = np.einsum("t,trk,tk->r", share / total, expected, stats.pull) + CAUTION * start
    scale = np.trace(curvature)
    result = minimize(
        lambda w: ((w @ curvature - 2 * pull) @ w / scale, 2 * (curvature @ w - pull) / scale),
        start,
        jac=True,
        bounds=[(0, 1)] * len(RULES),
        constraints={"type": "ineq", "fun": lambda w: 1 - w.sum()},
        method="SLSQP",
        tol=1e-14,
    )
    return result.x.clip(0, 1)


def _one_step(codes: np.ndarray, per_year: int | None) -> np.ndarray:
    return np.concatenate([proposals(codes[:period], np.array([1]), per_year) for period in range(len(codes))])


def _next_change(history: np.ndarray) -> np.ndarray:
    """Regress each change on the code before it and a constant, which covers trends, rotation and reversion."""
    inputs = np.column_stack([history, np.ones(len(history))])
    before = inputs[:-1]
    if len(before) == 0:
        return np.zeros(history.shape[1])
    gram = before.T @ before + DYNAMICS_RIDGE * (before**2).mean() * np.eye(before.shape[1])
    return inputs[-1] @ np.linalg.solve(gram, before.T @ np.diff(history, axis=0))
