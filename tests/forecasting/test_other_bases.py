"""Networks without sites, and global models that are called through their own `predict`."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from darts import TimeSeries
from darts.models import (
    ConformalNaiveModel,
    LinearRegressionModel,
    NaiveEnsembleModel,
    NaiveSeasonal,
    NeuralForecastModel,
    RegressionEnsembleModel,
    RNNModel,
    TiDEModel,
)
from darts.models.forecasting.forecasting_model import GlobalForecastingModel
from darts.models.forecasting.rnn_model import CustomRNNModule
from darts.utils.data.torch_datasets.utils import PLModuleOutput
from darts.utils.serialization import safe_globals

from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.bases.rolling import rolled
from darts_tdg.forecasting.prediction import last_windows
from darts_tdg.prompting.sites import NO_PROMPT
from tests.helpers import HORIZON, QUIET, assert_close, backtest_values, daily, darts_model, tiny

COVARIATES = {"past_covariates": daily(320, 1, ("a",)), "future_covariates": daily(320, 2, ("b", "c"))}


class WeekdayMeans(GlobalForecastingModel):
    """A model of the user's own, which reads the calendar."""

    extreme_lags, _target_window_lengths = (-1, 0, None, None, None, None, 0), (1, 1)
    _model_encoder_settings = (None, None, False, False, None, None)
    supports_multivariate, min_train_samples = False, 1

    def fit(self, series):
        super().fit(series)
        self.means = series[0].to_series().groupby(lambda time: time.dayofweek).mean().to_numpy()
        return self

    def predict(self, n, series):
        weekdays = [(one.end_time().dayofweek + 1 + np.arange(n)) % 7 for one in series]
        return [self._build_forecast_series(self.means[days], one) for days, one in zip(weekdays, series, strict=True)]


class Decay(CustomRNNModule):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.layer, self.rate = torch.nn.Linear(1, 1), torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, x_in):
        return PLModuleOutput(self.rate * self.layer(x_in.past_target[:, -1:])[..., None])


def bare(base):
    return TemporalPromptForecaster(base, method="none")


def reloaded(model, folder):
    model.save(folder / "model.pt")
    return TemporalPromptForecaster.load(folder / "model.pt")


def test_a_model_of_your_own(train, tmp_path):
    model = bare(WeekdayMeans).fit(train)
    assert_close(model.predict(9), WeekdayMeans().fit([train]).predict(9, [train])[0])
    with safe_globals([WeekdayMeans]):
        assert reloaded(model, tmp_path).predict(9) == model.predict(9)
    with pytest.raises(ValueError, match="forecasts one component"):
        model.fit(daily(60, columns=("a", "b")))
    with pytest.raises(ValueError, match="does not take a `sample_weight`"):
        model.fit(train, sample_weight="linear")


def test_a_subclass_that_predicts_in_its_own_way_is_called_as_it_is(train):
    class Doubled(LinearRegressionModel):
        def predict(self, *args, **kwargs):
            return [2 * one for one in super().predict(*args, **kwargs)]

    assert_close(bare(Doubled(lags=7)).fit(train).predict(3), 2 * LinearRegressionModel(lags=7).fit(train).predict(3))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fitted_ensemble_keeps_its_networks(series, train, dtype, tmp_path):
    series, train = series.astype(dtype), train.astype(dtype)
    given = {role: one.astype(dtype) for role, one in COVARIATES.items()}
    lagged = {"lags_future_covariates": [0], "multi_models": False, "add_encoders": {"cyclic": {"future": ["month"]}}}
    members = [darts_model(TiDEModel), darts_model(LinearRegressionModel, **lagged)]
    stock = NaiveEnsembleModel(members, show_warnings=False).fit(train, **given)
    model, expected = bare(stock).fit(train, **given), stock.predict(HORIZON)
    for one in (model, copy.deepcopy(model), reloaded(model, tmp_path), model.without_prompts()):
        assert_close(one.predict(HORIZON), expected)
    assert_close(backtest_values(model, series, stride=60, **given), backtest_values(stock, series, stride=60, **given))
    with pytest.raises(ValueError, match="trained with `past_covariates`"):
        bare(stock).fit(train, future_covariates=given["future_covariates"])


def test_an_unfitted_ensemble_of_fitted_models(train, tmp_path):
    members = [darts_model(TiDEModel).fit(train[:100]), darts_model(LinearRegressionModel).fit(train[:100])]
    settings = {"regression_train_n_points": 40, "train_forecasting_models": False, "show_warnings": False}
    stock = RegressionEnsembleModel(members, **settings)
    model = reloaded(bare(stock), tmp_path).fit(train)
    assert not stock._fit_called
    assert_close(model.predict(3), stock.fit(train).predict(3, train))
    with pytest.raises(ValueError, match="build it, and pass it as `base`"):
        TemporalPromptForecaster(RegressionEnsembleModel, forecasting_models=members, **settings)


