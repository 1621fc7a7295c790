"""A Darts torch model as a `Base`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.utils.data.torch_datasets.utils import FEATURE_FIELDS, PLModuleInput, PLModuleOutput, TorchInferenceBatch
from torch import Tensor

from darts_tdg.forecasting.bases.base import Base, ForecastOptions
from darts_tdg.forecasting.bases.network import PeriodBatch, PromptedNetwork
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.prompting.data import Samples, TrainingData
from darts_tdg.prompting.sites import Prompt

INPUT_FIELDS = (*FEATURE_FIELDS[:-1], "future_past_covariates")


@dataclass(frozen=True)
class TorchBase(Base):
    """Runs the network through Darts' own prediction loop, without a Trainer."""

    shape: WindowShape
    network: PromptedNetwork

    @property
    def likelihood(self) -> Any:
        return self.network.base.likelihood

    @property
    def locations(self) -> list[bool]:
        return [moves and self.network.loss_traits.compares_values for moves in super().locations]

    @property
    def takes_codes(self) -> bool:
        return self.network.backbone.sites is not None

    @property
    def size(self) -> int:
        return sum(weights.numel() for weights in self.network.base.parameters())

    def forecast(self, batch: WindowBatch, prompt: Prompt, options: ForecastOptions) -> np.ndarray:
        like = next(self.network.parameters())
        inputs = TorchInferenceBatch(**_tensors(batch, INPUT_FIELDS, like.dtype, like.device))
        loop = _PredictionLoop(self, prompt.to(like.device), options)
        dropout = self._mc_dropout() if options.mc_dropout else nullcontext()
        with torch.inference_mode(), options.hardware.autocast(), dropout:
            return loop.predict_step(inputs, 0)[0].cpu().double().numpy()

    def call(self, inputs: PLModuleInput, prompt: Prompt, options: ForecastOptions) -> PLModuleOutput:
        """One pass through the network."""
        return self.network(inputs, prompt)

    def running(self, options: ForecastOptions) -> AbstractContextManager:
        return options.hardware.holding(self.network)

    @contextmanager
    def _mc_dropout(self) -> Iterator[None]:
        self.network.base.set_mc_dropout(True)
        try:
            yield
        finally:
            self.network.base.set_mc_dropout(False)


class _PredictionLoop:
    """Darts' sampling and autoregression for one batch. It stands in for the module, and calls it with the prompt."""

    predict_step = PLForecastingModule.predict_step
    _get_batch_prediction = PLForecastingModule._get_batch_prediction
    _produce_predict_output = PLForecastingModule._produce_predict_output

    def __init__(self, owner: TorchBase, prompt: Prompt, options: ForecastOptions) -> None:
        self.owner, self.prompt, self.options, base = owner, prompt, options, owner.network.base
        self.input_chunk_length, self.output_chunk_length = base.input_chunk_length, base.output_chunk_length
        self.likelihood, self.predict_likelihood_parameters = base.likelihood, options.parameters
        self.pred_n, self.pred_roll_size = options.steps, options.roll_size or base.output_chunk_length
        self.pred_num_samples, self.pred_batch_size = options.num_samples, options.batch_size

    def __call__(self, x_in: PLModuleInput) -> PLModuleOutput:
        return self.owner.call(x_in, self.prompt.tiled(len(x_in.past_target)), self.options)  # samples repeat the batch


@dataclass(frozen=True)
class WindowSource:
    """Scaled windows as batches of tensors. With `own_period`, labels after a window's period have no weight."""

    windows: Windows
    own_period: bool = False

    @classmethod
    def of(cls, windows: Windows, scaling: Scaling, dtype: torch.dtype) -> Self:
        """From windows in the user's units, for a network of this number type."""
        return cls(windows.scaled(scaling, f"float{8 * dtype.itemsize}"))

    def __getitem__(self, rows: np.ndarray) -> PeriodBatch:
        batch, periods = self.windows.batch(rows), self.windows.periods
        if self.own_period:
            inside = periods[rows[:, None] + np.arange(self.windows.shape.horizon)] == periods[rows, None]
            batch = replace(batch, sample_weight=inside[..., None] * batch.sample_weight)
        dtype = torch.from_numpy(batch.past_target).dtype
        tensors = _tensors(batch, (*FEATURE_FIELDS, "sample_weight"), dtype, torch.device("cpu"))
        return PeriodBatch(**tensors, period=torch.from_numpy(batch.period))

    def samples(self, rows: np.ndarray) -> Samples:
        """The windows at `rows`."""
        return Samples(self, rows, self.windows.periods[rows])

    def by_period(self, rows: np.ndarray) -> Samples:
        """The windows with a label in their own period, and only those labels."""
        return replace(self, own_period=True).samples(self.windows.within_period(rows))

    def training_data(self, rows: np.ndarray, per_year: int | None) -> TrainingData:
        """The windows at `rows`, of which some blocks are held out."""
        train, held_out = map(self.samples, self.windows.split(rows))
        return TrainingData(train, held_out, self.by_period(rows), per_year)


def _tensors(batch: WindowBatch, names: tuple[str, ...], dtype: torch.dtype, device: torch.device) -> dict[str, Tensor]:
    arrays = {name: array for name in names if (array := getattr(batch, name)) is not None}
    return {name: torch.from_numpy(array).to(dtype).contiguous().to(device) for name, array in arrays.items()}
