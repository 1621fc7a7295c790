"""The domain transformer, psi in the paper: it moves the features of a domain one step into the future."""

import math

import torch
from torch import Tensor, nn

KEY_SIZE = 16
HIDDEN_SIZE = 64
MAX_LAG = 12  # older domains share one bias


class DomainTransformer(nn.Module):
    """Attention over the domains so far, plus a skip network. It starts as the identity."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(size, KEY_SIZE), nn.Linear(size, KEY_SIZE)
        self.value = nn.Linear(size, size, bias=False)
        self.lag_bias = nn.Parameter(-0.5 * torch.arange(MAX_LAG + 1.0))
        self.linear_skip = nn.Linear(size, size)
        last = nn.Linear(HIDDEN_SIZE, size, bias=False)
        self.skip = nn.Sequential(nn.Linear(size, HIDDEN_SIZE), nn.GELU(), last)
        for parameter in (self.value.weight, *self.linear_skip.parameters(), last.weight):
            nn.init.zeros_(parameter)

    def forward(self, z: Tensor, history: Tensor, lags: Tensor) -> Tensor:
        """Moves `z`, of the shape (domains, rows, size).

        `history` has the shape (keys, size), and `lags` (domains, keys) says how many domains earlier each key is.
        Keys with a negative lag lie in the future, and are not attended to.
        """
        bias = self.lag_bias[lags.clamp(0, MAX_LAG)].masked_fill(lags < 0, -math.inf)
        scores = self.query(z) @ (self.key(history).T / math.sqrt(KEY_SIZE)) + bias[:, None]
        return z + self.linear_skip(z) + self.skip(z) + self.value(scores.softmax(dim=-1) @ history)
