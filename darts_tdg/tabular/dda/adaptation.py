"""The inner loop: fast adaptation of linear heads, one for each domain of an episode.

A head has the shape (features + 1, classes), with its bias in the last row.
"""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

TEMPERATURE = 2.0
HEAD_STEP = 64  # over the number of features, and at most the next
MAX_HEAD_STEP = 2.0
Values = TypeVar("Values", Tensor, np.ndarray)


def logits(z: Values, heads: Values) -> Values:
    return z @ heads[..., :-1, :] + heads[..., -1:, :]


class Adaptation(nn.Module):
    """`steps` of gradient descent from a shared head, whose start and step size are learned through those steps.

    The inner loss is (1 - distillation) CE(head(z), y) + distillation T^2 KL(teacher || head(z)), with both sides of
    the divergence softened by the temperature T. Its gradient is written out, which keeps it differentiable.
    """

    def __init__(self, size: int, n_classes: int, steps: int, distillation: float) -> None:
        super().__init__()
        self.steps, self.distillation = steps, distillation
        self.start = nn.Parameter(torch.zeros(size + 1, n_classes))
        self.log_step = nn.Parameter(torch.tensor(min(HEAD_STEP / size, MAX_HEAD_STEP)).log())

    def forward(self, z: Tensor, y: Tensor, teacher: Tensor | None = None) -> Tensor:
        """The heads for `z` (domains, rows, size), given its classes and perhaps a teacher's logits."""
        heads, inputs = self.start.expand(len(z), -1, -1), nn.functional.pad(z, (0, 1), value=1)
        wanted = nn.functional.one_hot(y, heads.shape[-1])
        for _ in range(self.steps):
            student = inputs @ heads
            errors = student.softmax(dim=-1) - wanted
            if teacher is not None:
                softened = (student / TEMPERATURE).softmax(dim=-1) - (teacher / TEMPERATURE).softmax(dim=-1)
                errors = errors.lerp(TEMPERATURE * softened.to(errors), self.distillation)
            heads = heads - self.log_step.exp() / z.shape[1] * (inputs.mT @ errors)
        return heads
