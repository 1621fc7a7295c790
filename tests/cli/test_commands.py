import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from darts.utils.likelihood_models import GaussianLikelihood

from darts_tdg import TemporalPromptForecaster, read_series
from darts_tdg.cli.table_options import COLUMNS, GRID, SPELLING
from darts_tdg.evaluation.runner import OPTIONAL
from darts_tdg.reading.layout import CHOICES
from tests.helpers import daily, tiny

FIT = "fit load.csv --time date --target mw --horizon 4 --out model.pt -q"
LINEAR = "--base LinearRegressionModel"  # for what does not depend on the base
QUICK_FIT = f"{FIT} {LINEAR}"


def load(days=244, seed=0, **columns):
    """January to August 2020, or more."""
    series = daily(days, seed)
    return pd.DataFrame({"date": series.time_index, "mw": series.values().ravel(), **columns})


def save(name, table, **options):
    table.to_csv(name, index=False, **options)


def table_in(outcome):
    return pd.read_csv(io.StringIO(outcome.out))


def test_trees_as_the_base(run):
    table = load()
    save("load.csv", table[:182]), save("new.csv", table[182:213])
    assert "LightGBMModel, 45 steps in and 4 out" in run(FIT, "--base", "LightGBMModel").out
    run("update model.pt new.csv")
    np.testing.assert_allclose(table_in(run("forecast model.pt"))["mw"], table["mw"][213:217], rtol=0.1)


def test_the_monthly_routine_equals_the_library(run):
    table = load()
    save("load.csv", table[:182]), save("new.csv", table[182:213]), save("recent.csv", table[213:216])
    assert "Data cutoff:    2020-06-30" in run(FIT).out
    model = TemporalPromptForecaster.load("model.pt")
    assert model.add_encoders == {"cyclic": {"future": ["dayofweek"]}}
    assert "Learned from 31 new windows" in run("update model.pt new.csv").out
    assert "Nothing new" in run("update model.pt new.csv").out
    run("forecast model.pt recent.csv --out forecast.csv")
    series = read_series(table, "date", "mw")
    expected = model.update(series[182:213], verbose=False).predict(4, series[:216], verbose=False)
    assert expected.start_time() == pd.Timestamp("2020-08-04")
    written = read_series("forecast.csv", "date", "mw")
    assert written.time_index.tolist() == expected.time_index.tolist()
    np.testing.assert_allclose(written.values(), expected.values(), rtol=1e-6)
    assert table_in(run("forecast model.pt"))["date"][0] == "2020-08-01"

    TemporalPromptForecaster.load("model.pt").update(series, verbose=False).save("model.pt")  # from Python
    assert table_in(run("forecast model.pt"))["date"][0] == "2020-09-01"


