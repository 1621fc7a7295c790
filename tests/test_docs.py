"""Runs each page's Python and `darts-tdg` examples, in their order, beside the files that they name."""

import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import darts_tdg
from darts_tdg import models, split_by_period
from darts_tdg.cli.main import main
from tests.helpers import daily

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]


def examples(page):
    # Those that need a download are in `py` and `bash` blocks, and tests/forecasting/test_foundation.py has their like.
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            yield block
        else:
            yield from (shlex.split(line)[1:] for line in block.splitlines() if line.startswith("darts-tdg"))


def write_tables():
    load = daily(220).to_series().rename("mw").rename_axis("date")
    for name, rows in {"load": load[:182], "new": load[182:213], "recent": load[213:]}.items():
        rows.to_csv(f"{name}.csv")
    sales = pd.DataFrame({"sold": load.mask(np.arange(220) > 210), "open": load.index.dayofweek < 6})
    pd.concat([sales.assign(shop="North"), sales.assign(shop="South")]).to_csv("sales.csv")


PAGES = [page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))] if any(examples(page))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tables()
    names = {}
    if page.name == "README.md":  # it leaves the data to the reader
        X = np.random.default_rng(0).normal(size=(120, 2))
        names = {"X": X, "y": X[:, 0] > 0, "timestamps": pd.date_range("2020", periods=120), "X_next_month": X}
        names["series_by_month"] = split_by_period(daily(60))
    for example in examples(page):
        if isinstance(example, str):
            exec(example, names)
        else:
            # Retraining takes most of the time, and the pages' Python examples run it.
            assert main(example + ["--skip", "retrained"] * (example[0] == "compare")) == 0
    if "model" in names:  # an unfitted one raises
        assert (names["result"].model if "result" in names else names["model"]).summary()


def test_the_reference_lists_every_export():
    listed = re.findall(r"^::: \S*\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE)
    assert {*darts_tdg.__all__, *models.__all__} <= set(listed)


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/(\S+\.md)\)", (ROOT / "README.md").read_text("utf-8")))
    assert linked == {page.name for page in (ROOT / "docs").glob("*.md")} - {"index.md"}


FOR_THE_PACKAGE = ("panel", "runner", "forecast_options")  # which the reference does not show


def documented():
    """Everything in the reference, with the methods that this package gives it."""
    for path in re.findall(r"^::: (\S+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.MULTILINE):
        module, _, name = path.rpartition(".")
        yield path, (found := getattr(import_module(module), name))
        for owner in found.__mro__ if isinstance(found, type) and name not in ("Table", "FitReport") else ():
            for method, member in vars(owner).items() if owner.__module__.startswith("darts_tdg") else ():
                function = getattr(member, "__func__", member)
                if inspect.isfunction(function) and function.__name__[0] != "_" and method not in FOR_THE_PACKAGE:
                    yield f"{path}.{method}", function


def test_the_reference_describes_every_parameter():
    lacking = {}
    for path, member in documented():
        text = inspect.getdoc(member) or ""
        entries = re.findall(r"^([*\w, ]+)\n {4}\S", text.partition("\n---")[2], re.MULTILINE)
        listed = {name.strip(" *") for entry in entries for name in entry.split(",")}
        function = member.__init__ if isinstance(member, type) else member
        own = getattr(function, "__module__", "").startswith("darts_tdg")
        wanted = (
            set(inspect.signature(function, follow_wrapped=path.endswith(".predict")).parameters) - {"self", "cls"}
            if own
            else set()
        )
        if not text or wanted - listed:
            lacking[path] = wanted - listed
    assert not lacking, lacking
