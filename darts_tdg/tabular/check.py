"""Whether following the drift pays: the method against pooled training, on domains that neither was trained on."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import softmax
from scipy.stats import norm, t

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.data import labels_of

MAX_CHECKED_DOMAINS = 5
ROWS_PER_CHECKED_DOMAIN = 4096
MIN_ROWS = 32  # before a domain counts, beside larger ones
CONFIDENCE = 0.95
MIN_GAIN = 0.01
MIN_LONE_GAIN = 0.5  # one domain cannot show how much domains vary


@dataclass(frozen=True)
class Check:
    """For each checked domain, sums over its rows: of 1, the loss of pooled training, the gain, and its square."""

    sums: dict[int, np.ndarray] = field(default_factory=dict)

    def with_rows(self, own: Samples, pooled: np.ndarray, adapted: np.ndarray, loss: str = "brier") -> Self:
        """Adds the outputs of both for some rows of one domain."""
        y, period = labels_of(own), int(own.periods[0])
        losses = _ROW_LOSSES[loss](pooled, y)
        gains = losses - _ROW_LOSSES[loss](adapted, y)
        sums = np.array([len(y), losses.sum(), gains.sum(), gains @ gains])
        return type(self)(self.sums | {period: sums + self.sums.get(period, 0)})

    @property
    def gain(self) -> float:
        """The share of pooled training's loss that the method saved, as the mean over the domains."""
        return float(self._relative()[0].mean())

    @property
    def passed(self) -> bool:
        """Whether the gain is beyond luck. Rows of one domain err together, so it is the domains that must agree:
        either each shows a clear gain, or their mean passes a t-test."""
        gains, variances = self._relative()
        count, z = len(gains), norm.ppf(CONFIDENCE)
        if self.gain <= max(z * np.sqrt(variances.sum()) / count, MIN_GAIN if count > 1 else MIN_LONE_GAIN):
            return False
        if (gains > z * np.sqrt(variances)).all():
            return True
        return bool(self.gain > t.ppf(CONFIDENCE, count - 1) * gains.std(ddof=1) / np.sqrt(count))

    def describe(self, method: str) -> str:
        count = len(self._relative()[0])
        domains = f"{count} domains, each" if count > 1 else "domain,"
        change = "lowered" if self.gain > 0 else "raised"
        doubt = ", which may be luck" if self.gain > 0 and not self.passed else ""
        return (
            f"On the last {domains} predicted from earlier ones, {method} {change} the loss of pooled training by "
            f"{abs(self.gain):.1%}{doubt}."
        )

    def _relative(self) -> tuple[np.ndarray, np.ndarray]:
        """The relative gain of each of the last domains, and its variance."""
        sums = np.array([self.sums[period] for period in sorted(self.sums)])
        sums = sums[sums[:, 0] >= min(MIN_ROWS, sums[:, 0].max() / 2)][-MAX_CHECKED_DOMAINS:]
        _, pooled, gains, squares = (sums / sums[:, :1]).T
        units = np.maximum(pooled, np.maximum(pooled - gains, 1e-12) / 2)  # so that no domain counts below -200%
        return gains / units, (squares - gains**2).clip(0) / sums[:, 0] / units**2


def split_for_check(samples: Samples, domains: list[Samples], least: int = 2) -> tuple[Samples, int, list[Samples]]:
    """The rows before the checked `domains`; how many domains precede those, at `least` so many; and those.

    A third of the domains are checked, or three if as many remain.
    """
    count = min(max(len(domains) // 3, min(len(domains) // 2, 3)), MAX_CHECKED_DOMAINS, len(domains) - least)
    earlier = samples.where(samples.periods < domains[-count].periods[0])
    return earlier, len(domains) - count, [domain.thinned(ROWS_PER_CHECKED_DOMAIN) for domain in domains[-count:]]


def _brier(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Unlike the log loss, it does not let one confident mistake outweigh all other rows."""
    return np.square(softmax(outputs, axis=1) - (y[:, None] == np.arange(outputs.shape[1]))).sum(axis=1)


_ROW_LOSSES = {
    "brier": _brier,
    "squared_error": lambda outputs, y: np.square(outputs[:, 0] - y),
    "absolute_error": lambda outputs, y: np.abs(outputs[:, 0] - y),
}
