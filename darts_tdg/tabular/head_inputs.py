"""What a head reads of a row: a constant, the base's outputs, the features, and random Fourier features of those."""

from dataclasses import dataclass
from typing import Self

import numpy as np

# The sizes of the parts set how firmly the ridge holds each.
CONSTANT = 5.0
LINEAR = 0.5
WAVES, WAVE_HEIGHT, FREQUENCY = 128, 0.35, 1.25
MAX_OUTPUT = 20  # spreads; a linear base passes any glitch in a feature on
MAX_FEATURES = 512


@dataclass(frozen=True, eq=False)
class HeadInputs:
    """A fixed map from dense rows, and the base's outputs for them, to the inputs of the heads.

    Attributes
    ----------
    columns
        The features that are read: those that vary most.
    centre
        Their mean.
    directions, phases
        The waves. A third read one feature, a third two, and a third all.
    output_scale
        The spread of the base's outputs.
    """

    columns: np.ndarray
    centre: np.ndarray
    directions: np.ndarray
    phases: np.ndarray
    output_scale: float

    @classmethod
    def fit(cls, x: np.ndarray, outputs: np.ndarray, waves: int) -> Self:
        """The map for rows like these."""
        x = x.reshape(len(x), -1)
        columns = np.sort(np.argsort(-x.var(axis=0), kind="stable")[:MAX_FEATURES])
        x, random = x[:, columns].astype(float), np.random.default_rng(0)
        variances, shape = x.var(axis=0) + 1e-9, (len(columns), waves)
        ranks = (random.exponential(size=shape) / variances[:, None]).argsort(axis=0).argsort(axis=0)
        directions = random.normal(size=shape) * (ranks < np.resize([1, 2, len(columns)], waves))
        directions *= FREQUENCY / np.sqrt(variances @ directions**2 + 1e-9)
        phases, scale = random.uniform(0, 2 * np.pi, waves), max(float(outputs.std()), 1.0)
        return cls(columns, x.mean(axis=0), directions, phases, scale)

    def __call__(self, x: np.ndarray, outputs: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        x = (x.reshape(len(x), -1)[:, self.columns] - self.centre).astype(dtype)
        waves = np.cos(x @ self.directions.astype(dtype) + self.phases.astype(dtype))
        parts = [
            np.full((len(x), 1), CONSTANT),
            (outputs / self.output_scale).clip(-MAX_OUTPUT, MAX_OUTPUT),
            LINEAR * x,
            WAVE_HEIGHT * waves,
        ]
        return np.concatenate(parts, axis=1, dtype=dtype)

    def cancelling(self, n_outputs: int) -> np.ndarray:
        """The head that takes the base's outputs away."""
        size = 1 + n_outputs + len(self.columns) + len(self.phases)
        return -self.output_scale * np.eye(size, n_outputs, k=-1)
