"""Building, training and saving a Darts torch model."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.foundation import FoundationBase
from darts_tdg.forecasting.bases.network import PromptedNetwork
from darts_tdg.forecasting.bases.spec import BaseSpec, training_record
from darts_tdg.forecasting.bases.table import find_backbone
from darts_tdg.forecasting.bases.torch_base import TorchBase, WindowSource
from darts_tdg.forecasting.bases.training import FitOptions, train_base
from darts_tdg.forecasting.bases.training_set import TrainedBase, TrainingSet
from darts_tdg.forecasting.defaults import SHORTEST, context_length, window_lengths
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.losses import LossTraits, loss_traits
from darts_tdg.prompting.training import Runner
from darts_tdg.serialization import load_weights, weights_of
from darts_tdg.units import TargetScaling, suits_instance_norm, target_scaling

# With these, building a model writes to, or even empties, the checkpoint folder of the caller's model.
_CHECKPOINTING = ("save_checkpoints", "force_reset")


class TorchSpec(BaseSpec):
    """A Darts torch model, of which only the network is kept."""

    @classmethod
    def of_class(cls, model_class: type, keywords: dict[str, Any]) -> Self:
        backbone = find_backbone(model_class, keywords)
        if keywords.get("save_checkpoints"):
            raise ValueError(
                "`save_checkpoints` is not supported: a checkpoint of the base alone would lack the scaling "
                "and the prompts. Use `save()`; `fit(load_best=True)` works without checkpoints."
            )
        return cls(model_class, backbone.described(copy.deepcopy(keywords)), takes_defaults=True)._checked()

    @classmethod
    def of_model(cls, model: Any) -> Self:
        backbone = find_backbone(type(model), model.model_params)
        params = copy.deepcopy({k: v for k, v in model.model_params.items() if k not in _CHECKPOINTING})
        params = backbone.described(params)
        if (weights := network_weights(model)) is None:
            return cls(type(model), params, takes_defaults=False)._checked()
        # Callbacks and loggers belong to the training that is over.
        trainer_kwargs = params.get("pl_trainer_kwargs") or {}
        params["pl_trainer_kwargs"] = {k: v for k, v in trainer_kwargs.items() if k not in ("callbacks", "logger")}
        params |= {"log_tensorboard": False, "add_encoders": copy.deepcopy(model.add_encoders)}
        trained = {
            "weights": weights,
            "sample_shapes": model.train_sample.sample_shapes(),
            "encoders": copy.deepcopy(model.encoders),
        }
        return cls(type(model), params, takes_defaults=False, trained=trained | training_record(model))

    @property
    def backbone(self) -> Backbone:
        """What is particular to the architecture."""
        return find_backbone(self.model_class, self.params)

    @property
    def takes_codes(self) -> bool:
        return self.backbone.sites is not None

    @property
    def pretrained(self) -> bool:
        return self.backbone.pretrained

    def configured(self, freq: Any, length: int) -> Self:
        if not self.takes_defaults:
            return self
        backbone = self.backbone
        lengths = self._fitting(window_lengths(freq, length, backbone.max_look_back, self.params), length)
        if self.pretrained and "input_chunk_length" not in self.params:  # it reads more as the series grows
            longest = min(context_length(freq), backbone.max_context(self.params))
            lengths["input_chunk_length"] = (min(lengths["input_chunk_length"], longest), longest)
        return replace(self, params=self._completed(lengths))

    def model(self) -> TorchForecastingModel:
        params = copy.deepcopy(self._completed(SHORTEST) if self.takes_defaults else self.params)
        return self.backbone.model(self.model_class, params | {"random_state": 0, "log_tensorboard": False})

    def check(self, model: Any, panel: Panel) -> None:
        self.backbone.check(model, panel)

    def categorical(self, model: Any) -> Collection[str]:
        return self.backbone.categorical(model)

    def scalings(self, model: Any, loss: LossTraits) -> tuple[TargetScaling, TargetScaling]:
        if self.backbone.scales_its_inputs(self.params) or (self.pretrained and not self.takes_defaults):
            return "none", "none"
        return target_scaling(model.likelihood, loss), "standardise"

    def dtype(self, precision: Any) -> torch.dtype:
        """That of trained weights, or else what Lightning's `precision` asks for."""
        double = str(precision).startswith("64")
        if self.trained is not None:
            double = any(array.dtype == np.float64 for array in self.trained["weights"].values())
        return torch.float64 if double else torch.float32

    def train(self, data: TrainingSet, options: FitOptions, runner: Runner, auto: bool) -> TrainedBase:
        network = self._network(data.sample_shapes, data.schema, self.dtype(runner.trainer_kwargs.get("precision")))
        if data.panel.sample_weight is not None and not network.takes_weights:
            raise ValueError(
                "`sample_weight` needs a `loss_fn` with a `reduction` that it follows when that is 'none'."
            )
        source, batches = WindowSource(data.windows), 0
        train, held_out = source.samples(data.rows), None  # with `epochs`, as in Darts: every window, no early stop
        if data.validation is not None:
            held_out = WindowSource(data.validation[0]).samples(data.validation[1])
        elif options.epochs is None:
            train, held_out = map(source.samples, data.windows.split(data.rows))
        if not self.is_frozen:
            batches = train_base(network, train, held_out, options, runner, auto)
        in_sample = (
            data.rows
            if held_out is None or data.validation
            else np.setdiff1d(data.rows, held_out.rows, assume_unique=True)
        )
        if self.is_frozen:
            cutoff = self.trained and self.trained["cutoff"]
            has_trained = self.trained is not None and (not self.pretrained or self.params.get("enable_finetuning"))
            in_sample = data.rows[: None if has_trained else 0]
            in_sample = in_sample if cutoff is None else in_sample[data.windows.times[in_sample] <= cutoff]
        exact = not (self.takes_defaults and self.backbone.takes_int8 and network.dtype == torch.float32)
        return TrainedBase(self._frozen(data.windows.shape, network, exact), batches, in_sample=in_sample)

    def pack(self, base: TorchBase) -> dict[str, Any]:
        weights = None if self.trained else weights_of(base.network.base)
        exact = not isinstance(base, FoundationBase) or base.exact
        return {"double": base.network.dtype == torch.float64, "weights": weights, "exact": exact}

    def unpack(self, saved: dict[str, Any], sample_shapes: dict[str, Any], schema: Schema) -> TorchBase:
        dtype = torch.float64 if saved["double"] else torch.float32
        network = self._network(sample_shapes, schema, dtype, saved["weights"])
        return self._frozen(WindowShape.of(self.model()), network, saved["exact"])

    def _frozen(self, shape: WindowShape, network: PromptedNetwork, exact: bool) -> TorchBase:
        network.eval().requires_grad_(False)
        return FoundationBase(shape, network, exact) if self.pretrained else TorchBase(shape, network)

    def _network(
        self, sample_shapes: dict[str, Any], schema: Schema, dtype: torch.dtype, weights: dict | None = None
    ) -> PromptedNetwork:
        """A new network, holding `weights`, or else the trained ones if there are any."""
        model, weights = self.model(), weights or (self.trained or {}).get("weights")
        model.train_sample = _train_sample_from_shapes(sample_shapes, np.dtype(np.float32))
        model.static_covariates = pd.DataFrame(columns=schema.static_covariates)
        module = self.backbone.network(model, weights_follow=weights is not None)
        module = module.double() if dtype == torch.float64 else module.float()  # `to` would make complex weights real
        if weights is not None:
            load_weights(module, weights)
        return PromptedNetwork(module, self.backbone)

    def _completed(self, lengths: dict[str, int]) -> dict[str, Any]:
        loss = loss_traits(self.params.get("loss_fn"), (lengths | self.params).get("output_chunk_length") or 1)
        instance_norm = suits_instance_norm(self.params.get("likelihood"), loss)
        return self.backbone.completed(self.params, lengths | {"use_reversible_instance_norm": instance_norm})

    def _checked(self) -> Self:
        if self.pretrained and self.params.get("enable_finetuning"):
            raise ValueError(
                f"{self.model_class.__name__} is frozen here, so it does not take `enable_finetuning`. Fine-tune it "
                "in Darts first, and pass the fitted model as `base`."
            )
        return self


def network_weights(model: TorchForecastingModel) -> dict[str, np.ndarray] | None:
    """The weights of a Darts torch model, or None if it is not fitted."""
    if model.model is None:
        if model._fit_called:
            raise ValueError(
                "`base` is marked as fitted but has no network: Darts drops it when a model is copied or "
                "pickled. Pass the original, or one restored with `load()`."
            )
        return None
    weights = weights_of(model.model)
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise ValueError("`base` has NaN or infinite weights, most likely from NaNs in its training data.")
    return weights
