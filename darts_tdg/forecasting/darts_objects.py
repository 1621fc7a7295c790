"""The Darts objects that are made at the edge: forecasts as series, and the module that Darts' own tools call."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.utils.data.torch_datasets.utils import TorchInferenceBatch
from darts.utils.utils import generate_index

from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.bases.darts_models import TFT_WEIGHTS
from darts_tdg.forecasting.bases.torch_base import INPUT_FIELDS
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.names import Unnamed
from darts_tdg.forecasting.prediction import floored
from darts_tdg.forecasting.serving import SharedWork
from darts_tdg.forecasting.state import ModelState
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.relabelling import like


def as_series(
    target: TimeSeries, origins: range, values: np.ndarray, shift: int, likelihood: Any, last_points: bool = False
) -> list[TimeSeries]:
    """Forecasts of one series as Darts series, with its labels.

    Parameters
    ----------
    target, origins
        The series, and how many of its steps each forecast knows.
    values
        In the shape (origins, steps, outputs, samples).
    shift
        The steps between an origin and the first that is forecast.
    likelihood
        If the outputs are its parameters, and else None.
    last_points
        Whether to give one series of each forecast's last step.
    """
    index, steps, values = target._time_index, values.shape[1], values.astype(target.dtype, copy=False)
    length = origins[-1] - origins[0] + shift + steps
    times = _times_after(index[origins[0] - 1], length, target.freq, index.name, index.dtype)[shift:]
    labels = {name: getattr(target, name) for name in ("components", "static_covariates", "hierarchy", "metadata")}
    if likelihood is not None:
        labels = {"components": likelihood.component_names(components=target.components), "metadata": target.metadata}
    if last_points:
        return [TimeSeries(times[steps - 1 :: origins.step], values[:, -1], **labels, copy=False)]
    model = target if likelihood is None else TimeSeries(times[:steps], values[0], **labels, copy=False)
    return [like(model, times[at * origins.step : at * origins.step + steps], own) for at, own in enumerate(values)]


@lru_cache(64, typed=True)
def _times_after(last: Any, length: int, freq: Any, name: Any, _: np.dtype) -> pd.Index:
    """Most series of a panel end at the same time. The last argument keeps times in different units apart."""
    return generate_index(last, length=length + 1, freq=freq, name=name)[1:]


class DartsModule(PLForecastingModule):
    """A forecaster's `model`. Darts reads sizes from it, and its SHAP explainer and `predict_from_dataset` call it.

    Their windows have no names, so each borrows the scaling of the nearest series.
    """

    def __init__(self, state: ModelState, **kwargs: Any) -> None:
        shape = state.base.shape
        lengths = {"input_chunk_length": shape.look_back, "output_chunk_length": shape.horizon}
        others = {"output_chunk_shift": shape.shift, "train_sample_shape": state.input_shapes}
        super().__init__(**lengths, **others, likelihood=state.likelihood, **kwargs)
        self.state, self.network = state, state.base.network
        self.eval()

    def __getattr__(self, name: str) -> Any:
        """What `TFTExplainer` reads comes from the base's network."""
        if name in (*TFT_WEIGHTS, "encoder_variables", "decoder_variables", "static_variables"):
            return getattr(self.network and self.network.base, name)
        return super().__getattr__(name)

    def save_hyperparameters(self, *args: Any, **kwargs: Any) -> None:
        """Lightning would copy the whole state, for checkpoints that are never written."""

    def forward(self, x_in: Any) -> Any:
        raise NotImplementedError("A window needs its series and its time. Call the forecaster's `predict`.")

    def _get_batch_prediction(self, n: int, input_batch: TorchInferenceBatch, roll_size: int) -> torch.Tensor:
        state, like, size = self.state, input_batch.past_target, len(input_batch.past_target)
        arrays = {k: v.cpu().double().numpy() for k in INPUT_FIELDS if (v := getattr(input_batch, k)) is not None}
        if state.base.network is None and state.base.shape.shift and "future_covariates" in arrays:
            raise ValueError(
                "Darts' datasets leave out the future covariates during `output_chunk_shift`, which this base may "
                "read. Call the forecaster's `predict`."
            )
        # SHAP passes no times, and gets the first forecast after the data. Samples repeat the batch.
        times = input_batch.pred_time or [state.next_time]
        periods = np.resize([state.timeline.period_at(time) for time in times], size)
        origins = np.resize([time - state.base.shape.shift * state.schema.freq for time in times], size)
        if state.context:  # of which these windows hold only the look-back
            padding = [(0, 0), (state.context, 0), (0, 0)]
            arrays["context"] = np.pad(arrays["past_target"], padding, constant_values=np.nan)[:, -state.context :]
            steps = max(n, state.base.shape.horizon)
            lead, freq = state.base.shape.lead, state.schema.freq
            whole = [generate_index(time - lead * freq, length=lead + steps, freq=freq).to_numpy() for time in times]
            arrays["past_times"], arrays["times"] = np.hsplit(np.resize(whole, (size, lead + steps)), [lead])
        names = np.full(size, next(iter(state.names.labels)) if len(state.names.labels) == 1 else Unnamed(0), object)
        parameters = self.predict_likelihood_parameters
        options = ForecastOptions(n, Hardware(like.device), size, parameters=parameters, roll_size=roll_size)
        lowest = np.fmin.reduce(arrays["past_target"], axis=1)
        work = SharedWork(state, WindowBatch(names, origins, periods, **arrays).held(state.scaling), options)
        values = floored(state, work, lowest)
        return torch.from_numpy(values[0]).to(like.dtype)
