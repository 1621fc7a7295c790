"""Whether following the drift pays: the method against pooled training, on domains that neither was trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from scipy.stats import norm, t

from darts_tdg.prompting.task import Samples

MAX_CHECKED_DOMAINS = 5
ROWS_PER_CHECKED_DOMAIN = 4096
CONFIDENCE = 0.95
MIN_GAIN = 0.01
MIN_LONE_GAIN = 0.5  # one domain cannot show how much domains vary


@dataclass(frozen=True)
class Check:
    """For each checked domain: its rows, the mean loss of pooled training, and the mean and variance of the gain."""

    records: tuple[tuple[int, float, float, float], ...] = ()

    def with_domain(self, pooled: np.ndarray, adapted: np.ndarray, y: np.ndarray, loss: str) -> Self:
        """Adds the outputs of both for one more domain, and forgets the oldest."""
        losses = _row_losses(pooled, y, loss)
        gains = losses - _row_losses(adapted, y, loss)
        record = (len(y), float(losses.mean()), float(gains.mean()), float(gains.var()))
        return type(self)((*self.records, record)[-MAX_CHECKED_DOMAINS:])

    @property
    def gain(self) -> float:
        """The share of pooled training's loss that the method saved, as the mean over the domains."""
        shares, gains, _ = self._relative()
        return float(shares @ gains)

    @property
    def passed(self) -> bool:
        """Whether the gain is beyond luck. Rows of one domain err together, so it is the domains that must agree:
        either each shows a clear gain, or their mean passes a t-test."""
        shares, gains, variances = self._relative()
        count, z = len(gains), norm.ppf(CONFIDENCE)
        if self.gain <= max(z * np.sqrt(shares**2 @ variances), MIN_GAIN if count > 1 else MIN_LONE_GAIN):
            return False
        if (gains > z * np.sqrt(variances)).all():
            return True
        error = np.sqrt(shares**2 @ (gains - self.gain) ** 2 * count / (count - 1))
        return bool(self.gain > t.ppf(CONFIDENCE, count - 1) * error)

    def describe(self, method: str) -> str:
        domains = f"{len(self.records)} domains, each" if len(self.records) > 1 else "domain,"
        change = "lowered" if self.gain > 0 else "raised"
        doubt = ", which may be luck" if self.gain > 0 and not self.passed else ""
        return (
            f"On the last {domains} predicted from earlier ones, {method} {change} the loss of pooled training by "
            f"{abs(self.gain):.1%}{doubt}."
        )

    def _relative(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each domain's share of the rows, its relative gain, and the variance of that."""
        rows, pooled, gains, variances = np.transpose(self.records)
        units = np.maximum(pooled, np.maximum(pooled - gains, 1e-12) / 2)  # so that no domain counts below -200%
        return rows / rows.sum(), gains / units, variances / rows / units**2


def split_for_check(samples: Samples, least: int = 2) -> tuple[Samples, list[Samples]]:
    """At `least` so many earlier domains, and each of the last: a third of all, or three if as many remain."""
    domains = samples.split()
    count = min(max(len(domains) // 3, min(len(domains) // 2, 3)), MAX_CHECKED_DOMAINS, len(domains) - least)
    earlier = samples.where(samples.periods < domains[-count].periods[0])
    return earlier, [domain.thinned(ROWS_PER_CHECKED_DOMAIN) for domain in domains[-count:]]


def _row_losses(outputs: np.ndarray, y: np.ndarray, loss: str) -> np.ndarray:
    """Classes are judged by the Brier score, on which one confident mistake cannot outweigh all other rows."""
    if loss == "log_loss":
        return np.square(softmax(outputs, axis=1) - (y[:, None] == np.arange(outputs.shape[1]))).sum(axis=1)
    return np.abs(outputs[:, 0] - y) ** (2 if loss == "squared_error" else 1)
