import pickle
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from darts_tdg import LinearDDAClassifier, TemporalPromptClassifier, compare_tables
from darts_tdg.data.drifting_tables import rotated_gaussian
from darts_tdg.evaluation import bootstrap
from darts_tdg.evaluation.metrics import HIGHEST, LOWEST
from darts_tdg.evaluation.tables.metrics import read_metrics
from darts_tdg.evaluation.tables.rivals import Trees
from darts_tdg.evaluation.tables.runner import OPTIONAL, Predictions
from tests.evaluation.test_report import Page
from tests.tabular.estimators import quick

X, Y, DOMAINS = rotated_gaussian(domains=8, size=60, degrees=20)
MONTHS = pd.Timestamp("2024-01-05") + pd.to_timedelta(30 * DOMAINS + np.arange(len(Y)) % 20, "D")
NAME = "<script>$\\bad$"
run = partial(compare_tables, verbose=False)


def prompts(**parameters):
    """Trained enough for updates to change its predictions."""
    return quick("prompts", max_steps=30, **parameters)


def linear(**parameters):
    return LinearDDAClassifier(shrinkage=0.01, memory=0, fallback=False, **parameters)


@pytest.fixture(scope="module")
def result():
    others = {NAME: LogisticRegression(), "ridge": RidgeClassifier()}
    return run(prompts(), X, Y, DOMAINS, metric=["error_rate", "log_loss", "roc_auc"], models=others)


def test_the_scores_are_those_of_a_loop_by_hand(result):
    model, by_hand = prompts().fit(X[:240], Y[:240], DOMAINS[:240]), {}
    by_hand["left_alone"] = model.predict_proba(X[240:], DOMAINS[240:])
    by_hand["without_prompts"] = prompts(method="none").fit(X[:240], Y[:240], DOMAINS[:240]).predict_proba(X[240:])
    updated, refitted = [], []
    for domain in range(4, 8):
        own, past = domain == DOMAINS, domain > DOMAINS
        updated.append(model.predict_proba(X[own], domain))
        model.update(X[own], Y[own], domain)
        refitted.append(LogisticRegression().fit(X[past], Y[past]).predict_proba(X[own]))
    for row, found in (by_hand | {"updated": np.vstack(updated), NAME: np.vstack(refitted)}).items():
        wrong = found.argmax(axis=1) != Y[240:]
        expected = [wrong.mean(), metrics.log_loss(Y[240:], found), metrics.roc_auc_score(Y[240:], found[:, 1])]
        np.testing.assert_allclose(result.overall.loc[row, ["error_rate", "log_loss", "roc_auc"]], expected, rtol=1e-5)
        np.testing.assert_allclose(result.by_period[row], wrong.reshape(4, -1).mean(axis=1))
    assert not np.allclose(result.probabilities["updated"], result.probabilities["left_alone"])
    assert result.by_period.index.tolist() == [4, 5, 6, 7]
    assert result.overall.loc["ridge", ["error_rate", "log_loss"]].isna().tolist() == [False, True]


def test_costs(result):
    once = ["left_alone", "without_prompts", "constant"]
    assert result.overall["fits"].to_dict() == {row: 1 if row in once else 4 for row in result.overall.index}
    assert result.overall["update_seconds"].isna()[lambda missing: missing].index.tolist() == once
    own = result.fits.query("row == 'updated'")[["kind", "time", "first", "last"]].to_numpy().tolist()
    assert own == [["fit", 4, 0, 3], ["update", 5, 4, 4], ["update", 6, 5, 5], ["update", 7, 6, 6]]


def test_the_verdict_leads_and_users_text_stays_text(result, tmp_path):
    result.to_html(tmp_path / "report.html", title="<b>", notes=["<u>"])
    page = Page(tmp_path / "report.html")
    assert repr(result).startswith("Best choice: ")
    assert page.text.index(result.verdict.split(".")[0]) < page.text.index("Error and cost")
    assert not page.tags & {"script", "b", "u"}
    assert all(text in page.text for text in (NAME, "240 rows were predicted, in 4 periods, from 4 to 7", "ROC AUC"))
    (figure := result.plot()).canvas.draw()
    plt.close(figure)


