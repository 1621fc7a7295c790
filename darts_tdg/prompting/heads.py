"""Head prompts: linear maps from a window to the error of the base, solved in closed form from sums over periods.

The window head is shared by all series, and gives the whole horizon at once. The step head reads a few inputs for each
step, and each series has its own variant of it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from darts_tdg.prompting.sums import MEMORY, FadingSums, moments, ridge

RECENT_MEMORY = 2  # a half-life, in periods
# Penalties, over the root of the number of windows. The seasonal and recent prompts are pulled to the generic one.
GENERIC_RIDGE = 5
SEASONAL_RIDGE = 1.5
RECENT_RIDGE = 4
STEP_RIDGE = 0.1
NOVELTY = 3.5  # the squared distance at which a window gets half of each correction
NOVELTY_RIDGE = 0.003
SERIES_PRIOR = 300  # the windows that a series needs for its own data to count as much as that of the panel


@dataclass(frozen=True)
class HeadInputs:
    """What the heads read of some univariate windows.

    Attributes
    ----------
    window, steps
        In the shapes (windows, inputs) and (windows, horizon, inputs).
    series
        The number of each window's series, or -1 for one that is not known.
    of_target
        Which of the inputs in `steps` describe the target's own past, and so say whether a window is familiar.
    """

    window: np.ndarray
    steps: np.ndarray
    series: np.ndarray
    of_target: slice


@dataclass(frozen=True)
class HeadPrompt:
    """The weights of both heads for one period.

    Attributes
    ----------
    window
        In the shape (inputs, horizon, 3): the generic prompt, and what the season and the recent periods add to it.
    step, series
        The step head of the panel, and what each series adds to it.
    moments
        The mean product of every two inputs of the step head.
    """

    window: np.ndarray
    step: np.ndarray
    series: np.ndarray
    moments: np.ndarray

    def corrections(self, inputs: HeadInputs) -> np.ndarray:
        """The error that each of those five parts expects, in the shape (windows, horizon, 5)."""
        known = (inputs.series >= 0) & (inputs.series < len(self.series))
        own = np.zeros((len(known), len(self.step)), np.float32)
        own[known] = self.series[inputs.series[known]]
        parts = np.empty((5, *inputs.steps.shape[:2]), np.float32)
        parts[:3] = np.tensordot(inputs.window, self.window, 1).transpose(2, 0, 1)
        parts[3], parts[4] = np.einsum("wsk,k->ws", inputs.steps, self.step), np.einsum("wsk,wk->ws", inputs.steps, own)
        return parts.transpose(1, 2, 0)

    def familiarity(self, inputs: HeadInputs) -> np.ndarray:
        """From 1 for a window like those that were learned, to 0 for one far from them, as after a break.

        The distance is Mahalanobis', which is 1 on average. No correction should be trusted where it is large.
        """
        products, steps = self.moments[inputs.of_target, inputs.of_target], inputs.steps[..., inputs.of_target]
        precision = np.linalg.inv(products + NOVELTY_RIDGE * np.eye(len(products)))
        columns = steps.reshape(-1, len(products)).T
        squares = np.einsum("kn,kn->n", precision.astype(np.float32) @ columns, columns)
        squares = squares.reshape(steps.shape[:2]).mean(axis=1, dtype=np.float64)
        return (1 / (1 + (squares / max(NOVELTY * np.vdot(precision, products), 1e-9)) ** 4)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Heads:
    """The fading sums X'[X, error] of both heads. Their size does not depend on how much they have seen.

    Attributes
    ----------
    window
        Four sums: over all periods; the same times the cosine and the sine of the month; and over recent periods.
    step
        One sum for each series.
    count
        The weight of all windows in the long sums.
    """

    SUMS: ClassVar = ("window", "step", "count")

    window: np.ndarray
    step: np.ndarray
    count: np.ndarray

    @classmethod
    def empty(cls, inputs: HeadInputs, series: int) -> Self:
        """The sums of no data, for inputs like these and so many series."""
        size, (horizon, step_size) = inputs.window.shape[1], inputs.steps.shape[1:]
        shapes = (4, size, size + horizon), (series, step_size, step_size + 1)
        return cls(np.zeros(shapes[0], np.float32), np.zeros(shapes[1], np.float32), np.zeros(1))

    def aged(self, periods: int, series: int) -> Self:
        """A copy that is so many periods older, with room for so many series."""
        long, window = 0.5 ** (periods / MEMORY), self._sums.aged(periods).values
        step = np.pad(long * self.step, [(0, series - len(self.step)), (0, 0), (0, 0)])
        return replace(self, window=window, step=step, count=long * self.count)

    def add(self, inputs: HeadInputs, errors: np.ndarray, weights: np.ndarray, month: int, age: int) -> None:
        """Add windows from `age` periods ago, when it was `month`, in place.

        `errors` and `weights` have the shape (windows, horizon), and an error is zero where it has no weight.
        """
        long = 0.5 ** (age / MEMORY)
        self._sums.add(moments(inputs.window, errors, weights.mean(axis=1)), month * np.pi / 6, age)
        self.count[:] += long * weights.mean(axis=1).sum()

        weighted = inputs.steps * (long * weights / errors.shape[1])[..., None]
        each = weighted.mT @ np.concatenate([inputs.steps, errors[..., None]], axis=2)
        series, members = np.unique(inputs.series, return_inverse=True)
        grouping = sparse.csr_array((np.ones(len(members), np.float32), (members, np.arange(len(members)))))
        self.step[series] += (grouping @ each.reshape(len(each), -1)).reshape(-1, *each.shape[1:])

    def prompt(self, month: int) -> HeadPrompt:
        """The prompt for a period in `month`. In its seasonal part, earlier months count by how near they are to it."""
        if month not in self._prompts:
            angle, (generic, recent, *step_head) = month * np.pi / 6, self._unseasonal
            parts = [generic, self._solved(self._sums.season(angle), SEASONAL_RIDGE, generic), recent]
            self._prompts[month] = HeadPrompt(np.stack(parts, axis=2).astype(np.float32), *step_head)
        return self._prompts[month]

    @property
    def _sums(self) -> FadingSums:
        return FadingSums(self.window, (RECENT_MEMORY,))

    @cached_property
    def _prompts(self) -> dict[int, HeadPrompt]:
        return {}

    @cached_property
    def _unseasonal(self) -> tuple[np.ndarray, ...]:
        generic, panel = self._solved(self.window[0], GENERIC_RIDGE), self.step.sum(axis=0, dtype=np.float64)
        step, windows = self._solved(panel, STEP_RIDGE), self.count[0] + 1
        prior = SERIES_PRIOR / windows * (panel[:, :-1] + STEP_RIDGE * np.sqrt(windows) * np.eye(len(step)))
        grams, products = self.step[..., :-1], self.step[..., -1:]
        series = np.linalg.solve(grams + prior, products - grams @ step)[..., 0].astype(np.float32)
        recent = self._solved(self.window[3], RECENT_RIDGE, generic)
        return generic, recent, step[:, 0].astype(np.float32), series, panel[:, :-1] / windows

    def _solved(self, sums: np.ndarray, penalty: float, start: np.ndarray | None = None) -> np.ndarray:
        return ridge(sums, penalty * np.sqrt(self.count[0] + 1), start)
