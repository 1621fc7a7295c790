"""The `base` argument, be it a class, an unfitted model or a fitted one, as plain data."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel

from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.bases.training import FitOptions
from darts_tdg.forecasting.bases.training_set import TrainedBase, TrainingSet
from darts_tdg.forecasting.defaults import SHORTEST
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.losses import LossTraits
from darts_tdg.prompting.training import Runner
from darts_tdg.units import TargetScaling

RUN_SETTINGS = {"random_state", "pl_trainer_kwargs"}  # which every base takes, even one that is already built


@dataclass(frozen=True, repr=False)
class BaseSpec(ABC):
    """How to build, train and save the base. Unlike a fitted Darts model, it survives copying with its weights.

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
    @abstractmethod
    def of_class(cls, model_class: type, keywords: dict[str, Any]) -> Self:
        """From a class and some of its arguments."""

    @classmethod
    @abstractmethod
    def of_model(cls, model: Any) -> Self:
        """From a model, fitted or not."""

    @abstractmethod
    def configured(self, freq: Any, length: int) -> Self:
        """This base with every default filled in, for series of `length` steps."""

    @abstractmethod
    def model(self) -> TorchForecastingModel:
        """An untrained Darts torch model with the base's window lengths, covariates, encoders and likelihood."""

    @abstractmethod
    def scalings(self, model: Any, loss: LossTraits) -> tuple[TargetScaling, TargetScaling]:
        """What may be done to the target and to the covariates before training. `model` comes from `model()`."""

    @abstractmethod
    def train(self, data: TrainingSet, options: FitOptions, runner: Runner, auto: bool) -> TrainedBase:
        """Train the base unless it came trained, and freeze it. `auto` says that the default method follows."""

    @abstractmethod
    def pack(self, base: Any) -> dict[str, Any]:
        """What `train` has added to this spec, for saving. A base that came trained is stored once, in the spec."""

    @abstractmethod
    def unpack(self, saved: dict[str, Any], sample_shapes: dict[str, Any], schema: Schema) -> Base:
        """The frozen base that `pack` described."""

    def check(self, model: Any, panel: Panel) -> None:  # noqa: B027
        """Raise if the base cannot be fitted to `panel`, for a reason of its own."""

    def categorical(self, model: Any) -> Collection[str]:
        """The static covariates that hold codes, and so must not be scaled."""
        return ()

    def min_windows(self, model: Any) -> int:
        """How many training windows one series must hold. `model` comes from `model()`."""
        return 1

    def dtype(self, precision: Any) -> torch.dtype:
        """The number type of the training windows, given Lightning's `precision`."""
        return torch.float64

    @property
    def takes_codes(self) -> bool:
        """Whether it has a network with sites for prompts."""
        return False

    @property
    def pretrained(self) -> bool:
        """Whether it is a foundation model, which is never trained."""
        return False

    @property
    def is_frozen(self) -> bool:
        """Whether it comes with its weights."""
        return self.trained is not None or self.pretrained

    @property
    def name(self) -> str:
        """The class, and the network or estimator inside it where there is a choice."""
        if (inner := self.params.get("model")) is None:
            return self.model_class.__name__
        named = inner if isinstance(inner, str) else (inner if isinstance(inner, type) else type(inner)).__name__
        return f"{self.model_class.__name__} ({named})"

    @property
    def has_own_epochs(self) -> bool:
        """Whether the user has said how long to train."""
        trainer_kwargs = self.params.get("pl_trainer_kwargs") or {}
        return not self.takes_defaults or "n_epochs" in self.params or "max_epochs" in trainer_kwargs

    @property
    def open_lengths(self) -> set[str]:
        """Those of `input_chunk_length` and `output_chunk_length` that are left to follow the data."""
        return SHORTEST.keys() - self.params.keys() if self.takes_defaults else set()

    def with_params(self, params: dict[str, Any]) -> Self:
        """The same base, with some arguments replaced."""
        return replace(self, params=self.params | params)

    def run_settings(self, model: TorchForecastingModel) -> dict[str, Any]:
        """The given arguments that concern training and not the network. `model` comes from `model()`."""
        return model._extract_torch_model_params(**{k: v for k, v in self.params.items() if k in model.model_params})

    def _fitting(self, lengths: dict[str, int], length: int) -> dict[str, Any]:
        """Default `lengths`, shortened until `length` steps are enough beside a shift or a length that was given."""
        shortest, fitting = self.model(), dict(lengths)
        spare = length - WindowShape.of(shortest).min_length - self.min_windows(shortest) + 1
        for name in sorted(self.open_lengths, reverse=True) if spare >= 0 else ():  # the horizon first
            fitting[name] = min(lengths[name], SHORTEST[name] + spare)
            spare -= fitting[name] - SHORTEST[name]
        return fitting

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies share the weights, which can be large and never change."""
        if self.trained is not None:
            memo[id(self.trained["weights"])] = self.trained["weights"]
        return replace(self, params=copy.deepcopy(self.params, memo), trained=copy.deepcopy(self.trained, memo))

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={value}" for name, value in self.params.items())
        return f"{'fitted ' if self.trained else ''}{self.model_class.__name__}({params})"


def training_record(model: Any) -> dict[str, Any]:
    """What a fitted Darts model knows of its target, as entries of `BaseSpec.trained`."""
    known = model.training_series
    return {
        "cutoff": None if known is None else known.end_time(),
        "static_covariates": None if model.static_covariates is None else list(model.static_covariates.columns),
        "schema": None if known is None else {"freq": known.freq, "columns": {"series": [list(known.components)]}},
    }
