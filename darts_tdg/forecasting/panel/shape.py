"""The size of a window."""

from dataclasses import dataclass
from typing import Any, Self

from darts.models.forecasting.foundation_model import FoundationModel


@dataclass(frozen=True)
class WindowShape:
    """The steps that a window reads, skips and forecasts. Some bases can do with `min_look_back` steps.

    With `grows`, such shorter windows are learned from too. That is so for foundation models, whose look-back is long.
    """

    look_back: int
    shift: int
    horizon: int
    min_look_back: int
    grows: bool = False

    @classmethod
    def of(cls, model: Any) -> Self:
        """The shape that a Darts torch model has."""
        lengths = (model.input_chunk_length, model.output_chunk_shift, model.output_chunk_length)
        return cls(*lengths, model.min_input_chunk_length, isinstance(model, FoundationModel))

    @property
    def lead(self) -> int:
        """The steps from the first input to the first label."""
        return self.look_back + self.shift

    @property
    def length(self) -> int:
        """The steps from the first input to after the last label."""
        return self.lead + self.horizon

    @property
    def min_training_look_back(self) -> int:
        """The fewest steps that a window reads, if it is to be learned from."""
        return self.min_look_back if self.grows else self.look_back

    @property
    def padding(self) -> int:
        """How many steps of a training window's look-back may lie before the start of its series."""
        return self.look_back - self.min_training_look_back

    @property
    def min_length(self) -> int:
        """The steps that a series needs for one training window."""
        return self.length - self.padding

    def unread(self, role: str) -> int:
        """How many steps at the end of a series no training window reads from this kind of input."""
        return self.shift + self.horizon if role == "past_covariates" else 0
