"""Cross-validation that never trains on a later domain than it tests."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_scalar

from darts_tdg.periods import Period
from darts_tdg.tabular.domains import Domains, extract_domains
from darts_tdg.tabular.features import as_table


class DomainSplit(BaseCrossValidator):
    """Tests on each of the last `n_splits` domains, and trains on all domains before it and its `gap`.

    Parameters
    ----------
    n_splits
        How many domains to test on.
    period, domain_column
        How timestamps are cut into domains, and the column of X that holds them, as in the estimators.
    gap
        How many domains to leave out before the tested one, as when labels arrive late. Empty periods count.

    Examples
    --------
    >>> splits = DomainSplit(2).split(np.zeros((4, 1)), groups=[2022, 2020, 2021, 2020])
    >>> [(train.tolist(), test.tolist()) for train, test in splits]
    [([1, 3], [2]), ([1, 2, 3], [0])]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self, n_splits: int = 3, *, period: Period | None = None, domain_column: Any = None, gap: int = 0
    ) -> None:
        self.n_splits, self.period, self.domain_column, self.gap = n_splits, period, domain_column, gap

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X, y, groups
            Ignored.
        """
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the positions of the training rows and of the test rows, for each tested domain in order.

        Parameters
        ----------
        X, y
            The rows, and their labels, which are ignored.
        groups
            The domain of each row, unless `domain_column` names them.
        """
        check_scalar(self.n_splits, "n_splits", Integral, min_val=1)
        check_scalar(self.gap, "gap", Integral, min_val=0)
        _, labels = extract_domains(as_table(X), groups, self.domain_column)
        if labels is None:
            raise ValueError("`DomainSplit` needs the domains. Pass them as `groups`, or name a `domain_column`.")
        domains = Domains.fit(labels, self.period)
        if len(domains.numbers) <= self.n_splits:
            raise ValueError(
                f"{self.n_splits} splits need {self.n_splits + 1} domains, received {len(domains.numbers)}."
            )
        if domains.numbers[-self.n_splits] <= self.gap:
            raise ValueError(f"`gap={self.gap}` leaves no domain to train on for the first of {self.n_splits} splits.")
        numbers = domains.number(labels, len(labels))
        for tested in domains.numbers[-self.n_splits :]:
            yield np.flatnonzero(numbers < tested - self.gap), np.flatnonzero(numbers == tested)