@pytest.mark.parametrize("gap", [0, 1])
def test_no_row_sees_a_later_label(gap):
    order = np.random.default_rng(0).permutation(len(Y))
    flipped = np.where(6 - gap <= DOMAINS, 1 - Y, Y)  # all that is unknown when domain 6 is predicted
    first, second = (
        run(prompts(), X[order], y[order], DOMAINS[order], start=5, gap=gap, models=[LogisticRegression()])
        for y in (Y, flipped)
    )
    early = first.predictions["period"] <= 6
    for row, found in first.probabilities.items():
        np.testing.assert_array_equal(found[early], second.probabilities[row][early])
        learns = row not in ("left_alone", "without_prompts", "constant")
        assert (found != second.probabilities[row]).any() == learns, row
    assert set(first.probabilities) == set(first.overall.index)
    assert (first.fits["time"] - first.fits["last"] == gap + 1).all()


def test_dda_wins_on_a_rotation_and_is_called_by_its_name():
    X, y, domains = rotated_gaussian(domains=10, size=100, degrees=20)
    found = run(linear(), X, y, domains, skip="retrained_trees", n_jobs=1)
    assert found.best == "updated"
    assert found.verdict.startswith("Best choice: simulated domains, updated each period")
    assert "prompts" not in found.verdict.lower()
    with pytest.warns(UserWarning, match="pooled"):
        pooled = linear().fit(X[:500], y[:500])
    np.testing.assert_allclose(found.probabilities["without_prompts"], pooled.predict_proba(X[500:]))


def test_a_domain_column_an_empty_month_and_a_start_by_date():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "day": MONTHS}, index=DOMAINS)[DOMAINS != 5]
    model = linear(domain_column="day", period="month")
    found = run(model, table, Y[DOMAINS != 5], start="2024-06", gap=1, skip=OPTIONAL, models={"dda": linear()})
    assert found.by_period.index.strftime("%b").tolist() == ["Jul", "Aug"]
    assert found.fits.query("row == 'updated'")["last"].dt.strftime("%b").tolist() == ["May"]
    np.testing.assert_array_equal(found.probabilities["dda"], found.probabilities["updated"])
    assert found.verdict.startswith("There are too few periods")
    assert not hasattr(model, "classes_")


def test_classes_may_come_and_go_and_domains_have_names(tmp_path):
    y = np.array(["no", "yes", "new", "gone"])[np.select([DOMAINS == 5, (DOMAINS == 6) & (Y == 1)], [0, 2], Y)]
    y[:5] = "gone"
    names = pd.Categorical.from_codes(DOMAINS, [f"$\\{letter}$" for letter in "hgfedcba"], ordered=True)
    found = run(linear(), X, y, names, metric=["log_loss", "roc_auc", "brier", "f1_macro"], skip=OPTIONAL[:3])
    assert found.overall[["log_loss", "roc_auc", "brier", "f1_macro", "low"]].notna().all(axis=None)
    assert found.scores["roc_auc"].by_period["updated"].isna().tolist() == [False, True, False, False]
    assert "a class that the first fit did not: 'new'" in found.notes[0]
    assert found.by_period.index[0] == "$\\d$"
    found.to_html(tmp_path / "report.html")


@pytest.mark.parametrize(
    ("labels", "first"),
    [
        (202307 + DOMAINS + 88 * (DOMAINS > 5), "202311"),
        (pd.period_range("2024", periods=8, freq="W")[DOMAINS], "01-29"),
    ],
)
def test_periods_keep_their_names_and_a_result_can_be_saved(labels, first):
    found = pickle.loads(pickle.dumps(run(linear(), X, Y, labels, skip=OPTIONAL)))
    assert first in str(found.by_period.index[0])
    assert len(found.plot_errors(Figure().subplots()).lines) == 3


def test_a_model_that_is_left_alone_goes_on_beyond_its_reach():
    X, y, domains = rotated_gaussian(domains=58, size=10, degrees=1)
    found = run(linear(), X, y, domains, start=4, skip=OPTIONAL)
    farthest = linear().fit(X[:40], y[:40], domains[:40]).predict_proba(X[-50:], 53)
    np.testing.assert_allclose(found.probabilities["left_alone"][-50:], farthest)


