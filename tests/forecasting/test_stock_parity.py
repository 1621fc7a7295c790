"""What works with a stock Darts model works with the forecaster."""

import copy

import numpy as np
import pandas as pd
import pytest
from darts.explainability import TFTExplainer
from darts.models import (
    Chronos2Model,
    DLinearModel,
    LightGBMModel,
    LinearRegressionModel,
    NaiveEnsembleModel,
    RegressionEnsembleModel,
    TFTModel,
    TiDEModel,
)
from darts.utils.likelihood_models import DirichletLikelihood
from darts.utils.utils import NotImportedModule
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EarlyStopping
from pytorch_lightning.loggers import Logger
from torchmetrics import MeanAbsoluteError

from darts_tdg import TemporalPromptForecaster, compare
from darts_tdg.models import TransformerEncoderModel
from tests.helpers import HORIZON, QUIET, assert_close, daily, darts_model, tiny, with_values_at

SERIES = daily(200).astype("float32")
SHORT = SERIES[:60]


class Recorder(Callback):
    def __init__(self):
        self.epochs, self.batches = [], []

    def on_train_batch_end(self, trainer, module, outputs, batch, index):
        self.batches.append(len(batch.past_target))

    def on_validation_end(self, trainer, module):
        self.epochs.append((type(module), module.epochs_trained, trainer.sanity_checking, set(trainer.logged_metrics)))


class MemoryLogger(Logger):
    name, version = "memory", 0

    def __init__(self):
        self.rows = []

    def log_hyperparams(self, params):
        self.rows.append(params["input_chunk_length"])

    def log_metrics(self, metrics, step):
        self.rows.append((step, set(metrics)))


def shifted(horizon):
    return LinearRegressionModel(7, output_chunk_length=horizon, output_chunk_shift=2)


def ensemble(*members):
    return RegressionEnsembleModel(list(members), 30, train_using_historical_forecasts=True)


@pytest.mark.parametrize("build", [tiny, lambda *args, **kwargs: tiny(darts_model(*args, **kwargs))])
def test_the_users_own_callback_and_logger_see_what_they_see_in_darts(build):
    def seen(build):
        recorder, logger = Recorder(), MemoryLogger()
        trainer = QUIET | {"callbacks": [recorder], "logger": logger, "log_every_n_steps": 1}
        model = build(
            TiDEModel, n_epochs=2, batch_size=20, torch_metrics=MeanAbsoluteError(), pl_trainer_kwargs=trainer
        )
        model.fit(SHORT, val_series=SERIES[50:80], dataloader_kwargs={"drop_last": True, "batch_size": 15})
        return recorder.epochs, recorder.batches, logger.rows

    assert seen(build) == seen(darts_model)


def test_a_callbacks_exception_comes_through():
    class Pruning(Callback):
        def on_train_epoch_end(self, trainer, module):
            raise InterruptedError(trainer.callback_metrics["train_loss"])

    model = TemporalPromptForecaster(pl_trainer_kwargs={"callbacks": [Pruning()]})
    with pytest.raises(InterruptedError):
        model.fit(SERIES, verbose=False)
    assert model.model is None


def test_early_stopping_starts_afresh_in_every_fit_and_model(tmp_path):
    stop = EarlyStopping("train_loss", min_delta=1e9, patience=2)
    for _ in range(2):
        model = tiny(method="none", n_epochs=9, pl_trainer_kwargs=QUIET | {"callbacks": [stop]})
        assert [one.fit(SHORT).report_.base_steps for one in (model, model, model.untrained_model())] == [3, 3, 3]
    assert stop.stopped_epoch == 2
    model.save(tmp_path / "model.pt")
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(3) == model.predict(3)


def test_a_sampler_is_refused_by_name():
    with pytest.raises(ValueError, match=r"does not take \['sampler'\]"):
        tiny().fit(SHORT, dataloader_kwargs={"sampler": range(5)})


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (lambda: tiny(TransformerEncoderModel, input_chunk_length=(7, 15)), 19),
        (lambda: tiny(darts_model(Chronos2Model, input_chunk_length=(6, 30))), 10),
        (lambda: tiny(LightGBMModel), 15),
        (lambda: tiny(RegressionEnsembleModel([LinearRegressionModel(5), LinearRegressionModel(7)], 10)), 19),
    ],
)
def test_retraining_starts_at_min_train_series_length(build, steps):
    model = build()
    assert model.min_train_series_length == steps
    assert model.historical_forecasts(SERIES[: steps + 1]).start_time() == SERIES.time_index[steps]


@pytest.mark.parametrize("given", [{"lags": 28}, {"output_chunk_length": 28}, {"output_chunk_shift": 20}])
def test_default_lengths_leave_room_for_those_that_are_given(given):
    model = TemporalPromptForecaster(LinearRegressionModel, method="none", **given)
    steps = model.min_train_series_length
    assert model.fit(SERIES[:steps]).min_train_series_length == steps


