"""From Darts' windows to the batch that a `TimeSeriesDataSet` would give, and from its outputs back."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from darts.utils.data.torch_datasets.utils import PLModuleInput
from torch import Tensor

from darts_tdg.models.pytorch_forecasting.dataset import ENCODER_LENGTH, RELATIVE_TIME, DatasetSchema, unpack_scaler
from darts_tdg.models.pytorch_forecasting.transformations import value_range


class BatchBuilder:
    """Builds the library's batches. Until they are stacked, variables are (batch, lags + look-back + horizon)."""

    def __init__(self, columns: DatasetSchema, reals: list[str], categoricals: list[str], horizon: int) -> None:
        self.columns, self.reals, self.categoricals, self.horizon = columns, reals, categoricals, horizon
        self.scalers = {name: unpack_scaler(packed) for name, packed in columns.scalers.items()}

    def batch(self, x_in: PLModuleInput) -> dict[str, Any]:
        """Darts' inputs as the batch that a `TimeSeriesDataSet` would give."""
        columns, like = self.columns, x_in.past_target
        size, look_back = len(like), like.shape[1] - columns.max_lag
        values = self._variables(x_in)
        groups = pd.DataFrame({name: values[name][:, 0].long().cpu().numpy() for name in columns.group_codes})
        scales = {}
        for name in columns.series:
            if name in self.scalers:
                scales[name] = self._scale(name, values[name], groups)
                for part, value in zip(("center", "scale"), scales[name].T, strict=True):
                    values.setdefault(f"{name}_{part}", value[:, None].expand_as(values[name]))
        for name in self.scalers.keys() & values.keys():
            scale = scales[name] if name in scales else self._scale(name, values[name], groups)
            values[name] = self.scalers[name].transform(values[name], target_scale=scale)
        values |= {name: values[source].roll(lag, dims=1) for name, (source, lag) in columns.lags.items()}
        steps = torch.arange(-like.shape[1], self.horizon).to(like).expand(size, -1)
        values |= {RELATIVE_TIME: steps / look_back, ENCODER_LENGTH: torch.ones_like(steps)}
        batch: dict[str, Any] = {
            "encoder_lengths": torch.full((size,), look_back, device=like.device),
            "decoder_lengths": torch.full((size,), self.horizon, device=like.device),
            "target_scale": [self._output_scale(name, scale, groups) for name, scale in scales.items()],
        }
        for kind, names in {"cont": self.reals, "cat": self.categoricals}.items():
            stacked = torch.stack([steps, *(values[name] for name in names)], dim=2)[:, columns.max_lag :, 1:]
            stacked = stacked.long() if kind == "cat" else stacked
            batch[f"encoder_{kind}"], batch[f"decoder_{kind}"] = stacked.tensor_split([look_back], dim=1)
        return batch

    def restored(self, outputs: Tensor, batch: dict[str, Any]) -> Tensor:
        """`outputs`, in the shape (batch, horizon, targets, parameters), in the units of the targets."""
        if not self.scalers:
            return outputs
        parts = zip(self.columns.series, outputs.unbind(2), batch["target_scale"], strict=True)
        restored = [self.scalers[name]({"prediction": part, "target_scale": scale}) for name, part, scale in parts]
        return torch.stack(restored, dim=2)

    def bounded(self, outputs: Tensor) -> Tensor:
        """`outputs` within the range of each target's transformation."""
        low, high = outputs.new_tensor([value_range(self.scalers.get(name)) for name in self.columns.series]).T
        return outputs.clamp(low[:, None], high[:, None])

    def _variables(self, x_in: PLModuleInput) -> dict[str, Tensor]:
        columns = self.columns
        unknown = torch.cat([part for part in (x_in.past_target, x_in.past_covariates) if part is not None], dim=2)
        parts = [torch.cat([unknown, unknown[:, -1:].expand(-1, self.horizon, -1)], dim=1)]  # the rest is never read
        if x_in.future_covariates is not None:
            parts.append(x_in.concatenate_future_along_time())
        if x_in.static_covariates is not None:
            parts.append(x_in.static_covariates.flatten(1)[:, None].expand(-1, parts[0].shape[1], -1))
        names = columns.series + columns.past_covariates + columns.future_covariates + columns.static_covariates
        values = dict(zip(names, torch.cat(parts, dim=2).unbind(2), strict=True))
        for name in columns.codes.keys() & values.keys():
            codes = values[name]
            if (wrong := (codes % 1 != 0) | (codes < 0) | (codes > max(columns.codes[name].values()))).any():
                raise ValueError(
                    f"The categorical column {name!r} holds {float(codes[wrong][0])}, which is not one of its codes. "
                    "`to_series` makes them from a table."
                )
        return values

    def _scale(self, name: str, values: Tensor, groups: pd.DataFrame) -> Tensor:
        """The centre and scale of each window."""
        scaler = self.scalers[name]
        match self.columns.scalers[name]["kind"]:
            case "EncoderNormalizer":
                scale = scaler.fit(values[:, self.columns.max_lag : -self.horizon].detach().cpu()).get_parameters()
            case "GroupNormalizer":
                # The library groups by code where a group id has an encoder, and by label where it has none.
                labels = {key: groups[key].map(self._labels(key)) for key in groups if key not in self.columns.codes}
                scale = torch.tensor(scaler.get_norm(groups.assign(**labels)))
            case _:
                scale = torch.tensor([scaler.center_, scaler.scale_], dtype=torch.float64)
        return scale.to(values).expand(len(values), 2)

    def _output_scale(self, name: str, scale: Tensor, groups: pd.DataFrame) -> Tensor:
        if self.columns.scalers[name]["kind"] != "GroupNormalizer":
            return scale
        second = self.columns.group_codes
        ids = np.column_stack([groups[key].map(self._labels(key)).map(second[key]).fillna(-1) for key in groups])
        distinct, rows = np.unique(ids.astype(np.int64), axis=0, return_inverse=True)
        table = np.array([self.scalers[name].get_parameters(one.tolist(), list(groups)) for one in distinct])
        return torch.tensor(table[rows]).to(scale)

    def _labels(self, name: str) -> dict[int, Any]:
        return {code: label for label, code in (self.columns.codes.get(name) or self.columns.group_codes[name]).items()}
