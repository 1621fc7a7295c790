"""What this package's transformers share as Darts models."""

from numbers import Integral
from typing import Any

import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor

from darts_tdg.models.layers import LayerSize


class TransformerModule(PLForecastingModule):
    """Reads a window as a sequence of `past_width` features and one of `future_width`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shapes = {name: shape or (0, 0) for name, shape in self.train_sample_shape.items()}
        static = shapes["static_covariates"][0] * shapes["static_covariates"][1]
        self.future_width = shapes["future_covariates"][1] + static
        self.past_width = self.n_targets + shapes["past_covariates"][1] + self.future_width
        self.n_parameters = 1 if self.likelihood is None else self.likelihood.num_parameters

    def sequences(self, x_in: PLModuleInput) -> tuple[Tensor, Tensor]:
        """The look-back, which starts with the targets and ends with what is known ahead, and the horizon."""
        past, future = x_in.concatenate_past_features(), x_in.future_covariates
        if future is None:
            future = past.new_zeros(len(past), self.output_chunk_length, 0)
        if x_in.static_covariates is None:
            return past, future
        static = x_in.static_covariates.flatten(1)[:, None]
        past, future = (torch.cat([part, static.expand(-1, part.shape[1], -1)], dim=2) for part in (past, future))
        return past, future

    @staticmethod
    def layer_size(settings: dict[str, Any]) -> LayerSize:
        names = ("d_model", "nhead", "dim_feedforward", "dropout", "factor")
        return LayerSize(*(settings[name] for name in names if name in settings))


class TransformerBase(MixedCovariatesTorchModel):
    """A Darts model around a `TransformerModule` that takes the constructor arguments named in `_settings`."""

    _module_class: type[TransformerModule]
    _settings: tuple[str, ...]

    def __init__(self, **overrides: Any) -> None:
        params = self.model_params | overrides
        super().__init__(**self._extract_torch_model_params(**params))
        self.pl_module_params = self._extract_pl_module_params(**params)
        self._considers_static_covariates = params["use_static_covariates"]
        for name in ("d_model", "nhead", "dim_feedforward", "num_encoder_layers", "num_decoder_layers", "factor"):
            if name in params and not (isinstance(params[name], Integral) and params[name] > 0):
                raise ValueError(f"`{name}` must be a positive integer, received {params[name]!r}.")
        if params["d_model"] % params["nhead"]:
            raise ValueError(f"`d_model` ({params['d_model']}) must be a multiple of `nhead` ({params['nhead']}).")
        self._module_settings = {name: params[name] for name in self._settings}

    def _create_model(self, train_sample: Any) -> TransformerModule:
        return self._module_class(settings=self._module_settings, **self.pl_module_params)

    @property
    def supports_static_covariates(self) -> bool:
        return True
