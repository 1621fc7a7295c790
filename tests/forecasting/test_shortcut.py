import numpy as np
import pytest
import torch

from darts_tdg.forecasting.bases.network import PeriodBatch
from darts_tdg.forecasting.bases.shortcut import RIDGES, Shortcut
from darts_tdg.prompting.data import Samples

RANDOM = torch.Generator().manual_seed(0)


class Table:
    def __init__(self, past, future, weights):
        self.fields = {"past_target": past, "future_target": future, "sample_weight": weights}

    def __getitem__(self, rows):
        return PeriodBatch(**{name: values[rows] for name, values in self.fields.items()})


@pytest.mark.parametrize("masked", [False, True])
def test_the_regression_recovers_a_linear_rule_from_the_labels_that_count(masked):
    past = torch.randn(600, 5, 2, generator=RANDOM) + 100
    future = torch.stack([past[:, -1], (past[:, 0] + past[:, 2]) / 2], dim=1)
    weights = (torch.rand(future.shape, generator=RANDOM) > 0.3 * masked).float()
    samples = Samples(Table(past, future.where(weights > 0, 1e3), weights), np.arange(600), np.zeros(600))
    shortcut = Shortcut(5, 2, [True])
    lightest = shortcut.regressions(samples)[int(np.argmin(RIDGES))].float().expand(600, -1)
    forecast = shortcut.apply(torch.randn(600, 2, 2, 1, generator=RANDOM), past, lightest)
    torch.testing.assert_close(forecast[..., 0], future, atol=0.01, rtol=0)


@pytest.mark.parametrize("locations", [[True, False], [True, True, True]], ids=["gaussian", "quantiles"])
def test_it_moves_one_samples_locations_together_and_nothing_else(locations):
    shortcut = Shortcut(5, 2, locations)
    outputs, weights = torch.randn(3, 2, 1, len(locations), generator=RANDOM), torch.zeros(3, shortcut.size)
    weights[1] = 0.5
    change = shortcut.apply(outputs, torch.randn(3, 5, 1, generator=RANDOM), weights) - outputs
    assert change.flatten(1).any(dim=1).tolist() == [False, True, False]
    torch.testing.assert_close(change, change[..., :1] * torch.tensor(locations))


@pytest.mark.parametrize("turning", [False, True])
def test_a_rule_that_changes_between_periods_is_noticed(turning):
    periods, past = np.arange(2000) // 200, torch.randn(2000, 5, 1, generator=RANDOM)
    share = torch.tensor(periods / 9 if turning else 0.5).float().view(-1, 1, 1)
    future = share * past[:, -1:] + (1 - share) * past[:, :1] + 0.1 * torch.randn(2000, 1, 1, generator=RANDOM)
    samples = Samples(Table(past, future, torch.ones_like(future)), np.arange(2000), periods)
    train, held_out = samples.where(samples.rows % 5 > 0), samples.where(samples.rows % 5 == 0)
    shortcut = Shortcut(5, 1, [True])
    assert shortcut.drifts(shortcut.regressions(train), train, held_out) == turning
