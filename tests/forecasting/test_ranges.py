"""Covariates beyond their range, rare flags, and the floor at zero."""

import numpy as np
import pandas as pd
import pytest
from darts.models import DLinearModel, LinearRegressionModel, TransformerModel
from darts.utils.likelihood_models import GaussianLikelihood, QuantileRegression

from darts_tdg import compare
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import assert_close, daily, tiny, with_values_at

END = 300
SALES, ZEROS = daily(END + 10), daily(END + 10, columns=("spend",)) * 0


def linear(**settings):
    return tiny(LinearRegressionModel, **{"lags_future_covariates": (0, 4)} | settings)


@pytest.mark.parametrize("base", [LinearRegressionModel, DLinearModel, TransformerModel])
def test_a_first_promotion_changes_nothing_and_is_named(base, caplog):
    model = tiny(base).fit(SALES[:END], future_covariates=ZEROS)
    promotion = with_values_at(ZEROS, slice(END + 1, None), 500)
    assert_close(model.predict(4, future_covariates=promotion), model.predict(4), rtol=1e-4)
    assert "500 at 2020-10-28 00:00:00 in 'spend'" in caplog.text


@pytest.fixture(scope="module")
def weather():
    return SALES.with_values(np.random.default_rng(0).normal(15, 4, END + 10))


@pytest.mark.parametrize("since", [0, END - 3, END])
def test_a_covariate_in_other_units_keeps_the_forecast_in_range(weather, since, caplog):
    load = SALES + 3 * weather
    model = linear().fit(load[:END], future_covariates=weather)
    fahrenheit = with_values_at(weather, slice(since, None), 1.8 * weather.values()[since:] + 32)
    assert model.predict(4, future_covariates=fahrenheit).values().max() < 1.1 * load.values().max()
    assert "held to that range" in caplog.text


def test_a_price_a_little_above_all_before_and_a_huge_promotion_keep_their_direction():
    draws = np.random.default_rng(0).integers(3, size=END + 10)
    price, spend = ZEROS.with_values(8.0 + draws), ZEROS.with_values(100.0 * (draws == 2))
    model = linear().fit((SALES + 250 - 20 * price)[:END], future_covariates=price)
    assert_close(model.predict(4, SALES[:END] + 49, None, price * 0 + 10.05), SALES[END : END + 4] + 49, rtol=0.1)
    model = linear().fit((SALES + spend)[:END], future_covariates=spend)
    assert model.predict(1, future_covariates=with_values_at(spend, END, 5000)).values()[0, 0] > 130


def test_a_rare_covariate_with_several_sizes_is_no_flag():
    discount = with_values_at(with_values_at(ZEROS, slice(5, END, 11), 10), [100, 200, END], 50)
    sales = SALES + 3 * discount
    assert_close(linear().fit(sales[:END], future_covariates=discount).predict(1), sales[END : END + 1], rtol=0.1)


def test_a_covariate_with_a_trend_goes_on(caplog):
    steps = daily(END + 100).with_values(np.arange(END + 100.0))
    growing = daily(END + 100) + steps
    model = linear().fit(growing[:END], future_covariates=steps)
    assert_close(model.predict(4, growing[:-4]), growing[-4:], rtol=0.03)
    assert "held" not in caplog.text


def test_a_shop_without_promotions_learns_them_from_the_others():
    flags = ZEROS.with_values(np.random.default_rng(0).random(END + 10) < 0.3)
    model = linear().fit(
        {"a": (SALES + 20 * flags)[:END], "b": SALES[:END]}, future_covariates={"a": flags, "b": ZEROS}
    )
    off, on = (model.predict(1, {"b": None}, None, {"b": with_values_at(ZEROS, END, value)})[0] for value in (0, 1))
    assert on.values()[0, 0] > off.values()[0, 0] + 1


def test_a_static_covariate_is_held_to_its_range():
    shops = {size: (SALES * size).with_static_covariates(pd.Series({"area": size}))[:END] for size in (1, 2, 3)}
    model = tiny(DLinearModel).fit(shops)
    huge = shops[3].with_static_covariates(pd.Series({"area": 3e6}))
    assert_close(model.predict(4, {3: huge})[0], model.predict(4, {3: shops[3]})[0], rtol=0.05)


@pytest.mark.parametrize(
    ("base", "share", "on"), [(LinearRegressionModel, 0, 1), (TransformerModel, 0, 0), (DLinearModel, 0.4, 1)]
)
def test_no_prompt_switches_a_rare_flag_off(base, share, on):
    days = [100, 205, END + 1]
    flag = with_values_at(ZEROS + (1 - on), days, on)
    shops = [daily(END + 10, seed) * with_values_at(ZEROS + 1, days, share) for seed in range(3)]
    model = tiny(base, trees=True).fit([shop[:END] for shop in shops], future_covariates=flag)
    for forecast, shop in zip(model.predict(4), shops, strict=True):
        assert np.abs(forecast.values() - shop.values()[END : END + 4]).ravel()[1] < 8 * share + 0.01
        assert forecast.values()[[0, 2]].min() > 25


def test_a_flag_that_does_nothing_binds_nothing():
    model = linear().fit(SALES[:END], future_covariates=with_values_at(ZEROS, [100, 205], 1))
    forecast = np.full((1, 4, 1), 7.0)
    assert (model.state.mixed.flags.held(forecast, 9 * forecast, np.ones((1, 4, 1)), np.array([0])) == 7).all()


FALLING = daily(END).with_values(np.linspace(900, 1, END) + daily(END).values()[:, 0] % 1)


@pytest.mark.parametrize("likelihood", [None, GaussianLikelihood(), QuantileRegression([0.1, 0.5, 0.9])])
def test_what_was_never_negative_is_not_forecast_so(likelihood):
    def lowest(series):
        model = tiny(DLinearModel, likelihood=likelihood).fit(series)
        found = [model.predict(12, num_samples=20 if likelihood else 1)]
        found += [model.predict(4, predict_likelihood_parameters=True)] if likelihood else []
        return min(one.all_values().min() for one in found)

    assert lowest(FALLING) == 0
    assert lowest(FALLING - 3) < -4


def test_nor_is_it_by_a_rival():
    model = tiny(LinearRegressionModel).fit(FALLING[:270])
    result = compare(model, FALLING.append_values(np.ones(6)), skip=set(OPTIONAL) - {"linear"}, verbose=False)
    assert result.forecasts["linear"].min() == 0 <= result.forecasts["updated"].min()
