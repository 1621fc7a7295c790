"""Darts' regression models as bases. Their forecasts are made on arrays, and must equal Darts' own."""

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.models import (
    CatBoostModel,
    LightGBMClassifierModel,
    LightGBMModel,
    LinearRegressionModel,
    RandomForestModel,
    SKLearnModel,
    XGBModel,
)
from darts.utils.data import SequentialTorchInferenceDataset
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from darts_tdg import TemporalPromptForecaster, compare, forecast_table
from tests.helpers import HORIZON, LOOK_BACK, assert_close, assert_differ, daily, darts_model, tiny, with_values_at

STATIC = pd.DataFrame({"area": [1.0, 2.0], "floor": [3.0, 5.0]})
SHOPS = [daily(120, seed, ("y", "z")).with_static_covariates(STATIC * (seed + 1) ** 2) + 9 * seed for seed in range(3)]
PAST, FUTURE = ([daily(140, seed + k, ("a", "b"), "2019-12-31") for k in range(3)] for seed in (10, 20))
BOTH = {"lags_past_covariates": 3, "lags_future_covariates": (2, HORIZON)}
LAGS = {
    "plain": {},
    "one step": {"output_chunk_length": 1},
    "lists": {"lags": [-7, -2], "lags_past_covariates": [-9, -1], "lags_future_covariates": [-3, 0, 3]},
    "by component": {
        "lags": {"z": [-5, -1], "y": 3},
        "lags_past_covariates": {"b": 4, "default_lags": [-2]},
        "lags_future_covariates": {"a": [1], "b": (1, 2)},
    },
    "no target": BOTH | {"lags": None},
    "one estimator": BOTH | {"multi_models": False},
    "shift": BOTH | {"output_chunk_shift": 3},
    "shift and one estimator": BOTH | {"output_chunk_shift": 2, "multi_models": False},
    "no static covariates": {"use_static_covariates": False},
    "encoders": BOTH
    | {
        "add_encoders": {
            "cyclic": {"future": ["dayofweek"]},
            "datetime_attribute": {"past": ["day"], "future": ["month"]},
            "transformer": Scaler(),
        }
    },
}


def covariates_for(model):
    given = {"past_covariates": PAST, "future_covariates": FUTURE}
    return {role: group for role, group in given.items() if getattr(model, f"supports_{role}")}


def bare(base):
    return TemporalPromptForecaster(base, method="none")


def values(forecasts):
    return np.array([forecast.all_values() for forecast in forecasts])


@pytest.mark.parametrize("lags", LAGS.values(), ids=LAGS)
def test_a_fitted_model_gives_its_own_forecasts(lags):
    stock = darts_model(LinearRegressionModel, **lags)
    given = covariates_for(stock)
    model = bare(stock.fit(SHOPS, **given)).fit(SHOPS, **given)
    if "past_covariates" in given:  # beyond the horizon Darts reads their future, and we hold their last value
        given["past_covariates"] = [with_values_at(one, slice(120, None), one.values()[120]) for one in PAST]
    for n in (1, 3) if stock.output_chunk_shift else (1, 4, 10):
        ours, theirs = (one.predict(n, SHOPS, **given, show_warnings=False) for one in (model, stock))
        assert ours[0].time_index.equals(theirs[0].time_index)
        assert_close(values(ours), values(theirs), rtol=1e-9)


@pytest.mark.parametrize("name", ["plain", "one step", "lists", "by component", "shift"])
def test_an_unfitted_model_learns_what_it_would_in_darts(name):
    stock = darts_model(LinearRegressionModel, **LAGS[name], use_static_covariates=False)
    given = {role: group[0].slice_intersect(daily(140)) for role, group in covariates_for(stock).items()}
    weights = daily(120, 5)
    model = bare(stock).fit(SHOPS[0], **given, sample_weight=weights)
    assert not stock._fit_called
    assert_close(model.predict(1), stock.fit(SHOPS[0], **given, sample_weight=weights).predict(1))


def test_one_estimator_for_all_steps_learns_the_last():
    stock = darts_model(LinearRegressionModel, multi_models=False)
    assert_close(bare(stock).fit(daily(120)).predict(4), stock.fit(daily(120)[HORIZON - 1 :]).predict(4))


