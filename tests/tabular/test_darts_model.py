import pickle
import pickletools

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.metrics import accuracy, f1
from darts.models import SKLearnClassifierModel
from sklearn.linear_model import LogisticRegression

from darts_tdg import DDAClassifierModel, LinearDDAClassifier
from darts_tdg.data.drifting_tables import rotated_gaussian
from darts_tdg.forecasting.bases.safe_globals import estimator_parts
from tests.tabular.estimators import quick

WEEK = 168
X, Y, _ = rotated_gaussian(12, WEEK, degrees=20)
TIMES = pd.date_range("2024-01-01", periods=len(Y), freq="h")
SERIES = TimeSeries.from_times_and_values(TIMES, Y.astype(np.float32), columns=["up"])
KNOWN = TimeSeries.from_times_and_values(TIMES, X.astype(np.float32), columns=["a", "b"])
TRAIN, START = SERIES[: 10 * WEEK], TIMES[10 * WEEK]


def linear(**parameters):
    defaults = {"lags_future_covariates": [0], "period": "week", "model": LinearDDAClassifier()}
    return DDAClassifierModel(**defaults | parameters)


def score(model, series=SERIES, **options):
    defaults = {"future_covariates": KNOWN, "start": START, "retrain": False, "last_points_only": True}
    return model.backtest(series, **defaults | {"metric": accuracy} | options)


def test_a_backtest_beats_a_classifier_that_ignores_time():
    pooled = SKLearnClassifierModel(LogisticRegression(), lags_future_covariates=[0])
    assert score(pooled.fit(TRAIN, future_covariates=KNOWN)) < 0.5
    model = linear(lags=2).fit(TRAIN, future_covariates=KNOWN)
    assert min(score(model, metric=[accuracy, f1])) > 0.92
    assert "seen 10 domains, and uses linear DDA" in model.summary()


