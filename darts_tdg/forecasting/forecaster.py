"""The user's interface to temporal prompts."""

import copy
import datetime
import os
from dataclasses import replace
from typing import Any, Self

import pandas as pd
import pytorch_lightning as pl
import torch
from darts import TimeSeries
from darts.utils.serialization import add_safe_globals
from sklearn.utils import check_random_state

from darts_tdg.checks import check_positive
from darts_tdg.forecasting import fitting, saving, updating
from darts_tdg.forecasting.adapter import DartsAdapter
from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.fitted import FitReport, Fitted
from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.other_bases import as_darts
from darts_tdg.forecasting.pieces import SeriesInput
from darts_tdg.forecasting.pretraining import Schedule
from darts_tdg.forecasting.summary import summarise
from darts_tdg.models import PytorchForecastingModel
from darts_tdg.periods import Period, normalise_period
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.training import Runner

# The Lightning settings that reach every stage. The others, such as callbacks, reach the base's training.
_SHARED_SETTINGS = (
    "accelerator",
    "devices",
    "num_nodes",
    "strategy",
    "precision",
    "plugins",
    "deterministic",
)


class TemporalPromptForecaster(DartsAdapter):
    """A frozen Darts model, steered by a small prompt that is forecast for each period.

    Parameters
    ----------
    base
        A Darts model class, an unfitted model or a fitted one; a class of pytorch-forecasting or neuralforecast;
        or a network trained in pytorch-forecasting. One that is trained is frozen as it is. The object that you
        pass never changes.
    period
        "day", "week", "month", "quarter" or "year"; a multiple such as "2 months"; a number of steps; or the
        times at which new periods start.
    method
        "auto" forecasts a code of a few numbers for each period. "paper" is Algorithm 1 of *Prompting-based
        Temporal Domain Generalization*. "none" trains the base alone.
    generic_prompt, temporal_prompt
        Whether to use the prompt that all periods share, and the one that is forecast for each.
    sequential
        Whether the paper's generator trains on the periods in order, or on all at once.
    prompt_steps
        The batches that each prompt stage trains on. By default, it follows the size of the data.
    **kwargs
        For a class, its constructor's arguments; those left out get defaults that suit the data. A model that
        is already built takes only `random_state` and `pl_trainer_kwargs`. Those two apply to every stage.

    Examples
    --------
    >>> from darts.models import TiDEModel
    >>> from darts_tdg import split_by_period
    >>> from darts_tdg.data.synthetic import drifting_series
    >>> series_by_month = split_by_period(drifting_series(months=6, freq="D"), "month")
    >>> model = TemporalPromptForecaster(base=TiDEModel, random_state=0).fit(series_by_month, verbose=False)
    >>> model.predict(15, verbose=False).start_time()
    Timestamp('2020-07-01 00:00:00')
    """

    def __init__(
        self,
        base: Any,
        period: Period = "month",
        method: str = "auto",
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        sequential: bool = True,
        prompt_steps: int | None = None,
        **kwargs: Any,
    ) -> None:
        self._period = normalise_period(period)
        self._method = Method(method, generic_prompt, temporal_prompt, sequential, prompt_steps)
        base, keywords = as_darts(base, kwargs)
        base = base if isinstance(base, type) else Base.of(base, {})
        recipe = Base.of(base, keywords)
        own = {name: value for name, value in self.model_params.items() if name not in kwargs}
        keywords = copy.deepcopy(recipe.params if isinstance(base, type) else keywords)
        super().__init__(recipe, own | {"base": base, "period": self._period} | keywords)
        self._table: dict[str, Any] | None = None  # what `TableModel` keeps in the same file

    def fit(
        self,
        series: SeriesInput,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        val_series: SeriesInput | None = None,
        val_past_covariates: SeriesInput | None = None,
        val_future_covariates: SeriesInput | None = None,
        trainer: pl.Trainer | None = None,
        verbose: bool | None = None,
        epochs: int = 0,
        max_samples_per_ts: int | None = None,
        dataloader_kwargs: dict[str, Any] | None = None,
        sample_weight: SeriesInput | str | None = None,
        val_sample_weight: SeriesInput | str | None = None,
        stride: int = 1,
        load_best: bool = False,
    ) -> Self:
        """Train the base unless it came trained, freeze it, and learn the prompts.

        Every call starts afresh, and one that fails leaves the model as it was. The arguments are those of
        Darts' torch models, with these differences.

        Parameters
        ----------
        series, past_covariates, future_covariates, sample_weight
            One series, its pieces (a list or a mapping), many series, or many lists of pieces.
        val_series
            Decides on early stopping in place of the blocks that are held out of `series` by default.
        trainer, epochs, load_best
            Apply to the training of the base. `load_best` needs no checkpoints.
        """
        check_positive(stride=stride, max_samples_per_ts=max_samples_per_ts)
        inputs = Inputs.gather(self._period, series, past_covariates, future_covariates, sample_weight)
        validation = None
        if val_series is not None:
            val_covariates = (val_past_covariates, val_future_covariates)
            validation = Inputs.gather(self._period, val_series, *val_covariates, val_sample_weight)
        loader_kwargs = dict(dataloader_kwargs or {})
        loader_kwargs.pop("shuffle", None)
        own_epochs = self._base.has_own_epochs or epochs or trainer
        schedule = Schedule(
            epochs=(epochs or getattr(trainer, "max_epochs", None) or self.n_epochs) if own_epochs else None,
            batch_size=loader_kwargs.pop("batch_size", self.batch_size),
            load_best=load_best,
            trainer_kwargs=self.trainer_params,
            trainer=trainer,
        )
        plan = fitting.Plan(self._base, self._period, self._method, schedule, stride, max_samples_per_ts)
        random = check_random_state(copy.deepcopy(self._base.params.get("random_state")))
        with torch.random.fork_rng():
            torch.manual_seed(random.randint(2**31))
            fitted = fitting.fit(plan, inputs, validation, self._runner(verbose, loader_kwargs))
        self._adopt(fitted, inputs.history)
        self._table = None
        self._random_instance = check_random_state(random.randint(2**31))  # for sampled forecasts
        return self

    def update(
        self,
        series: SeriesInput,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        sample_weight: SeriesInput | None = None,
        verbose: bool | None = None,
    ) -> Self:
        """Learn the prompts of new data and forecast the next ones. The base stays as it is.

        What the model has seen is passed over, so a repeated call changes nothing, and a partial period is
        continued by the next call. A call that fails leaves the model as it was.

        Parameters
        ----------
        series, past_covariates, future_covariates, sample_weight
            The new data, in any form that `fit` takes. A model that holds its one training series finds the
            look-back there, and `predict(n)` then continues the new data. Otherwise, include the
            `input_chunk_length + output_chunk_length` steps before the new ones.
        """
        fitted = self._fitted
        inputs = Inputs.gather(self._period, series, past_covariates, future_covariates, sample_weight)
        fitted.schema.check(inputs, complete=False)
        inputs = inputs.after(self._history)
        with torch.random.fork_rng():
            torch.manual_seed(0)
            updated = updating.update(fitted, inputs, self._runner(verbose, {}))
        one_series = len(fitted.scaling.keys) == len(inputs.series) == 1
        self._adopt(updated, inputs.history if one_series else self._history)
        return self

    def without_prompts(self) -> Self:
        """The frozen base as a Darts model of its own, in the original units."""
        fitted = self._fitted
        return self._derived(replace(fitted, prompts=None, report=replace(fitted.report, remark=None)), method="none")

    def to_series(self, frame: pd.DataFrame, time: str | None = None) -> dict[str, list[TimeSeries]]:
        """For a base that was trained in pytorch-forecasting: its long table as `series` and covariates.

        Each group becomes a series, indexed by the column `time`, or else by the data set's `time_idx`.
        """
        if not isinstance(self._template, PytorchForecastingModel):
            raise ValueError("`to_series` is for a base that was trained in pytorch-forecasting.")
        return self._template.to_series(frame, time)

    def summary(self) -> str:
        """Which prompts are in use and why, the parameter counts, the data cutoff, and what was skipped."""
        return summarise(self._fitted)

    @property
    def report_(self) -> FitReport:
        """The figures behind `summary()`."""
        if self.model is None:
            raise AttributeError("`report_` exists once the model is fitted.")
        return self._fitted.report

    def save(self, path: str | os.PathLike | None = None, clean: bool = False) -> None:
        """Save the whole model in one file. An interrupted call leaves an earlier file intact.

        With `clean`, the training series and the Lightning settings are left out.
        """
        saving.write(self._clean() if clean else self, path or f"{self._default_save_path()}.pt")

    @staticmethod
    def load(
        path: str | os.PathLike,
        pl_trainer_kwargs: dict[str, Any] | None = None,
        trusted: bool = False,
        map_location: Any = None,
    ) -> "TemporalPromptForecaster":
        """Restore a saved model with Darts' safe loader.

        Weights always load on the CPU, whatever the `map_location`; `pl_trainer_kwargs` picks the device.
        """
        model = saving.read(path, trusted)
        if not isinstance(model, TemporalPromptForecaster):
            raise ValueError(f"{path} holds a {type(model).__name__}, expected a TemporalPromptForecaster.")
        if pl_trainer_kwargs is not None:
            state = model.__getstate__()
            model.__setstate__(state | {"params": state["params"] | {"pl_trainer_kwargs": pl_trainer_kwargs}})
        return model

    def load_weights(self, path: str | os.PathLike, trusted: bool = False, map_location: Any = None) -> None:
        """Take what a saved model has learned, without its training series. The settings must be the same."""
        saved = self.load(path, trusted=trusted)
        ours, theirs = self._identity, saved._identity
        if differing := sorted(k for k in ours.keys() | theirs.keys() if repr(ours.get(k)) != repr(theirs.get(k))):
            raise ValueError(f"The model in {path} differs from this one in {differing}. Use `load()` instead.")
        if self._base.trained is not None:
            self._base = self._model_params["base"] = replace(self._base, trained=saved._base.trained)
        self._adopt(saved._fitted, [None] * 3)
        self._table = None

    def _derived(self, fitted: Fitted, **params: Any) -> Self:
        """Another model, with this one's settings and history and its own copy of the network."""
        model = type(self)(**self.model_params | params)
        model.trainer_params = copy.copy(self.trainer_params)
        model._adopt(replace(fitted, network=copy.deepcopy(fitted.network)), self._history)
        model._random_instance = copy.deepcopy(self._random_instance)
        return model

    @property
    def _identity(self) -> dict[str, Any]:
        settings = {
            "base": (self._base.model_class, self._base.trained is None),
            "period": self._period,
            "method": self._method,
        }
        free = (*self._ckpt_skipped_params, *self._base.run_settings(self._template))
        return settings | {name: value for name, value in self._base.params.items() if name not in free}

    def _runner(self, verbose: bool | None, loader_kwargs: dict[str, Any]) -> Runner:
        shared = {name: self.trainer_params[name] for name in _SHARED_SETTINGS if name in self.trainer_params}
        verbose = self.trainer_params.get("enable_progress_bar", True) if verbose is None else verbose
        return Runner(shared, loader_kwargs, verbose)

    def _clean(self) -> Self:
        state, model = self.__getstate__(), type(self).__new__(type(self))
        params = self.model_params | {"pl_trainer_kwargs": {}}
        if isinstance(params["base"], Base):
            params["base"] = params["base"].with_params({"pl_trainer_kwargs": {}})
        model.__setstate__(state | {"params": saving.pack_params(params), "history": [None] * 3, "table": None})
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {
            "format_version": saving.FORMAT_VERSION,
            "params": saving.pack_params(self.model_params),
            "fitted": None if self.model is None else saving.pack_fitted(self._fitted),
            "history": [saving.pack_series(series) for series in self._history],
            "random_state": self._random_instance,
            "table": self._table,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = saving.migrated(state)
        self.__dict__ = type(self)(**saving.unpack_params(state["params"])).__dict__
        self._random_instance, self._table = state["random_state"], state["table"]
        if state["fitted"] is not None:
            history = [saving.unpack_series(series) for series in state["history"]]
            self._adopt(saving.unpack_fitted(state["fitted"], self._base), history)


add_safe_globals([TemporalPromptForecaster, datetime.time])  # business-hour frequencies hold times
