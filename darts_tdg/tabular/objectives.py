"""What the user's own estimator aims at, read from its parameters, so that the prompts do not undo it."""

import re
from typing import Any

import numpy as np
from sklearn.linear_model import QuantileRegressor
from sklearn.pipeline import Pipeline

_ABSOLUTE = {"absolute_error", "l1", "mae", "regression_l1", "mean_absolute_error", "reg:absoluteerror"}
_LOSS_NAMES = ("loss", "objective", "loss_function", "criterion")


def final_estimator(estimator: Any) -> Any:
    """The estimator inside any pipelines, searches and other wrappers."""
    if isinstance(estimator, Pipeline):
        return final_estimator(estimator[-1])
    wrapped = (vars(estimator).get(name) for name in ("best_estimator_", "estimator", "regressor"))
    inner = next((one for one in wrapped if hasattr(one, "get_params")), None)
    # An ensemble has an `estimator` too, but parameters of its own.
    return estimator if inner is None or hasattr(estimator, "n_estimators") else final_estimator(inner)


def class_weight_of(base: Any, classes: np.ndarray) -> Any:
    """The base's weighting of the classes, as a `class_weight`."""
    given = _parameters(base)
    weights = next((given[name] for name in ("class_weight", "class_weights") if given.get(name) is not None), None)
    if isinstance(weights, str) or given.get("is_unbalance") or given.get("auto_class_weights") == "Balanced":
        return "balanced"
    if given.get("scale_pos_weight") and len(classes) == 2:
        return {classes.tolist()[1]: given["scale_pos_weight"]}
    return weights if isinstance(weights, dict | None) else dict(zip(classes.tolist(), weights, strict=False))


def quantile_of(base: Any) -> float | None:
    """The quantile that a regressor predicts, unless it aims at the mean."""
    given = _parameters(base)
    loss = next((given[name].lower() for name in _LOSS_NAMES if isinstance(given.get(name), str)), "")
    if "quantile" not in loss and not (given and isinstance(final_estimator(base), QuantileRegressor)):
        return 0.5 if loss in _ABSOLUTE else None
    named = [given[name] for name in ("quantile", "quantile_alpha", "alpha") if given.get(name) is not None]
    # CatBoost names it in the loss. Unnamed, it is the median there, and 0.9 in LightGBM.
    return float([*re.findall(r"alpha=([\d.]+)", loss), *named, 0.9 if "objective" in given else 0.5][0])


def _parameters(base: Any) -> dict[str, Any]:
    return {} if base is None else final_estimator(base).get_params(deep=False)
