"""The Darts model around a network of pytorch-forecasting."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule, io_processor
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput, _train_sample_from_shapes
from darts.utils.serialization import add_safe_globals
from darts.utils.ts_utils import series2seq

from darts_tdg.models.pytorch_forecasting import frames, networks
from darts_tdg.models.pytorch_forecasting.batches import Batcher
from darts_tdg.models.pytorch_forecasting.columns import Columns

UNKNOWN_EPOCHS = 10  # for training a copy anew, where the network does not tell how long it trained


class _Module(PLForecastingModule):
    def __init__(self, name: str, arguments: dict[str, Any], dataset: dict[str, Any] | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        columns = Columns(**dataset) if dataset else Columns.of_shapes(self.train_sample_shape)
        horizon, parameters = self.output_chunk_length, self.likelihood.num_parameters if self.likelihood else 1
        if not dataset:
            arguments = networks.variables(name, columns, self.input_chunk_length, horizon, parameters) | arguments
            networks.check_patches(arguments)
        self.network: Any = networks.build(name, arguments, columns.series, parameters)
        self.batcher = Batcher(columns, arguments["x_reals"], arguments.get("x_categoricals", []), horizon)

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
    model
        The name of the class.
    model_kwargs
        Its arguments, such as `hidden_size`. Lengths, variables, the loss and the optimiser come from Darts.
    dataset
        Set by `from_trained`.
    **kwargs
        The arguments of every Darts torch model, such as `likelihood`, `add_encoders` and `n_epochs`.
    """

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        model: str = networks.TFT,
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
            networks.check_arguments(model, self._arguments)

    @classmethod
    def from_trained(cls, network: Any) -> Self:
        """A fitted Darts model that forecasts as `network` does. `to_series` gives it the network's data.

        `network` was made by `from_dataset`, and stays as it is.
        """
        name = type(network).__name__
        if networks.network_class(name).__module__ != type(network).__module__:
            raise TypeError(f"{name} is not pytorch-forecasting's own class of that name.")
        if (parameters := network.dataset_parameters) is None:
            raise ValueError(f"This {name} does not know its data set. Make it with `from_dataset`.")
        columns = Columns.of_dataset(parameters)
        look_back, horizon = parameters["max_encoder_length"] + columns.max_lag, parameters["max_prediction_length"]
        model = cls(
            int(look_back),
            int(horizon),
            model=name,
            model_kwargs=networks.trained_arguments(network),
            dataset=asdict(columns),
            optimizer_kwargs={"lr": network.hparams.learning_rate},
            n_epochs=network.current_epoch or UNKNOWN_EPOCHS,
            random_state=0,
            **networks.darts_loss(network.loss),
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
        """The `series` and covariates, by the names of Darts' arguments, in a table like the network's training data.

        Each group becomes a series. They are indexed by the column `time`, or else by the data set's `time_idx`.
        """
        if self._dataset is None:
            raise ValueError("`to_series` is for models made by `from_trained`. Others take any Darts series.")
        return frames.to_series(Columns(**self._dataset), frame, time)

    def check_columns(self, **groups: Sequence[TimeSeries] | None) -> None:
        """Raise unless the series and covariates have the columns that a trained network knows."""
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
        """TimeXer reads nothing past the origin. A trained one takes the look-back of its known variables."""
        return self._name == networks.TFT or bool(self._dataset and self._dataset["future_covariates"])

    @property
    def supports_static_covariates(self) -> bool:
        return True


add_safe_globals([PytorchForecastingModel])
