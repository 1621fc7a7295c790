"""The Darts model around a network of pytorch-forecasting, which is built afresh or copied from a trained one."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule, io_processor
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput, _train_sample_from_shapes
from darts.utils.likelihood_models import QuantileRegression
from darts.utils.losses import MapeLoss, SmapeLoss
from darts.utils.serialization import add_safe_globals
from darts.utils.ts_utils import series2seq
from torch import nn

from darts_tdg.extras import require
from darts_tdg.models.pytorch_forecasting.batches import BatchBuilder
from darts_tdg.models.pytorch_forecasting.dataset import RELATIVE_TIME, DatasetSchema, plain, table_to_series

UNKNOWN_EPOCHS = 10  # for training a copy anew, where the network does not tell how long it trained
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


class _Module(PLForecastingModule):
    def __init__(self, name: str, arguments: dict[str, Any], dataset: dict[str, Any] | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        columns = DatasetSchema(**dataset) if dataset else DatasetSchema.of_shapes(self.train_sample_shape)
        horizon, parameters = self.output_chunk_length, self.likelihood.num_parameters if self.likelihood else 1
        if not dataset:
            arguments = _data_arguments(name, columns, self.input_chunk_length, horizon, parameters) | arguments
            if arguments.get("context_length", 0) % arguments.get("patch_length", 1):
                raise ValueError(
                    f"`input_chunk_length` ({arguments['context_length']}) must be a multiple of `patch_length` "
                    f"({arguments['patch_length']}), or TimeXer ignores the latest steps."
                )
        metrics = require("pytorch_forecasting.metrics")
        loss = metrics.QuantileLoss([0.5] * parameters)  # it only tells the network how many outputs there are
        if isinstance(arguments.get("output_size"), list) and name == TFT:
            loss = metrics.MultiLoss([loss] * len(columns.series))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Attribute '.*' is an instance of `nn.Module`")
            self.network = _network_class(name)(
                **arguments, loss=loss, logging_metrics=nn.ModuleList(), dataset_parameters={"target": columns.series}
            )
        self.network.transform_output = _identity  # the outputs stay normalised
        self.batcher = BatchBuilder(columns, arguments["x_reals"], arguments.get("x_categoricals", []), horizon)

    @io_processor
    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        # It belongs to the other package of Lightning, which is not told when this module moves.
        self.network._dtype, self.network._device = x_in.past_target.dtype, x_in.past_target.device
        batch = self.batcher.batch(x_in)
        outputs = self.network(batch).prediction
        if isinstance(outputs, list | tuple):
            outputs = torch.cat(list(outputs), dim=2)
        return PLModuleOutput(self.batcher.restored(outputs.unflatten(2, (self.n_targets, -1)), batch))


class PytorchForecastingModel(MixedCovariatesTorchModel):
    """pytorch-forecasting's `TemporalFusionTransformer` or `TimeXer`, trained and run by Darts.

    Parameters
    ----------
    input_chunk_length, output_chunk_length, output_chunk_shift
        The steps of the look-back, of the forecast, and of the gap between them.
    model
        The name of the class.
    model_kwargs
        Its arguments, such as `hidden_size`. Lengths, variables, the loss and the optimiser come from Darts.
    use_static_covariates
        Whether to read the static covariates of the series, if they have any.
    dataset
        The columns and scalers of a trained network's data. `from_trained` sets it.
    **kwargs
        The arguments of every Darts torch model, such as `likelihood`, `add_encoders` and `n_epochs`.

    Notes
    -----
    A trained network keeps its normalisers, categoricals and lags, and every forecast reads its whole
    `max_encoder_length`. `QuantileLoss` becomes Darts' `QuantileRegression`; `MAE`, `MASE`, `RMSE`, `MAPE` and `SMAPE`
    give point forecasts. Other losses, asymmetric quantiles, categorical targets, subclasses, and scalers that are
    neither linear nor the library's own are refused. A `transformation` function of your own must be passed to
    `darts.utils.serialization.add_safe_globals` before `load`.
    """

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        model: str = TFT,
        model_kwargs: dict[str, Any] | None = None,
        use_static_covariates: bool = True,
        dataset: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**self._extract_torch_model_params(**self.model_params))
        self.pl_module_params = self._extract_pl_module_params(**self.model_params)
        self._considers_static_covariates = use_static_covariates
        self._name, self._arguments, self._dataset = model, dict(model_kwargs or {}), dataset
        if dataset is None:
            if argument := min(self._arguments.keys() & _REPLACED.keys(), default=None):
                raise ValueError(f"Inside Darts, {model} does not take `{argument}`. Use `{_REPLACED[argument]}`.")
            if unknown := sorted(self._arguments.keys() - inspect.signature(_network_class(model)).parameters.keys()):
                raise ValueError(f"Neither Darts nor {model} takes the argument(s) {unknown}.")

    @classmethod
    def from_trained(cls, network: Any) -> Self:
        """Make a fitted Darts model that forecasts as a trained network does. `to_series` converts its data.

        Parameters
        ----------
        network
            A `TemporalFusionTransformer` or `TimeXer` that was made by `from_dataset`. It is left as it is.
        """
        name = type(network).__name__
        if _network_class(name).__module__ != type(network).__module__:
            raise TypeError(f"{name} is not pytorch-forecasting's own class of that name.")
        if (parameters := network.dataset_parameters) is None:
            raise ValueError(f"This {name} does not know its data set. Make it with `from_dataset`.")
        columns = DatasetSchema.of_dataset(parameters)
        look_back, horizon = parameters["max_encoder_length"] + columns.max_lag, parameters["max_prediction_length"]
        architecture = inspect.signature(type(network)).parameters.keys() - {"loss", "logging_metrics", "learning_rate"}
        model = cls(
            int(look_back),
            int(horizon),
            model=name,
            model_kwargs=plain({key: value for key, value in network.hparams.items() if key in architecture}),
            dataset=vars(columns),
            optimizer_kwargs={"lr": network.hparams.learning_rate},
            n_epochs=network.current_epoch or UNKNOWN_EPOCHS,
            random_state=0,
            **_darts_loss(network.loss),
        )
        shapes = {
            "past_target": (look_back, len(columns.series)),
            "past_covariates": (look_back, len(columns.past_covariates)),
            "historic_future_covariates": (look_back, len(columns.future_covariates)),
            "future_covariates": (horizon, len(columns.future_covariates)),
            "future_target": (horizon, len(columns.series)),
            "static_covariates": (1, len(columns.static_covariates)),
        }
        present = {role: shape if shape[1] else None for role, shape in shapes.items()}
        model.train_sample = _train_sample_from_shapes(present, np.dtype(np.float32))
        with torch.random.fork_rng(devices=[]):
            module = model._init_model()
        module.network.load_state_dict(network.state_dict())
        model.model, model.output_dim, model._fit_called = module, len(columns.series), True
        model.encoders = model.initialize_encoders()
        model._update_covariates_use()
        model.trainer = model._init_trainer(model.trainer_params)  # Darts saves weights through it
        model.trainer.strategy.connect(module)
        return model

    def to_series(self, frame: pd.DataFrame, time: str | None = None) -> dict[str, list[TimeSeries]]:
        """Convert a long table to `series` and covariates, keyed by the names of Darts' arguments.

        Parameters
        ----------
        frame
            A table like the network's training data. Each group becomes a series.
        time
            The column of dates that indexes the series. By default, the data set's `time_idx` does.
        """
        if self._dataset is None:
            raise ValueError("`to_series` is for models made by `from_trained`. Others take any Darts series.")
        return table_to_series(DatasetSchema(**self._dataset), frame, time)

    def check_columns(self, **groups: Sequence[TimeSeries] | None) -> None:
        """Raise a ValueError unless the inputs have the columns that a trained network knows.

        Parameters
        ----------
        **groups
            `series`, `past_covariates` and `future_covariates`, each a list of series or None.
        """
        for role, group in groups.items() if self._dataset else ():
            for series in series2seq(group) or [None]:
                found = {role: [] if series is None else list(series.components)}
                if role == "series" and series is not None:
                    found["static_covariates"] = list(getattr(series.static_covariates, "columns", []))
                for kind, names in found.items():
                    if names != (expected := (self._dataset or {})[kind]):
                        raise ValueError(
                            f"`{kind}` has the columns {names}, expected {expected}, as `to_series` makes them."
                        )

    def _build_inference_dataset(
        self, n: int, series: Any, past_covariates: Any, future_covariates: Any, **kwargs: Any
    ) -> Any:
        self.check_columns(series=series, past_covariates=past_covariates, future_covariates=future_covariates)
        if self._dataset:  # the library repeats the last value through missing steps
            series = [one.with_values(one.to_dataframe().ffill().to_numpy()) for one in series2seq(series)]
        return super()._build_inference_dataset(n, series, past_covariates, future_covariates, **kwargs)

    def _create_model(self, train_sample: Any) -> _Module:
        return _Module(self._name, self._arguments, self._dataset, **self.pl_module_params)

    @property
    def supports_future_covariates(self) -> bool:
        """Whether it takes future covariates. Of TimeXers only a trained one does, and reads just their look-back."""
        return self._name == TFT or bool(self._dataset and self._dataset["future_covariates"])

    @property
    def supports_static_covariates(self) -> bool:
        """True: both networks take static covariates."""
        return True


add_safe_globals([PytorchForecastingModel])


def _network_class(name: str) -> Any:
    if name not in (TFT, TIMEXER):
        raise TypeError(f"pytorch-forecasting's {name} is not supported. Supported: {TFT}, {TIMEXER}.")
    return getattr(require("pytorch_forecasting.models"), name)


def _data_arguments(name: str, columns: DatasetSchema, look_back: int, horizon: int, parameters: int) -> dict[str, Any]:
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


def _identity(prediction: Any, target_scale: Any) -> Any:
    return prediction


def _darts_loss(loss: Any) -> dict[str, Any]:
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
