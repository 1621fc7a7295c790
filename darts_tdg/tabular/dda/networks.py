"""The three trained parts of DDA: the feature extractor, the domain transformer and the inner loop.

A classifier head is a matrix of the shape (features + 1, classes), with its bias in the last row.
"""

import copy
import math
from typing import Any, Self, TypeVar

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor, nn

from darts_tdg.serialization import load_weights, weights_of

WAVES = 8  # for each input
TOP_FREQUENCY = 4  # radians for each standard deviation
MAX_WAVED_INPUTS = 64
SPARSITY = 15  # over the number of rows
KEY_SIZE = 16
HIDDEN_SIZE = 64
MAX_LAG = 12  # older domains share one bias
TEMPERATURE = 2.0
HEAD_STEP = 64  # over the number of features, and at most the next
MAX_HEAD_STEP = 2.0
HEAD_PENALTY = 10.0  # against the summed loss of the rows
MAX_HEAD_ITERATIONS = 100
Values = TypeVar("Values", Tensor, np.ndarray)


class _Mlp(nn.Module):
    """Two hidden layers over the inputs and learned sine waves of each, which let it continue a periodic boundary."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        waves = WAVES if inputs <= MAX_WAVED_INPUTS else 0
        self.frequencies = nn.Parameter(TOP_FREQUENCY / WAVES * torch.arange(1.0, waves + 1).repeat(inputs, 1))
        self.phases = nn.Parameter(2 * math.pi * torch.rand(inputs, waves))
        self.heights = nn.Parameter(torch.ones(inputs, waves))
        self.layers = nn.Sequential(
            nn.Linear(inputs * (1 + waves), width), nn.GELU(), nn.Linear(width, width), nn.GELU()
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        waves = self.heights * torch.addcmul(self.phases, x[..., None], self.frequencies).sin()
        return self.layers(torch.cat([x, waves.flatten(1)], dim=1))


class FeatureExtractor(nn.Module):
    """Phi in the paper: the user's `module` or an MLP, standardised so that one inner step size suits any."""

    def __init__(self, shape: tuple[int, ...], width: int, module: nn.Module | None) -> None:
        super().__init__()
        self.shape, self.width = shape, width
        self.body = _Mlp(math.prod(shape), width) if module is None else copy.deepcopy(module).cpu().float()
        try:
            self.size = self.body.eval()(torch.zeros(2, *shape)).flatten(1).shape[1]
        except (RuntimeError, ValueError, IndexError, AttributeError) as error:
            raise ValueError(
                f"`feature_extractor` must map a float32 batch of the shape (rows, {', '.join(map(str, shape))}) to a "
                f"tensor of features, but it failed: {error}"
            ) from error
        self.norm = nn.BatchNorm1d(self.size, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        assert self.norm.running_mean is not None
        return self.norm(self.body(x.to(self.norm.running_mean.dtype)).flatten(1))

    def penalty(self, rows: int) -> Tensor | float:
        """The MLP's regularisation, under which only the waves that the data calls for remain."""
        if not isinstance(self.body, _Mlp):
            return 0.0
        return (
            SPARSITY
            / rows
            * (self.body.heights.abs().sum() + self.get_parameter("body.layers.0.weight").square().sum())
        )

    def frozen(self) -> Self:
        """Freeze the weights. The MLP turns to float64, in which a row's features do not depend on its batch."""
        return (self.double() if isinstance(self.body, _Mlp) else self.float()).eval().requires_grad_(False)

    def pack(self) -> dict[str, Any]:
        module = None if isinstance(self.body, _Mlp) else self.body
        return {"config": {"shape": self.shape, "width": self.width, "module": module}, "weights": weights_of(self)}

    @classmethod
    def unpack(cls, state: dict[str, Any]) -> Self:
        extractor = cls(**state["config"]).frozen()
        load_weights(extractor, state["weights"])
        return extractor


class DomainTransformer(nn.Module):
    """Psi in the paper: attention over the domains so far, plus a skip network. It starts as the identity."""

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
        """Move `z`, of the shape (domains, rows, size), one domain into the future.

        `history` has the shape (keys, size), and `lags` (domains, keys) says how many domains earlier each key is.
        Keys with a negative lag lie in the future, and are not attended to.
        """
        bias = self.lag_bias[lags.clamp(0, MAX_LAG)].masked_fill(lags < 0, -math.inf)
        scores = self.query(z) @ (self.key(history).T / math.sqrt(KEY_SIZE)) + bias[:, None]
        return z + self.linear_skip(z) + self.skip(z) + self.value(scores.softmax(dim=-1) @ history)


def logits(z: Values, heads: Values) -> Values:
    """The class scores that linear `heads` give the features `z`."""
    return z @ heads[..., :-1, :] + heads[..., -1:, :]


class InnerLoop(nn.Module):
    """`steps` of gradient descent from a shared head, whose start and step size are learned through those steps.

    The inner loss is (1 - distillation) CE(head(z), y) + distillation T^2 KL(teacher || head(z)), with both sides of
    the divergence softened by the temperature T. Its gradient is written out, which keeps it differentiable.
    """

    def __init__(self, size: int, n_classes: int, steps: int, distillation: float) -> None:
        super().__init__()
        self.steps, self.distillation = steps, distillation
        self.start = nn.Parameter(torch.zeros(size + 1, n_classes))
        self.log_step = nn.Parameter(torch.tensor(min(HEAD_STEP / size, MAX_HEAD_STEP)).log())

    def forward(self, z: Tensor, y: Tensor, teacher: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
        """The heads for `z` (domains, rows, size), given its classes and perhaps a teacher's logits and weights."""
        heads, inputs = self.start.expand(len(z), -1, -1), nn.functional.pad(z, (0, 1), value=1)
        wanted = nn.functional.one_hot(y, heads.shape[-1])
        for _ in range(self.steps):
            student = inputs @ heads
            errors = student.softmax(dim=-1) - wanted
            if teacher is not None:
                softened = (student / TEMPERATURE).softmax(dim=-1) - (teacher / TEMPERATURE).softmax(dim=-1)
                errors = errors.lerp(TEMPERATURE * softened.to(errors), self.distillation)
            if weights is not None:
                errors = errors * (weights / weights.mean())[:, None]
            heads = heads - self.log_step.exp() / z.shape[1] * (inputs.mT @ errors)
        return heads


def converged(head: np.ndarray, z: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The logistic regression of `y` on `z`, with a ridge towards `head`."""
    inputs = np.pad(z.astype(float), ((0, 0), (0, 1)), constant_values=1)
    wanted = y[:, None] == np.arange(head.shape[1])

    def objective(change: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(inputs @ (head + change.reshape(head.shape)), axis=1)
        gradient = inputs.T @ (weights[:, None] * (np.exp(logs) - wanted))
        return HEAD_PENALTY / 2 * change @ change - weights @ logs[wanted], HEAD_PENALTY * change + gradient.ravel()

    found = minimize(
        objective, np.zeros(head.size), jac=True, method="L-BFGS-B", options={"maxiter": MAX_HEAD_ITERATIONS}
    )
    return head + found.x.reshape(head.shape)
