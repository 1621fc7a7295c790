import numpy as np
import pytest
from darts.models import TiDEModel
from darts.utils.likelihood_models import QuantileRegression

from darts_tdg import forecast_table
from tests.helpers import tiny


@pytest.mark.parametrize("likelihood", [None, QuantileRegression([0.1, 0.5, 0.9])])
def test_each_row_is_the_forecast_from_its_origin(likelihood, series):
    both = series.stack(series * 2).with_columns_renamed(list(series.stack(series).components), ["a", "b"])
    many = [both.with_metadata({"shop": 0}), (both[20:] + 9).with_metadata({"shop": 1})]
    model = tiny(TiDEModel, likelihood=likelihood, output_chunk_shift=2).fit(
        [s.drop_after(series.time_index[182]) for s in many]
    )
    table = forecast_table(model, many, end="2020-08-01", stride=3)
    assert table["origin"].unique().tolist() == series.time_index[182:213:3].tolist()
    names = ["forecast"] if likelihood is None else ["q0.100", "q0.500", "q0.900"]
    for (number, origin), rows in list(table.groupby(["series", "origin"]))[::5]:
        known = many[number].drop_after(origin)
        expected = model.predict(model.output_chunk_length, known, predict_likelihood_parameters=bool(likelihood))
        assert rows["time"].unique().tolist() == expected.time_index.tolist()
        assert rows["component"].tolist() == ["a", "b"] * len(expected)
        np.testing.assert_allclose(rows[names].to_numpy().ravel(), expected.values().ravel(), rtol=1e-4)
        np.testing.assert_array_equal(rows["actual"], many[number].slice_intersect(expected).values().ravel())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"start": "2020-03-01"}, "in-sample"), ({"end": "2020-03-01"}, "before 2020-03-01"), ({"stride": 0}, "`stride`")],
)
def test_origins_that_cannot_be_scored(model, series, options, message):
    with pytest.raises(ValueError, match=message):
        forecast_table(model, series, **options)
