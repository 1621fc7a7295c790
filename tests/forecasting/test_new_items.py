import copy

import numpy as np
import pytest
from darts.models import LinearRegressionModel

from darts_tdg import forecast_table
from tests.helpers import assert_close, daily, tiny, with_values_at

WEEK = 1 + 0.4 * np.sin(np.arange(300) * 2 * np.pi / 7)
ITEMS = {
    f"item {level}": daily(300).with_values(level * (WEEK + 0.02 * np.random.default_rng(level).normal(size=300)))
    for level in (20, 50, 300, 120)
}
NEW, LAUNCH = ITEMS.pop("item 120"), 245


@pytest.fixture(scope="module")
def model():
    model = tiny(
        LinearRegressionModel, lags=28, quantiles=[0.1, 0.9], add_encoders={"cyclic": {"future": ["dayofweek"]}}
    )
    return model.fit({name: item[:240] for name, item in ITEMS.items()})


@pytest.mark.parametrize("days", [1, 3, 8, 27])
def test_a_new_item_gets_the_shared_week_from_its_first_days(model, days):
    known, expected = NEW[LAUNCH : LAUNCH + days], NEW[LAUNCH + days :][:4]
    assert_close(model.predict(4, {"new": known})[0], expected, rtol=0.12)
    updated = copy.deepcopy(model).update({"new": known})
    assert_close(updated.predict(4)[-1], expected, rtol=0.12)
    assert_close(updated.predict(4, {"new": known[-1:]})[0], updated.predict(4)[-1])


def test_a_launch_during_a_backtest_is_forecast_from_the_past_alone(model):
    table, altered = (
        forecast_table(model, ITEMS | {"new": one[LAUNCH:]}, update=True).query("series == 'new'")
        for one in (NEW, with_values_at(NEW, slice(LAUNCH + 3, None), 70.0))
    )
    assert table["origin"].min() == NEW.time_index[LAUNCH + 1]
    assert table["actual"].between(table["q0.100"], table["q0.900"]).mean() > 0.6
    assert table.filter(like="q0.")[:12].equals(altered.filter(like="q0.")[:12])


def test_a_known_series_still_needs_its_look_back(model):
    with pytest.raises(ValueError, match="too short"):
        model.predict(4, {"item 20": ITEMS["item 20"][-3:]})
