"""What a Darts user expects of a global model, for every base."""

import copy
import inspect
import logging
import os
import random

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from darts import TimeSeries
from darts.ad import ForecastingAnomalyModel, NormScorer
from darts.dataprocessing.transformers import Scaler
from darts.metrics import mae
from darts.models import (
    CatBoostModel,
    Chronos2Model,
    ConformalNaiveModel,
    GlobalNaiveSeasonal,
    LightGBMModel,
    LinearRegressionModel,
    NaiveEnsembleModel,
    RegressionEnsembleModel,
    RNNModel,
    TiDEModel,
    TransformerModel,
    XGBModel,
)
from darts.utils.likelihood_models import GaussianLikelihood, QuantileRegression
from darts.utils.losses import MAELoss
from pytorch_lightning.callbacks import EarlyStopping
from torchmetrics import MeanAbsoluteError

from darts_tdg import TemporalPromptForecaster
from darts_tdg.evaluation.rivals import base_from_scratch
from darts_tdg.models import InformerModel, ScaleformerModel, TransformerEncoderModel
from tests.bases import NETWORKS, REGRESSIONS, SIZES
from tests.helpers import (
    CUTOFF,
    HORIZON,
    NO_GENERIC,
    QUIET,
    assert_close,
    assert_differ,
    backtest_values,
    base_params,
    base_weights,
    daily,
    darts_model,
    same_weights,
    tiny,
    with_values_at,
)

# For what happens outside the network.
two_bases = pytest.mark.parametrize("base", [TransformerModel, TiDEModel])
networks_only = pytest.mark.usefixtures("with_network")
QUANTILES = [0.1, 0.5, 0.9]


def with_quantiles(base):
    """The arguments that give a base a quantile likelihood."""
    if base in NETWORKS:
        return {"likelihood": QuantileRegression(QUANTILES)}
    if base not in (LinearRegressionModel, LightGBMModel, XGBModel, CatBoostModel):
        pytest.skip("Darts gives it no likelihood.")
    return {"likelihood": "quantile", "quantiles": QUANTILES}


def takes(base, role):
    """A regression class gets lags for whichever covariates there are."""
    return base in REGRESSIONS or getattr(darts_model(base), f"supports_{role}")


@pytest.mark.parametrize("n", [1, HORIZON, 15])
def test_predict_continues_the_training_series(model, train, n):
    forecast = model.predict(n)
    assert forecast.time_index.equals(pd.date_range(CUTOFF, periods=n))
    assert list(forecast.components) == ["y"]
    assert forecast == model.predict(n, series=train)
    assert 20 < forecast.values().mean() < 80


@pytest.mark.parametrize("horizon", [3, 9])
def test_batched_backtest_equals_one_forecast_at_a_time(model, series, horizon, monkeypatch):
    slow = backtest_values(model, series, stride=17, forecast_horizon=horizon, enable_optimization=False)
    monkeypatch.setattr(TemporalPromptForecaster, "predict", None)  # the batched path never calls it
    assert_close(backtest_values(model, series, stride=17, forecast_horizon=horizon), slow)


@pytest.mark.usefixtures("one_of_each_kind")
def test_backtest_and_residuals(model, series):
    options = {"start": CUTOFF, "forecast_horizon": 3, "retrain": False, "last_points_only": True}
    forecast = model.historical_forecasts(series, **options)
    assert model.backtest(series, metric=mae, **options) == pytest.approx(mae(series, forecast))
    assert_close(model.residuals(series, **options), series.slice_intersect(forecast) - forecast)


@pytest.mark.usefixtures("one_of_each_kind")
def test_retraining_backtests_equal_fresh_fits(base, model, series):
    forecasts = backtest_values(tiny(base), series[:230], stride=40, retrain=True)
    assert_close(forecasts[0], model.predict(HORIZON).values())
    assert_close(forecasts[1], tiny(base).fit(series[:222]).predict(HORIZON).values())


@pytest.mark.parametrize(
    "retrain",
    [2, lambda counter, pred_time, train_series, past_covariates, future_covariates: counter == 0],
    ids=["every second", "callable"],
)
@pytest.mark.usefixtures("one_of_each_kind")
def test_a_backtest_keeps_its_model_between_retrains(base, model, series, retrain):
    forecasts = backtest_values(tiny(base), series[:230], stride=40, retrain=retrain)
    assert_close(forecasts, backtest_values(model, series[:230], stride=40))


@two_bases
def test_retraining_with_train_length_and_val_length(base, series):
    forecasts = backtest_values(tiny(base), series, stride=200, retrain=True, train_length=100, val_length=20)
    expected = tiny(base).fit(series[62:162], val_series=series[152:182]).predict(HORIZON, series[:182])
    assert_close(forecasts[0], expected.values())


