import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darts_tdg.tabular.features import ColumnEncoder
from tests.tabular.estimators import CLASSIFIERS, QUICK, outputs, quick, steady


def shops(rows=900):
    """Uneven months in no order. The class follows a category, a gap, and a column in tiny units."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.triangular(0, 20, 125, rows).astype(int), "D"),
            "town": rng.choice(["Ys", "Ur", None], rows),
            "size": pd.Categorical(rng.choice([1, 2], rows)),
            "open": pd.array(rng.choice([True, False, None], rows), "boolean"),
            "sales": np.where(rng.random(rows) < 0.2, np.nan, 1e9 + 1e3 * rng.random(rows)),
            "dose": 1e-9 * rng.standard_normal(rows),
            "empty": np.nan,
            "same": 7,
        },
        index=rng.permutation(rows) // 2,
    )
    y = np.select([table["sales"].isna(), table["town"] == "Ys", table["dose"] > 0], ["gap", "ys", "high"], "low")
    keep = (y != "gap") | (table["day"].dt.month != 2)
    return table[keep], y[keep]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_table_as_people_have_it(name):
    table, y = shops()
    longer = {} if name == "linear" else {"max_steps": 50}
    model = quick(name, domain_column="day", period="month", **longer).fit(table, y)
    assert model.classes_.tolist() == ["gap", "high", "low", "ys"]
    assert model.score(table, y) > 0.85
    assert model.score(table.drop(columns="day"), y) > 0.85
    expected = model.predict_proba(table)
    np.testing.assert_allclose(model.predict_proba(table.iloc[:, ::-1]), expected)
    np.testing.assert_allclose(model.predict_proba(table.drop(columns="day"), domains=table["day"]), expected)
    np.testing.assert_allclose(model.predict_proba(table.assign(empty=5.0, same=1e6)), expected)
    np.testing.assert_allclose(*(model.predict_proba(table.assign(town=town)) for town in ("new", None)))


@pytest.mark.parametrize("name", QUICK)
def test_no_domain_means_the_next_one(name):
    X, y, domains = steady()
    model = quick(name, domain_column=-1).fit(np.c_[X, domains], y)
    for same in (outputs(model, X, domains=6), outputs(model, np.c_[X, 0 * domains + 6])):
        np.testing.assert_array_equal(outputs(model, X), same)
    assert not np.allclose(outputs(model, X), outputs(model, X, domains=0), atol=1e-9)


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("count", [None, 1, 2])
def test_too_few_domains_mean_pooled_training(name, count):
    (X, y, domains), needed = steady(), 2 if name == "trees" else 3
    with pytest.warns(UserWarning, match=f"Fell back to pooled training.*takes {needed} domains"):
        model = quick(name).fit(X, y, domains=count and domains % min(count, needed - 1))
    assert model.pooled_
    assert "pooled training" in model.summary()
    np.testing.assert_array_equal(outputs(model, X), outputs(model, X, domains=0))


@pytest.mark.filterwarnings("ignore:Fell back")
@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("sizes", [[1, 1, 1, 1], [300, 1, 300, 2], [1, 1, 1, 400]])
def test_tiny_domains(name, sizes):
    X, _, _ = steady()
    rows = sum(sizes)
    domains = np.repeat(np.arange(len(sizes)), sizes)
    model = quick(name, fallback=True, **{} if name == "linear" else {"max_steps": 1})
    model.fit(X[:rows], np.arange(rows) % 2, domains=domains)
    assert np.isfinite(outputs(model, X)).all()


@pytest.mark.parametrize("name", ["dda", "linear", "prompts"])
def test_many_classes(name):
    rng = np.random.default_rng(0)
    y = rng.integers(40, size=2000)
    X = rng.standard_normal((40, 30))[y] + 0.3 * rng.standard_normal((2000, 30))
    model = quick(name, **{} if name == "linear" else {"width": 64, "max_steps": 30})
    assert model.fit(X, y, domains=np.arange(2000) % 4).score(X, y) > 0.9


@given(st.floats(1e-12, 1e12), st.floats(-1e4, 1e4))
def test_units_do_not_matter(scale, shift):
    table = pd.DataFrame(steady()[0])
    other = (table + shift) * scale
    np.testing.assert_allclose(
        ColumnEncoder.fit(other).encode(other), ColumnEncoder.fit(table).encode(table), atol=1e-5
    )


def test_an_outlier_does_not_flatten_its_column():
    table = pd.DataFrame({"a": [*steady()[0][:, 0], 1e30]})
    encoded = ColumnEncoder.fit(table).encode(table)[:, 0]
    assert encoded[:-1].std() == pytest.approx(1, abs=0.05)
    assert encoded[-1] < 100


@pytest.mark.parametrize("name", ["dda", "linear", "prompts"])
def test_categories_are_never_expanded_for_all_rows_at_once(name):
    rows = 60_000
    rng = np.random.default_rng(0)
    table, y = pd.DataFrame({"shop": pd.Categorical(rng.integers(250, size=rows))}), rng.integers(2, size=rows)
    model = quick(name, **{"shrinkage": 1, "memory": 0} if name == "linear" else {"max_steps": 1})
    tracemalloc.start()
    model.fit(table, y, domains=np.arange(rows) % 3).predict(table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rows * 250 * 4 / 2


X, Y, DOMAINS = steady()
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": 0 * Y}, "one class only, 0"),
        ({"y": Y[1:]}, "inconsistent numbers of samples: 1200 and 1199"),
        ({"y": np.where(DOMAINS == 1, None, Y)}, "missing in 200 rows, first in row 200"),
        ({"y": pd.Series([1, "a"] * 600)}, "neither all text"),
        ({"y": X[:, 0]}, "continuous"),
        ({"domains": DOMAINS[1:]}, r"shape \(1199,\), expected one for each of 1200 rows"),
        ({"domains": np.where(DOMAINS == 1, np.nan, DOMAINS)}, "domain is missing in 200 rows"),
        ({"X": TABLE.assign(b=np.inf)}, "Column 'b' of `X` holds infinity"),
        ({"X": TABLE.assign(b=pd.Timestamp("2024"))}, "Column 'b' of `X` holds times"),
        ({"X": TABLE.assign(b=["?", *map(str, range(1199))])}, "'b' of `X` holds mostly numbers.*'\\?'"),
        ({"X": TABLE.astype(str)}, "'a' of `X` holds mostly numbers"),
        ({"X": TABLE.assign(b=[f"${n:,}.50" for n in range(1200)])}, "'b' of `X`.*too rare.*stored as text"),
        ({"X": TABLE.set_axis(["a", "a", "c"], axis=1)}, "unique column names"),
        ({"X": np.full((1200, 2, 2), np.nan)}, "without NaN"),
    ],
)
def test_bad_input_is_named_and_the_fitted_model_survives(change, message):
    model = quick("linear").fit(TABLE, Y, domains=DOMAINS)
    before = model.predict_proba(TABLE)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": TABLE, "y": Y, "domains": DOMAINS} | change)
    np.testing.assert_array_equal(model.predict_proba(TABLE), before)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="b"), "missing:\n- b"),
        (TABLE.assign(a="x"), "'a' of `X` must hold numbers"),
        (TABLE, "'c' of `X` held values such as '1"),
    ],
)
def test_a_table_that_has_changed_is_refused(table, message):
    model = quick("linear").fit(TABLE.assign(c=["10", "11"] * 600), Y, domains=DOMAINS)
    with pytest.raises(ValueError, match=message):
        model.predict(table)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("dda", {"domain_column": "when"}, "no column 'when'.*'a', 'b', 'c'"),
        ("dda", {"period": "month"}, "needs timestamps"),
        ("dda", {"horizon": 0}, "horizon == 0"),
        ("dda", {"feature_extractor": "cnn"}, "must be a torch module"),
        ("prompts", {"max_steps": 0}, "`max_steps` must be a positive"),
        ("prompts", {"method": "best"}, "Unknown `method`"),
        ("prompts", {"backbone": "tree"}, "Unknown `backbone`"),
        ("regressor", {"loss": "huber"}, "Unknown `loss`"),
        ("linear", {"shrinkage": 0}, "`shrinkage` must be a positive"),
    ],
)
def test_bad_parameters(name, parameters, message):
    with pytest.raises((ValueError, TypeError), match=message):
        quick(name, **parameters).fit(TABLE, Y)


def test_a_column_of_names_is_ignored_with_a_warning():
    names = pd.DataFrame({"id": [f"row {n}" for n in range(1200)]})
    with pytest.warns(UserWarning, match="'id' of `X`.*ignores them"), pytest.raises(ValueError, match="No column"):
        quick("linear").fit(names, Y, DOMAINS)


def test_numbered_columns_are_matched_and_numbered_categories_stay_numbers():
    table = pd.DataFrame(X).astype({2: int}).astype({2: "category"})
    model = quick("linear").fit(table, Y, DOMAINS)
    np.testing.assert_array_equal(model.predict(table[[1, 2, 0]]), model.predict(table))
    with pytest.raises(ValueError, match="held values such as 0 in `fit`, and now '"):
        model.predict(table.astype({2: str}))


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b"), ("category", "i"), (object, "b")])
def test_labels_keep_their_kind(dtype, kind):
    y = pd.Series(Y.astype(bool) if kind == "b" else Y, dtype=dtype)
    model = quick("linear").fit(X, y, DOMAINS)
    assert (model.predict(X).dtype.kind, model.score(X, y) > 0.7) == (kind, True)


def test_domains_given_twice():
    with pytest.raises(ValueError, match="given twice"):
        quick("linear", domain_column="d").fit(TABLE.assign(d=DOMAINS), Y, domains=DOMAINS)


def test_linear_dda_refuses_what_it_cannot_hold():
    with pytest.raises(ValueError, match="5,000 features in 3 domains are too many"):
        quick("linear").fit(np.zeros((6, 50, 100)), [0, 1] * 3, domains=[0, 1, 2] * 2)
