"""What the training of any base takes, and what it gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.windows import Windows


@dataclass(frozen=True)
class TrainingSet:
    """The windows that a base is trained on.

    Attributes
    ----------
    panel
        The series in the user's units, with the encoders' columns.
    schema, sample_shapes
        Their columns, and Darts' sizes of one window.
    windows, rows
        The same series in the units of the base, and the windows to train on.
    validation
        The same two for the user's validation series, if there is one.
    """

    panel: Panel
    schema: Schema
    sample_shapes: dict[str, Any]
    windows: Windows
    rows: np.ndarray
    validation: tuple[Windows, np.ndarray] | None = None


@dataclass(frozen=True)
class TrainedBase:
    """A frozen base, and how it came about.

    Attributes
    ----------
    batches
        How many a network was trained on.
    stand_ins
        For a base whose errors on its training data are too small: pairs of a copy that never trained on the labels
        of some rows of the training windows, and those rows. The base itself serves for any other row.
    in_sample
        The rows that a network may have trained on. It has no stand-ins, which would each cost another training.
    """

    base: Base
    batches: int = 0
    stand_ins: list[tuple[Base, np.ndarray]] = field(default_factory=list)
    in_sample: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
