import datetime

import numpy as np
import pandas as pd
import pytest
from darts.models import LinearRegressionModel, NaiveSeasonal

from darts_tdg import compare, forecast_table, read_series
from darts_tdg.evaluation.runner import OPTIONAL
from darts_tdg.evaluation.schedule import Schedule
from darts_tdg.periods import on_wall_clock
from tests.helpers import assert_close, tiny

ZONE = "Europe/Berlin"


def test_day_ahead_origins_keep_their_local_time_when_the_clocks_change():
    times = pd.date_range("2021-03-10", "2021-04-03", freq="h", tz=ZONE)
    load = read_series(pd.DataFrame({"mw": times.hour + np.random.default_rng(0).random(len(times))}, index=times))
    model = tiny(LinearRegressionModel, output_chunk_shift=14).fit(load[:360])
    skip = set(OPTIONAL) - {"seasonal_naive", "linear", "trees"}
    result = compare(model, load, at="10:00", models=[NaiveSeasonal(24)], skip=skip, verbose=False)
    local = on_wall_clock(pd.Index(result.origins["time"]), ZONE)
    assert local.tolist() == pd.date_range("2021-03-25 10:00", "2021-04-01 10:00").tolist()
    assert result.overall["forecast_share"].eq(1).all()
    assert_close(result.forecasts["NaiveSeasonal"], result.forecasts["seasonal_naive"])
    assert result.fits.query("kind == 'update'")["time"].tolist() == [pd.Timestamp("2021-04-01")]

    table = forecast_table(model, load, at=datetime.time(10), stride=2)
    assert table["origin"].unique().tolist() == result.origins["time"][::2].tolist()
    assert_close(table["forecast"].to_numpy(), result.forecasts["left_alone"][::2].ravel())


@pytest.mark.parametrize(
    ("day", "expected"),
    [("2021-03-27", ["02:00+0100", "03:00+0200", "02:00+0200"]), ("2021-10-30", ["02:00+0200"] * 2 + ["02:00+0100"])],
)
def test_a_time_that_is_skipped_or_repeated_gives_one_origin(day, expected):
    times = pd.date_range(day, periods=72, freq="h", tz=ZONE)
    found = Schedule(at=pd.Timedelta(hours=2)).positions(times.tz_convert(None), 0, 72, ZONE)
    assert times[found].strftime("%H:%M%z").tolist() == expected
