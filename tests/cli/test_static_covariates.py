import pandas as pd

from darts_tdg import TemporalPromptForecaster, read_series
from darts_tdg.evaluation.runner import OPTIONAL
from tests.cli.test_commands import load, save, table_in
from tests.helpers import tiny

COLUMNS = "--time date --target mw --group shop --static-covariates area kind --horizon 4 -q"


def shops(since="2020", until="2020-07", **facts):
    facts = facts or {"a": (10, "mall"), "b": (30, "street")}
    parts = [load(244, ord(name), shop=name, area=area, kind=kind) for name, (area, kind) in facts.items()]
    return pd.concat(parts).query("@since <= date < @until")


def remembered():
    model = TemporalPromptForecaster.load("model.pt")
    values = [series.static_covariates_values()[0].tolist() for series in model.state.history.series]
    return dict(zip(model.series_names, values, strict=True))


def test_through_a_fit_updates_and_forecasts(run):
    save("load.csv", shops())
    run(f"fit load.csv {COLUMNS} --out model.pt")
    before = run("forecast model.pt").out
    save("bare.csv", shops().drop(columns=["area", "kind"])), save("moved.csv", shops(a=(10, "street"), b=(30, None)))
    assert run("forecast model.pt bare.csv").out == before
    moved = table_in(run("forecast model.pt moved.csv"))["mw"] != table_in(run("forecast model.pt"))["mw"]
    assert moved.tolist() == [True] * 4 + [False] * 4

    new = shops("2020-07", "2020-09", a=(12, None), b=(None, None), c=(20, "park"), d=(5, None))
    save("new.csv", new.drop(columns="kind"))
    assert "needs the static covariates 'kind' of the series 'c'" in run("update model.pt new.csv", code=1).err
    save("new.csv", new.assign(area=None))
    assert "needs the static covariates 'area' of the series 'c'" in run("update model.pt new.csv", code=1).err
    save("new.csv", new)
    notes = run("update model.pt new.csv").err
    assert "New series: 'c', 'd'." in notes
    assert "does not know 'park' in 'kind'" in notes
    assert remembered() == {"a": [12, 1, 0], "b": [30, 0, 1], "c": [20, 0, 0], "d": [5, 0, 0]}
    forecast = table_in(run("forecast model.pt"))
    assert forecast.dropna().groupby("shop")["date"].min().to_dict() == dict.fromkeys("abcd", "2020-09-01")


def test_compare_with_a_launch_in_the_test(run):
    save("load.csv", pd.concat([shops(until="2020-09"), shops("2020-07", "2020-09", c=(20, "park"))]))
    skipped = [name for name in OPTIONAL if name != "retrained"]
    shown = run(f"compare load.csv {COLUMNS} --base LinearRegressionModel --test-periods 2 --skip", *skipped).out
    assert "retrained" in shown
    assert "nan" not in shown.lower()


def test_a_model_from_python_reads_them_on_request(run):
    tiny().fit(read_series(shops(), "date", "mw", "shop", static_covariates=["area", "kind"])).save("model.pt")
    save("new.csv", shops("2020-07", "2020-08", a=(12, "mall"), c=(20, "street")))
    assert "`--static-covariates` names their columns" in run("update model.pt new.csv", code=1).err
    run("update model.pt new.csv --static-covariates area kind")
    assert remembered() == {"a": [12, 1, 0], "b": [30, 0, 1], "c": [20, 0, 1]}


def test_a_base_that_cannot_use_them_is_named(run):
    save("load.csv", shops(until="2020-02"))
    assert "takes no static covariates" in run(f"fit load.csv {COLUMNS} --base GlobalNaiveSeasonal --out model.pt").err
