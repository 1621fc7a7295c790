import copy

import joblib
import matplotlib
import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.metrics import mae, mape, mcrps, mse, rmse
from darts.models import LinearRegressionModel, NaiveDrift, NaiveEnsembleModel, NaiveMean, NaiveSeasonal, TiDEModel
from pytorch_lightning.callbacks import EarlyStopping

from darts_tdg import compare
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import (
    CUTOFF,
    HORIZON,
    QUIET,
    assert_close,
    backtest_values,
    base_params,
    daily,
    tiny,
    with_values_at,
)

matplotlib.use("Agg")
QUICK = {"skip": OPTIONAL, "verbose": False}
ONLY_BASE = {"skip": set(OPTIONAL) - {"base"}, "verbose": False}


@pytest.fixture(scope="module")
def model(train):
    return tiny().fit(train)


@pytest.fixture(scope="module")
def result(model, series):
    return compare(model, series, models=[NaiveMean()], verbose=False)


def test_scores_equal_darts_backtests(result, model, series):
    options = {"start": CUTOFF, "forecast_horizon": HORIZON}
    errors = result.overall["mse"]
    assert errors["left_alone"] == pytest.approx(model.backtest(series, retrain=False, metric=mse, **options))
    assert errors["NaiveMean"] == pytest.approx(NaiveMean().backtest(series, metric=mse, **options))
    weights = result.origins.groupby("period").size() / len(result.origins)
    assert_close(result.by_period.T @ weights, errors.to_numpy())
    assert list(result.by_period.index) == list(pd.date_range(CUTOFF, periods=4, freq="MS"))


def test_each_row_is_what_its_name_says(result, model, series, train):
    september = (result.origins["period"] == "2020-09-01").to_numpy()
    expected = {
        "updated": copy.deepcopy(model).update(series[:213]).update(series[:244]),
        "without_prompts": model.without_prompts(),
        "base": tiny(method="none").fit(train),
        "retrained": tiny(method="none").fit(series[:244]),
    }
    for name, own in expected.items():
        assert_close(
            result.forecasts[name][september], backtest_values(own, series, start=pd.Timestamp("2020-09-01"))[:30]
        )
    assert_close(result.forecasts["seasonal_naive"][0], series.values()[175 : 175 + HORIZON])
    distinct = {array[september].tobytes() for array in result.forecasts.values()}
    assert len(distinct) == len(result.forecasts) - 1  # here the base equals the model without prompts
    assert result.overall["fits"][["updated", "retrained", "fine_tuned", "base"]].tolist() == [4, 4, 4, 1]


def test_the_result_lists_when_each_row_was_fitted_and_on_what(result):
    dates = result.fits.set_index("row")[["kind", "time", "first", "last"]].astype(str)
    assert dates.loc["trees"].tolist() == ["fit", "2020-07-01", "2020-01-01", "2020-06-30"]
    assert dates.loc["retrained"].iloc[-1].tolist() == ["fit", "2020-10-01", "2020-01-01", "2020-09-30"]
    assert dates.loc["updated"].iloc[-1].tolist() == ["update", "2020-10-01", "2020-09-01", "2020-09-30"]
    assert dates.loc["NaiveMean"].tolist() == ["fit at every origin", "2020-07-01", "2020-01-01", "2020-10-27"]
    assert "fitted on 2020-01-01 to 2020-06-30 and updated at 2020-08-01, 2020-09-01, 2020-10-01." in repr(result)


@pytest.mark.parametrize(("method", "skip"), [("auto", ()), ("paper", OPTIONAL[2:])], ids=["auto", "paper"])
def test_no_row_sees_anything_after_its_origin(series, method, skip):
    covariate = daily(305, seed=1)

    def run(target, past):
        options = {"start": "2020-08-20", "forecast_horizon": 6, "stride": 3, "skip": skip, "verbose": False}
        return compare(tiny(method=method), target[140:262], past_covariates=past, **options)

    honest, changed = (
        run(series, covariate),
        run(*(with_values_at(s, slice(244, None), 0) for s in (series, covariate))),
    )
    early = (honest.origins["time"] <= "2020-09-01").to_numpy()
    assert honest.origins["time"][early].max() == pd.Timestamp("2020-09-01")
    for name, forecasts in honest.forecasts.items():
        np.testing.assert_allclose(changed.forecasts[name][early], forecasts[early], rtol=1e-6, err_msg=name)
        assert np.allclose(changed.forecasts[name][-1], forecasts[-1]) == (name == "constant")


