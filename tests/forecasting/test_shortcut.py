import pytest
import torch

from darts_tdg.forecasting.bases.shortcut import Shortcut

RANDOM = torch.Generator().manual_seed(0)


@pytest.mark.parametrize("locations", [[True, False], [True, True, True]], ids=["gaussian", "quantiles"])
def test_it_moves_one_samples_locations_together_and_nothing_else(locations):
    shortcut = Shortcut(5, 2, locations)
    outputs, weights = torch.randn(3, 2, 1, len(locations), generator=RANDOM), torch.zeros(3, shortcut.size)
    weights[1] = 0.5
    change = shortcut.apply(outputs, torch.randn(3, 5, 1, generator=RANDOM), weights) - outputs
    assert change.flatten(1).any(dim=1).tolist() == [False, True, False]
    torch.testing.assert_close(change, change[..., :1] * torch.tensor(locations))