@pytest.mark.parametrize(("loss", "metric"), [("squared_error", "mse"), ("absolute_error", "mae")])
def test_a_regressors_loss_chooses_the_metric_and_the_constant(loss, metric):
    y = np.exp(X[:, 0])
    found = run(quick("regressor", loss=loss), X, y, DOMAINS, start=0.9, skip=OPTIONAL[:2], models=LinearRegression())
    constant, power = (y[:420].mean(), 2) if metric == "mse" else (np.median(y[:420]), 1)
    assert found.overall[metric]["constant"] == pytest.approx((abs(y[420:] - constant) ** power).mean())
    assert found.overall[metric]["retrained_trees"] < found.overall[metric]["constant"]


def test_weights_reach_the_rows_that_take_them():
    weights, frozen = 1 + 9 * Y, FrozenEstimator(LogisticRegression().fit(X[:60], Y[:60]))
    others = [make_pipeline(StandardScaler(), DummyClassifier()), KNeighborsClassifier(), frozen]
    found = run(linear(), X, Y, DOMAINS, start=7, sample_weight=weights, models=others, skip=OPTIONAL[:3])
    for row in ("constant", "Pipeline"):
        assert found.probabilities[row][0, 1] == pytest.approx(np.average(Y[:420], weights=weights[:420]))
    assert "'KNeighborsClassifier'" in found.notes[0]
    np.testing.assert_array_equal(found.probabilities["FrozenEstimator"], frozen.predict_proba(X[420:]))


def test_a_fitted_base_is_kept_and_its_retrained_rivals_start_anew():
    base = LogisticRegression().fit(X[:60], Y[:60])
    found = run(base, X, Y, DOMAINS, start=7, skip="retrained_trees")
    weights = 0.5 ** ((6 - DOMAINS[:420]) / 2)
    expected = {
        "without_prompts": base,
        "retrained": LogisticRegression().fit(X[:420], Y[:420]),
        "retrained_recent": LogisticRegression().fit(X[:420], Y[:420], sample_weight=weights / weights.mean()),
    }
    for row, model in expected.items():
        np.testing.assert_allclose(found.probabilities[row], model.predict_proba(X[420:]), atol=1e-3)
    assert "The base came fitted" in found.notes[0]
    assert "retrained_recent" not in run(KNeighborsClassifier(), X, Y, DOMAINS, start=7).overall.index


def test_a_fitted_pipeline_may_read_the_domain_column():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "month": DOMAINS})
    base = make_pipeline(StandardScaler(), LogisticRegression()).fit(table[:240], Y[:240])
    found = run(TemporalPromptClassifier(base=base, domain_column="month"), table, Y, start=6, skip=OPTIONAL)
    np.testing.assert_allclose(found.probabilities["without_prompts"], base.predict_proba(table[360:]), atol=1e-3)


def test_the_trees_cope_with_any_column():
    shop = np.arange(900) % 300
    table = pd.DataFrame({"shop": shop.astype(str), "kind": pd.Categorical(shop % 2), "note": map(hex, range(900))})
    table = table.assign(day=pd.Timestamp("2024"), empty=pd.Categorical([None] * 900), size=np.inf)
    trees = Trees(class_weight="balanced").fit(table, shop % 2)
    np.testing.assert_array_equal(trees.predict(table.assign(shop="new")), shop % 2)


def cost(actual, predicted):
    return np.mean(5 * ((actual == "yes") & (predicted == "no")) + ((actual == "no") & (predicted == "yes")))


WORDS, CHANCE = np.array(["no", "yes"]), 1 / (1 + np.exp(-X[:, 0]))


