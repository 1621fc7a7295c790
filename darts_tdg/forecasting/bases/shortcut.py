"""The part of a prompt that bypasses the network: a linear forecast, blended with the network's own."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from darts_tdg.prompting.data import Samples

MAX_WEIGHTS = 20_000
MAX_STEPS = 1024
MAX_REGRESSION_ROWS = 16_384
RIDGES = (3e-4, 1e-2, 0.3)  # as shares of the variance of the inputs
LATE_SHARE = 0.05  # of the held-out windows, rounded up to whole periods
MAX_EXCESS = 1.5  # the ratio was at most 1.2 on real series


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
        """Blend the network's `prediction` with the linear forecast that each sample's `weights` give."""
        recent, level = self._centred(past_target)
        locations = prediction.new_tensor(self.locations)
        own = (prediction * locations).sum(dim=-1) / locations.sum() - level
        # The share is chosen on held-out windows. Training would undo it, since there the network looks better.
        share = weights[:, -1:, None].detach()
        change = weights[:, :-1].unflatten(1, (self.horizon, self.steps)) @ recent - share * own
        return prediction + change[..., None] * locations

    def drifts(self, regressions: Tensor, train: Samples, held_out: Samples) -> bool:
        """Whether the latest periods do clearly better with regressions of their own than with those on all `train`.

        Those are then a compromise between the periods seen, and can fail badly on the next.
        """
        first = np.quantile(held_out.periods, 1 - LATE_SHARE, method="higher")
        own, late = (samples.where(samples.periods >= first) for samples in (train, held_out))
        if not own:
            return False
        return bool(
            self._errors(regressions, late).min() > MAX_EXCESS * self._errors(self.regressions(own), late).min()
        )

    def _errors(self, regressions: Tensor, samples: Samples) -> Tensor:
        maps, total = regressions[:, :-1].unflatten(1, (self.horizon, self.steps)), torch.zeros(len(regressions))
        for batch in (samples[positions] for positions in samples.chunks()):
            recent, level = self._centred(batch.past_target.double())
            errors = torch.einsum("rhs,bsc->rbhc", maps, recent) + level - batch.future_target
            total = total + (errors.square() * batch.sample_weight).sum(dim=(1, 2, 3))
        return total

    def regressions(self, samples: Samples) -> Tensor:
        """For each of `RIDGES`, the weights that replace the network's forecast with a ridge regression's."""
        components = samples[samples.chunks()[0][:1]].past_target.shape[2]
        samples = samples.thinned(max(MAX_REGRESSION_ROWS // components, 1))
        gram = torch.zeros(self.horizon, self.steps, self.steps, dtype=torch.float64)
        moments = torch.zeros(self.horizon, self.steps, dtype=torch.float64)
        for batch in (samples[positions] for positions in samples.chunks()):
            recent, level = self._centred(batch.past_target.double())
            parts = (recent, batch.future_target - level, batch.sample_weight.double())
            inputs, labels, weights = (part.mT.flatten(0, 1) for part in parts)
            moments += (weights * labels).T @ inputs
            alike = bool((weights == weights[:, :1]).all())  # then one product serves every step
            gram += torch.stack([(inputs.T * column) @ inputs for column in weights.T[: 1 if alike else None]])
        variance = gram.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
        unit = variance.where(variance > 0, 1) * torch.eye(self.steps)
        maps = torch.stack([torch.linalg.solve(gram + ridge * unit, moments).flatten() for ridge in RIDGES])
        return torch.nn.functional.pad(maps, (0, 1), value=1)

    def _centred(self, past_target: Tensor) -> tuple[Tensor, Tensor]:
        recent = past_target[:, -self.steps :]
        level = recent.nanmean(dim=1, keepdim=True).nan_to_num()  # a variable look-back is padded with NaN
        return (recent - level).nan_to_num(), level
