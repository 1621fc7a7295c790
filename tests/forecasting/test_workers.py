"""`n_jobs` gives the results of one process, on joblib's own workers and on a local Dask cluster."""

import copy

import numpy as np
import pytest
from darts.models import LinearRegressionModel, TiDEModel
from distributed import Client
from joblib import parallel_config

from darts_tdg import forecast_table
from tests.helpers import HORIZON, assert_close, assert_differ, daily, tiny

SHOPS = {f"shop {number}": daily(190, seed=number) for number in range(24)}
PAST = {name: series[:121] for name, series in SHOPS.items()}


@pytest.fixture(scope="module", params=[TiDEModel, LinearRegressionModel], ids=lambda base: base.__name__)
def model(request):
    return tiny(request.param, trees=True, holidays="US", quantiles=[0.1, 0.5, 0.9]).fit(PAST)


@pytest.fixture(scope="module")
def cluster():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.fixture(params=["threading", "loky", "dask"])
def _backend(request):
    if request.param == "dask":
        cluster = request.getfixturevalue("cluster")
        before = len(cluster.get_task_stream())
    with parallel_config(request.param):
        yield
    if request.param == "dask":
        assert len(cluster.get_task_stream()) > before


def quantiles(model, **settings):
    forecasts = model.predict(HORIZON, predict_likelihood_parameters=True, batch_size=5, **settings)
    return np.array([one.values() for one in forecasts])


@pytest.mark.usefixtures("_backend")
def test_forecasts_and_updates_are_those_of_one_process(model):
    np.testing.assert_array_equal(quantiles(model, n_jobs=2), quantiles(model))
    alone, spread = (copy.deepcopy(model).update(SHOPS, n_jobs=count) for count in (1, 2))
    assert_close(quantiles(spread), quantiles(alone))
    assert_differ(quantiles(spread), quantiles(model, series=SHOPS))
    assert_close(*(one.health().by_series["mae"].to_numpy() for one in (spread, alone)))
    tables = (forecast_table(model, SHOPS, update=True, n_jobs=count) for count in (1, 2))
    assert_close(*(table.filter(like="q0.").to_numpy() for table in tables))


def test_each_worker_draws_its_own_samples_and_a_seed_repeats_them(model):
    twins = [PAST["shop 0"]] * 2
    settings = {"num_samples": 5, "batch_size": 1, "n_jobs": 2, "random_state": 0}
    first, again = (model.predict(HORIZON, twins, **settings) for _ in range(2))
    assert first == again
    assert_differ(*first)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_wrong_number_of_workers_is_refused(model, n_jobs):
    with pytest.raises(ValueError, match="`n_jobs` must be a number of workers"):
        model.update(SHOPS, n_jobs=n_jobs)
