"""The hooks through which Darts' prediction, backtesting and loading reach a `Fitted` model."""

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from inspect import signature
from typing import Any, NoReturn

import numpy as np
import pytorch_lightning as pl
from darts import TimeSeries
from darts.models.forecasting.forecasting_model import ForecastingModel
from darts.models.forecasting.torch_forecasting_model import TorchForecastingModel
from darts.utils.data.torch_datasets.utils import _train_sample_from_shapes
from darts.utils.ts_utils import series2seq

from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.defaults import SHORTEST
from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.notices import warn_of_gaps, warn_of_in_sample_origins, warn_of_unknown_series
from darts_tdg.forecasting.prediction import FilledDataset, PromptedModule, extend_past_covariates
from darts_tdg.prompting.training import quiet_lightning


class DartsAdapter(TorchForecastingModel):
    """Has the capabilities of its base. Being a `TorchForecastingModel` keeps Darts' batched backtests."""

    def __init__(self, base: Base, model_params: dict[str, Any]) -> None:
        """`model_params` are the arguments from which Darts makes an untrained copy."""
        self._base, self._template, self._model_params = base, base.model(), model_params
        settings = copy.deepcopy(base.run_settings(self._template))
        super().__init__(**settings | {"batch_size": self._template.batch_size})
        self.pl_module_params = self._template.pl_module_params
        self._considers_static_covariates = self._template.considers_static_covariates
        self._warn_of_inputs = False

    def _extract_model_creation_params(self) -> dict[str, Any]:
        return self._model_params  # Darts would copy the caller's base, which fails or loses its weights

    def _require_fit(self) -> None:
        if self.model is None:
            raise ValueError("The model is not fitted yet. Call `fit()` first.")

    @property
    def _fitted(self) -> Fitted:
        self._require_fit()
        return self.model.fitted

    def _adopt(self, fitted: Fitted, history: Sequence[TimeSeries | None]) -> None:
        """Become `fitted`. `history` is the target and covariates that `predict(n)` continues."""
        self._template, self.encoders = fitted.base.model(), fitted.encoders
        self.model = PromptedModule.of(fitted, self.min_input_chunk_length)
        self.train_sample = _train_sample_from_shapes(fitted.sample_shapes, np.dtype(np.float32))
        self.output_dim = self.model.n_targets
        self.training_series, self.past_covariate_series, self.future_covariate_series = history
        self.static_covariates = None if self.training_series is None else self.training_series.static_covariates
        self._update_covariates_use()
        self._fit_called = True

    @property
    def _history(self) -> list[TimeSeries | None]:
        return [self.training_series, self.past_covariate_series, self.future_covariate_series]

    @property
    def supports_past_covariates(self) -> bool:
        return self._template.supports_past_covariates

    @property
    def supports_future_covariates(self) -> bool:
        return self._template.supports_future_covariates

    @property
    def supports_static_covariates(self) -> bool:
        return self._template.supports_static_covariates

    @property
    def min_input_chunk_length(self) -> int:
        return self._template.min_input_chunk_length

    @property
    def extreme_lags(self) -> tuple:
        return self._template.extreme_lags

    def to_cpu(self) -> None:
        """Use the CPU from now on, as will copies of this model, and the rivals that `compare` makes from it."""
        super().to_cpu()
        kept = {k: v for k, v in (self._base.params.get("pl_trainer_kwargs") or {}).items() if k != "devices"}
        params = {"pl_trainer_kwargs": kept | {"accelerator": "cpu"}}
        self._base, self._model_params = self._base.with_params(params), self._model_params | params
        if self.model is not None:
            self.model.fitted = replace(self._fitted, base=self._fitted.base.with_params(params))

    @wraps(TorchForecastingModel.historical_forecasts)
    def historical_forecasts(self, *args: Any, **kwargs: Any) -> Any:
        backtest = TorchForecastingModel.historical_forecasts
        if self.model is not None or not self._base.has_open_lengths:
            return backtest(self, *args, **kwargs)
        # Darts plans a backtest from the window lengths, so they are settled for the first fit and then kept.
        given = signature(backtest).bind(self, *args, **kwargs).arguments
        series = series2seq(given["series"])[0]
        length = _steps_before(series, given.get("start"), given.get("start_format")) - given.get("val_length", 0)
        base = self._base.configured(series.freq, min(length, given.get("train_length") or length))
        return backtest(
            type(self)(**self.model_params | {name: base.params[name] for name in SHORTEST}), *args, **kwargs
        )

    def _setup_for_predict_from_dataset(
        self, n: int, series: Any = None, past_covariates: Any = None, **kwargs: Any
    ) -> dict[str, Any]:
        self._require_fit()
        targets = series2seq(self.training_series if series is None else series)
        past = series2seq(past_covariates)
        if targets is not None:
            if past is None and self.past_covariate_series is not None:
                past = [self.past_covariate_series] * len(targets)
            if past is not None and len(past) == len(targets):
                past = extend_past_covariates(past, targets, n - self.output_chunk_length)
        with self._warnings(kwargs.get("show_warnings", True)):
            return super()._setup_for_predict_from_dataset(n, series, past, **kwargs)

    def _optimized_historical_forecasts(self, **kwargs: Any) -> Any:
        with self._warnings(kwargs.get("show_warnings", True)):
            return super()._optimized_historical_forecasts(**kwargs)

    def _build_inference_dataset(
        self, n: int, series: Any, past_covariates: Any, future_covariates: Any, **kwargs: Any
    ) -> FilledDataset:
        inputs = Inputs(*map(series2seq, (series, past_covariates, future_covariates)))
        self._fitted.schema.check(inputs)
        dataset = FilledDataset(
            inputs,
            self._fitted.scaling,
            n=n,
            input_chunk_length=(self.min_input_chunk_length, self.input_chunk_length),
            output_chunk_length=self.output_chunk_length,
            output_chunk_shift=self.output_chunk_shift,
            use_static_covariates=self.uses_static_covariates,
            **kwargs,
        )
        if self._warn_of_inputs:
            warn_of_gaps(dataset, inputs)
            warn_of_unknown_series(dataset)
            warn_of_in_sample_origins(dataset, self._fitted.report.cutoff)
        return dataset

    @contextmanager
    def _warnings(self, show: bool) -> Iterator[None]:
        darts_logger = logging.getLogger(ForecastingModel.__module__)
        darts_logger.addFilter(_reword_look_ahead)
        self._warn_of_inputs = show
        try:
            yield
        finally:
            self._warn_of_inputs = False
            darts_logger.removeFilter(_reword_look_ahead)

    def _verify_dtypes(self, ds_output: Any) -> None:
        """Any mix is fine: values are cast after scaling."""

    def _init_trainer(self, trainer_params: dict, max_epochs: int | None = None) -> pl.Trainer:
        # Darts' loader replaces all trainer settings with the caller's, and Lightning logs to disk by default.
        params = {"logger": False} | trainer_params
        # Only predictions come here. Spread over processes, each would return a part of them.
        devices = params.get("devices")
        params |= {"devices": devices[:1] if isinstance(devices, list) else 1, "num_nodes": 1, "strategy": "auto"}
        with quiet_lightning():
            return super()._init_trainer(params, max_epochs)

    def _predict(self, **kwargs: Any) -> Any:
        with quiet_lightning():
            return super()._predict(**kwargs)

    def _load_from_checkpoint(self, file_path: str, trusted: bool = False, **kwargs: Any) -> Any:
        self._fit_called = self.model is not None
        return self.model  # it came with the main file

    def _unsupported(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            f"{type(self).__name__} scales its data and trains in stages, so it does not support "
            "`fit_from_dataset`, `lr_find`, `scale_batch_size`, `to_onnx` or training checkpoints. Use `fit`, "
            "`save` and `load`, or tune the base by itself and pass it as `base`."
        )

    _create_model = fit_from_dataset = lr_find = scale_batch_size = to_onnx = _unsupported
    load_weights_from_checkpoint = _unsupported


def _steps_before(series: TimeSeries, start: Any, start_format: str | None) -> int:
    if start is None or isinstance(start, str):
        return len(series)
    if isinstance(start, float):
        return int(start * len(series))
    if isinstance(start, int) and (start_format == "position" or series.has_datetime_index):
        return start if start >= 0 else len(series) + start
    return int(series.time_index.searchsorted(start))


def _reword_look_ahead(record: logging.LogRecord) -> bool:
    """Darts warns that it reads future values of past covariates, which is not so here."""
    if "future values of your `past_covariates`" in record.getMessage():
        record.msg = (
            "The horizon exceeds `output_chunk_length`, so forecasts are fed back as inputs, with "
            "`past_covariates` held at their last known values. To hide this warning, set `show_warnings=False`."
        )
    return True
