"""The report of a fitted forecaster."""

from dataclasses import dataclass, field

from darts_tdg.periods import Time


@dataclass(frozen=True)
class FitReport:
    """What `fit` and the updates since have seen and done.

    Attributes
    ----------
    cutoff
        The last time whose target the model has seen.
    periods_with_data
        The periods that had a window. The first is 0.
    windows, skipped_windows
        The windows that were used, and those that had nothing real to read or to forecast.
    missing
        For the target and each kind of covariate, how many values were NaN.
    base_steps
        The batches that the base trained on.
    remark
        Why there are fewer prompts than were asked for, if so.
    seconds
        The time that each stage took.
    revised
        How many values have been corrected or filled in after their time was learned, and learned again.
    """

    cutoff: Time
    periods_with_data: list[int]
    windows: int
    skipped_windows: int
    missing: dict[str, int]
    base_steps: int = 0
    remark: str | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    revised: int = 0

    @property
    def periods(self) -> int:
        """How many periods the data spans."""
        return self.periods_with_data[-1] + 1

    @property
    def empty_periods(self) -> int:
        """How many of those have no window."""
        return self.periods - len(self.periods_with_data)
