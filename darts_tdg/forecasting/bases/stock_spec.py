"""What the bases share that stay whole Darts models, and are fitted by Darts' own `fit`."""

import copy
import inspect
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np
import torch
from darts.models import SKLearnModel
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel, TorchForecastingModel
from pytorch_lightning.utilities.seed import isolate_rng

from darts_tdg.forecasting.bases.base import BATCH_SIZE, Base
from darts_tdg.forecasting.bases.folds import folds
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.bases.training import FitOptions
from darts_tdg.forecasting.bases.training_set import TrainedBase, TrainingSet
from darts_tdg.forecasting.defaults import SHORTEST, window_lengths
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.prompting.training import Runner, quiet_lightning

MAX_LOOK_BACK = 168


class Outline(MixedCovariatesTorchModel):
    """The windows, covariates and likelihood of any Darts model, in the form in which a torch model has them."""

    supports_past_covariates = supports_future_covariates = supports_static_covariates = False
    min_train_samples = 1

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    @classmethod
    def of(cls, model: Any, look_back: int, likelihood: Any, **settings: Any) -> Self:
        """The outline of `model`. `settings` are arguments of any torch model."""
        _, last, _, _, _, last_future, shift = model.extreme_lags
        if shift:  # nothing can be fed back, so an ensemble reaches as far as its shortest member
            last = min(last, shift + model.output_chunk_length - 1)
        if last_future is not None and last_future > last:
            raise ValueError(
                f"{type(model).__name__} reads future covariates {last_future - last} step(s) beyond those that it "
                "forecasts, which is not supported. Shorten `lags_future_covariates`, or add a shifted copy of the "
                "covariates."
            )
        outline = cls(**{"batch_size": BATCH_SIZE, "random_state": 0} | settings)
        outline.pl_module_params = {
            "input_chunk_length": look_back,
            "output_chunk_length": last + 1 - shift,
            "output_chunk_shift": shift,
            "likelihood": likelihood,
        }
        for kind in ("past", "future", "static"):
            setattr(outline, f"supports_{kind}_covariates", getattr(model, f"supports_{kind}_covariates"))
        outline._considers_static_covariates = model.considers_static_covariates
        outline.min_train_samples = max(model.min_train_series_length - look_back - last, 1)
        return outline

    def _create_model(self, train_sample: Any) -> NoReturn:
        raise TypeError("An outline has no network.")


class StockSpec(BaseSpec):
    """A base without a network of ours. Its `weights` are the fitted Darts model, less its training data."""

    @abstractmethod
    def untrained(self) -> Any:
        """A new, unfitted Darts model."""

    @abstractmethod
    def _completed(self, lengths: dict[str, int]) -> dict[str, Any]:
        """The arguments of a bare class, with these window lengths unless it has its own."""

    @abstractmethod
    def _fit(self, data: TrainingSet, rows: np.ndarray) -> Any:
        """The `weights` of a model that is fitted on the windows at `rows`."""

    @abstractmethod
    def _base(self, weights: Any, shape: WindowShape, schema: Schema) -> Base:
        """The frozen base with these `weights`, which it keeps under that name."""

    @abstractmethod
    def _stand_in_rows(self, rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that a stand-in can be fitted on. None are, for a base that needs no stand-in."""

    def configured(self, freq: Any, length: int) -> Self:
        if not self.takes_defaults:
            return self
        lengths = window_lengths(freq, length, MAX_LOOK_BACK, self.params)
        return replace(self, params=self._completed(self._fitting(lengths, length)))

    def min_windows(self, model: Any) -> int:
        return model.min_train_samples

    def train(self, data: TrainingSet, options: FitOptions, runner: Runner, auto: bool) -> TrainedBase:
        def fitted(rows: np.ndarray) -> Base:
            with isolated():
                return self._base(self._fit(data, rows), data.windows.shape, data.schema)

        if self.trained is None:
            with runner.timed("Base model"):
                base = fitted(data.rows)
        else:
            base = self._base(self.trained["weights"], data.windows.shape, data.schema)
        parts: Iterable = folds(data.windows, data.rows, self.trained and self.trained["cutoff"]) if auto else ()
        labels = data.windows.values["series"]  # of which some libraries refuse to learn a constant
        parts = ((rows, own) for rows, own in parts if (labels[rows] != labels[rows[:1]]).any())
        if not (pairs := [(train, own) for rows, own in parts if len(train := self._stand_in_rows(rows))]):
            return TrainedBase(base)
        with runner.timed("Out-of-fold copies"):
            return TrainedBase(base, stand_ins=[(fitted(train), own) for train, own in pairs])

    def pack(self, base: Any) -> dict[str, Any]:
        return {"weights": None if self.trained else base.weights}

    def unpack(self, saved: dict[str, Any], sample_shapes: dict[str, Any], schema: Schema) -> Base:
        return self._base((self.trained or saved)["weights"], WindowShape.of(self.model()), schema)

    def _arguments(self) -> dict[str, Any]:
        """A copy of the arguments, with the defaults of a bare class."""
        return copy.deepcopy(self._completed(SHORTEST) if self.takes_defaults else self.params)

    def _built(self, params: dict[str, Any]) -> Any:
        """The model with these arguments, less the forecaster's own settings where it does not take them."""
        if not issubclass(self.model_class, TorchForecastingModel):
            own = {"random_state", "pl_trainer_kwargs", "batch_size"} - parameters(self.model_class.__init__)  # type: ignore[misc]
            params = {name: value for name, value in params.items() if name not in own}
        with isolate_rng():  # Darts' regression models seed NumPy
            return self.model_class(**params)

    def _outline(self, model: Any, look_back: int, likelihood: Any, **settings: Any) -> Outline:
        settings |= {name: self.params[name] for name in ("pl_trainer_kwargs", "batch_size") if name in self.params}
        return Outline.of(model, look_back, likelihood, **settings)


def steps_read(model: Any) -> int:
    """How many steps before its origin a forecast of a Darts model reads, of the target or any covariate."""
    steps = -min(-1, *(lag for lag in model.extreme_lags[0:5:2] if lag is not None))
    # With one estimator for all steps, each step is forecast from a whole horizon before it.
    return steps + (model.output_chunk_length - model.pred_dim if isinstance(model, SKLearnModel) else 0)


def parameters(function: Any) -> set[str]:
    """The names of a function's parameters."""
    return set(inspect.signature(function).parameters)


def without_data(model: Any) -> Any:
    """`model`, changed so that it no longer holds its training series."""
    model.training_series = model.past_covariate_series = model.future_covariate_series = None
    return model


@contextmanager
def isolated() -> Iterator[int]:
    """For calls of a Darts model: a seed from torch's generator, which NumPy's gets until the block ends."""
    seed = int(torch.randint(2**31, ()))
    with isolate_rng(), quiet_lightning():
        np.random.seed(seed)
        yield seed
