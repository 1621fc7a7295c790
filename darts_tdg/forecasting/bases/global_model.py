"""Any other global Darts model as a `Base`, through its own `fit` and `predict`."""

import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import SKLearnModel
from darts.models.forecasting.ensemble_model import EnsembleModel
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.utils import generate_index
from pytorch_lightning.utilities.seed import isolate_rng

from darts_tdg.forecasting.bases.base import Base, ForecastOptions
from darts_tdg.forecasting.bases.regression_spec import is_linear
from darts_tdg.forecasting.bases.spec import training_record
from darts_tdg.forecasting.bases.stock_spec import Outline, StockSpec, isolated, parameters, steps_read, without_data
from darts_tdg.forecasting.bases.torch_spec import network_weights
from darts_tdg.forecasting.bases.training_set import TrainingSet
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.panel import ROLES
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.losses import LossTraits
from darts_tdg.prompting.sites import Prompt
from darts_tdg.serialization import Versioned, load_weights
from darts_tdg.units import TargetScaling


@dataclass(frozen=True)
class GlobalBase(Base):
    """Turns each window back into series. `weights` holds the fitted `model`, and the `networks` inside it."""

    shape: WindowShape
    weights: dict[str, Any]
    schema: Schema

    @cached_property
    def model(self) -> Any:
        """The Darts model, with its networks."""
        return _with_networks(copy.deepcopy(self.weights["model"]), self.weights["networks"])

    @property
    def likelihood(self) -> Any:
        return _likelihood(self.model)

    def __getstate__(self) -> dict[str, Any]:
        """A copy of `model` would lack its networks."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    def forecast(self, batch: WindowBatch, prompt: Prompt, options: ForecastOptions) -> np.ndarray:
        roles = [role for role in ROLES if role == "series" or getattr(self.model, f"uses_{role}")]
        inputs = {role: self._as_series(batch, role, options.steps) for role in roles if role in self.schema.columns}
        with isolated() as seed:
            asked = {"num_samples": options.num_samples, "predict_likelihood_parameters": options.parameters}
            wishes = {"verbose": False, "show_warnings": False, "random_state": seed}
            if isinstance(self.model, TorchForecastingModel):
                wishes["batch_size"] = options.batch_size
            forecasts = self.model.predict(options.steps, **inputs, **_accepted(self.model.predict, asked | wishes))
        return np.moveaxis(np.array([forecast.all_values(copy=False) for forecast in forecasts], np.float64), -1, 0)

    def _as_series(self, batch: WindowBatch, role: str, steps: int) -> list[TimeSeries]:
        dtypes = [member.train_sample.past_target.dtype for member in _torch_members(self.model)]
        values, freq = batch.joined(role).astype(dtypes[0] if dtypes else np.float64), self.schema.freq
        if role == "past_covariates":  # a member with a shorter horizon reads on, and gets the last known values
            values = np.pad(values, ((0, 0), (0, steps), (0, 0)), mode="edge")
        series, columns, static = [], self.schema.columns[role][0], batch.static_covariates
        for at, origin in enumerate(pd.Index(batch.origin).tolist()):
            start = origin + (batch.elapsed - self.shape.look_back) * freq
            times = generate_index(start, length=values.shape[1], freq=freq)
            own = (
                None
                if static is None or role != "series"
                else pd.DataFrame(static[at], None, self.schema.static_covariates)
            )
            series.append(TimeSeries(times, values[at], components=columns, static_covariates=own, copy=False))
        return series


class GlobalSpec(StockSpec):
    """A global model that gets its data in the user's units, with gaps filled, and applies its own encoders.

    The argument `networks` is ours. It holds the weights of fitted torch models among the other arguments.
    """

    @classmethod
    def of_class(cls, model_class: type, keywords: dict[str, Any]) -> Self:
        if any(member._fit_called for member in _members(list(keywords.values()))):
            raise ValueError(f"To use fitted models inside {model_class.__name__}, build it, and pass it as `base`.")
        return cls(model_class, copy.deepcopy(keywords), takes_defaults=True)

    @classmethod
    def of_model(cls, model: Any) -> Self:
        with isolate_rng():
            networks = list(map(network_weights, _torch_members(model.untrained_model())))
        params = copy.deepcopy(dict(model.model_params)) | ({"networks": networks} if any(networks) else {})
        spec = cls(type(model), params, takes_defaults=False)
        if not model._fit_called:
            return spec
        shapes = {"static_covariates": _static_shape(model)}
        trained = {"weights": _packed(model), "sample_shapes": shapes, "encoders": spec.model().initialize_encoders()}
        return replace(spec, trained=trained | training_record(model))

    @property
    def open_lengths(self) -> set[str]:
        return super().open_lengths & parameters(self.model_class.__init__)  # type: ignore[misc]

    def untrained(self) -> Any:
        params = self._arguments()
        networks = params.pop("networks", None)
        if issubclass(self.model_class, EnsembleModel):
            params["show_warnings"] = False  # which it would repeat for every copy
        return self._built(params) if networks is None else _with_networks(self._built(params), networks)

    def model(self) -> Outline:
        model = self.untrained()
        if not model._supports_non_retrainable_historical_forecasts:
            raise TypeError(f"Unsupported `base`: this {self.name} holds local models, which are refitted to forecast.")
        if any(isinstance(one, Versioned) and one.config.spec.open_lengths for one in _members(model)):  # type: ignore[attr-defined]
            raise ValueError(f"The members of {self.name} need an `input_chunk_length` and an `output_chunk_length`.")
        outline = self._outline(model, max(map(steps_read, _members(model))), _likelihood(model))
        # An ensemble says that it takes no static covariates, and hands them to its members.
        outline.supports_static_covariates = outline._considers_static_covariates = any(
            member.supports_static_covariates and member.considers_static_covariates for member in _members(model)
        )
        return outline

    def check(self, model: Any, panel: Any) -> None:
        if panel.series[0].width > 1 and not self.untrained().supports_multivariate:
            raise ValueError(f"{self.name} forecasts one component, received {panel.series[0].width}.")
        for role in ROLES[1:] if self.trained else ():
            if getattr(panel, role) is None and role in self.trained["weights"]["covariates"]:  # type: ignore[index]
                raise ValueError(f"`base` was trained with `{role}`, which are missing.")

    def scalings(self, model: Any, loss: LossTraits) -> tuple[TargetScaling, TargetScaling]:
        return "none", "none"

    def _completed(self, lengths: dict[str, int]) -> dict[str, Any]:
        return {name: lengths[name] for name in self.open_lengths} | self.params

    def _base(self, weights: Any, shape: WindowShape, schema: Schema) -> GlobalBase:
        return GlobalBase(shape, weights, schema)

    def _stand_in_rows(self, rows: np.ndarray) -> np.ndarray:
        members = list(_members(model := self.untrained()))
        if any(member._fit_called for member in members) or not any(map(_may_overfit, members)):
            return rows[:0]  # a copy of a fitted member would know as much as the member
        need = model.min_train_series_length - WindowShape.of(self.model()).length
        return np.concatenate([rows[:0], *(run for run in _runs(rows) if run[-1] - run[0] >= need)])

    def _fit(self, data: TrainingSet, rows: np.ndarray) -> dict[str, Any]:
        """Each unbroken run of windows becomes a series."""
        model, windows, shape = self.untrained(), data.windows, data.windows.shape
        dtype = np.result_type(*{series.dtype for series in data.panel.series})
        arrays = {k: v for k, v in windows.values.items() if k == "series" or getattr(model, f"supports_{k}")}
        if model.supports_sample_weight and (windows.label_weights != 1).any() and _takes(model.fit, "sample_weight"):
            arrays["sample_weight"] = windows.label_weights
        elif windows.weights is not None and (windows.weights != 1).any():
            raise ValueError(f"{self.name} does not take a `sample_weight`.")
        inputs: dict[str, list[TimeSeries]] = {role: [] for role in arrays}
        for position, own in enumerate(np.split(rows, np.searchsorted(rows, windows.spans["series"][1:, 0]))):
            target, offset = data.panel.series[position], windows.spans["series"][position, 0]
            for run in _runs(own):
                start, stop = run[0] - shape.lead, run[-1] + shape.horizon
                for role, values in arrays.items() if stop - start >= model.min_train_series_length else ():
                    like = target if role == "sample_weight" else getattr(data.panel, role)[position]
                    times = target.time_index[start - offset : stop - offset]
                    inputs[role].append(like.with_times_and_values(times, values[start:stop].astype(dtype)))
        if not inputs["series"]:
            raise ValueError(f"No series has the {model.min_train_series_length} steps that {self.name} needs.")
        model.fit(**inputs, **_accepted(model.fit, {"verbose": False}))
        return _packed(model)


def _members(value: Any) -> Iterator[Any]:
    """The Darts models in `value`: itself, and those in its attributes and lists."""
    if isinstance(value, ForecastingModel):
        yield value
        value = [part for name, part in vars(value).items() if name not in ("_model_params", "_template")]
    for part in value if isinstance(value, list | tuple) else ():
        yield from _members(part)


def _torch_members(model: Any) -> list[Any]:
    """The models inside `model` that lose their network when they are copied."""
    return [one for one in _members(model) if isinstance(one, TorchForecastingModel) and not isinstance(one, Versioned)]


def _packed(model: Any) -> dict[str, Any]:
    """A fitted model, in a form that survives copying and holds no training data."""
    copied = copy.deepcopy(model)
    for member in _members(copied):
        without_data(member)
    covariates = [role for role in ROLES[1:] if getattr(model, f"uses_{role}") and not model.add_encoders]
    return {"model": copied, "networks": list(map(network_weights, _torch_members(model))), "covariates": covariates}


def _with_networks(model: Any, networks: list[dict[str, np.ndarray] | None]) -> Any:
    """`model`, changed so that its torch members have networks with these weights."""
    for member, weights in zip(_torch_members(model), networks, strict=True):
        if weights is not None:
            with isolate_rng():
                member.model = member._init_model()
            double = member.train_sample.past_target.dtype == np.float64
            load_weights(member.model.double() if double else member.model, weights)
    return model


def _likelihood(model: Any) -> Any:
    if not isinstance(model, EnsembleModel):
        return model.likelihood
    last = model.ensemble_model or model.forecasting_models[0]
    return _likelihood(last) if model.supports_likelihood_parameter_prediction else None


def _static_shape(model: Any) -> tuple[int, int] | None:
    known = [one.static_covariates for one in _members(model) if one.uses_static_covariates]
    return next((table.shape for table in known if table is not None), None)


def _may_overfit(model: Any) -> bool:
    if isinstance(model, SKLearnModel):
        return not is_linear(model)
    return not isinstance(model, TorchForecastingModel | EnsembleModel)


def _runs(rows: np.ndarray) -> list[np.ndarray]:
    """`rows`, split wherever they lie further apart than the stride."""
    steps = np.diff(rows)
    return np.split(rows, np.flatnonzero(steps > steps.min(initial=rows[-1])) + 1) if len(rows) else []


def _takes(function: Any, argument: str) -> bool:
    """Whether a function names an argument, or passes any on."""
    return argument in parameters(function) or inspect.getfullargspec(function).varkw is not None


def _accepted(function: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if _takes(function, name)}
