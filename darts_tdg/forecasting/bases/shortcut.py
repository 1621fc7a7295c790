"""The part of a prompt that bypasses the network: a linear map from the look-back to a change in the forecast."""

from collections.abc import Sequence

from torch import Tensor

MAX_WEIGHTS = 20_000
MAX_STEPS = 1024


class Shortcut:
    """Its weights are a map from the latest target values to the horizon, then the share of the network's own
    forecast that is taken away. Both act on values less the mean of those latest values, one component at a time.

    `locations` says which outputs for one value move with that value.
    """

    def __init__(self, look_back: int, horizon: int, locations: Sequence[bool]) -> None:
        self.horizon, self.locations = horizon, locations
        self.steps = max(min(look_back, MAX_WEIGHTS // horizon, MAX_STEPS), 1)
        self.size = self.steps * horizon + 1 if any(locations) else 0

    def apply(self, prediction: Tensor, past_target: Tensor, weights: Tensor) -> Tensor:
        """The network's `prediction`, changed by each sample's `weights`."""
        recent, level = self._centred(past_target)
        locations = prediction.new_tensor(self.locations)
        own = (prediction * locations).sum(dim=-1) / locations.sum() - level
        # The share is not trained, since the network looks too good on its own data. Only migrated models have one.
        share = weights[:, -1:, None].detach()
        change = weights[:, :-1].unflatten(1, (self.horizon, self.steps)) @ recent - share * own
        return prediction + change[..., None] * locations

    def _centred(self, past_target: Tensor) -> tuple[Tensor, Tensor]:
        recent = past_target[:, -self.steps :]
        level = recent.nanmean(dim=1, keepdim=True).nan_to_num()  # a variable look-back is padded with NaN
        return (recent - level).nan_to_num(), level
