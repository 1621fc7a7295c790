"""Darts models that work with or without prompts."""

from darts_tdg.models.encoder import TransformerEncoderModel
from darts_tdg.models.informer import InformerModel
from darts_tdg.models.pytorch_forecasting.model import PytorchForecastingModel
from darts_tdg.models.scaleformer import ScaleformerModel

__all__ = ["InformerModel", "PytorchForecastingModel", "ScaleformerModel", "TransformerEncoderModel"]