def test_an_ensemble_gives_the_quantiles_of_its_members(train):
    quantiles = {"likelihood": "quantile", "quantiles": [0.1, 0.5, 0.9], "alpha": 0}
    stock = NaiveEnsembleModel([LinearRegressionModel(lags, output_chunk_length=2, **quantiles) for lags in (3, 7)])
    model = bare(stock.fit(train)).fit(train)
    assert_close(*(one.predict(2, predict_likelihood_parameters=True) for one in (model, stock)))
    assert model.predict(5, num_samples=20).all_values().std(axis=2).min() > 0.1


@pytest.mark.parametrize(
    ("base", "message"),
    [
        (lambda: NaiveEnsembleModel([NaiveSeasonal(1), NaiveSeasonal(7)]), "holds local models"),
        (lambda: ConformalNaiveModel, "wrap the forecaster"),
        (tiny, "already a model of darts_tdg"),
    ],
)
def test_what_cannot_work_is_refused(base, message):
    with pytest.raises(TypeError, match=message):
        TemporalPromptForecaster(base())


def test_a_torch_network_of_your_own_needs_no_sites(train, tmp_path):
    model = tiny(RNNModel, model=Decay, method="none").fit(train)
    assert (model.state.base.takes_codes, model.state.base.size) == (False, 3)
    with safe_globals([Decay]):
        assert_close(reloaded(model, tmp_path).predict(6), model.predict(6))


def test_a_forecast_of_logits_cannot_be_shifted(train):
    events = train.with_values((train.values() > 50).astype(float))
    losses = (torch.nn.MSELoss(), torch.nn.BCEWithLogitsLoss())
    assert [tiny(loss_fn=loss, method="none").fit(events).state.base.locations for loss in losses] == [[True], [False]]


@pytest.mark.parametrize("name", ["TiDE", "iTransformer", "SOFTS", "SOFTSSharp", "TimeXer", "FEDformer"])
def test_networks_of_neuralforecast_with_quirks_train_and_load(name, train, tmp_path):
    sizes = {"input_chunk_length": 16, "output_chunk_length": 4, "model_kwargs": {"hidden_size": 8}}
    model = TemporalPromptForecaster(NeuralForecastModel, model=name, n_epochs=1, pl_trainer_kwargs=QUIET, **sizes)
    assert not model.fit(train[:40]).state.base.takes_codes
    assert_close(reloaded(model, tmp_path).predict(6), model.predict(6))


@pytest.mark.parametrize(("steps", "roll_size"), [(3, None), (8, None), (10, None), (9, 1), (11, 3)])
def test_rolling_moves_every_input_and_reads_none_beyond_the_last_step(steps, roll_size):
    clock = TimeSeries.from_values(np.arange(60.0 + max(steps, HORIZON))[:, None])
    stock = darts_model(LinearRegressionModel, lags_past_covariates=2, lags_future_covariates=[0])
    model = TemporalPromptForecaster(stock.fit(clock, clock, clock), 10, "none").fit(clock[:60], clock[:60], clock)
    _, windows, rows = last_windows(model.state, model.state.history, steps, skip=False)
    batch = replace(windows.batch(rows, steps), future_past_covariates=clock.values()[None, 60:][:, :-HORIZON])

    def chunk(moved):
        now = 60 + moved.elapsed
        for history in (moved.past_target, moved.past_covariates, moved.historic_future_covariates):
            assert history[..., 0].tolist() == [list(range(now - 10, now))] * 2
        return moved.future_covariates[:, :HORIZON]

    options = replace(model.forecast_options(steps, roll_size=roll_size), num_samples=2)
    assert rolled(chunk, batch, windows.shape, options).tolist() == [[clock.values()[60:][:steps].tolist()]] * 2


def test_a_model_that_reads_the_calendar_can_be_rolled(train):
    model = bare(WeekdayMeans).fit(train)
    base, (_, windows, rows) = model.state.base, last_windows(model.state, model.state.history, 9, skip=False)

    def chunk(moved):
        return base.forecast(moved, NO_PROMPT, model.forecast_options(1))[0]

    values = rolled(chunk, windows.batch(rows, 9), base.shape, model.forecast_options(9))
    assert_close(values[0, 0], model.predict(9).values())