def test_a_bare_class_can_be_backtested_before_it_is_fitted(series):
    model = TemporalPromptForecaster(TiDEModel, n_epochs=1, prompt_steps=2, random_state=0, pl_trainer_kwargs=QUIET)
    forecasts = backtest_values(model, series, stride=200, retrain=True)
    assert_close(forecasts[0], model.fit(series[:182]).predict(HORIZON).values())


@networks_only
def test_a_pretrained_base_survives_retraining(base, series, train, monkeypatch):
    pretrained = darts_model(base).fit(train)
    seen, fit = [], TemporalPromptForecaster.fit

    def spy(self, *args, **kwargs):
        seen.append(base_weights(fit(self, *args, **kwargs)))

    monkeypatch.setattr(TemporalPromptForecaster, "fit", spy)
    backtest_values(tiny(pretrained), series[:230], stride=40, retrain=True)
    assert len(seen) == 2
    assert all(same_weights(weights, pretrained.model.state_dict()) for weights in seen)


@two_bases
def test_data_transformers_in_a_backtest(base, series):
    plain = backtest_values(tiny(base), series, stride=200, retrain=True)
    scaled = backtest_values(tiny(base), series, stride=200, retrain=True, data_transformers={"series": Scaler()})
    assert_close(scaled, plain, rtol=1e-3)


@pytest.mark.usefixtures("one_of_each_kind")
def test_gridsearch(base, series, train):
    grid = {name: [value] for name, value in base_params(base).items()}
    grid |= {"base": [base], "prompt_steps": [3], "period": ["month", "week"]}
    best, params, score = TemporalPromptForecaster.gridsearch(grid, train, val_series=series[182:190], metric=mae)
    scores = {period: mae(series, tiny(base, period=period).fit(train).predict(8)) for period in grid["period"]}
    assert params["period"] == min(scores, key=scores.get)
    assert score == pytest.approx(min(scores.values()))
    assert isinstance(best, TemporalPromptForecaster)


@pytest.mark.parametrize("role", ["past_covariates", "future_covariates"])
def test_covariates_reach_the_base_if_it_takes_them_and_the_prompts_always(base, series, train, role):
    covariate, other = (daily(320, seed=seed, columns=("a", "b")) for seed in (1, 2))
    model = tiny(base)
    if not takes(base, role):
        with pytest.raises(ValueError, match=f"does not support `{role}`"):
            tiny(base, method="none").fit(train, **{role: covariate})
    model.fit(train, **{role: covariate})
    assert model.predict(3) == model.predict(3, train, **{role: covariate})
    assert_differ(model.predict(3), model.predict(3, train, **{role: other}))
    bare = (model.without_prompts().predict(3, train, **{role: one}) for one in (covariate, other))
    (assert_differ if takes(base, role) else assert_close)(*bare)
    options = {"stride": 50, "forecast_horizon": 9, role: covariate}
    assert_close(
        backtest_values(model, series, **options),
        backtest_values(model, series, **options, enable_optimization=False),
    )


def test_static_covariates_are_used_or_ignored_as_the_base_does(base, train):
    shops = [train.with_static_covariates(pd.Series({"area": area})) for area in (1e5, 3e5)]
    model = tiny(base, **NO_GENERIC).fit(shops)
    small, large = model.predict(3, shops)
    if base in NETWORKS:
        (assert_differ if darts_model(base).supports_static_covariates else assert_close)(small, large)
    else:  # least squares and trees rightly make nothing of an area that does not matter
        assert model.uses_static_covariates == (base is not GlobalNaiveSeasonal)
    assert np.abs(small.values() - large.values()).max() < 30
    assert large.static_covariates_values().item() == 3e5


def test_multivariate_targets_keep_their_own_units(base):
    series = daily(182, columns=("a", "b"))
    stretched = series.with_values(series.values() * [1, 1000])
    expected = tiny(base).fit(series).predict(6).values() * [1, 1000]
    rtol = 2e-3 if base.__name__ == "RandomForestModel" else 1e-5  # rounding decides between its tied splits
    assert_close(tiny(base).fit(stretched).predict(6).values(), expected, rtol)


def test_encoders(base, series, train):
    kind = "future" if takes(base, "future_covariates") else "past"
    encoders = {"cyclic": {kind: ["dayofweek"]}, "datetime_attribute": {kind: ["month"]}, "transformer": Scaler()}
    model = tiny(base, add_encoders=encoders).fit(train)
    takes_any = takes(base, f"{kind}_covariates")
    assert np.shape(getattr(model.train_sample, f"{kind}_covariates"))[1:] == ((3,) if takes_any else ())
    assert_close(backtest_values(model, series, forecast_horizon=9)[0], model.predict(9).values())


