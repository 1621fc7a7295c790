"""The user's interface to temporal prompts."""

import copy
import datetime
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pytorch_lightning as pl
from darts import TimeSeries
from darts.models import TiDEModel
from darts.utils.serialization import add_safe_globals
from matplotlib.axes import Axes
from sklearn.utils import check_random_state

from darts_tdg import plotting
from darts_tdg.checks import check_positive
from darts_tdg.files import FileVersion, locked
from darts_tdg.forecasting import fitting, saving, updating
from darts_tdg.forecasting.adapter import DartsAdapter
from darts_tdg.forecasting.bases.kinds import kind_of, spec_of
from darts_tdg.forecasting.bases.other_libraries import as_darts
from darts_tdg.forecasting.bases.safe_globals import estimator_parts
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.bases.training import FitOptions, observers_of
from darts_tdg.forecasting.defaults import default_period
from darts_tdg.forecasting.fitted import FitReport
from darts_tdg.forecasting.health import Health
from darts_tdg.forecasting.migrations import MIGRATIONS
from darts_tdg.forecasting.panel.names import SeriesNames
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.pieces import SeriesInput
from darts_tdg.forecasting.quantiles import checked_quantiles
from darts_tdg.forecasting.state import ModelConfig, ModelState
from darts_tdg.models import PytorchForecastingModel
from darts_tdg.periods import Period, normalise_period, on_wall_clock
from darts_tdg.prompting.matching import Holidays
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.training import seeded
from darts_tdg.serialization import Versioned, fields_of


