import io
import json
from pathlib import Path

import pandas as pd

from tests.cli.test_commands import load, save


def test_quantiles_and_the_status_of_a_model(run):
    table = load(305)
    save("load.csv", table[:244]), save("september.csv", table[244:274])
    save("october.csv", table[274:].eval("mw = 0.6 * mw"))
    run("fit load.csv --time date --target mw --horizon 3 --base LinearRegressionModel --quantiles 0.1 0.9 --out m.pt")
    forecast = pd.read_csv(io.StringIO(run("forecast m.pt").out))
    assert list(forecast) == ["date", "mw", "mw_q0.100", "mw_q0.500", "mw_q0.900"]
    assert forecast.eval("`mw_q0.100` < mw == `mw_q0.500` < `mw_q0.900`").all()

    assert "no update has tested" in run("status m.pt").out
    assert "Carry on: from 2020-09-01, WAPE" in run("update m.pt september.csv").out
    assert "2020-09-01" in run("status m.pt").out
    assert run("update m.pt october.csv").out.splitlines()[-1].startswith("Fit again")
    status = json.loads(run("status m.pt --json --report status.html", code=3).out)
    assert (status["advice"], status["findings"][0]["finding"]) == ("fit again", "new level")
    assert "<h1>Fit again</h1>" in Path("status.html").read_text()
