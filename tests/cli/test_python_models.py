"""The commands and Python are one product."""

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries

from darts_tdg import TemporalPromptForecaster, read_series
from tests.cli.test_commands import load, save, table_in
from tests.helpers import NO_GENERIC, daily, tiny


def shops(days=244):
    return pd.concat([load(days, seed, shop=name).eval("mw = mw * (1 + @seed)") for seed, name in enumerate("ab")])


def values(forecasts):
    return np.concatenate([one.values().ravel() for one in forecasts])


def test_the_default_model_equals_the_commands(run):
    table = shops()
    old, new = table.query("date < '2020-07-01'"), table.query("date >= '2020-07-01'")
    save("load.csv", old), save("new.csv", new)
    run("fit load.csv --time date --target mw --group shop --out model.pt -q")
    model = TemporalPromptForecaster().fit(read_series("load.csv", "date", "mw", "shop"), verbose=False)
    assert TemporalPromptForecaster.load("model.pt").predict(14) == model.predict(14)
    run("update model.pt new.csv")
    model.update(read_series("new.csv", "date", "mw", "shop"), verbose=False)
    np.testing.assert_allclose(table_in(run("forecast model.pt"))["mw"], values(model.predict(14)), rtol=1e-8)


def test_a_model_from_read_series_needs_no_options(run):
    table = shops().assign(sky=lambda rows: np.where(rows["date"].dt.day % 3, "sun", "rain"))
    columns = {"time": "date", "target": "mw", "group": "shop", "past_covariates": "sky"}
    model = tiny().fit(**read_series(table.query("date < '2020-07-01'"), **columns))
    model.save("model.pt")
    save("new.csv", new := table.query("date >= '2020-07-01'"))
    run("update model.pt new.csv")
    written = table_in(run("forecast model.pt"))
    assert written.columns.tolist() == ["date", "shop", "mw"]
    np.testing.assert_allclose(written["mw"], values(model.update(**read_series(new, **columns)).predict(4)), rtol=1e-8)


def test_other_models_take_their_columns_as_options_once(run):
    whole = {"a": daily(244, 0), "b": daily(244, 1) * 2}
    model = tiny().fit({name: series[:182] for name, series in whole.items()})
    model.save("model.pt")
    assert table_in(run("forecast model.pt")).columns.tolist() == ["time", "series", "y"]
    table = shops().replace({"shop": {"b": "B"}})
    (
        save("july.csv", table.query("'2020-07-01' <= date < '2020-08-01'")),
        save("august.csv", table.query("date >= '2020-08-01'")),
    )
    assert "Give it with `--time`" in run("update model.pt july.csv", code=1).err
    assert "Give `--group` or `--wide`" in run("update model.pt july.csv --time date", code=1).err
    assert "Read 'B' as 'b'" in run("update model.pt july.csv --time date --target mw --group shop").err
    run("update model.pt august.csv")
    model.update({name: series[182:213] for name, series in whole.items()}).update(whole)
    written = table_in(run("forecast model.pt"))
    assert written["shop"].tolist() == ["a"] * 4 + ["b"] * 4
    np.testing.assert_allclose(written["mw"], values(model.predict(4)), rtol=1e-6)


def test_static_covariates_come_from_the_model(run):
    table = shops().replace({"shop": {"a": 7, "b": 9}}).astype({"shop": int})
    group = TimeSeries.from_group_dataframe(table, "shop", "date", "mw")
    model = tiny().fit([series[:182] for series in group])
    model.save("model.pt")
    save("recent.csv", table.query("shop == 9"))
    written = table_in(run("forecast model.pt recent.csv"))
    assert written["shop"].tolist() == [9] * 4
    np.testing.assert_allclose(written["mw"], model.predict(4, group[1]).values().ravel(), rtol=1e-6)


def test_a_model_saved_clean_forecasts_from_the_table(run, train):
    model = tiny().fit(train)
    model.save("model.pt", clean=True)
    save("load.csv", load())
    assert "holds no data" in run("forecast model.pt", code=1).err
    written = table_in(run("forecast model.pt load.csv --time date --target mw"))
    np.testing.assert_allclose(written["mw"], model.predict(4, daily(244)).values().ravel(), rtol=1e-6)


@pytest.mark.parametrize(
    ("series", "settings", "message"),
    [
        ([daily(182), daily(182, 1)], {}, "Cannot tell which of the model's series (0, 1)"),
        (TimeSeries.from_values(daily(182).values()), {"period": 30}, "integer index"),
    ],
)
def test_series_that_a_table_cannot_name_are_refused(run, series, settings, message):
    tiny(**settings).fit(series).save("model.pt")
    save("new.csv", shops())
    assert message in run("update model.pt new.csv --time date --target mw --group shop", code=1).err


