"""Darts' prediction loop, with filling, scaling and each forecast's own prompt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from darts import TimeSeries
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.utils.data import SequentialTorchInferenceDataset
from darts.utils.data.torch_datasets.utils import (
    PLModuleInput,
    PLModuleOutput,
    TorchInferenceBatch,
    TorchInferenceSample,
)
from darts.utils.utils import n_steps_between

from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.forecasting.inputs import ENCODED_PREFIX, Inputs
from darts_tdg.forecasting.scaling import UNKNOWN, Scaling, Units, forward_fill
from darts_tdg.prompting.task import NO_PROMPT
from darts_tdg.units import restore_parameters

_IDENTITY = "training_series"
_FIELDS = {
    "series": ("past_target",),
    "past_covariates": ("past_covariates", "future_past_covariates"),
    "future_covariates": ("historic_future_covariates", "future_covariates"),
}


class FilledDataset(SequentialTorchInferenceDataset):
    """Darts' windows, cut from filled series. Each says which training series it continues."""

    def __init__(self, inputs: Inputs, scaling: Scaling, **kwargs: Any) -> None:
        super().__init__(**{role: list(map(_filled, group)) for role, group in inputs.roles()}, **kwargs)
        self.identities = [scaling.identify(series) for series in inputs.series]
        names = inputs.past_covariates[0].components if inputs.past_covariates else []
        self._unknown_ahead = np.array([not name.startswith(ENCODED_PREFIX) for name in names])

    def __getitem__(self, index: int) -> TorchInferenceSample:
        sample = super().__getitem__(index)
        position = index if self.bounds is None else self.cum_lengths.searchsorted(index, side="right")
        sample.series_schema[_IDENTITY] = self.identities[position]
        if (ahead := sample.future_past_covariates) is not None:
            # Darts would read these from after the origin. Only calendar encodings are known there.
            sample.future_past_covariates = np.where(self._unknown_ahead, sample.past_covariates[-1], ahead)
        return sample


class PromptedModule(PLForecastingModule):
    """Takes and returns values in the user's units. The network sees them scaled."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._prompt = NO_PROMPT

    @classmethod
    def of(cls, fitted: Fitted, min_look_back: int) -> "PromptedModule":
        base = fitted.network.base
        module = cls(
            input_chunk_length=base.input_chunk_length,
            output_chunk_length=base.output_chunk_length,
            output_chunk_shift=base.output_chunk_shift,
            train_sample_shape=fitted.sample_shapes,
            likelihood=base.likelihood,
        )
        module.fitted, module.network, module.prompts = fitted, fitted.network, fitted.prompts
        module.takes_padding = min_look_back < base.input_chunk_length
        return module.eval()

    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        return self.network(x_in, self._prompt)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch  # it moves once it is scaled: that takes float64, which not every device has

    def _get_batch_prediction(self, n: int, input_batch: TorchInferenceBatch, roll_size: int) -> torch.Tensor:
        scaled, units = self._scaled(input_batch)
        self._prompt = self.fitted.prompt(torch.tensor(self._periods(input_batch), device=self.device))
        try:
            values = super()._get_batch_prediction(n, scaled, roll_size).detach().cpu().double().numpy()
        finally:
            self._prompt = NO_PROMPT
        if np.isnan(values).any():
            raise FloatingPointError(
                "The network returned NaN. Its inputs are probably far larger than those it was trained on."
            )
        if self.predict_likelihood_parameters:
            values = restore_parameters(self.likelihood, values, units.shift, units.scale)
        else:
            values = units.undo(values)
        return torch.from_numpy(values).to(input_batch.past_target.dtype)

    def _periods(self, batch: TorchInferenceBatch) -> np.ndarray:
        timeline = self.fitted.timeline
        # SHAP passes no times, and gets the first forecast after the training data.
        times = batch.pred_time or [self.fitted.report.cutoff + timeline.freq]
        return np.resize(timeline.periods(pd.Index(times)), len(batch.past_target))  # samples repeat the batch

    def _scaled(self, batch: TorchInferenceBatch) -> tuple[TorchInferenceBatch, Units]:
        scaling, like = self.fitted.scaling, next(self.network.parameters())
        present = (name for names in (*_FIELDS.values(), ["static_covariates"]) for name in names)
        values = {k: v.cpu().double().numpy() for k in present if (v := getattr(batch, k)) is not None}
        look_backs = {role: values[names[0]] for role, names in _FIELDS.items() if names[0] in values}
        known = [(schema or {}).get(_IDENTITY, UNKNOWN) for schema in batch.series_schema or [None]]
        series = np.resize(known, len(batch.past_target))
        if (series == UNKNOWN).any():
            series = np.where(series == UNKNOWN, scaling.nearest(look_backs), series)
        units = {role: scaling.units(role, series) for role in look_backs}
        units["series"] = scaling.units("series", series, look_backs["series"])
        scaled = {k: units[role].apply(values[k]) for role in units for k in _FIELDS[role] if k in values}
        if self.takes_padding:  # the NaNs before the start of a short series
            padding = np.isnan(values["past_target"]).all(axis=2)
            padding[:, -1] = False
            for role in units:
                scaled[_FIELDS[role][0]][padding] = np.nan
        if "static_covariates" in values:
            scaled["static_covariates"] = scaling.scale_static(values["static_covariates"])
        return replace(batch, **{k: torch.from_numpy(v).to(like) for k, v in scaled.items()}), units["series"]


def extend_past_covariates(
    covariates: Sequence[TimeSeries], series: Sequence[TimeSeries], steps: int
) -> list[TimeSeries]:
    """Darts insists on past covariates for `steps` past the origin. `FilledDataset` never reads the padding."""
    extended = []
    for covariate, target in zip(covariates, series, strict=True):
        if covariate.freq == target.freq:
            ahead = n_steps_between(covariate.end_time(), target.end_time(), target.freq)
            if 0 <= ahead < steps:
                covariate = covariate.append_values(covariate.all_values(copy=False)[[-1] * (steps - ahead)])
        extended.append(covariate)
    return extended


def _filled(series: TimeSeries) -> TimeSeries:
    values = series.values(copy=False)
    return series.with_values(forward_fill(values)) if np.isnan(values).any() else series