def test_output_chunk_shift(base, series, train):
    model = tiny(base, output_chunk_shift=2).fit(train)
    assert model.predict(HORIZON).start_time() == CUTOFF + pd.Timedelta(days=0 if base is RNNModel else 2)
    assert_close(backtest_values(model, series)[0], model.predict(HORIZON).values())


def test_quantiles_agree_with_samples(base, train):
    model = tiny(base, **with_quantiles(base)).fit(train)
    quantiles = model.predict(1, predict_likelihood_parameters=True)
    samples = model.predict(1, num_samples=300).all_values()[:, 0]
    assert list(quantiles.components) == ["y_q0.100", "y_q0.500", "y_q0.900"]
    assert (quantiles.values() > samples.T).mean(axis=0) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


def test_samples_get_the_prompt_and_scale_of_their_own_origin(base, series, train):
    if base is Chronos2Model:
        with pytest.raises(ValueError, match="Only QuantileRegression"):
            tiny(base, likelihood=GaussianLikelihood())
        return
    if base not in (*NETWORKS, CatBoostModel):
        pytest.skip("Darts gives it no Gaussian likelihood.")
    model = tiny(base, likelihood=GaussianLikelihood() if base in NETWORKS else "gaussian").fit([train, train * 100])
    histories = [series[:182], series[:270] * 100]
    samples = model.predict(1, histories, num_samples=2000, batch_size=1000, random_state=0)
    for drawn, history in zip(samples, histories, strict=True):
        mu, sigma = model.predict(1, history, predict_likelihood_parameters=True).values()[0]
        sigma = sigma if base in NETWORKS else np.sqrt(sigma)  # CatBoost's is a variance
        assert drawn.all_values().mean() == pytest.approx(mu, abs=0.1 * sigma)
        assert drawn.all_values().std() == pytest.approx(sigma, rel=0.1)


@pytest.mark.parametrize(
    "base", [TransformerModel, TiDEModel, InformerModel, ScaleformerModel, TransformerEncoderModel]
)
def test_mc_dropout(base, train):
    model = tiny(base, dropout=0.3).fit(train)
    assert model.predict(2, num_samples=5, mc_dropout=True).all_values().std(axis=2).min() > 1e-4
    assert model.predict(2, num_samples=5).all_values().std(axis=2).max() < 1e-4


def test_sample_weights(base, model, train):
    ones = train.with_values(np.ones((len(train), 1)))
    assert tiny(base).fit(train, sample_weight=ones).predict(3) == copy.deepcopy(model).predict(3)
    weighted = tiny(base).fit(train, sample_weight="exponential")
    if base is not GlobalNaiveSeasonal:  # which learns nothing
        assert_differ(weighted.predict(3), model.predict(3))


def test_labels_of_zero_weight_teach_nothing(train):
    weights = with_values_at(train * 0 + 1, slice(-2, None), 0)
    swapped = with_values_at(train, [-2, -1], train.values()[[-1, -2]])  # the scaling stays the same
    forecasts = [tiny().fit(one, sample_weight=weights).predict(3, train) for one in (train, swapped)]
    assert_close(*forecasts)
    assert_differ(*[tiny().fit(one).predict(3, train) for one in (train, swapped)])


@two_bases
def test_a_loss_that_cannot_be_weighted(base, train):
    gappy = with_values_at(train, slice(50, 53), np.nan)
    own, stock = (tiny(base, loss_fn=loss).fit(gappy).predict(3) for loss in (MAELoss(), torch.nn.L1Loss()))
    assert_close(own, stock, rtol=0.05)
    with pytest.raises(ValueError, match="`reduction`"):
        tiny(base, loss_fn=MAELoss()).fit(train, sample_weight="linear")


@networks_only
def test_callbacks_and_metrics_reach_the_base(base, series, train):
    stop = EarlyStopping("val_MeanAbsoluteError", min_delta=1e9, patience=1)
    model = tiny(base, n_epochs=50, torch_metrics=MeanAbsoluteError(), pl_trainer_kwargs=QUIET | {"callbacks": [stop]})
    for _ in range(2):
        model.fit(train, val_series=series[172:220])
        assert model.report_.base_steps == (0 if base is Chronos2Model else 2 * 3)
    assert model.report_.cutoff == series.time_index[219]


def test_own_trainer_stride_and_sample_limit(train):
    trainer = pl.Trainer(max_epochs=3, logger=False, enable_checkpointing=False, **QUIET)
    report = tiny().fit(train, trainer=trainer, stride=2, max_samples_per_ts=60).report_
    assert (report.windows, report.base_steps, report.periods) == (60, 3, 6)


@pytest.mark.usefixtures("one_of_each_kind")
def test_naive_ensemble(base, model, train):
    linear = {"lags": 7, "output_chunk_length": HORIZON}
    ensemble = NaiveEnsembleModel([tiny(base), LinearRegressionModel(**linear)]).fit(train)
    assert_close(ensemble.predict(3), (model.predict(3) + LinearRegressionModel(**linear).fit(train).predict(3)) / 2)


