import copy

import numpy as np
import pytest
from darts.models import DLinearModel, LightGBMModel, LinearRegressionModel
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood, QuantileRegression

from darts_tdg import TemporalPromptForecaster, forecast_table
from tests.helpers import assert_close, daily, tiny, with_values_at

LEVELS, END, LENGTH = [0.1, 0.5, 0.9], 400, 760
NOISE = np.random.default_rng(0).normal(size=(3, LENGTH))


def shops(noise):
    week = 100 + 10 * np.sin(np.arange(LENGTH) * 2 * np.pi / 7)
    return {f"shop {at}": daily(LENGTH).with_values(week + own) for at, own in enumerate(noise)}


def fitted(data, base=LinearRegressionModel, **settings):
    return tiny(base, **settings).fit({name: one[:END] for name, one in data.items()})


def covered(table):
    return table["actual"].between(table["q0.100"], table["q0.900"])


SHOPS = shops(NOISE * np.array([[1], [2], [6]]))


@pytest.fixture(scope="module")
def model():
    return fitted(SHOPS, quantiles=LEVELS)


def test_every_series_and_step_is_covered(model):
    table = forecast_table(model, SHOPS, update=True)
    for groups in (table["series"], table["time"] - table["origin"]):
        assert covered(table).groupby(groups, observed=True).mean().between(0.75, 0.85).all()


def test_the_spread_follows_the_weekday_and_a_rise_in_noise():
    weekend, late = daily(LENGTH).time_index.dayofweek > 4, np.arange(LENGTH) > 550
    data = shops(NOISE * np.where(weekend, 4, 1) * np.where(late, 3, 1))
    table = forecast_table(fitted(data, quantiles=LEVELS), data, update=True)
    groups = [table["time"].dt.dayofweek > 4, table["time"] > "2021-09-01"]
    widths = (table["q0.900"] - table["q0.100"]).groupby(groups).median()
    assert widths[True, True] > 2 * widths[False, True] > 4 * widths[False, False]
    assert 0.74 < covered(table)[groups[1]].mean() < 0.86


def test_samples_follow_the_quantiles_and_one_is_the_point_forecast(model):
    quantiles = model.predict(4, predict_likelihood_parameters=True)[0]
    assert list(quantiles.components) == ["y_q0.100", "y_q0.500", "y_q0.900"]
    samples = model.predict(9, num_samples=2000, random_state=0)[0].all_values()
    assert_close(np.quantile(samples[:4, 0], LEVELS, axis=1).T, quantiles.values(), rtol=3e-3)
    assert model.predict(9) == fitted(SHOPS).predict(9)
    assert model.predict(2, num_samples=3, random_state=1) == model.predict(2, num_samples=3, random_state=1)


def test_the_steps_of_a_sample_move_together_where_errors_do():
    walks = shops(NOISE.cumsum(axis=1))
    paths = fitted(walks, quantiles=LEVELS).predict(4, num_samples=500)[0].all_values()[:, 0]
    assert np.corrcoef(paths)[2, 3] > 0.6


@pytest.mark.parametrize(
    ("base", "settings"),
    [
        (DLinearModel, {"likelihood": QuantileRegression(LEVELS)}),
        (LightGBMModel, {"likelihood": "quantile", "quantiles": LEVELS}),
        (DLinearModel, {"likelihood": PoissonLikelihood(), "quantiles": LEVELS}),
    ],
    ids=["network", "trees", "counts"],
)
def test_a_base_with_a_likelihood_is_recalibrated_and_never_crosses(base, settings):
    data = {name: one.with_values(one.values().round()) for name, one in SHOPS.items()}
    table = forecast_table(fitted(data, base, prompt_steps=None, **settings), data, stride=3)
    assert 0.73 < covered(table).mean() < 0.87
    assert (table.filter(like="q0.").diff(axis=1).iloc[:, 1:] >= 0).all().all()


def test_a_gaussian_base_keeps_its_parameters():
    table = forecast_table(fitted(SHOPS, DLinearModel, likelihood=GaussianLikelihood()), SHOPS, stride=3)
    assert 0.74 < ((table["actual"] - table["mu"]).abs() < 1.2816 * table["sigma"]).mean() < 0.86


def test_any_levels_are_saved_and_the_bare_base_has_none(tmp_path):
    model = fitted(SHOPS, quantiles=[0.95])
    assert model.untrained_model().likelihood.quantiles == [0.5, 0.95]
    model.save(tmp_path / "model.pt")
    own, loaded = (
        one.predict(4, predict_likelihood_parameters=True)
        for one in (model, TemporalPromptForecaster.load(tmp_path / "model.pt"))
    )
    assert own == loaded
    assert model.without_prompts().likelihood is None


def test_no_quantile_sees_past_its_origin(model):
    altered = {name: with_values_at(one, slice(470, None), 130.0) for name, one in SHOPS.items()}
    one, other = (forecast_table(model, data, end="2021-04-16", update=True) for data in (SHOPS, altered))
    assert one.filter(like="q0.").equals(other.filter(like="q0."))


def test_a_closed_day_has_no_spread():
    closed = with_values_at(daily(END + 4) * 0, [100, 200, END + 1], 1)
    model = tiny(LinearRegressionModel, quantiles=LEVELS).fit((daily(END + 4) * (1 - closed))[:END], None, closed)
    quantiles = copy.deepcopy(model).predict(4, predict_likelihood_parameters=True).values()
    assert quantiles[1].max() < 1e-3 < np.ptp(quantiles[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"quantiles": [10, 90]}, "between 0 and 1"), ({"quantiles": LEVELS, "method": "none"}, "needs `method='auto'`")],
)
def test_bad_quantiles_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        tiny(**settings)