def test_the_model_remembers_how_its_file_is_spelled(run):
    table, german = load(), {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"}
    save("load.csv", table[:182], **german), save("one.csv", table[182:183].rename(columns=str.upper), **german)
    run(QUICK_FIT)
    assert "up to 2020-07-01" in run("update model.pt one.csv").out
    save("us.csv", table[183:185], date_format="%m/%d/%Y")
    assert "up to 2020-07-03" in run("update model.pt us.csv --date-order mdy").out


def test_many_series_with_covariates(run):
    def shops(names, days):
        tables = [load(days, seed, shop=name, open=np.arange(days) % 7 < 5) for seed, name in enumerate(names)]
        return pd.concat(tables)

    save("load.csv", pd.concat([shops(["North", "=cmd|x"], 182), shops(["Kiosk"], 182)[-5:]]))
    assert "'Kiosk'" in run(QUICK_FIT, "--group", "shop", "--future-covariates", "open").err
    new = shops(["NORTH", "=cmd|x", "West"], 217).query("date >= '2020-07-01'")
    save("new.csv", new.query("date < '2020-08-01'"))
    updated = run("update model.pt new.csv")
    assert "New series: 'West'." in updated.err
    assert "Learned from 62 new windows" in updated.out
    assert "needs `--future-covariates` 'open' from 2020-08-01" in run("forecast model.pt new.csv", code=1).err
    save("recent.csv", new.assign(mw=new["mw"].where(new["date"] < "2020-08-01")))
    forecast = run("forecast model.pt recent.csv")
    assert table_in(forecast).groupby("shop")["date"].min().to_dict() == dict.fromkeys(
        ["'=cmd|x", "North", "West"], "2020-08-01"
    )


def test_a_second_series_is_not_taken_for_the_first(run):
    save("load.csv", load(182, shop="a")), save("new.csv", load(244, 1, shop="b")[182:].eval("mw = mw + 20"))
    run(QUICK_FIT, "--group", "shop")
    before = table_in(run("forecast model.pt"))
    run("update model.pt new.csv")
    after = table_in(run("forecast model.pt")).set_index("shop")
    assert after.groupby("shop")["date"].min().to_dict() == {"a": "2020-07-01", "b": "2020-09-01"}
    np.testing.assert_allclose(after["mw"]["a"], before["mw"], rtol=0.1)


def test_a_wide_table_comes_back_wide(run):
    save("load.csv", load(182).assign(**{"@east": lambda table: 100 * table["mw"]}))
    run(f"fit load.csv --time date --wide --out model.pt -q {LINEAR}")
    forecast = table_in(run("forecast model.pt load.csv"))
    assert forecast.columns.tolist() == ["date", "mw", "'@east"]
    np.testing.assert_allclose(forecast["'@east"], 100 * forecast["mw"], rtol=1e-4)


def test_columns_of_a_wide_table_come_and_go(run):
    table = load().assign(east=lambda table: 2 * table["mw"], late=lambda table: 3 * table["mw"])
    (
        save("load.csv", table[:182].drop(columns="late")),
        save("new.csv", table[182:].drop(columns="mw").rename(columns={"east": "EAST"})),
    )
    run(f"fit load.csv --time date --wide --out model.pt -q {LINEAR}")
    assert "New series: 'late'." in run("update model.pt new.csv").err
    outcome = run("forecast model.pt")
    assert "before 2020-08-31 00:00:00: 'mw'." in outcome.err
    starts = table_in(outcome).set_index("date").apply(pd.Series.first_valid_index).to_dict()
    assert starts == {"mw": "2020-07-01", "east": "2020-09-01", "late": "2020-09-01"}


def test_a_plan_alone_is_enough_and_a_closed_shop_stops_no_other(run):
    table = load(186, shop="Open", sale=np.arange(186) % 5 == 0, rain=np.arange(186) % 3)
    table.loc[182:, ["mw", "rain"]] = np.nan
    closed = table[:150].assign(shop="Closed")
    save("load.csv", pd.concat([table[:182], closed])), save("all.csv", pd.concat([table, closed]))
    save("plan.csv", table[182:].assign(shop="OPEN")), save("other.csv", table[182:].assign(shop="Other"))
    run(QUICK_FIT, "--group", "shop", "--future-covariates", "sale", "--past-covariates", "rain")
    whole = run("forecast model.pt all.csv")
    assert "for lack of future covariates: 'Closed'" in whole.err
    assert table_in(whole)["shop"].tolist() == ["Open"] * 4
    assert run("forecast model.pt plan.csv").out == whole.out
    assert "no number in 'mw'" in run("forecast model.pt other.csv", code=1).err
    run("update model.pt plan.csv")
    assert run("forecast model.pt").out == whole.out


def test_a_few_values_in_other_units_and_a_revision_are_noted(run):
    table = load()
    save("load.csv", table[:182])
    run(QUICK_FIT)
    save("recent.csv", table[182:185].assign(mw=1000 * table["mw"]))
    outcome = run("forecast model.pt recent.csv")
    assert "Treated as missing" in outcome.err
    np.testing.assert_allclose(table_in(outcome)["mw"], table["mw"][185:189], rtol=0.15)
    assert "revised" not in run("update model.pt load.csv").err
    save("new.csv", table[180:182].assign(mw=55))
    assert "2 late or revised values" in run("update model.pt new.csv").err


def test_a_forecast_is_the_median_of_its_samples(run):
    save("load.csv", load(182))
    tiny(likelihood=GaussianLikelihood()).fit(read_series("load.csv", "date", "mw")).save("model.pt")
    samples = TemporalPromptForecaster.load("model.pt").predict(4, num_samples=100, random_state=0)
    np.testing.assert_allclose(table_in(run("forecast model.pt"))["mw"], samples.median().values().ravel())


def test_an_output_has_the_format_of_its_name_and_replaces_only_its_kind(run):
    save("load.csv", load(182))
    run(QUICK_FIT)
    expected = table_in(run("forecast model.pt"))["mw"]
    for name in ("f.csv", "f.csv", "f.parquet", "f.csv.gz", "f.csv.zip"):
        run("forecast model.pt --out", name)
        np.testing.assert_allclose(read_series(name, "date", "mw").values().ravel(), expected)
    run("update model.pt load.csv --out second.model")
    assert "overwrite a model" in run("forecast model.pt --out second.model", code=1).err
    assert "not a model" in run("update model.pt load.csv --out f.csv", code=1).err
    run("update model.pt load.csv --out second.model")


def test_the_test_grows_until_it_can_give_a_verdict(run):
    save("load.csv", load(366))
    command = f"compare load.csv --time date -q {LINEAR} --skip {' '.join(OPTIONAL)}"
    assert re.match(r"Best choice.*140 of 140 origins", run(command).out, re.DOTALL)  # five months, and not three
    assert "too few origins" in run(command, "--test-periods", "3").out
    save("load.csv", load(60).assign(date=pd.date_range("2020", periods=60, freq="MS")))
    assert "7 of 7 origins" in run(command).out  # a longer test would shorten the horizon of 6


def test_local_times_go_in_and_come_out(run):
    times = pd.date_range("2021-10-18", "2021-10-30 23:00", freq="h", tz="Europe/Berlin")
    save("load.csv", pd.DataFrame({"date": times.tz_localize(None), "mw": times.hour}))
    assert "2 from 2021-10-18 00:00:00" in run(FIT, "--tz", "Europe/Berlin", "--period", "week").out
    assert TemporalPromptForecaster.load("model.pt").add_encoders["tz"] == "Europe/Berlin"
    hours = table_in(run("forecast model.pt"))["date"].str[11:].tolist()
    assert hours == ["00:00:00+02:00", "01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00"]


def test_a_failed_update_leaves_the_model_as_it_was(run, monkeypatch):
    table = load()
    save("load.csv", table[:182])
    run(QUICK_FIT)
    saved, new = Path("model.pt").read_bytes(), table[182:]
    faults = {
        "no column 'mw'": new.rename(columns={"mw": "kw"}),
        "holds no finite number": new.assign(mw="n.v."),
        "keeps its step of 'D'": new.assign(date=pd.date_range("2020-07-01", periods=len(new), freq="h")),
        "or longer than all": new.assign(date=new["date"] + pd.DateOffset(years=10)),
    }
    for message, faulty in faults.items():
        save("new.csv", faulty)
        assert message in run("update model.pt new.csv -q", code=1).err
    for factor in (1000, 0.001):  # which may be right, so it is no failure
        save("new.csv", new.assign(mw=factor * new["mw"]))
        assert "Check the units" in run("update model.pt new.csv -q --out other.pt").err
    save("new.csv", new)
    for error, code in [(OSError("No space left on device"), 1), (KeyboardInterrupt(), 130)]:

        def fail(model, file, error=error):
            file.write(b"half")
            raise error

        monkeypatch.setattr(torch, "save", fail)
        run("update model.pt new.csv", code=code)
    assert Path("model.pt").read_bytes() == saved
    assert {path.suffix for path in Path().glob(".*")} == {".lock"}


def test_a_day_ahead_schedule_and_several_metrics(run):
    save("load.csv", load(300).assign(date=pd.date_range("2020-01-20", periods=300, freq="h")))
    model = "load.csv --time date --horizon 4 --gap 14 --base LinearRegressionModel -q"
    out = run(
        f"compare {model} --at 10:00 --test-periods 1 --period week --metric wape bias --pooled --skip", *OPTIONAL
    ).out
    assert re.search(r"wape .* bias .*\n5 of 5 origins", out, re.DOTALL)
    run(f"fit {model} --out m.pt")
    assert run("forecast m.pt").out.splitlines()[1].startswith("2020-02-02 02:00")


def test_compare_tests_on_the_last_months_and_writes_the_report(run):
    save("load.csv", pd.concat([load(247), load(3)]))
    outcome = run(f"compare load.csv --time date --target mw --horizon 4 --report report.html {LINEAR}")
    assert "retrained" in outcome.out
    assert "62 of 62 origins" in outcome.out  # July and August, and the stub of September
    assert "Comparing: 100%" in outcome.err
    page = Path("report.html").read_text("utf-8")
    assert "from 2020-07-01 to 2020-08-31" in page
    assert "Dropped 3 exact duplicate rows." in page


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("", 2, "required: COMMAND"),
        ("fit load.csv --out m.pt", 2, "required: --time"),
        ("fit load.csv --time date --horizon 0 --out m.pt", 2, "whole number above 0"),
        ("fit none.csv --time date --out m.pt", 1, "no file at none.csv"),
        ("fit load.csv --time date --out no/m.pt", 1, "does not exist"),
        ("fit load.csv --time date --out .", 1, "is a folder"),
        ("fit load.csv --time date --out ./load.csv", 1, "would overwrite an input"),
        ("fit load.csv --time date --out m.pt --base Nothing", 1, "Unknown `--base`"),
        ("fit load.csv --time date --out m.pt --base ARIMA", 1, "cannot take prompts"),
        ("fit load.csv --time date --out m.pt --base RNNModel", 1, "Use 'BlockRNNModel'"),
        pytest.param(
            *("fit load.csv --time date --out m.pt --accelerator gpu", 1, "`--accelerator gpu` was asked for"),
            marks=pytest.mark.skipif(torch.accelerator.is_available(), reason="there is a GPU"),
        ),
        ("fit load.csv --time date --out m.pt --period fortnight", 1, "Unknown `--period`"),
        ("fit load.csv --time date --out m.pt --horizon 500", 1, "too short"),
        ("fit load.csv --time date --out m.pt --freq 2D", 1, "`--off-grid nearest`"),
        ("compare load.csv --time date --test-periods 2", 1, "fewer `--test-periods`"),
        ("compare load.csv --time date --skip updated", 1, "Cannot skip"),
        ("update load.csv load.csv", 1, "not a saved model"),
        ("update load.csv m.pt", 1, "darts-tdg update m.pt load.csv"),
        ("forecast none.pt --out f.xlsx", 1, "workbook"),
        ("forecast none.pt", 1, "no saved model"),
        ("forecast none.pt load.csv --out load.csv", 1, "would overwrite an input"),
    ],
)
def test_an_error_is_one_line(run, command, code, message):
    save("load.csv", load(60))
    [line] = run(command, *["-q"] * bool(command), code=code).err.splitlines()
    assert line.startswith("error: ")
    assert message in line
    assert [path.name for path in Path().iterdir()] == ["load.csv"]