def test_the_callers_models_never_change(model, series, result):
    unfitted, rival = tiny(), LinearRegressionModel(lags=3)
    compare(unfitted, series, start=0.9, models=[rival], **QUICK)
    assert not unfitted.model_created
    assert not rival._fit_called
    assert model.report_.cutoff == pd.Timestamp("2020-06-30")
    assert model.predict(3) == tiny().fit(series[:182]).predict(3)


def test_the_number_of_fits_comes_first(model, series, capfd):
    compare(model, series[:230], skip=["retrained", "fine_tuned"])
    lines = capfd.readouterr().err.strip().splitlines()
    assert lines[0] == "Comparing on 45 origins takes 4 fits: updated 1, base 1, linear 1, trees 1."
    assert "Comparing: 100%" in lines[-1]


def test_gaps_are_never_scored(model, series):
    gappy = with_values_at(series, slice(200, 210), np.nan)
    result = compare(model, gappy[:214], metric=mae, skip=OPTIONAL[:5], verbose=False)
    assert (~result.origins["scored"]).sum() == 10 - HORIZON + 1
    assert result.overall["forecast_share"].eq(1).all()
    assert result.overall["mae"]["linear"] == pytest.approx(
        np.nanmean(abs(result.forecasts["linear"] - result.actuals))
    )


