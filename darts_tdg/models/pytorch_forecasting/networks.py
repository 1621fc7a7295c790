"""Building the library's networks, afresh or as copies of trained ones."""

import inspect
import warnings
from typing import Any

import numpy as np
from darts.utils.likelihood_models import QuantileRegression
from darts.utils.losses import MapeLoss, SmapeLoss
from torch import nn

from darts_tdg.extras import require
from darts_tdg.models.pytorch_forecasting.columns import RELATIVE_TIME, Columns, plain

TFT, TIMEXER = "TemporalFusionTransformer", "TimeXer"
MAX_PATCH_LENGTH = 24
# The library's arguments whose job Darts does, with Darts' own.
_REPLACED = {
    "context_length": "input_chunk_length",
    "max_encoder_length": "input_chunk_length",
    "prediction_length": "output_chunk_length",
    "learning_rate": "optimizer_kwargs",
    "loss": "loss_fn` or `likelihood",
    "output_size": "likelihood",
    "logging_metrics": "torch_metrics",
}
_POINT_LOSSES = {"MAE": nn.L1Loss, "MASE": nn.L1Loss, "RMSE": nn.MSELoss, "MAPE": MapeLoss, "SMAPE": SmapeLoss}


def network_class(name: str) -> Any:
    if name not in (TFT, TIMEXER):
        raise TypeError(f"pytorch-forecasting's {name} is not supported. Supported: {TFT}, {TIMEXER}.")
    return getattr(require("pytorch_forecasting.models"), name)


def check_arguments(name: str, arguments: dict[str, Any]) -> None:
    if argument := min(arguments.keys() & _REPLACED.keys(), default=None):
        raise ValueError(f"Inside Darts, {name} does not take `{argument}`. Use `{_REPLACED[argument]}`.")
    if unknown := sorted(arguments.keys() - inspect.signature(network_class(name)).parameters.keys()):
        raise ValueError(f"Neither Darts nor {name} takes the argument(s) {unknown}.")


def variables(name: str, columns: Columns, look_back: int, horizon: int, parameters: int) -> dict[str, Any]:
    """The arguments that describe the data to a new network."""
    known = [*columns.future_covariates, RELATIVE_TIME]  # both networks need one variable besides the targets
    varying = [*known, *columns.series, *columns.past_covariates]
    arguments = {
        "x_reals": [*columns.static_covariates, *varying],
        "static_reals": columns.static_covariates,
        "time_varying_reals_encoder": varying,
        "time_varying_reals_decoder": known,
    }
    if name == TFT:
        return arguments | {"max_encoder_length": look_back, "output_size": len(columns.series) * parameters}
    patch = max(size for size in range(1, MAX_PATCH_LENGTH + 1) if look_back % size == 0)
    return arguments | {
        "context_length": look_back,
        "prediction_length": horizon,
        "patch_length": patch,
        "features": "M" if len(columns.series) > 1 else "MS",
    }


def check_patches(arguments: dict[str, Any]) -> None:
    if arguments.get("context_length", 0) % arguments.get("patch_length", 1):
        raise ValueError(
            f"`input_chunk_length` ({arguments['context_length']}) must be a multiple of `patch_length` "
            f"({arguments['patch_length']}), or TimeXer ignores the latest steps."
        )


def build(name: str, arguments: dict[str, Any], targets: list[str], parameters: int) -> nn.Module:
    """A network whose outputs stay normalised. Its loss only tells it how many of them there are."""
    metrics = require("pytorch_forecasting.metrics")
    loss = metrics.QuantileLoss([0.5] * parameters)
    if isinstance(arguments.get("output_size"), list) and name == TFT:
        loss = metrics.MultiLoss([loss] * len(targets))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attribute '.*' is an instance of `nn.Module`")
        network = network_class(name)(
            **arguments, loss=loss, logging_metrics=nn.ModuleList(), dataset_parameters={"target": targets}
        )
    network.transform_output = _as_it_is
    return network


def _as_it_is(prediction: Any, target_scale: Any) -> Any:
    return prediction


def trained_arguments(network: Any) -> dict[str, Any]:
    """Those that shape a trained network."""
    own = inspect.signature(type(network)).parameters.keys() - {"loss", "logging_metrics", "learning_rate"}
    return plain({name: value for name, value in network.hparams.items() if name in own})


def darts_loss(loss: Any) -> dict[str, Any]:
    """The Darts argument that stands for the loss of a trained network."""
    first, *others = getattr(loss, "metrics", [loss])
    kind = type(first).__name__
    if any(type(other) is not type(first) or other.quantiles != first.quantiles for other in others):
        raise TypeError(f"All targets must have the same loss, received {loss}.")
    if kind == "QuantileLoss":
        levels = np.array(first.quantiles)
        if 0.5 not in levels or not np.allclose(levels, 1 - np.sort(levels)[::-1]):
            raise ValueError(
                f"The network forecasts the quantiles {first.quantiles}. Darts needs rising ones that include 0.5 and "
                "lie symmetrically around it."
            )
        return {"likelihood": QuantileRegression(list(first.quantiles))}
    if kind not in _POINT_LOSSES:
        raise TypeError(f"{kind} is not supported. Supported: QuantileLoss, {', '.join(_POINT_LOSSES)}.")
    return {"loss_fn": _POINT_LOSSES[kind]()}
