"""Changes to packed prompts, which the saved formats of the forecaster and the estimators share."""

from typing import Any

import numpy as np


def without_carry_and_shift(packed: dict[str, Any] | None) -> dict[str, Any] | None:
    """Convert what `Prompts.pack` gave in the forecaster's format 6 or the estimators' format 2.

    There, the paper's generator had no residual connection, tokens were not added to the steps, and updates had a
    higher learning rate. Other methods' prompts, and None, are returned as they are.
    """
    if packed is None or packed["method"] != "paper":
        return packed
    names = ["shift_gain", "generator.carry"] if packed["config"]["temporal"] else ["shift_gain"]
    weights = packed["weights"] | {name: np.zeros((), np.float32) for name in names}
    return packed | {"config": packed["config"] | {"token_rate": 0.1}, "weights": weights}