def test_a_forecast_needs_its_look_back(run):
    save("load.csv", load(182)), save("late.csv", load(300)[-3:])
    run(QUICK_FIT)
    assert "Pass at least 45 steps" in run("forecast model.pt late.csv", code=1).err


def test_the_options_are_those_of_the_library():
    assert [*COLUMNS, *GRID, *SPELLING] == list(read_series.__annotations__)[1:-1]
    assert {name: tuple(SPELLING[name]["choices"]) for name in CHOICES} == CHOICES


def test_help_loads_no_large_library():
    command = [sys.executable, "-X", "importtime", "-m", "darts_tdg", "fit", "--help"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--horizon" in shown.stdout
    assert "pandas" not in shown.stderr


def test_holidays_reach_the_model(run, tmp_path):
    daily(200).to_dataframe().rename_axis("date").to_csv(table := tmp_path / "days.csv")
    fit = f"fit {table} --time date --target y --base LinearRegressionModel --out {tmp_path / 'days.pt'} --holidays"
    assert "calendar" in run(f"{fit} AU-VIC").out
    assert TemporalPromptForecaster.load(tmp_path / "days.pt").config.holidays.place == "AU-VIC"
    assert "Unknown `--holidays` 'Oz'" in run(f"{fit} Oz", code=1).err
