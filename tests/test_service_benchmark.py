"""The rivals in the benchmark of a year in service are fair."""

import numpy as np
import pandas as pd
import pytest
from darts.models import ConformalNaiveModel, LinearRegressionModel

from benchmarks import service_rivals as rivals
from benchmarks.intervals import LEVELS, conformal
from benchmarks.service import scores, updated_forecasts
from benchmarks.service_tasks import Data, Task
from darts_tdg import forecast_table
from tests.helpers import assert_close, backtest_values, daily, darts_model, tiny

TASK = Task("generated", "2020-01", "2020-09", "US")
TABLE = pd.DataFrame({name: daily(305, seed).to_series() / 5 for seed, name in enumerate("ab")})


def last_value(data):
    """A poor base's forecasts, from the 56th step on."""
    return data.filled[:, np.arange(55, data.origins[-1])][..., None].repeat(data.horizon, axis=2)


RIVALS = {
    "trees": lambda data: rivals.trees(data, data.origins, holidays=True),
    "dric": lambda data: rivals.dric(data, last_value(data)),
    "elf": lambda data: rivals.elf(data, last_value(data)),
}


@pytest.mark.parametrize("name", RIVALS)
def test_a_rival_learns_and_sees_nothing_after_its_origin(name):
    data, changed = Data(TASK, TABLE), TABLE.copy()
    changed.iloc[data.origins[20] :] += 9
    honest, altered = RIVALS[name](data), RIVALS[name](Data(TASK, changed))
    np.testing.assert_allclose(altered[:, :21], honest[:, :21], rtol=1e-9)
    assert not np.allclose(altered[:, 21], honest[:, 21])
    table = scores(data, {"reference": last_value(data), "rival": honest})
    assert table["MSE"]["rival"] < 0.5


def test_a_thinned_row_is_scored_against_the_reference_on_its_own_origins():
    data = Data(TASK, TABLE)
    thinned = last_value(data)[:, -len(data.origins) :].copy()
    thinned[:, ::3] = np.nan
    assert scores(data, {"reference": last_value(data), "thinned": thinned}).loc["thinned"].tolist() == [1, 1]


def test_our_rows_are_those_of_forecast_table():
    data = Data(TASK, TABLE)
    model = tiny(output_chunk_length=data.horizon).fit(data.series(data.origins[0]))
    table = forecast_table(model, data.series(), update=True)
    assert_close(updated_forecasts(model, data, {"all": ()})["all"].ravel(), table["forecast"].to_numpy())
    assert_close(data.actuals(data.origins).ravel(), table["actual"].to_numpy())


def test_the_conformal_intervals_are_those_of_darts():
    series, origins = daily(120), np.arange(10, 117)
    base = darts_model(LinearRegressionModel).fit(series[:60])
    forecasts = backtest_values(base, series, start=None).mT.swapaxes(0, 1)
    actuals = series.values()[origins[:, None] + np.arange(4), 0][None]
    expected = ConformalNaiveModel(base, LEVELS).predict(4, series[:100], predict_likelihood_parameters=True)
    np.testing.assert_allclose(conformal(forecasts, actuals, np.array([90]))[0, 0], expected.values())