def test_a_validation_span_completes_the_longest_look_back():
    model = tiny(TransformerEncoderModel, input_chunk_length=(7, 15), method="none")
    assert len(model.historical_forecasts(SHORT, start=-1, val_length=HORIZON)) == 1


def test_a_fitted_model_keeps_its_default_lengths_when_it_is_retrained():
    def build(**lengths):
        return TemporalPromptForecaster(LinearRegressionModel, method="none", **lengths)

    model = build().fit(SERIES)
    assert (model.input_chunk_length, model.output_chunk_length) == (50, 14)
    fixed, plan = build(lags=50, output_chunk_length=14), {"start": 80, "stride": 40, "forecast_horizon": 14}
    assert model.historical_forecasts(SERIES, **plan) == fixed.historical_forecasts(SERIES, **plan)


def test_a_model_that_is_not_installed_is_named():
    missing = NotImportedModule("Prophet", warn=False)
    with pytest.raises(ImportError, match="`Prophet`"):
        TemporalPromptForecaster(missing)
    for models in (missing, [missing], {"other": missing}):
        with pytest.raises(ImportError, match="`Prophet`"):
            compare(tiny(), SERIES, models=models)


def test_dirichlet_samples_are_shares():
    amounts = daily(100, columns="abc")
    shares = amounts.with_values(amounts.values() / amounts.values().sum(axis=1, keepdims=True))
    model = tiny(likelihood=DirichletLikelihood()).fit(with_values_at(shares, (30, 1), np.nan)[:90]).update(shares)
    assert_close(model.predict(6, num_samples=3).all_values().sum(axis=1), np.ones((6, 3)))


def test_the_tft_explainer_gives_what_it_gives_for_the_base():
    data = {"series": SHORT, "past_covariates": daily(60, 1, ["heat"]).astype("float32")}
    base = darts_model(TFTModel, add_encoders={"cyclic": {"future": ["dayofweek"]}}).fit(**data)
    model = tiny(base).fit(**data)
    stock, bare, prompted = (TFTExplainer(one).explain() for one in (base, model.without_prompts(), model))
    np.testing.assert_allclose(bare.get_attention().values(), stock.get_attention().values(), atol=1e-6)
    for name, table in stock.get_feature_importances().items():
        pd.testing.assert_frame_equal(bare.get_feature_importances()[name], table)
        assert set(prompted.get_feature_importances()[name]) == set(table)
    assert copy.deepcopy(model.state.base).size == model.state.base.size


def test_a_member_with_default_lengths_takes_the_horizon_of_a_shifted_ensemble():
    member = TemporalPromptForecaster(DLinearModel, output_chunk_shift=2, n_epochs=1, pl_trainer_kwargs=QUIET)
    ours, stock = (ensemble(one, shifted(4)).fit(SERIES).predict(4) for one in (member, shifted(4)))
    assert ours.time_index.equals(stock.time_index)


@pytest.mark.parametrize("kind", [ensemble, lambda *members: NaiveEnsembleModel(list(members))])
def test_a_shifted_ensemble_as_the_base_reaches_as_far_as_its_shortest_member(kind):
    ours, stock = tiny(kind(shifted(6), shifted(4))).fit(SERIES), kind(shifted(6), shifted(4)).fit(SERIES)
    assert_close(ours.without_prompts().predict(4), stock.predict(4), rtol=1e-3)


def test_a_forecaster_inside_the_base_needs_its_lengths():
    inner = tiny(LinearRegressionModel, method="none")
    model = tiny(NaiveEnsembleModel([inner.untrained_model()]), method="none").fit(SHORT)
    assert_close(model.predict(4), inner.fit(SHORT).predict(4))
    with pytest.raises(ValueError, match="need an `input_chunk_length`"):
        tiny(NaiveEnsembleModel([TemporalPromptForecaster(LinearRegressionModel)]))


@pytest.mark.parametrize("mode", [{"retrain": False}, {"retrain": False, "enable_optimization": False}, {"retrain": 9}])
def test_past_covariates_need_not_reach_beyond_the_origin(mode):
    covariates = daily(60, 1).astype("float32")
    model = tiny(LinearRegressionModel, lags_past_covariates=2, method="none").fit(SHORT, covariates)
    plan = mode | {"forecast_horizon": 9, "last_points_only": False, "overlap_end": True}
    [last] = model.historical_forecasts(SHORT, covariates, start="end", **plan)
    assert_close(last, model.predict(9))
    counts = [len(model.historical_forecasts(SHORT, covariates[:end], start=56, **plan)) for end in (60, 58)]
    assert counts == [5, 3]


def test_the_summary_names_no_rule_that_lacks_its_data():
    model = tiny().fit(daily(215))
    prompts = model.state.prompts
    vars(prompts)["weights"] = np.array([0.25, 0.5, 0])
    assert "forecast as 0.25 x the last code," in model.summary()
