"""A table written in any supported form reads back equal."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_tdg import read_table

DATES = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]
NUMBERS = [
    str,
    "{:,.2f}".format,
    lambda value: f"{value:_.2f}".replace(".", ",").replace("_", "."),
    lambda value: f"{value:_.2f}".replace(".", ",").replace("_", "\N{NO-BREAK SPACE}"),
    lambda value: " $ - " if value == 0 else f"${value:,.2f}" if value > 0 else f"(${-value:,.2f})",
]
SHOPS = ["Köln, Süd", "Malmö"]


@settings(max_examples=60)
@given(
    cents=st.lists(st.integers(-9_000, 10**8), min_size=40, max_size=40),
    freq=st.sampled_from(["D", "B", "W-WED", "ME", "6h"]),
    date=st.sampled_from(DATES),
    number=st.sampled_from(NUMBERS),
    flag=st.sampled_from([("1", "0"), ("1", ""), ("yes", "no"), ("TRUE", "FALSE")]),
    ending=st.sampled_from([".csv", ".csv.gz", ".zip", ".xls", ".xlsx", ".parquet"]),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    seed=st.integers(0, 100),
)
def test_any_form_reads_back_equal(
    tmp_path_factory, cents, freq, date, number, flag, ending, separator, encoding, seed
):
    times, values = pd.date_range("2021-01-13", periods=20, freq=freq), np.array(cents) / 100
    promo = np.arange(40) % 3 == 0
    frame = pd.DataFrame(
        {
            "Date": [*times.strftime(date + " %H:%M" * (freq == "6h"))] * 2,
            "Shop": np.repeat(SHOPS, 20),
            "Sold": list(map(number, values.tolist())),
            "Promo": np.where(promo, *flag),
        }
    )
    frame = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    path = tmp_path_factory.mktemp("form") / f"sales{ending}"
    if ending == ".xlsx":
        frame.to_excel(path, index=False, startrow=seed % 3)
    elif ending == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, sep=separator, encoding=encoding)

    table = read_table(path, time="date", target="sold", group="shop", future_covariates="promo")
    assert table.names == [(shop,) for shop in SHOPS]
    assert [series.time_index.tolist() for series in table.series] == [times.tolist()] * 2
    np.testing.assert_array_equal(np.ravel([series.values() for series in table.series]), values)
    np.testing.assert_array_equal(np.ravel([series.values() for series in table.future_covariates]), promo)