@pytest.mark.usefixtures("one_of_each_kind")
def test_regression_ensemble_of_fitted_models(model, series, train):
    members = [model.without_prompts(), model]
    ensemble = RegressionEnsembleModel(members, regression_train_n_points=40, train_forecasting_models=False)
    forecasts = backtest_values(ensemble, series, stride=200, retrain=True)
    assert_close(forecasts[0], ensemble.fit(train).predict(HORIZON).values())


@pytest.mark.usefixtures("one_of_each_kind")
def test_conformal_model(model, series):
    conformal = ConformalNaiveModel(model, quantiles=[0.1, 0.5, 0.9], cal_length=12)
    low, median, high = conformal.predict(3, series, predict_likelihood_parameters=True).values().T
    assert_close(median, model.predict(3, series).values()[:, 0])
    assert (low < median).all()
    assert (median < high).all()


@pytest.mark.usefixtures("one_of_each_kind")
def test_anomaly_model(base, series, train):
    detector = ForecastingAnomalyModel(tiny(base), NormScorer()).fit(train, allow_model_training=True)
    scores = detector.score(with_values_at(series, -1, 500))
    assert scores.values().argmax() == len(scores) - 1


@pytest.mark.usefixtures("one_of_each_kind")
def test_integer_index(base, train):
    series = TimeSeries.from_times_and_values(pd.RangeIndex(10, 10 + 2 * len(train), 2), train.values())
    model = tiny(base, period=30).fit(series)
    assert model.predict(3).start_time() == 10 + 2 * len(train)
    assert_close(model.predict(3), tiny(base, period=30).fit(TimeSeries.from_values(train.values())).predict(3))
    assert_close(model.without_prompts().predict(3), tiny(base, period=30, method="none").fit(train).predict(3))


def test_one_random_state_reproduces_everything(base, train):
    dropout = {"dropout": 0.2} if "dropout" in inspect.signature(base.__init__).parameters else {}

    def samples(seed):
        torch.manual_seed(random.getrandbits(31))
        model = tiny(base, **with_quantiles(base), random_state=seed, **dropout)
        return model.fit(train).predict(6, num_samples=4)

    assert samples(1) == samples(1)
    assert samples(1) != samples(2)


def test_no_trace_in_the_folder_or_the_global_state(base, series, train, tmp_path, monkeypatch):
    def global_state():
        numpy_state = np.random.get_state()
        level = logging.getLogger("pytorch_lightning.utilities.rank_zero").level
        return (
            random.getstate(),
            numpy_state[1].tolist(),
            numpy_state[2],
            torch.get_rng_state().tolist(),
            level,
            os.environ.get("PL_GLOBAL_SEED"),
        )

    monkeypatch.chdir(tmp_path)
    params = base_params(base) | {"random_state": 0}  # building the members of an ensemble seeds NumPy
    before = global_state()
    backtest_values(TemporalPromptForecaster(base, prompt_steps=3, **params).fit(train).without_prompts(), series)
    assert global_state() == before
    assert list(tmp_path.iterdir()) == []


@pytest.mark.usefixtures("one_of_each_kind")
def test_every_stage_shows_progress_unless_silenced(base, train, capfd):
    model = tiny(base, pl_trainer_kwargs={}).fit(train)
    shown = capfd.readouterr().err
    assert len(model.report_.seconds) >= (3 if base in SIZES else 1)
    if base in NETWORKS:
        assert all(f"{stage}: 100%" in shown for stage in model.report_.seconds)
    model.fit(train, verbose=False).predict(2, verbose=False)
    assert capfd.readouterr() == ("", "")


def test_a_bare_class_settles_its_lengths_before_a_backtest(series):
    quantiles = QuantileRegression([0.1, 0.5, 0.9])
    model = TemporalPromptForecaster(
        TiDEModel, n_epochs=1, prompt_steps=2, likelihood=quantiles, pl_trainer_kwargs=QUIET
    )
    options = {"future_covariates": series[:200], "stride": 3, "predict_likelihood_parameters": True}
    assert backtest_values(model, series[:200], retrain=True, **options).shape == (2, HORIZON, 3)


def test_to_cpu_reaches_copies_and_rivals(series, train, tmp_path):
    model = tiny().fit(train)
    model.save(tmp_path / "model.pt")
    elsewhere = QUIET | {"accelerator": "gpu", "devices": [99]}
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt", pl_trainer_kwargs=elsewhere)
    loaded.to_cpu()
    assert copy.deepcopy(loaded).predict(3) == model.predict(3)
    assert_close(*(base_from_scratch(one, one.panel(series[:60])).predict(3) for one in (loaded, model)))
