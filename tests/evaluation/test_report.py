import re
from html.parser import HTMLParser

import pandas as pd
import pytest
from darts.models import LinearRegressionModel, NaiveMean

from darts_tdg import compare, read_series
from darts_tdg.evaluation.runner import OPTIONAL
from tests.helpers import daily, tiny

NAMES = ["<script>alert(1)</script>", '"><img src=x> {{ 7*7 }} $\\bad$ 北京']
PLAIN = tiny(LinearRegressionModel, method="none")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.html = path.read_text("utf-8")
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.text += data if self.lasttag not in ("style", "title") else ""


@pytest.fixture(scope="module")
def result():
    series = [daily(244, seed, ["<b>mw</b>"]).with_metadata({"shop": name}) for seed, name in enumerate(NAMES)]
    rivals = {"<i>$mean\\$": NaiveMean()}
    return compare(
        tiny(), series, "2020-07-01", stride=3, metric=["mse", "bias"], models=rivals, skip=OPTIONAL, verbose=False
    )


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    result.to_html(path := tmp_path_factory.mktemp("report") / "report.html", notes=["Dropped <u>3</u> rows."])
    return Page(path)


def test_the_verdict_comes_first_and_the_figures_are_the_results(result, page):
    parts = [result.verdict.split(".")[0], "Error and cost", "All metrics", "Error by period", "Forecasts against"]
    parts += ["path", "When each method", "skipped"]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    row, updated = result.overall.loc["<i>$mean\\$"], result.overall["mse"]["updated"]
    shown = re.search(r"<i>\$mean\\\$\s+([\d.]+)\s+(\S+?)%(\S+?)% to (\S+?)%", page.text.replace(",", ""))
    expected = [row["mse"], *(100 * row[["difference", "low", "high"]] / updated)]
    assert list(map(float, shown.groups())) == pytest.approx(expected, rel=0.01, abs=0.06)


def test_only_clear_differences_are_marked(result, page):
    marked = re.findall('<td class="(worse|better)"', page.html)
    assert len(marked) == ((result.overall["low"] > 0) | (result.overall["high"] < 0)).sum() > 0


def test_the_base_alone_is_not_charged_for_the_prompts(result):
    seconds = result.overall["fit_seconds"]
    assert 0 < seconds["without_prompts"] < seconds["left_alone"] < seconds["updated"]


def test_names_stay_text(page):
    assert all(name in page.text for name in [*NAMES, "<b>mw</b>", "Dropped <u>3</u> rows."])
    assert not page.tags & {"script", "b", "i", "u"}


def test_a_series_that_ends_before_the_test_is_named(page, tmp_path):
    series = [daily(length).with_metadata({"shop": name}) for name, length in {"Closed": 150, "Open": 213}.items()]
    compare(PLAIN, series, "2020-07-01", stride=5, metric="correlation", skip=OPTIONAL, verbose=False).to_html(
        tmp_path / "report.html"
    )
    assert "No forecast was scored for 1 series: Closed." in Page(tmp_path / "report.html").text
    assert "Higher is better" in Page(tmp_path / "report.html").text
    assert "No forecast was scored" not in page.text


def test_it_needs_no_other_file(page):
    assert len(page.links) >= 6
    assert all(link.startswith("data:image/svg+xml") for link in page.links)


def test_an_integer_index_and_too_few_origins(tmp_path):
    series = daily(105).with_times_and_values(pd.RangeIndex(105), daily(105).values())
    compare(tiny(LinearRegressionModel, method="none", period=50), series, 100, skip=OPTIONAL, verbose=False).to_html(
        tmp_path / "report.html"
    )
    assert "too few origins" in Page(tmp_path / "report.html").text


def test_periods_follow_the_local_calendar():
    times = pd.date_range("2021-02-20", "2021-04-03", freq="h", tz="Australia/Sydney")
    series = read_series(pd.DataFrame({"mw": times.hour}, index=times))
    start = pd.Timestamp("2021-03-31 12:00", tz="Australia/Sydney")
    origins = compare(PLAIN, series, start, skip=OPTIONAL, verbose=False).origins
    assert origins["period"].astype(str).tolist()[11:13] == ["2021-03-01", "2021-04-01"]
