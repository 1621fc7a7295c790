import numpy as np
import pandas as pd
import pytest

from darts_tdg.tabular.features import ColumnEncoder

ROWS = 120
GOOD = pd.DataFrame({"size": np.linspace(0, 1, ROWS), "town": ["Ys", "Ur", None] * (ROWS // 3)})
BAD = {
    "times": pd.date_range("2024", periods=ROWS),
    "free text": [f"note {n}" for n in range(ROWS)],
    "lists": [[n % 2] for n in range(ROWS)],
    "dictionaries": [{"a": n % 2} for n in range(ROWS)],
    "numbers as text": [f"{n}.5" for n in range(ROWS)],
    "prices": [f"${n}" for n in range(ROWS)],
    "complex": np.arange(ROWS) * 1j,
}


def inputs(encoder, table):
    return encoder.dense(encoder.encode(table))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", BAD)
def test_unless_strict_a_column_that_cannot_be_encoded_is_left_out(kind):
    table = GOOD.assign(bad=BAD[kind]).iloc[:, [2, 0, 1]]
    expected = inputs(ColumnEncoder.fit(GOOD), GOOD)
    np.testing.assert_array_equal(inputs(ColumnEncoder.fit(table, strict=False), table), expected)
    assert inputs(ColumnEncoder.fit(table[["bad"]], strict=False), table[["bad"]]).shape == (ROWS, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [np.inf, "?", pd.Timestamp("2024")])
def test_unless_strict_a_bad_value_is_missing(value):
    table = GOOD.assign(size=[-np.inf, *GOOD["size"][1:]])
    encoder = ColumnEncoder.fit(table, strict=False)
    assert encoder.flagged == [0]
    np.testing.assert_array_equal(encoder.encode(GOOD.assign(size=value)), encoder.encode(GOOD.assign(size=np.nan)))
    with pytest.raises(ValueError, match="Column 'size'"):
        ColumnEncoder.fit(GOOD).encode(GOOD.assign(size=value))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [float, "Float64", "Int64", "int64[pyarrow]", object, "category"])
def test_numbers_may_come_in_any_type_and_the_table_is_left_as_it_is(dtype):
    floats = pd.DataFrame({"a": [1, 2, np.nan, 4], "b": [0.5, 1, 2, 3]})
    table = floats.astype({"a": dtype})
    encoder = ColumnEncoder.fit(floats)
    np.testing.assert_array_equal(encoder.encode(table), encoder.encode(floats))
    pd.testing.assert_frame_equal(table, floats.astype({"a": dtype}))
    assert floats["b"].tolist() == [0.5, 1, 2, 3]


def test_the_most_frequent_values_that_occur_twice_are_the_categories():
    values = [*range(300), *range(280), *range(24, 280), "x"]
    assert ColumnEncoder.fit(pd.DataFrame({"a": values}).astype("category")).categories == {0: [*range(24, 280)]}
    assert ColumnEncoder.fit(pd.DataFrame({"a": ["x", 1, "x", 1, "y"]})).categories == {0: ["x", 1]}