def test_a_retraining_backtest():
    assert score(linear(), retrain=WEEK // 12, stride=12, train_length=8 * WEEK) > 0.9


@pytest.mark.parametrize(
    "parameters",
    [
        {"lags": 2, "lags_future_covariates": (1, 2)},
        {"lags_future_covariates": {"a": [0], "b": [-1, 0]}, "period": WEEK},
        {"lags_future_covariates": [0, 1], "output_chunk_length": 2},
        {"output_chunk_length": 2, "multi_models": False, "lags_future_covariates": [0, 1]},
        {"output_chunk_shift": 3},
        {"add_encoders": {"datetime_attribute": {"future": ["hour"]}, "transformer": Scaler()}},
        {"period": list(TIMES[WEEK::WEEK])},
    ],
    ids=str,
)
def test_batched_and_stepwise_forecasts_agree(parameters):
    model = linear(**parameters).fit(TRAIN, future_covariates=KNOWN)
    options = {"future_covariates": KNOWN, "start": START, "retrain": False, "stride": 23}
    options |= {"forecast_horizon": model.output_chunk_length, "predict_likelihood_parameters": True}
    fast, slow = (model.historical_forecasts(SERIES, **options, enable_optimization=on) for on in (True, False))
    np.testing.assert_allclose(fast.values(), slow.values(), atol=1e-6)
    assert score(model, forecast_horizon=model.output_chunk_length) > 0.8


def test_a_forecast_does_not_see_its_own_or_later_labels():
    model = linear(lags=3).fit(TRAIN, future_covariates=KNOWN)
    flipped = SERIES.with_values(np.where(TIMES[-20] <= TIMES, 1 - Y, Y).astype(np.float32)[:, None])
    options = {"future_covariates": KNOWN, "start": START, "retrain": False, "predict_likelihood_parameters": True}
    real, other = (model.historical_forecasts(series, **options).values() for series in (SERIES, flipped))
    np.testing.assert_array_equal(real[:-19], other[:-19])
    assert not np.array_equal(real[-19], other[-19])


def test_a_retraining_backtest_sees_no_later_label():
    flipped = SERIES.with_values(np.where(TIMES[-2] <= TIMES, 1 - Y, Y).astype(np.float32)[:, None])
    options = {"future_covariates": KNOWN, "start": TIMES[-2], "predict_likelihood_parameters": True}
    real, other = (linear().historical_forecasts(series, **options).values() for series in (SERIES, flipped))
    assert (real == other).all(axis=1).tolist() == [True, False]


def test_future_covariates_need_reach_no_further_than_their_lags():
    early = KNOWN.shift(-2)
    model = linear(lags_future_covariates=[-2]).fit(TRAIN, future_covariates=early)
    assert model.predict(1, future_covariates=early.drop_after(TIMES[10 * WEEK - 1])).start_time() == START
    expected = linear().fit(TRAIN, future_covariates=KNOWN)
    assert score(model, future_covariates=early) == score(expected)


def test_lags_are_categories_and_gaps_are_skipped():
    cycle = np.tile([5.0, 1.0, 9.0], 200)
    cycle[[50, 51, 300]] = np.nan
    series = TimeSeries.from_values(cycle)
    model = DDAClassifierModel(lags=1, period=100, model=LinearDDAClassifier()).fit(series)
    assert model.predict(6).values().ravel().tolist() == [5, 1, 9, 5, 1, 9]
    assert model.predict(1, num_samples=20).all_values().shape == (1, 1, 20)


def test_several_series_share_one_calendar():
    late = SERIES[4 * WEEK + 5 : 10 * WEEK]
    pieces = [s.with_static_covariates(pd.Series({"shop": float(n)})) for n, s in enumerate([late, SERIES[: 5 * WEEK]])]
    model = linear(period=WEEK).fit(pieces, future_covariates=[KNOWN] * 2)
    assert model.model.n_domains_ == 10
    assert score(model, SERIES.with_static_covariates(pd.Series({"shop": 0.0}))) > 0.9


def test_periods_follow_the_local_calendar():
    shift, zone = pd.Timedelta(hours=9), {"calendar_tz": "Asia/Tokyo"}
    in_utc, known = (series.with_times_and_values(TIMES - shift, series.all_values()) for series in (SERIES, KNOWN))
    local = linear().fit(in_utc[: len(TRAIN)].with_metadata(zone), future_covariates=known)
    plain = linear().fit(TRAIN, future_covariates=KNOWN)
    forecasts = (model.predict(1, predict_likelihood_parameters=True).values() for model in (local, plain))
    np.testing.assert_allclose(*forecasts)
    np.testing.assert_allclose(local.model.transformation_, plain.model.transformation_)
    with pytest.raises(ValueError, match=r"time zones \['Asia/Tokyo', 'None'\]"):
        linear().fit([in_utc.with_metadata(zone), in_utc], future_covariates=[known] * 2)


@pytest.mark.parametrize("name", ["dda", "prompts", "linear"])
def test_a_saved_model_loads_safely(tmp_path, name):
    model = linear(model=quick(name), lags=1).fit(TRAIN, future_covariates=KNOWN)
    model.save(tmp_path / name)
    loaded = DDAClassifierModel.load(tmp_path / name)
    assert loaded.predict(1, predict_likelihood_parameters=True) == model.predict(1, predict_likelihood_parameters=True)
    # Importing the class must be enough to load it, so the file may name nothing that only other modules allow.
    named = {text for _, text, _ in pickletools.genops(pickle.dumps(loaded)) if isinstance(text, str)}
    assert not named & {cls.__name__ for cls, _ in estimator_parts()}


def test_the_default_classifier_is_seeded_dda():
    model = DDAClassifierModel(lags=1, random_state=3).untrained_model()
    assert (type(model.model).__name__, model.model.random_state) == ("DDAClassifier", 3)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"lags_future_covariates": None}, {}, "At least one of"),
        ({"model": LogisticRegression()}, {}, "must be a DDAClassifier"),
        ({"model": LinearDDAClassifier(period="week")}, {}, "Set `period` on DDAClassifierModel"),
        ({}, {}, "there are no future covariates"),
        ({"lags": 1, "lags_future_covariates": None}, {"future_covariates": KNOWN}, "`lags_future_covariates` is None"),
        ({}, {"future_covariates": KNOWN, "sample_weight": "linear"}, "no `sample_weight`"),
    ],
)
def test_mistakes_are_named(parameters, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        linear(**parameters).fit(TRAIN, **arguments)