@pytest.mark.parametrize(
    ("metric", "expected", "best"),
    [
        ("brier", metrics.brier_score_loss(Y, CHANCE), LOWEST),
        ("neg_log_loss", -metrics.log_loss(Y, CHANCE), HIGHEST),
        (metrics.log_loss, metrics.log_loss(Y, CHANCE), LOWEST),
        (metrics.roc_auc_score, metrics.roc_auc_score(Y, CHANCE), HIGHEST),
        ("average_precision", metrics.average_precision_score(Y, CHANCE), HIGHEST),
        ("f1", metrics.f1_score(Y, CHANCE > 0.5), HIGHEST),
        (metrics.make_scorer(metrics.recall_score, pos_label="no"), metrics.recall_score(1 - Y, CHANCE < 0.5), HIGHEST),
        (cost, cost(WORDS[Y], WORDS[1 * (CHANCE > 0.5)]), LOWEST),
    ],
)
def test_metrics_for_classes(metric, expected, best):
    [found] = read_metrics(metric, WORDS[Y], WORDS)
    predictions = Predictions(WORDS[1 * (CHANCE > 0.5)], np.c_[1 - CHANCE, CHANCE])
    assert (found.score(WORDS[Y], predictions, WORDS), found.best) == (pytest.approx(expected), best)


def test_metrics_for_numbers():
    given = {"a": "rmse", "b": "neg_median_absolute_error", "c": metrics.r2_score, "d": lambda y, p: np.mean(p - y)}
    found = read_metrics(given, y := np.array([0.0, 1, 2]), None)
    assert [one.best for one in found] == [LOWEST, HIGHEST, HIGHEST, 0]
    assert [one.score(y, Predictions(y + 2), None) for one in found] == [2, -2, -5, 2]


class Lucky(ClassifierMixin, BaseEstimator):
    """Follows the first column, unless the third gives the label away."""

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.where(X[:, 2] == 0, X[:, 0] > 0, X[:, 2] > 0).astype(int)


def test_a_lead_from_one_lucky_domain_is_not_clear_however_many_rows_it_has():
    X, y, domains = rotated_gaussian(domains=8, size=1000, degrees=0)
    y = np.where(np.random.default_rng(0).random(len(y)) < 0.3, 1 - y, y)
    guess = np.where(domains == 6, 2 * y - 1, 0)
    found = run(linear(), np.c_[X, guess], y, domains, models=Lucky(), skip=OPTIONAL).overall.loc["Lucky"]
    assert found["low"] < found["difference"] < -0.05
    assert found["high"] > 0


@pytest.mark.parametrize("count", [4, 15])
def test_the_intervals_cover_the_truth(count):
    rng, times, covered = np.random.default_rng(0), np.arange(count).repeat(20), 0
    for _ in range(200):
        errors = (rng.normal(size=count)[times] + rng.normal(size=len(times)))[:, None]
        drawn = bootstrap.jackknife(lambda kept, errors=errors: errors[kept].mean(axis=0), times, 1)
        covered += np.quantile(drawn, 0.025) < 0 < np.quantile(drawn, 0.975)
    assert 180 <= covered <= 198


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": StandardScaler()}, "must be a scikit-learn classifier or regressor"),
        ({"model": make_pipeline(linear())}, "Pass that estimator alone"),
        ({"domains": None}, "needs the domains"),
        ({"y": Y[1:]}, "`y` has 479 values"),
        ({"sample_weight": np.where(DOMAINS == 1, np.nan, 1)}, "`sample_weight` is missing in 60 rows"),
        ({"start": 8}, "after the last domain, 7"),
        ({"start": "2024-03"}, "must be a domain like the others"),
        ({"start": 2, "gap": 2}, "none is left to fit on"),
        ({"gap": -1}, "gap == -1"),
        ({"metric": "best"}, "Unknown `metric` 'best'"),
        ({"metric": "f1", "y": DOMAINS % 3}, "'f1' does not apply to these labels"),
        ({"metric": "roc_auc", "model": quick("regressor")}, "is for classes"),
        ({"skip": ["updated"]}, "Cannot skip"),
        ({"models": [LinearRegression()]}, "must be a scikit-learn classifier"),
        ({"models": {"constant": DummyClassifier()}}, "Two rows would be called"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        run(**{"model": linear(), "X": X, "y": Y, "domains": DOMAINS} | change)
