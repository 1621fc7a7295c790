import copy
import json

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.models import LinearRegressionModel

from darts_tdg import TemporalPromptForecaster, forecast_table
from tests.helpers import assert_close, daily, tiny, with_values_at

END, FEBRUARY = 366, 397
SHOPS = {
    name: daily(731).with_values(100 + 15 * np.sin(np.arange(731) * 2 * np.pi / 7) + noise)
    for name, noise in zip("abcde", 4 * np.random.default_rng(0).normal(size=(5, 731)), strict=True)
}
JANUARY = {name: shop[END:FEBRUARY] for name, shop in SHOPS.items()}


@pytest.fixture(scope="module")
def model():
    return tiny(LinearRegressionModel, quantiles=[0.1, 0.9]).fit({name: shop[:END] for name, shop in SHOPS.items()})


def health_after(model, *updates):
    model = copy.deepcopy(model)
    for update in updates:
        model.update(update)
    return model.health()


def test_a_new_model_has_no_record(model, tmp_path):
    assert (model.health().advice, len(model.health().table)) == ("carry on", 0)
    model.health().to_html(tmp_path / "page.html")
    assert "No update has tested" in (tmp_path / "page.html").read_text()


def test_steady_data_is_seldom_flagged(model):
    health = health_after(model, SHOPS)
    assert (len(health.table), health.advice) == (60, "carry on")
    assert len(health.findings) < 3


def test_the_figures_are_those_of_the_forecasts_that_were_made(model):
    table = forecast_table(model, SHOPS, update=True)
    table = table[
        (table["origin"] + pd.Timedelta(days=3)).dt.strftime("%Y-%m").eq("2021-06") & (table["series"] == "b")
    ]
    errors = table["q0.500"] - table["actual"]
    own = health_after(model, SHOPS).table.loc[pd.Timestamp("2021-06-01"), "b"]
    assert_close(
        own[["mae", "wape"]].to_numpy(), errors.abs().mean() / np.array([1, table["actual"].mean()]), rtol=0.05
    )
    assert own["bias"] == pytest.approx(errors.mean() / table["actual"].mean(), abs=0.003)
    assert own["coverage"] == pytest.approx(table["actual"].between(table["q0.100"], table["q0.900"]).mean(), abs=0.02)


@pytest.mark.parametrize(
    ("change", "finding", "advice"),
    [
        (lambda shop: 0.6 * shop, "new level", "carry on"),
        (lambda shop: 1000 * shop, "new level", "carry on"),
        (lambda shop: 200 - shop, "new shape", "carry on"),
        (lambda shop: with_values_at(shop, slice(5, 20), 101.0), "stuck", "check the data"),
        (lambda shop: 0 * shop - 9999, "stuck", "check the data"),
        (lambda shop: shop.with_values(shop.values()[:, 0] + 40 * (-1) ** np.arange(31)), "high error", "carry on"),
    ],
)
def test_a_change_in_one_series_is_named_within_one_update(model, change, finding, advice):
    health = health_after(model, JANUARY | {"c": change(JANUARY["c"])})
    assert set(health.findings["series"]) == {"c"}
    assert f"{finding}: 'y' of 'c'" in health.verdict
    assert health.advice == advice


def test_a_change_in_many_calls_for_a_new_fit_until_it_is_corrected(model):
    cut = {name: 0.6 * shop for name, shop in JANUARY.items()}
    assert health_after(model, cut).verdict.startswith("Fit again: from 2021-01-01, WAPE")
    assert health_after(model, cut, JANUARY).findings.empty


def test_the_findings_of_a_series_that_has_ended_stop_counting(model):
    cut, later = {name: 0.6 * JANUARY[name] for name in "ab"}, {name: SHOPS[name][END:480] for name in "cde"}
    assert (health_after(model, cut).advice, health_after(model, cut, later).advice) == ("fit again", "carry on")


def test_the_daily_shape_of_hourly_data_and_its_covariates_are_watched():
    times, random = pd.date_range("2020", periods=24 * 152, freq="h"), np.random.default_rng(0)
    load, weather = (
        TimeSeries.from_times_and_values(times, values + random.normal(size=len(times)), columns=[name])
        for name, values in {"mw": 50 + 10 * np.sin(times.hour.to_numpy() * np.pi / 12), "temperature": 15}.items()
    )
    model, may = tiny(LinearRegressionModel, method="none").fit(load[: 24 * 121], None, weather), load[24 * 121 :]
    assert copy.deepcopy(model).update(may).health().findings.empty
    findings = model.update(may.with_values(np.roll(may.values(), 1)), None, weather * 1.8 + 32).health().findings
    assert findings[["column", "finding"]].to_numpy().tolist() == [["mw", "new shape"], ["temperature", "out of range"]]


def test_the_record_is_saved_and_names_stay_text(tmp_path):
    model = tiny(LinearRegressionModel).fit({"<b>": SHOPS["a"][:END], 7: SHOPS["b"][:END]})
    model.update({"<b>": 2 * JANUARY["a"], 7: JANUARY["b"]}).save(tmp_path / "model.pt", clean=True)
    health = TemporalPromptForecaster.load(tmp_path / "model.pt").health()
    assert json.loads(json.dumps(health.to_dict(), allow_nan=False)) == model.health().to_dict()
    health.to_html(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