@pytest.mark.parametrize(
    ("base", "likelihood"),
    [
        (LinearRegressionModel, "poisson"),
        (LightGBMModel, "quantile"),
        (LightGBMModel, "poisson"),
        (XGBModel, "multiquantile"),
        (CatBoostModel, "gaussian"),
    ],
)
def test_likelihoods(base, likelihood, tmp_path):
    counts = [one / 10 for one in SHOPS[:2]]
    stock = darts_model(base, likelihood=likelihood, quantiles=[0.1, 0.5, 0.9]).fit(counts)
    frozen, own = bare(stock).fit(counts), bare(stock.untrained_model()).fit(counts)
    own.save(tmp_path / "model.pt")
    own = TemporalPromptForecaster.load(tmp_path / "model.pt")
    for n, options in ((3, {"predict_likelihood_parameters": True}), (9, {})):
        expected = [stock.predict(n, one, **options) for one in counts]
        assert_close(values(frozen.predict(n, counts, **options)), values(expected), rtol=1e-9)
        assert list(own.predict(n, counts, **options)[0].components) == list(expected[0].components)
    assert_close(values(own.predict(3)), values(frozen.predict(3)), rtol=0.2)
    assert any(own.state.base.locations) == (likelihood != "poisson")
    samples = values(frozen.predict(6, num_samples=400, random_state=0))
    expected = values(stock.predict(6, counts, num_samples=400, random_state=0))
    assert_close(samples.mean(axis=-1), expected.mean(axis=-1), rtol=0.12)
    assert_close(samples.std(axis=-1), expected.std(axis=-1), rtol=0.3)


@pytest.mark.parametrize(
    "arguments", [{"base": LightGBMModel, "objective": "tweedie"}, {"base": SKLearnModel, "model": GammaRegressor()}]
)
def test_a_loss_for_positive_values_gets_them_unscaled(arguments, train):
    stock = darts_model(**arguments)
    assert_close(bare(stock).fit(train).predict(3), stock.fit(train).predict(3))


@pytest.mark.parametrize("base", [LightGBMModel, CatBoostModel])
def test_categorical_covariates_keep_their_codes(base, train):
    codes = daily(200, columns=("kind",)).with_values(np.random.default_rng(0).integers(0, 3, (200, 1)))
    target = train.with_values(100 + 20 * (codes.values()[:182] == 2))
    model = bare(
        darts_model(base, output_chunk_length=1, lags_future_covariates=[0], categorical_future_covariates="kind")
    )
    forecast = model.fit(target, future_covariates=codes).predict(12)
    assert_close(forecast.values(), 100 + 20 * (codes.values()[182:194] == 2), rtol=0.05)


@pytest.mark.parametrize("gaps", [slice(60, 70), slice(0, None, 4)], ids=["few", "in every window"])
def test_filled_values_are_never_labels(gaps):
    ramp = with_values_at(daily(200).with_values(np.arange(200.0)[:, None] ** 2), gaps, np.nan)
    model = TemporalPromptForecaster(SKLearnModel(lags=5, output_chunk_length=4, model=DummyRegressor()), method="none")
    labels = np.lib.stride_tricks.sliding_window_view(ramp.values()[5:, 0], 4)
    expected = np.nanmean(labels, axis=0) if gaps.step else labels[~np.isnan(labels).any(axis=1)].mean(axis=0)
    assert_close(model.fit(ramp).predict(4).values()[:, 0], expected, rtol=0.01)


def test_an_estimator_that_takes_no_weights(train):
    model = tiny(SKLearnModel, model=KNeighborsRegressor())
    assert 30 < model.fit(with_values_at(train, 50, np.nan)).predict(1).first_value() < 70
    with pytest.raises(ValueError, match="KNeighborsRegressor does not take a `sample_weight`"):
        model.fit(train, sample_weight="linear")
    with pytest.raises(ValueError, match="no missing label"):
        model.fit(with_values_at(train, slice(0, None, 3), np.nan))


