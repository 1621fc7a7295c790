import numpy as np
import pandas as pd
import pytest
from darts.models import LinearRegressionModel

from darts_tdg import read_series, read_table
from tests.helpers import daily, tiny
from tests.reading.tables import later

OPTIONS = {"time": "date", "target": "mw", "group": "shop"}
FACTS = ["area", "kind", "cafe"]


def shops(days=3, **facts):
    """Each shop's area, kind and cafe, in all of its rows."""
    facts = facts or {"a": ("1,5", "Mall", "yes"), "b": ("20", "street", None)}
    times = daily(days).time_index
    parts = [
        {"date": times, "shop": name, "mw": daily(days, seed).values().ravel(), **dict(zip(FACTS, own, strict=True))}
        for seed, (name, own) in enumerate(facts.items())
    ]
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def static(group):
    return [series.static_covariates.iloc[0].to_dict() for series in group]


def test_numbers_text_and_flags(read):
    table = read(shops(), **OPTIONS | {"target": None}, static_covariates=FACTS)
    assert static(table.series) == [
        {"area": 1.5, "kind=mall": 1, "kind=street": 0, "cafe": 1},
        {"area": 20, "kind=mall": 0, "kind=street": 1, "cafe": 0},
    ]
    assert [(list(one.components), one.metadata) for one in table.series] == [(["mw"], {"shop": n}) for n in "ab"]


def test_one_row_gives_the_value_and_sums_leave_it_alone():
    frame = shops()
    expected = static(read_series(frame, **OPTIONS, static_covariates=FACTS))
    frame.loc[[0, 2, 3], FACTS], frame.loc[4, ["area", "kind"]] = None, ["20,0", " STREET"]
    frame.loc[0, "kind"] = "n/a"
    assert (
        static(read_series(pd.concat([frame, frame]), **OPTIONS, static_covariates=FACTS, duplicates="sum")) == expected
    )


def test_a_column_of_the_group_is_one_too():
    frame, options = shops().replace({"shop": {"a": "7", "b": "9"}}), OPTIONS | {"static_covariates": "shop"}
    assert static(read_series(frame, **options)) == [{"shop": 7}, {"shop": 9}]
    table = read_table(frame, **options, categorical="shop")
    assert (table.names, static(table.series)[1]) == ([("7",), ("9",)], {"shop=7": 0, "shop=9": 1})


@pytest.mark.parametrize(("column", "value", "first"), [("area", "21", "20"), ("kind", "park", "street")])
def test_a_value_that_differs_within_a_series_is_refused(read, column, value, first):
    frame = shops()
    frame.loc[5, column] = value
    with pytest.raises(ValueError, match=rf"'{column}' differs within one series in rows 5 \('{first}'\) and 7 \("):
        read(frame, **OPTIONS, static_covariates=FACTS)


def test_a_series_needs_its_number_and_a_table_its_group():
    frame = shops(a=(5, "mall", 1), b=(None, None, None))
    with pytest.raises(ValueError, match=r"'area' has no value for the series that starts in row 3 \('b'\)"):
        read_series(frame, **OPTIONS, static_covariates=FACTS)
    zeros = read_series(frame, **OPTIONS, static_covariates=FACTS, empty_as_zero="area")
    assert static(zeros)[1] == {"area": 0, "kind=mall": 0, "cafe": 0}
    with pytest.raises(ValueError, match="Name their column with `group`"):
        read_series(frame[:3], "date", "mw", static_covariates="area")
    with pytest.raises(ValueError, match="only one role"):
        read_series(frame, **OPTIONS, past_covariates="area", static_covariates="area")
    with pytest.raises(ValueError, match="no column 'size'"):
        read_series(frame, **OPTIONS, static_covariates="size")


def test_a_later_table_keeps_the_categories_and_may_lack_columns():
    first = read_table(shops(), **OPTIONS, static_covariates=FACTS, empty_as_zero="area")
    table = later(shops(c=(3, "park", "no")).drop(columns="area"), first)
    assert static(table.series) == [{"kind=mall": 0, "kind=street": 0, "cafe": 0}]
    assert "does not know 'park' in 'kind'" in table.notes[0]


def test_a_model_matches_up_the_categories_of_two_tables(caplog):
    def series(columns=FACTS, **facts):
        return read_series(shops(90, **facts), **OPTIONS, static_covariates=columns)

    model = tiny(LinearRegressionModel).fit([one[:60] for one in series()])
    model.update(series(a=(2, "street", "no"), c=(3, "park", "yes"))).update(series("kind", a=(0, "mall", 0)))
    assert "does not know the static covariates 'kind=park'" in caplog.text
    assert model.series_names == ["a", "b", "c"]
    found = [list(own.values()) for own in static(model.predict(1))]
    np.testing.assert_array_equal(found, [[2, 1, 0, 0], [20, 0, 1, 0], [3, 0, 0, 1]])
    with pytest.raises(ValueError, match="needs the static covariates 'area', 'cafe' of `series` 'd'"):
        model.update(series("kind", d=(0, "mall", 0)))
