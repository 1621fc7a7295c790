import pickle
import pickletools
import re
from pathlib import Path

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
from tests.tabular.estimators import QUICK, quick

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
    assert re.search(r"seen 10 domains, .* x linear DDA", model.summary())


def test_a_retraining_backtest():
    assert score(linear(), retrain=WEEK // 3, stride=3, train_length=8 * WEEK) > 0.9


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


UPDATABLE = [name for name in ("dda", "linear", "prompts") if hasattr(QUICK[name](), "update")]
EARLY = SERIES[: 8 * WEEK + 50]
CHANCES = {"predict_likelihood_parameters": True}


def fitted(name=UPDATABLE[0], series=EARLY, **parameters):
    known = KNOWN if isinstance(series, TimeSeries) else [KNOWN] * len(series)
    return linear(**{"model": quick(name), "lags": 2} | parameters).fit(series, future_covariates=known)


def chances(model, series=TRAIN):
    return model.predict(1, series, future_covariates=KNOWN, **CHANCES).values()


@pytest.mark.parametrize("name", UPDATABLE)
def test_an_update_learns_each_step_once(name):
    whole, piece = fitted(name), fitted(name)
    before = chances(whole)
    after = chances(whole.update(TRAIN, future_covariates=KNOWN))
    assert whole.model.n_domains_ == 10
    assert not np.array_equal(before, after)
    for again in (TRAIN, EARLY):
        np.testing.assert_array_equal(chances(whole.update(again, future_covariates=KNOWN)), after)
    forecast = piece.update(TRAIN[len(EARLY) :]).predict(1, **CHANCES)
    assert forecast.start_time() == whole.predict(1).start_time() == START
    np.testing.assert_array_equal(forecast.values(), after)


def test_a_failed_update_changes_no_classifier():
    both = SERIES.stack(SERIES.with_columns_renamed("up", "down"))
    model = fitted(series=both[: len(EARLY)])
    before, values = chances(model, both[:-1]), both.values()
    values[-1, 1] = 7
    with pytest.raises(ValueError, match="holds the class 7"):
        model.update(both.with_values(values[..., None]))
    np.testing.assert_array_equal(chances(model, both[:-1]), before)
    assert model.predict(1).start_time() == TIMES[len(EARLY)]
    assert [classifier.n_domains_ for classifier in model.update(both).model.estimators_] == [12, 12]


@pytest.mark.parametrize(
    ("name", "parameters", "horizon"),
    [
        *((name, {}, 1) for name in UPDATABLE),
        (UPDATABLE[0], {"output_chunk_length": 2, "output_chunk_shift": 3}, 2),
        (UPDATABLE[0], {"output_chunk_length": 2, "multi_models": False, "lags": None}, 2),
    ],
    ids=str,
)
def test_a_backtest_with_updates_gives_the_forecasts_of_updating_by_hand(name, parameters, horizon):
    model = fitted(name, **parameters)
    options = {"retrain": "update", "stride": 59, "forecast_horizon": horizon, **CHANCES}
    forecasts = model.historical_forecasts(SERIES, last_points_only=False, **options)
    last_points = model.historical_forecasts(SERIES, **options)
    assert model.summary().count("seen 9 domains") == len(model.summary().splitlines())
    origins = range(len(EARLY), len(SERIES) - 5, 59)
    for origin, forecast in zip(origins, forecasts, strict=True):
        model.update(SERIES[: origin // WEEK * WEEK])
        expected = model.predict(horizon, SERIES[:origin], **CHANCES)
        assert forecast.start_time() == expected.start_time()
        np.testing.assert_allclose(forecast.values(), expected.values(), atol=1e-6)
        np.testing.assert_array_equal(last_points[forecast.end_time()].values(), forecast.values()[-1:])


@pytest.mark.parametrize("name", UPDATABLE)
def test_a_backtest_with_updates_sees_no_label_from_its_origin_on(name):
    model, week = fitted(name, lags=None, output_chunk_length=2), 10 * WEEK
    runs = []
    for first in (len(Y), week, week - 2):
        flipped = SERIES.with_values(np.where(np.arange(len(Y)) >= first, 1 - Y, Y).astype(np.float32)[:, None])
        forecasts = model.historical_forecasts(flipped, start=TIMES[week - 1], retrain="update", **CHANCES)
        runs.append(forecasts.values()[: WEEK + 2])
    assert (runs[0] == runs[1]).all(axis=1).tolist() == [True] * (WEEK + 1) + [False]
    assert (runs[0] == runs[2]).all(axis=1)[:2].tolist() == [True, False]


def test_an_unfitted_model_is_fitted_before_the_start_and_updated_on_all_series():
    series, options = [SERIES, SERIES[WEEK:-WEEK]], {"future_covariates": [KNOWN] * 2, "retrain": "update", **CHANCES}
    unfitted = linear(model=quick(UPDATABLE[0]), lags=2)
    found = unfitted.historical_forecasts(series, start=TIMES[len(EARLY)], **options)
    assert found == fitted(series=[EARLY, EARLY[WEEK:]]).historical_forecasts(series, **options)
    assert score(unfitted, retrain="update") == score(fitted(series=TRAIN), retrain="update")
    with pytest.raises(ValueError, match="unfitted model needs `start`"):
        unfitted.historical_forecasts(series, **options)
    with pytest.raises(ValueError, match="`retrain` must be 'update'"):
        score(unfitted, retrain="updates")


def test_mistakes_in_an_update_are_named():
    with pytest.raises(ValueError, match="must be fitted"):
        linear().update(SERIES)
    model = fitted(series=[EARLY, EARLY])
    with pytest.raises(ValueError, match="`future_covariates` had 2 components in `fit`, and now has 0"):
        model.update(SERIES)
    with pytest.raises(ValueError, match="fitted on the frequency"):
        model.update(SERIES[::2], future_covariates=KNOWN)


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_model_can_be_updated(version, clean):
    model = pickle.loads((Path(__file__).parents[1] / f"saved_models/tabular_v{version}/darts.pkl").read_bytes())
    model = model._clean() if clean else model
    x, y, _ = rotated_gaussian(8, 70, degrees=25)
    series, known = TimeSeries.from_values(y.astype(float)), TimeSeries.from_values(x)
    assert model.update(series[:490], future_covariates=known).model.n_domains_ == 7
    assert model._learned_step() == 489
    if hasattr(model.model, "update"):
        assert model.update(series, future_covariates=known).model.n_domains_ == 8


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