@pytest.mark.parametrize("validated", [True, False])
def test_early_stopping_reads_the_validation_series_or_else_held_out_blocks(validated):
    noise = daily(600).with_values(np.random.default_rng(0).normal(size=(600, 1)))
    model = tiny(XGBModel, n_estimators=200, early_stopping_rounds=2)
    model.fit(noise[:500], val_series=noise[500:] if validated else None)
    assert model.state.base.weights.model.best_iteration < 10


def test_a_bare_class_gets_lags_for_the_covariates_that_there_are(train):
    model = TemporalPromptForecaster(LinearRegressionModel, input_chunk_length=9, method="none")
    assert model.fit(train).state.base.weights.lags == {"target": list(range(-9, 0))}
    lags = model.fit(train, future_covariates=daily(200, 1)).state.base.weights.lags
    assert lags == {"target": list(range(-9, 0)), "future": list(range(14))}
    assert_differ(model.predict(3), model.predict(3, future_covariates=daily(200, 2)))


def test_a_bare_class_trains_on_a_bounded_number_of_rows_and_an_instance_on_all():
    class Counting(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            self.rows_ = len(X)
            return super().fit(X, y, sample_weight)

    series, params = TimeSeries.from_values(np.sin(np.arange(20_000.0))), {"lags": 200, "output_chunk_length": 50}
    settings = {"period": 2000, "method": "none"}
    as_class = TemporalPromptForecaster(SKLearnModel, model=Counting(), **params, **settings)
    built = TemporalPromptForecaster(SKLearnModel(model=Counting(), **params), **settings)
    rows = [model.fit(series).state.base.weights.model.rows_ for model in (as_class, built)]
    assert rows[0] < 5_000 < rows[1] == 20_000 - 249


def test_a_saved_base_holds_no_training_data(train):
    base = bare(darts_model(RandomForestModel).fit(train)).fit(train).state.base
    assert base.weights.training_series is tiny(RandomForestModel).fit(train).state.base.weights.training_series is None


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"base": LightGBMClassifierModel}, TypeError, "LightGBMClassifierModel is a classifier"),
        ({"base": SKLearnModel, "model": LogisticRegression()}, TypeError, r"\(LogisticRegression\) is a classifier"),
        ({"base": XGBModel(lags=2, lags_future_covariates=(0, 3))}, ValueError, r"2 step\(s\) beyond those"),
        ({"base": XGBModel, "lags": 3, "input_chunk_length": 3}, ValueError, "another name for `lags`"),
        ({"base": LightGBMModel, "n_epochs": 3}, ValueError, "not a torch model.*n_epochs"),
        ({"base": XGBModel(lags=2), "max_depth": 3}, ValueError, "already built"),
    ],
)
def test_what_cannot_work_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        TemporalPromptForecaster(**arguments)


def test_a_fitted_model_needs_the_columns_that_it_knows():
    stock = darts_model(LinearRegressionModel, lags_future_covariates=[0]).fit(SHOPS, future_covariates=FUTURE)
    with pytest.raises(ValueError, match=r"2 column\(s\) of `future_covariates`, received 0"):
        bare(stock).fit(SHOPS)


def test_darts_own_tools_get_the_same_forecasts(train):
    model, lengths = tiny(XGBModel).fit(train), {"input_chunk_length": LOOK_BACK, "output_chunk_length": HORIZON}
    [found] = model.predict_from_dataset(6, SequentialTorchInferenceDataset(train, n=6, **lengths))
    assert_close(found, model._clean().predict(6, train[-LOOK_BACK:]))
    shifted = tiny(XGBModel, output_chunk_shift=2).fit(train, future_covariates=daily(200))
    dataset = SequentialTorchInferenceDataset(train, None, daily(200), n=2, output_chunk_shift=2, **lengths)
    with pytest.raises(ValueError, match="leave out the future covariates"):
        shifted.predict_from_dataset(2, dataset)


def test_compare_and_forecast_table(series):
    result = compare(tiny(LightGBMModel), series, start="2020-09-01", verbose=False)
    assert {"retrained", "base"} <= set(result.overall.index)
    assert "fine_tuned" not in result.overall.index
    model = tiny(LightGBMModel).fit(series[:250])
    assert_close(
        forecast_table(model, series, update=True)["forecast"][:HORIZON], model.predict(HORIZON).values()[:, 0]
    )
