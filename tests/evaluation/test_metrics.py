from functools import partial

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries, metrics
from darts.models import LinearRegressionModel, TiDEModel
from darts.utils.likelihood_models import GaussianLikelihood, QuantileRegression

from darts_tdg import compare, forecast_table
from darts_tdg.evaluation.metrics import HIGHEST, LOWEST, read_metrics
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import HORIZON, assert_close, daily, tiny, with_values_at

QUICK = {"skip": OPTIONAL, "verbose": False}
LEVELS = [0.1, 0.5, 0.9]
SHOPS = {"small": daily(240, 1, "ab"), "large": 1000 * daily(240, 2, "ab")}


def worst(actual, forecast):
    return np.abs(actual.values() - forecast.values()).max()


def laid_end_to_end(result, arrays, name):
    """As series that follow the training data, which comes last."""
    own = (result.origins["series"] == name).to_numpy()
    found = [array[own].reshape(own.sum() * HORIZON, -1) for array in arrays]
    earlier = TimeSeries.from_values(SHOPS[name].values()[:182])
    return *(TimeSeries(pd.RangeIndex(182, 182 + len(one)), one) for one in found), earlier


@pytest.fixture(scope="module")
def model():
    return tiny(LinearRegressionModel).fit({name: one[:182] for name, one in SHOPS.items()})


@pytest.fixture(scope="module")
def result(model):
    names = ["mse", "rmse", metrics.mae, "mape", "smape", "wape", "mase", "rmsse", "bias", "correlation", "pinball"]
    return compare(model, SHOPS, metric=[*names, "r2_score", worst, partial(metrics.msse, m=7)], **QUICK)


@pytest.mark.parametrize("shop", SHOPS)
def test_each_metric_is_that_of_darts(result, shop):
    actual, forecast, earlier = laid_end_to_end(result, [result.actuals, result.forecasts["updated"]], shop)
    expected = {name: getattr(metrics, name)(actual, forecast) for name in ("mse", "rmse", "mae", "mape", "smape")}
    pairs = list(zip(actual.values().T, forecast.values().T, strict=True))
    expected |= {
        "wape": metrics.wmape(actual, forecast),
        "mase": metrics.mase(actual, forecast, earlier),
        "rmsse": metrics.rmsse(actual, forecast, earlier),
        "bias": np.mean([100 * (y.sum() / x.sum() - 1) for x, y in pairs]),
        "correlation": np.mean([np.corrcoef(*pair)[0, 1] for pair in pairs]),
        "r2_score": metrics.r2_score(actual, forecast),
        "worst": worst(actual, forecast),
        "msse": metrics.msse(actual, forecast, earlier, m=7),
    }
    assert {name: result.scores[name].by_series["updated"][shop] for name in expected} == pytest.approx(expected)
    assert result.overall["pinball"].isna().all()


def test_each_series_counts_alike_unless_errors_are_pooled(result, model):
    for name in ("mse", "worst"):
        by_series = result.scores[name].by_series
        sizes = by_series[["updated", "without_prompts"]].mean(axis=1)
        assert_close(result.overall[name].to_numpy(), by_series.div(sizes, axis=0).mean() * sizes.mean())
    assert_close(result.overall["wape"].to_numpy(), result.scores["wape"].by_series.mean())
    pooled = compare(model, SHOPS, metric=["rmse", worst], pooled=True, **QUICK).overall.loc["updated"]
    errors = result.forecasts["updated"] - result.actuals
    assert pooled[["rmse", "worst"]].tolist() == pytest.approx([np.sqrt(np.mean(errors**2)), abs(errors).max()])


def test_a_series_that_has_stopped_does_not_decide(result, model):
    stopped = SHOPS | {"large": with_values_at(SHOPS["large"][:190], slice(182, None), 0)}
    found = compare(model, stopped, **QUICK)
    assert_close(found.overall["mse"].to_numpy(), found.by_series.loc["small"])


def test_a_function_gets_an_interval_like_the_same_metric_by_name(result, model):
    own = compare(model, SHOPS, metric={"mse": lambda *pair: metrics.mse(*pair)}, **QUICK).overall
    assert_close(own["mse"].to_numpy(), result.overall["mse"])
    widths = [(table["high"] - table["low"])["without_prompts"] for table in (own, result.overall)]
    assert 0.5 < widths[0] / widths[1] < 3


@pytest.mark.parametrize(
    ("metric", "best", "in_units"),
    [
        (metrics.r2_score, HIGHEST, False),
        (metrics.merr, 0, True),
        (metrics.marre, LOWEST, False),
        (metrics.rmsle, LOWEST, False),
        (metrics.mql, LOWEST, True),
        (metrics.miws, LOWEST, True),
        (metrics.miw, LOWEST, True),
        (metrics.mic, 0.8, False),
        (worst, LOWEST, True),
    ],
)
def test_how_a_function_is_read(metric, best, in_units):
    [found] = read_metrics(metric, pd.Index(["y"]), LEVELS)
    assert (found.best, found.in_units) == (pytest.approx(best), in_units)


def test_quantiles_are_exact_and_scored_as_in_darts(series, train):
    model = tiny(TiDEModel, likelihood=QuantileRegression(LEVELS)).fit(train)
    rival = LinearRegressionModel(7, output_chunk_length=HORIZON, likelihood="quantile", quantiles=LEVELS)
    chosen = {name: name for name in ("pinball", "interval_coverage", "mql", "mic")}
    chosen["upper"] = partial(metrics.mql, q=0.9)
    result = compare(model, series[:205], metric=chosen, models=[rival], skip=OPTIONAL[:-1], verbose=False)

    table = forecast_table(model, series[:205]).set_axis(pd.RangeIndex(20 * HORIZON))
    actual, found = (TimeSeries.from_dataframe(table[names]) for names in (["actual"], list(table.columns[-3:])))
    found = found.with_columns_renamed(list(found.components), [f"actual_{name}" for name in found.components])
    assert_close(result.quantiles["left_alone"].reshape(-1, 3), found.values())
    assert_close(result.forecasts["left_alone"].ravel(), table["q0.500"])
    losses, inside = metrics.mql(actual, found, q=LEVELS), metrics.mic(actual, found, q_interval=(0.1, 0.9))
    expected = [losses.mean() / 2, inside, losses.mean(), inside, losses[2]]
    assert result.overall.loc["left_alone", list(chosen)].tolist() == pytest.approx(expected, rel=1e-5)
    assert result.overall.loc["constant", list(chosen)].isna().all()
    stock = rival.fit(train).predict(HORIZON, predict_likelihood_parameters=True)
    assert_close(result.quantiles["LinearRegressionModel"][0, :, 0], stock.values())
    assert result.plot_forecasts().get_legend().get_texts()[-1].get_text() == "80% interval"


def test_other_likelihoods_give_their_location_or_else_samples(series, train):
    model = tiny(TiDEModel, likelihood=GaussianLikelihood()).fit(train)
    table = forecast_table(model, series[:195])
    assert_close(compare(model, series[:195], **QUICK).forecasts["left_alone"].ravel(), table["mu"])
    upper = compare(model, series[:195], metric="pinball", **QUICK).quantiles["left_alone"][..., -1].ravel()
    assert ((upper - table["mu"]) / table["sigma"]).mean() == pytest.approx(1.28, abs=0.1)
