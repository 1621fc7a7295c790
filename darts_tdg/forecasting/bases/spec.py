"""The `base` argument, be it a class, an unfitted model or a fitted one, as plain data."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.table import find_backbone
from darts_tdg.forecasting.defaults import SHORTEST, window_lengths
from darts_tdg.losses import loss_traits
from darts_tdg.serialization import load_weights, weights_of
from darts_tdg.units import suits_instance_norm

# With these, building a model writes to, or even empties, the checkpoint folder of the caller's model.
_CHECKPOINTING = ("save_checkpoints", "force_reset")
_RUN_SETTINGS = {"random_state", "pl_trainer_kwargs"}


@dataclass(frozen=True)
class BaseSpec:
    """How to build the base. Unlike a fitted Darts model, it survives copying with its weights.

    Attributes
    ----------
    takes_defaults
        Whether it was given as a class, so that missing arguments are ours to choose.
    trained
        The `weights`, `sample_shapes` and `encoders` of a trained base, and the `cutoff`, `schema` and
        `static_covariates` of its target where Darts has kept them.
    """

    model_class: type
    params: dict[str, Any]
    takes_defaults: bool
    trained: dict[str, Any] | None = None

    @classmethod
    def of(cls, base: Any, keywords: dict[str, Any]) -> Self:
        """From a class with its arguments, or from a model or a spec with Lightning's settings and the seed."""
        if isinstance(base, type):
            backbone = find_backbone(base, keywords)
            if keywords.get("save_checkpoints"):
                raise ValueError(
                    "`save_checkpoints` is not supported: a checkpoint of the base alone would lack the scaling "
                    "and the prompts. Use `save()`; `fit(load_best=True)` works without checkpoints."
                )
            return cls(base, backbone.described(copy.deepcopy(keywords)), takes_defaults=True)._checked()
        spec = base if isinstance(base, cls) else cls._of_model(base)
        if extra := sorted(keywords.keys() - _RUN_SETTINGS):
            raise ValueError(f"`base` is already built, so it cannot take {extra}. Set them on the base itself.")
        return spec.with_params(copy.deepcopy(keywords))

    @classmethod
    def _of_model(cls, model: Any) -> Self:
        backbone = find_backbone(type(model), getattr(model, "model_params", {}))
        params = copy.deepcopy({k: v for k, v in model.model_params.items() if k not in _CHECKPOINTING})
        params = backbone.described(params)
        if model.model is None:
            if model._fit_called:
                raise ValueError(
                    "`base` is marked as fitted but has no network: Darts drops it when a model is copied or "
                    "pickled. Pass the original, or one restored with `load()`."
                )
            return cls(type(model), params, takes_defaults=False)._checked()
        weights = weights_of(model.model)
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("`base` has NaN or infinite weights, most likely from NaNs in its training data.")
        # Callbacks and loggers belong to the training that is over.
        trainer_kwargs = params.get("pl_trainer_kwargs") or {}
        params["pl_trainer_kwargs"] = {k: v for k, v in trainer_kwargs.items() if k not in ("callbacks", "logger")}
        params |= {"log_tensorboard": False, "add_encoders": copy.deepcopy(model.add_encoders)}
        known = model.training_series
        trained = {
            "weights": weights,
            "sample_shapes": model.train_sample.sample_shapes(),
            "encoders": copy.deepcopy(model.encoders),
            "cutoff": None if known is None else known.end_time(),
            "static_covariates": None if model.static_covariates is None else list(model.static_covariates.columns),
            "schema": None if known is None else {"freq": known.freq, "columns": {"series": [list(known.components)]}},
        }
        return cls(type(model), params, takes_defaults=False, trained=trained)

    def _checked(self) -> Self:
        if self.backbone.pretrained and self.params.get("enable_finetuning"):
            raise ValueError(
                f"{self.model_class.__name__} is frozen here, so it does not take `enable_finetuning`. Fine-tune it "
                "in Darts first, and pass the fitted model as `base`."
            )
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share the weights, which can be large and never change."""
        if self.trained is not None:
            memo[id(self.trained["weights"])] = self.trained["weights"]
        return replace(self, params=copy.deepcopy(self.params, memo), trained=copy.deepcopy(self.trained, memo))

    @property
    def name(self) -> str:
        """The class, and the network inside it where there is a choice."""
        inner = self.params.get("model")
        return self.model_class.__name__ + (f" ({getattr(inner, '__name__', inner)})" if inner else "")

    @property
    def is_frozen(self) -> bool:
        """Whether it comes with its weights."""
        return self.trained is not None or self.backbone.pretrained

    @property
    def backbone(self) -> Backbone:
        """What is particular to the architecture."""
        return find_backbone(self.model_class, self.params)

    @property
    def has_own_epochs(self) -> bool:
        """Whether the user has said how long to train."""
        trainer_kwargs = self.params.get("pl_trainer_kwargs") or {}
        return not self.takes_defaults or "n_epochs" in self.params or "max_epochs" in trainer_kwargs

    @property
    def has_open_lengths(self) -> bool:
        """Whether the look-back or the horizon is left to follow the data."""
        return self.takes_defaults and not SHORTEST.keys() <= self.params.keys()

    def configured(self, freq: Any, length: int) -> Self:
        """This base with every default filled in, for series of `length` steps."""
        if not self.takes_defaults:
            return self
        backbone = self.backbone
        lengths = window_lengths(freq, length, backbone.max_look_back, self.params, backbone.min_look_back)
        return replace(self, params=self._completed(lengths))

    def _completed(self, lengths: dict[str, int]) -> dict[str, Any]:
        loss = loss_traits(self.params.get("loss_fn"), (lengths | self.params).get("output_chunk_length") or 1)
        instance_norm = suits_instance_norm(self.params.get("likelihood"), loss)
        return self.backbone.completed(self.params, lengths | {"use_reversible_instance_norm": instance_norm})

    def with_params(self, params: dict[str, Any]) -> Self:
        """The same base, with some arguments replaced."""
        return replace(self, params=self.params | params)

    def model(self) -> TorchForecastingModel:
        """An untrained Darts model. It only ever describes and builds the network."""
        params = copy.deepcopy(self._completed(SHORTEST) if self.takes_defaults else self.params)
        return self.backbone.model(self.model_class, params | {"random_state": 0, "log_tensorboard": False})

    def run_settings(self, model: TorchForecastingModel) -> dict[str, Any]:
        """The given arguments that concern training and not the network. `model` comes from `model()`."""
        return model._extract_torch_model_params(**{k: v for k, v in self.params.items() if k in model.model_params})

    def network(
        self,
        sample_shapes: dict[str, Any],
        static_covariates: Sequence[str],
        dtype: torch.dtype,
        weights: dict[str, np.ndarray] | None = None,
    ) -> Any:
        """A new Lightning module, holding `weights`, or else the trained ones if there are any."""
        model, weights = self.model(), weights or (self.trained or {}).get("weights")
        model.train_sample = _train_sample_from_shapes(sample_shapes, np.dtype(np.float32))
        model.static_covariates = pd.DataFrame(columns=list(static_covariates))
        network = self.backbone.network(model, weights_follow=weights is not None).to(dtype)
        if weights is not None:
            load_weights(network, weights)
        return network

    def dtype(self, precision: Any) -> torch.dtype:
        """The number type of the weights: that of trained ones, or else what Lightning's `precision` asks for."""
        double = str(precision).startswith("64")
        if self.trained is not None:
            double = any(array.dtype == np.float64 for array in self.trained["weights"].values())
        return torch.float64 if double else torch.float32

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={value}" for name, value in self.params.items())
        return f"{'fitted ' if self.trained else ''}{self.model_class.__name__}({params})"