def test_notes_name_the_series_as_the_table_does(run):
    table = shops()
    save("load.csv", table.query("date < '2020-07-01'"))
    save("new.csv", table.query("date >= '2020-07-01'").eval("mw = mw * (1 + 999 * (shop == 'b'))"))
    run("fit load.csv --time date --target mw --group shop --out model.pt --base DLinearModel -q")
    assert "the new values are: 'b' 1000 times" in run("update model.pt new.csv").err


def test_absent_rows_are_zero_in_later_tables_too(run):
    table = pd.concat([shops(213), load(182, shop="c")])
    save("load.csv", table.query("date < '2020-07-01'"))
    save("new.csv", table.query("date >= '2020-07-01' and (shop == 'a' or date >= '2020-07-04')"))
    run("fit load.csv --time date --target mw --group shop --absent-as-zero --out model.pt --base DLinearModel -q")
    run("update model.pt new.csv")
    _, b, c = TemporalPromptForecaster.load("model.pt").state.history.series
    assert (b.values()[-31:, 0] == 0).tolist() == [True] * 3 + [False] * 28
    assert (c.end_time(), c.values()[-31:].max()) == (pd.Timestamp("2020-07-31"), 0)


def test_numbers_of_shops_are_not_taken_for_positions(run):
    tiny().fit([daily(182, seed) for seed in range(3)]).save("model.pt")
    save("new.csv", shops().replace({"shop": {"a": "1", "b": "2"}}))
    assert "Cannot tell which" in run("update model.pt new.csv --time date --target mw --group shop", code=1).err


@pytest.mark.parametrize("keyed", [False, True])
def test_another_shop_is_not_merged_into_a_lone_series(run, keyed):
    table = shops()
    [series] = read_series(table.query("shop == 'a' and date < '2020-07-01'"), "date", "mw", "shop")
    tiny().fit({"first": series} if keyed else series).save("model.pt")
    save("b.csv", table.query("shop == 'b'")), save("plain.csv", table.query("shop == 'a'").drop(columns="shop"))
    assert "New series: 'b'." in run("update model.pt b.csv --out both.pt").err
    assert "Learned from 62 new windows" in run("update model.pt plain.csv").out


def test_an_empty_flag_is_off_for_a_model_from_python_too(run):
    table = shops(190).assign(promo=lambda rows: np.where(rows["date"].dt.day == 20, "x", None))
    table["mw"] = table["mw"].where(table["date"] < "2020-07-04")
    columns = {"time": "date", "target": "mw", "group": "shop", "future_covariates": "promo"}
    model = tiny(**NO_GENERIC).fit(**read_series(table.query("date < '2020-07-01'"), **columns))
    model.save("model.pt")
    save("recent.csv", table.query("date >= '2020-06-18'"))
    expected = values(model.predict(4, **read_series(table, **columns)))
    np.testing.assert_allclose(table_in(run("forecast model.pt recent.csv"))["mw"], expected, rtol=1e-6)


def test_a_trace_of_rain_is_not_true_for_a_model_from_python(run):
    table = load(200).assign(rain=np.arange(200) % 5 * 1.5)
    tiny().fit(**read_series(table[:182], "date", "mw", past_covariates="rain")).save("model.pt")
    save("recent.csv", table[182:].assign(rain="T"))
    assert "'rain'" in run("forecast model.pt recent.csv", code=1).err


@pytest.mark.parametrize("keyed", [False, True])
def test_series_are_found_by_the_columns_that_they_came_from(run, keyed):
    table = shops()
    if keyed:
        group = dict(zip("xy", read_series(table, "date", "mw", "shop"), strict=True))
        options, header = "--group shop", ["date", "shop", "mw"]
    else:
        table = table.pivot(index="date", columns="shop", values="mw").reset_index()
        group = dict(enumerate(TimeSeries.from_dataframe(table, "date", name) for name in "ba"))
        options, header = "", ["date", "b", "a"]
    train = {name: series[:182] for name, series in group.items()}
    model = tiny().fit(train if keyed else list(train.values()))
    model.save("model.pt")
    save("new.csv", table)
    run(f"update model.pt new.csv {options}")
    written = table_in(run("forecast model.pt"))
    assert written.columns.tolist() == header
    np.testing.assert_allclose(
        written.select_dtypes(float).T.values.ravel(), values(model.update(group).predict(4)), rtol=1e-6
    )