class TemporalPromptForecaster(Versioned, DartsAdapter):
    """A Darts model that freezes another, its base, and corrects that model's forecasts with prompts.

    A prompt is a small learned correction for one period, such as a month. `fit` and `update` learn the prompts of past
    periods from the base's errors, and forecast the prompt of the next.

    Parameters
    ----------
    base
        Any global Darts model, as a class, unfitted or fitted; a class of pytorch-forecasting or neuralforecast;
        or a network trained in pytorch-forecasting. The object that you pass never changes. A fitted one is frozen as
        it is, even when a backtest retrains.

        By default, the recommended configuration: `TiDEModel` with `HuberLoss(delta=0.3)`, beside boosted trees, on
        the CPU and with seed 0. Its calendar features are the day of the week for daily and finer data, and the local
        hour for data finer than daily. A class that you name, `TiDEModel` too, gets none of these settings.
    period
        "day", "week" (from Monday), "month", "quarter" or "year"; a multiple such as "2 months" or "2M", counted from
        January 1970; a number of steps, counted from the start of the data; or the times at which new periods start.
        The last of those has no end, so list future ones too. An integer index needs one of the last two forms. By
        default a month, a quarter for weekly data, and a year for coarser data.

        Short, partial and missing periods keep their place in the calendar. The limit is 2,000 periods, and prompts
        inside a network need three with data.
    method
        "auto" mixes several kinds of prompt: regressions on the base's errors (heads), calendar effects and, under
        drift, adjustments inside the network (codes). "paper" is Algorithm 1 of *Prompting-based Temporal Domain
        Generalization*. "none" trains the base alone.
    generic_prompt, temporal_prompt
        For ablations: whether to use the prompts that all periods share, and those that are forecast for each. The
        latter are the seasonal, recent, calendar and context prompts, and the codes.
    sequential
        Whether the paper's generator trains on the periods in order, or on all at once.
    prompt_steps
        The batches that each stage of prompts inside the network trains on. By default, 15 passes over the data, up to
        the backbone's budget. With "auto", giving it also trains codes on data that shows no drift.
    holidays
        For the calendar prompts: a country such as "US", one with a subdivision such as "AU-VIC" or ("AU", "VIC"), a
        list of dates, or a mapping from dates to names. Dates must cover the training data and all later forecasts.
    trees
        Whether the mix also gets boosted trees, which are trained once and frozen. By default it does on daily and
        coarser data, and on any data without a `base` or with a foundation model.
    quantiles
        Levels such as `[0.1, 0.5, 0.9]`, which `predict_likelihood_parameters=True` gives from any base, calibrated
        on its earlier errors. They need not be symmetric, never cross, and always include the median. With
        `num_samples`, forecasts are paths from the same distribution, and no longer whole numbers for a count
        likelihood. Paths keep the correlation of neighbouring steps; series and components are drawn independently.

        Without `quantiles`, a base's own quantiles are recalibrated, and a Gaussian, Laplace, Cauchy or Gumbel
        likelihood is rescaled to match the calibrated 80% interval. Other likelihoods are left as they are.
        Only "auto" calibrates, and not with `mc_dropout`.
    **kwargs
        For a class or the default base, its constructor's arguments; those left out get defaults that suit the data.
        A model that is already built takes only these two:

        - `random_state` reproduces every stage and sampled forecasts, at the same thread count.
        - `pl_trainer_kwargs`: hardware and precision reach every stage, and the rest reaches the base's training.
          "bf16-mixed" and "16-mixed" work; for the latter, pytorch-forecasting's `TemporalFusionTransformer` needs
          `mask_bias=-1e4`. "16-true" and "bf16-true" are too coarse for the prompts, and are refused. With several
          `devices` or `num_nodes`, every process ends with the same model, and any may save it. Forecasts and updates
          use one device and no Trainer, so callbacks see only training. Heads, calendar prompts and trees always
          run on the CPU.

    Attributes
    ----------
    table_options
        The options of `read_series` with which `darts-tdg` reads this model's tables, once it has read one.

    Notes
    -----
    **Window lengths.** On short data, the default look-back is at most a quarter of the series, and the horizon an
    eighth. Both shrink to leave room for a shift or a length that you give. They are settled by `fit`, or by the first
    fit of a backtest, and a backtest that retrains keeps them. Until then, the model reports the smallest possible.

    **Training a class.** Without `n_epochs`, a torch base follows a cosine schedule for at most 60 passes, and keeps a
    moving average of its weights. It is validated 15 times, stops after six checks without a gain, and ends on the
    best. Instance normalisation is on, except with a loss on logits or log rates, or a likelihood other than quantile
    regression: Darts would add the window's mean to every output, a standard deviation included.

    **Scaling.** Each series and covariate is standardised by its own training statistics, in float64. Forecasts come
    back in the input's units and float type. With a percentage loss or a likelihood for positive values, the target is
    divided but not shifted. It is left as it is with a likelihood for counts or proportions, with priors, and with any
    `loss_fn` whose best forecast depends on the units, which `fit` finds out by calling a copy on made-up values. As in
    Darts, `PoissonNLLLoss` then forecasts log rates and `BCEWithLogitsLoss` logits, with no floor at zero.
    `torch_metrics`, logged losses and the threshold of `HuberLoss` or `SmoothL1Loss` are in scaled units.

    **Explainers.** Darts' SHAP explainer passes no timestamps or names, so it explains every window under the prompt
    that follows the data cutoff, with the nearest series' scaling. It and `predict_from_dataset` pass only the base's
    look-back, so the prompts see a short series.

    **Callbacks and loggers** in `pl_trainer_kwargs` are your own objects, and see the base's training as in Darts.
    One with a `state_dict`, such as `EarlyStopping`, starts every training afresh. `val_loss` needs `val_series`, or a
    class without `n_epochs`. `untrained_model()` and retraining backtests call copies. `TFTExplainer` explains the
    network with any codes, and not the other corrections.

    **Regression models.** A class reads at most 168 `lags`, also spelled `input_chunk_length`; one horizon of past
    covariates; and future covariates over the horizon. Future lags beyond it are refused. Windows with a missing label
    are left out or, if that is most of them, the labels get zero weight. `early_stopping_rounds` uses `val_series`, or
    else held-out blocks. As in Darts, one sample is the median or mean, and CatBoost's Gaussian `sigma` is a variance.

    **Other global models**, such as ensembles, are called through `fit` and `predict`, which is slower. They get your
    units with gaps filled, and only the steps that `extreme_lags` declares. To load a class of your own, pass it to
    `darts.utils.serialization.add_safe_globals` first. neuralforecast's classes stand for `NeuralForecastModel`, with
    unknown keywords as `model_kwargs`; its Informer always draws as from seed 0, so that forecasts repeat.

    Examples
    --------
    >>> from darts_tdg.data.synthetic import drifting_series
    >>> sales = drifting_series(months=6, freq="D")
    >>> model = TemporalPromptForecaster().fit({"north": sales, "south": 2 * sales}, verbose=False)
    >>> north, south = model.predict(15)
    >>> south.metadata["series_name"], south.start_time()
    ('south', Timestamp('2020-07-01 00:00:00'))
    """

    migrations = MIGRATIONS

    def __init__(
        self,
        base: Any = None,
        period: Period | None = None,
        method: str = "auto",
        generic_prompt: bool = True,
        temporal_prompt: bool = True,
        sequential: bool = True,
        prompt_steps: int | None = None,
        holidays: Any = None,
        trees: bool | None = None,
        quantiles: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        period = None if period is None else normalise_period(period)
        prompting = Method(method, generic_prompt, temporal_prompt, sequential, prompt_steps)
        days_off = Holidays.of(holidays)
        levels, for_base = checked_quantiles(quantiles), kwargs.get("likelihood") in ("quantile", "multiquantile")
        if for_base:  # Darts' boosted trees have an argument of the same name
            levels, kwargs = None, kwargs | {"quantiles": quantiles}
        for name, given in {"holidays": days_off, "trees": trees, "quantiles": levels}.items():
            if given and method != "auto":
                raise ValueError(f"`{name}` needs `method='auto'`, received {method!r}.")
        own = {name: value for name, value in self.model_params.items() if name not in kwargs}
        observers = observers_of(base, kwargs)
        if recommended := base is None:
            trainer = kwargs.get("pl_trainer_kwargs") or {}
            hardware = {} if "devices" in trainer else {"accelerator": "cpu"}
            base, kwargs = TiDEModel, {"random_state": 0} | kwargs | {"pl_trainer_kwargs": hardware | trainer}
        base, keywords = as_darts(base, kwargs)
        base = base if isinstance(base, type) else spec_of(base, {})
        spec = spec_of(base, keywords)
        if method == "paper" and not spec.takes_codes:
            raise ValueError(
                f"`method='paper'` puts prompts inside a network, and {spec.name} has no place for them. Use "
                "`method='auto'`, or for a torch network name the places with `darts_tdg.register_backbone`."
            )
        keywords = copy.deepcopy(spec.params if isinstance(base, type) else keywords)
        params = (
            own
            | {
                "base": None if recommended else base,
                "period": period,
                "holidays": days_off.argument(),
                "quantiles": levels,
            }
            | keywords
        )
        super().__init__(ModelConfig(spec, period, prompting, recommended, days_off, trees, levels), params)
        self.trainer_params |= observers
        self.table_options: dict[str, Any] | None = None
        self._source: FileVersion | None = None  # that it was loaded from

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

        Every call starts afresh, and one that fails leaves the model as it was.

        Parameters
        ----------
        series
            One series, its pieces, many series, or many lists of pieces; each as a list or a mapping. Many series are
            named by the keys of a mapping, their metadata, their static covariates, or else their positions.
            Pieces give the same model as the whole series, and steps between them count as missing.
        past_covariates
            In the same forms. One covariate series is shared by all targets, and a mapping is paired with them by name.
            Steps before the covariates start are left out. The head prompts read all covariates, even those that the
            base does not take.
        future_covariates, sample_weight
            In the same forms.
        val_series
            Decides on early stopping, and then counts as seen data. By default, every tenth block of up to four
            horizons is held out of `series`, so that both parts span all periods and the latest data is trained on.
        val_past_covariates, val_future_covariates, val_sample_weight
            Those of `val_series`.
        trainer, epochs, load_best
            As in Darts, for the training of a torch base. `load_best` needs no checkpoints.
        max_samples_per_ts
            The most windows of each series, for every stage. Unlike in Darts, they are spread over all periods.
        verbose, dataloader_kwargs, stride
            As in Darts, for every stage.

        Returns
        -------
        TemporalPromptForecaster
            This model.

        Notes
        -----
        **Pieces or many series.** A flat list is read as pieces of one series if its members have the same columns,
        static covariates and metadata, never overlap, and look like calendar cuts: each lies within one period or
        month, or else any gap runs from the edge of one to another and no piece is at four times the level of the next.
        Unlabelled series in a mapping that merely follow each other are joined too. Nest them to decide yourself:
        `[[a, b]]` is one series, while `[[a], [b]]` and `{"old": [a], "new": [b]}` are two.

        **Names.** Metadata such as `{"region": "east", "shop": "7"}` gives the name "east / 7". In later calls, a name
        that the model does not know is a new series, so a series whose static covariates may change needs a key or
        metadata. A list without labels must hold all series in their order; to pass only some, or to add one, use
        positions as keys: `{1: b}`.

        **Unusable data.** Windows with nothing real to read or forecast are skipped, and `summary()` counts them. A
        series shorter than one window is kept with a warning, and learned once updates have lengthened it. It is an
        error if all are, and so are infinite values and a column without values.
        """
        check_positive(stride=stride)
        check_positive(max_samples_per_ts=max_samples_per_ts, optional=True)
        config, validation = self.config, None
        panel = Panel.gather(series, past_covariates, future_covariates, sample_weight, period=config.period)
        if val_series is not None:
            others = (val_past_covariates, val_future_covariates, val_sample_weight)
            known, freq = SeriesNames.of(panel.series), panel.series[0].freq
            validation = Panel.gather(val_series, *others, period=config.period, known=known, freq=freq)
        loader_kwargs = {name: value for name, value in (dataloader_kwargs or {}).items() if name != "shuffle"}
        own_epochs = config.spec.has_own_epochs or epochs or trainer
        passes = (epochs or getattr(trainer, "max_epochs", None) or self.n_epochs) if own_epochs else None
        batch_size = loader_kwargs.pop("batch_size", self.batch_size)
        options = FitOptions(passes, batch_size, load_best, stride, max_samples_per_ts, self.trainer_params, trainer)
        random = check_random_state(copy.deepcopy(config.spec.params.get("random_state")))
        with seeded(random.randint(2**31)):
            state = fitting.fit(config, panel, validation, options, self.runner(verbose, loader_kwargs))
        self.table_options = self._source = None
        self._random_instance = check_random_state(random.randint(2**31))  # for sampled forecasts
        return self._adopt(state)

    def update(
        self,
        series: SeriesInput | None = None,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        sample_weight: SeriesInput | None = None,
        verbose: bool | None = None,
        n_jobs: int = 1,
    ) -> Self:
        """Learn the prompts of new data and forecast the next ones. The base stays as it is.

        What the model has seen is passed over, so a repeated call changes nothing, and a partial period is
        continued by the next call. A call that fails leaves the model as it was. The heads learn the same however the
        data is split, while codes take a partial period into account from the period after.

        Parameters
        ----------
        series
            The new rows, in any form that `fit` takes, of any of the model's series or of new ones. The model holds
            the steps before them, and `predict(n)` then continues the new data. Without `series`, or where a mapping
            has None, only the covariates are taken in. Every series needs a name. A new one borrows the scaling of the
            nearest training series until it has ten windows' worth of values; known ones keep theirs.
        past_covariates, future_covariates, sample_weight
            Their new rows, as in `fit`.
        verbose
            Whether to show progress.
        n_jobs
            Over how many of joblib's workers the new windows are spread. The result is the same up to rounding.

        Returns
        -------
        TemporalPromptForecaster
            This model.

        Notes
        -----
        **Gaps.** Data that starts after a gap of about a year, or of more than the model has seen, is refused, since
        its dates are probably wrong. If they are right, pass the gap as NaN, or fit again.

        **Corrections.** A changed or late value takes the prompts back to a checkpoint, from which they learn again
        with the sample weights that they were given. The checkpoint is three to six periods old, and never older than
        the fit. Earlier values are replaced in the look-back, and only a new fit learns them.
        """
        state, panel = self.state, self.panel(series, past_covariates, future_covariates, sample_weight)
        return self._adopt(updating.update(state, panel, self.runner(verbose, n_jobs=n_jobs)))

    def without_prompts(self) -> Self:
        """The frozen base as a Darts model of its own, without the trees or calibration, in the original units.

        Returns
        -------
        TemporalPromptForecaster
            One with `method="none"`. For a base that came trained, it gives exactly that base's forecasts.
        """
        state = self.state.ablated(None)
        if state.spec.trained:
            state = replace(state, lowest=None, screen=None, scaling=replace(state.scaling, bounds={}))
        plain = {"method": "none", "sequential": True, "holidays": None, "trees": None}
        plain |= {"quantiles": None} if self.config.quantiles else {}
        return self.with_state(replace(state, report=replace(state.report, remark=None)), **plain)

    def with_state(self, state: ModelState, **params: Any) -> Self:
        """Another model with this one's settings, and its own copy of `state`.

        Parameters
        ----------
        state
            What it has learned.
        **params
            Constructor arguments that differ.
        """
        model = type(self)(**self.model_params | params)
        model.trainer_params = copy.copy(self.trainer_params)
        model._random_instance = copy.deepcopy(self._random_instance)
        return model._adopt(replace(state, base=copy.deepcopy(state.base)))

    def to_series(self, frame: pd.DataFrame, time: str | None = None) -> dict[str, list[TimeSeries]]:
        """For a base that was trained in pytorch-forecasting: its long table as `series` and covariates.

        Parameters
        ----------
        frame
            A table like the one it was trained on. Each group becomes a series.
        time
            The column that indexes the series. By default, the data set's `time_idx`.

        Returns
        -------
        dict
            The arguments for `fit`, `update` and `predict`.

        Notes
        -----
        Unknown variables become past covariates, known ones future covariates, and categories their codes. Rows at the
        end without a target supply future covariates. Dates in `time` must advance evenly with `time_idx`; without
        them, `period` must be a number of steps. `PytorchForecastingModel` says which networks are supported.
        """
        if not isinstance(self._template, PytorchForecastingModel):
            raise ValueError("`to_series` is for a base that was trained in pytorch-forecasting.")
        return self._template.to_series(frame, time)

    def summary(self) -> str:
        """What each kind of prompt contributes, the parameter counts, the data cutoff, and what was skipped."""
        return self.state.summary()

    def health(self) -> Health:
        """How the forecasts have done in each period since the fit, what has left its usual range, and what to do.

        Returns
        -------
        Health
            Its `advice` is "carry on", "check the data" or "fit again".
        """
        return Health.of(self.state)

    def contributions(self) -> pd.DataFrame:
        """How each kind of prompt changed the base's squared error, in forecasts made before their labels were learned.

        Returns
        -------
        pandas.DataFrame
            A row for each of the latest 60 periods, and a column for each kind. A figure is a share of the base's
            error, and a gain is negative. Rows add up to the whole change. Only `method="auto"` has any.
        """
        mixed, timeline = self.state.mixed, self.state.timeline
        if mixed is None:
            return pd.DataFrame()
        table = mixed.contributions().query("error > 0")
        starts = [on_wall_clock(timeline.period_start(period), timeline.tz) for period in table.index.tolist()]
        return (0 - table.drop(columns="error")).div(table["error"], axis=0).set_axis(starts)

    def plot_contributions(self, ax: Axes | None = None) -> Axes:
        """Plot `contributions()`.

        Parameters
        ----------
        ax
            Where to draw. By default, in a new figure.
        """
        if (table := self.contributions()).empty:
            raise ValueError("There is nothing to plot until `method='auto'` has been tried on a later period.")
        return plotting.contributions(table, ax)

    @property
    def report_(self) -> FitReport:
        """The figures behind `summary()`."""
        if self.model is None:
            raise AttributeError("`report_` exists once the model is fitted.")
        return self.state.report

    def save(self, path: str | os.PathLike | None = None, clean: bool = False) -> None:
        """Save the whole model in one file. An interrupted call leaves an earlier file intact.

        A loaded model is not saved over its file if something else has replaced that since, unless it was fitted anew.
        Nor is a read-only file replaced. Two empty files appear beside "model.pt": "model.pt.ckpt", which the loaders
        of Darts' ensembles and conformal models look for, and ".model.pt.lock", which makes saves take turns.

        The file holds the last ten weeks of each series and its covariates, four years of weekly or monthly ones, or a
        window if that is longer. It also holds the checkpoint for corrections, which doubles the size of the prompts.

        Parameters
        ----------
        path
            By default, a name made of the class and the time.
        clean
            Whether to leave out the values of the series, the checkpoint and the Lightning settings. The file still
            holds the names, each series' range, and each day's relative calendar effect. The next `update` then needs
            the steps that were left out, and cannot tell whether earlier values have been corrected.
        """
        path = path or f"{self._default_save_path()}.pt"
        with locked(path):
            if self._source is not None and self._source.was_replaced(path):
                raise FileExistsError(
                    f"{path} has changed since this model was loaded from it, and saving would lose that change. Load "
                    "it again and repeat the update, or save under another name."
                )
            saving.write(self._clean() if clean else self, path)
            if self._source is not None and self._source.path == Path(path).resolve():
                self._source = FileVersion.of(path)

    @staticmethod
    def load(
        path: str | os.PathLike,
        pl_trainer_kwargs: dict[str, Any] | None = None,
        trusted: bool = False,
        map_location: Any = None,
    ) -> "TemporalPromptForecaster":
        """Restore a saved model with Darts' safe loader. A missing, damaged or newer file is an error that says so.

        First register a backbone of your own with `register_backbone`, and pass other classes or functions of your own,
        such as a loss, to `darts.utils.serialization.add_safe_globals`. To load an ensemble that contains this model,
        import `TemporalPromptForecaster` first.

        Parameters
        ----------
        path
            A file that `save` or `darts-tdg` wrote, in this release or an earlier one.
        pl_trainer_kwargs
            Replaces the saved Lightning settings, and so picks the device.
        trusted
            Whether the file may run code, as one with classes of your own must unless they are registered.
        map_location
            Accepted for Darts' sake. Weights always load on the CPU.
        """
        source, model = FileVersion.of(path), saving.read(path, trusted)
        if not isinstance(model, TemporalPromptForecaster):
            raise ValueError(f"{path} holds a {type(model).__name__}, expected a TemporalPromptForecaster.")
        model = model if pl_trainer_kwargs is None else model._with_params(pl_trainer_kwargs=pl_trainer_kwargs)
        model._source = source
        return model

    def load_weights(self, path: str | os.PathLike, trusted: bool = False, map_location: Any = None) -> None:
        """Take what a saved model has learned, without its series. The settings must be the same.

        Parameters
        ----------
        path, trusted, map_location
            As in `load`.
        """
        saved = self.load(path, trusted=trusted)
        ours, theirs = self._settings(saved.state), saved._settings(saved.state)
        if differing := sorted(k for k in ours.keys() | theirs.keys() if repr(ours.get(k)) != repr(theirs.get(k))):
            raise ValueError(f"The model in {path} differs from this one in {differing}. Use `load()` instead.")
        if self.config.spec.trained is not None:
            self._model_params["base"] = replace(self.config.spec, trained=saved.config.spec.trained)
            self.config = replace(self.config, spec=self._model_params["base"])
        self.table_options = None
        self._adopt(replace(saved.state, history=None, checkpoint=None))

    def _settings(self, state: ModelState) -> dict[str, Any]:
        """Those that shape what is learned, as they would be for the data of `state`."""
        config, spec = self.config, self.config.spec
        period = config.period or default_period(state.schema.freq)
        settings = {"base": (spec.model_class, spec.trained is None), "period": period, "method": config.method}
        settings |= {"holidays": config.holidays, "trees": config.trees, "quantiles": config.quantiles}
        free = (*self._ckpt_skipped_params, *spec.run_settings(self._template))
        return settings | {name: value for name, value in spec.params.items() if name not in free}

    def _with_params(self, **params: Any) -> Self:
        """The same model with other run settings. It shares this one's network."""
        model = type(self)(**self.model_params | params)
        model._random_instance, model.table_options = self._random_instance, self.table_options
        if self.model is None:
            return model
        hardware = {"pl_trainer_kwargs": model.config.spec.params["pl_trainer_kwargs"]}
        return model._adopt(replace(self.state, spec=self.state.spec.with_params(hardware)))

    def _clean(self) -> Self:
        base = self.model_params["base"]
        base = base.with_params({"pl_trainer_kwargs": {}}) if isinstance(base, BaseSpec) else base
        model = self._with_params(base=base, pl_trainer_kwargs={})
        model.table_options = None
        return model if model.model is None else model._adopt(replace(model.state, history=None, checkpoint=None))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a file, a copy keeps the whole history."""
        model = type(self).__new__(type(self))
        model.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return model if self.model is None else model._adopt(replace(model.state, history=self.state.history))

    def _pack(self) -> dict[str, Any]:
        params = dict(self.model_params)
        return {
            "params": params | ({"base": fields_of(params["base"])} if isinstance(params["base"], BaseSpec) else {}),
            "state": None if self.model is None else saving.pack_state(self.state),
            "random_state": self._random_instance,
            "table_options": self.table_options,
        }

    def _unpack(self, saved: dict[str, Any]) -> None:
        params, base = saved["params"], saved["params"]["base"]
        base = kind_of(base["model_class"])(**base) if isinstance(base, dict) else base
        self.__dict__ = type(self)(**params | {"base": base}).__dict__
        self._random_instance, self.table_options = saved["random_state"], saved["table_options"]
        if saved["state"] is not None:
            self._adopt(saving.unpack_state(saved["state"], self.config.spec))


add_safe_globals([TemporalPromptForecaster, datetime.time])  # business-hour frequencies hold times
add_safe_globals(list(estimator_parts()))
