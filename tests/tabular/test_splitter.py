import numpy as np
import pandas as pd
import pytest

from darts_tdg import DomainSplit

DAYS = pd.to_datetime(["2024-01-09", "2024-02-09", "2024-03-09", "2024-05-09", "2024-06-09"])


def splits(gap):
    found = DomainSplit(2, period="month", gap=gap).split(np.zeros((5, 1)), groups=DAYS)
    return [(train.tolist(), test.tolist()) for train, test in found]


def test_a_gap_counts_empty_periods():
    assert splits(1) == [([0, 1, 2], [3]), ([0, 1, 2], [4])]
    assert splits(3) == [([0], [3]), ([0, 1], [4])]


@pytest.mark.parametrize(("gap", "message"), [(4, "`gap=4` leaves no domain to train on"), (-1, "gap == -1")])
def test_a_gap_that_cannot_be_kept(gap, message):
    with pytest.raises(ValueError, match=message):
        splits(gap)