def test_an_origin_that_one_row_misses_counts_for_none(model, series):
    class Patchy(NaiveMean):
        def predict(self, n, **kwargs):
            return super().predict(n, **kwargs) * (np.nan if len(self.training_series) % 2 else 1)

    result = compare(model, series[:213], metric=rmse, models=[Patchy()], **QUICK)
    assert result.overall["forecast_share"]["Patchy"] == 0.5
    errors = (result.forecasts["left_alone"] - result.actuals)[::2]
    assert result.overall["rmse"]["left_alone"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_many_series_with_a_shifted_output_and_an_integer_index():
    many = [TimeSeries.from_values(daily(length, seed=length, columns=("a", "b")).values()) for length in (200, 180)]
    result = compare(tiny(period=30, output_chunk_shift=2), many, start=150, verbose=False)
    assert result.origins.groupby("series").size().tolist() == [45, 25]
    assert list(result.by_period.index) == [150, 180]
    assert result.by_series.shape == (2, 12)
    assert result.overall["forecast_share"].eq(1).all()
    assert_close(result.actuals[0], many[0].values()[152:156])
    assert len(result.plot().axes) == 4
    assert result.plot_prompt_similarity().images


def test_a_pretrained_base_is_retrained_from_scratch(series, train):
    model = tiny(TiDEModel(**base_params(TiDEModel)).fit(train)).fit(train)
    forecasts = compare(model, series[:200], **ONLY_BASE).forecasts
    assert not np.allclose(forecasts["base"], forecasts["without_prompts"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2020-06-30"}, "in-sample"),
        ({"start": "2021-06-30"}, "nothing to score"),
        ({"start": "2020-08-01T00:00+02:00"}, "no time zone"),
        ({"start": 200}, "must be a time"),
        ({"forecast_horizon": 0}, "positive integer"),
        ({"skip": ["updated"]}, "Cannot skip"),
        ({"metric": "coverage"}, "Unknown `metric` 'coverage'.*'interval_coverage'"),
        ({"metric": mcrps}, "'mcrps' must give a number.*stochastic"),
        ({"metric": ["mae", mae]}, "Two columns"),
        ({"metric": []}, "is empty"),
        ({"metric": ["pinball", "mae"]}, "needs quantiles"),
        ({"at": "25:00"}, "local time of day"),
        ({"at": "10:00"}, "no step falls on that time"),
        ({"models": [NaiveMean(), NaiveMean()]}, "Two rows"),
        ({"series": daily(305)[100:]}, "whole history"),
    ],
)
def test_bad_arguments(model, series, arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(model, **{"series": series} | arguments)


def test_a_rival_that_would_read_ahead_is_refused(series):
    rival = LinearRegressionModel(lags=3, lags_past_covariates=3)
    with pytest.raises(ValueError, match="would read future values"):
        compare(tiny(method="none"), series, start=0.9, past_covariates=series, models=[rival], **QUICK)


def test_plots_show_the_results(result):
    lines = result.plot_errors().get_lines()
    assert_close(
        lines[0].get_ydata(), (result.by_period["left_alone"] / result.by_period["without_prompts"]).to_numpy()
    )
    actual = result.plot_forecasts().get_lines()[0]
    assert actual.get_xdata()[-1] == np.datetime64("2020-10-31")
    assert_close(actual.get_ydata(), result.actuals[-1, :, 0])
    similarity = result.plot_prompt_similarity().get_images()[0].get_array()
    assert similarity.shape == (9, 9)
    assert len(result.plot_prompt_path().get_lines()[0].get_xdata()) == 9


def test_percentages_leave_out_zeros(model, series):
    result = compare(model, with_values_at(series[:213], slice(186, None, 4), 0.0), metric=mape, **QUICK)
    real = result.actuals != 0
    expected = 100 * np.abs(result.forecasts["left_alone"][real] / result.actuals[real] - 1).mean()
    assert result.overall["mape"]["left_alone"] == pytest.approx(expected)


@pytest.mark.parametrize("validated", [False, True])
def test_the_independent_base_gets_the_same_data_and_budget(series, validated):
    settings = QUIET | {"callbacks": [EarlyStopping("val_loss")] * validated}
    data = {"series": series[60:160], "val_series": series[150:182]} if validated else {"series": series[60:182]}
    model = tiny(pl_trainer_kwargs=settings).fit(**data, epochs=4, stride=2)
    forecasts = compare(model, series[:190], **ONLY_BASE).forecasts
    np.testing.assert_array_equal(forecasts["base"], forecasts["without_prompts"])


def test_a_base_that_has_seen_the_test_span(model, series, train, caplog):
    base = TiDEModel(**base_params(TiDEModel))
    with pytest.raises(ValueError, match="in-sample"):
        compare(model, series, models=[tiny(base.fit(series))], **QUICK)
    compare(tiny(base.untrained_model().fit([train, train])).fit(train), series[:190], **QUICK)
    assert "only valid if that data ended before 2020-07-01" in caplog.text


def test_future_covariates_that_end_with_the_target(series, train):
    model = tiny().fit(train, future_covariates=series)
    result = compare(model, series[:215], future_covariates=series[:215], forecast_horizon=1, **QUICK)
    assert result.origins["scored"].tolist() == [True] * 30 + [False] * 3


def test_ensembles_and_single_precision_rivals(model, series):
    rivals = {
        "local": NaiveEnsembleModel([NaiveSeasonal(7), NaiveMean()]),
        "single": TiDEModel(**base_params(TiDEModel, pl_trainer_kwargs=QUIET | {"precision": "32-true"})),
    }
    result = compare(model, series[:200].astype(np.float32), models=rivals, **QUICK)
    assert result.overall["forecast_share"].eq(1).all()


def test_the_linear_row_trains_on_real_values_only(series):
    def error(one):
        skip = set(OPTIONAL) - {"linear"}
        return compare(
            tiny(LinearRegressionModel, method="none"), one, start="2020-09-15", skip=skip, verbose=False
        ).overall["mse"]["linear"]

    assert error(with_values_at(series, slice(40), np.nan)) < 1.3 * error(series)


def test_jobs_in_other_processes_give_the_same_comparison(model, series):
    options = {"stride": 5, "models": [NaiveDrift()], "verbose": False}
    serial = compare(model, series[:225], **options)
    with joblib.parallel_config(backend="multiprocessing"):  # whose forked workers need not import anything
        parallel = compare(model, series[:225], **options, n_jobs=2)
    pd.testing.assert_frame_equal(*(result.overall.drop(columns="fit_seconds") for result in (serial, parallel)))
