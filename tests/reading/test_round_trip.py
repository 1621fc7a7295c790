"""A table written in any supported form reads back equal."""

import numpy as np
import pandas as pd
from hypothesis import given, note, settings
from hypothesis import strategies as st

from darts_tdg import read_table

ZONE = "Europe/Berlin"
DAYS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d", "%Y-%j"]
SHOPS = ["Köln, Süd", "Malmö"]


def spelled(*patterns, **parts):
    """Writes times as one column in one of these patterns, or else as one column for each part."""
    if parts:
        return [lambda times: {name: times.strftime(pattern) for name, pattern in parts.items()}]
    return [lambda times, pattern=pattern: {"Date": times.strftime(pattern)} for pattern in patterns]


def serial_days(times):
    return {"Date": (times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)}


def hours_ending(times):
    starts = (times - times.freq).tz_localize(None)
    return {"Date": starts.strftime("%F"), "HE": starts.hour + 1}


def periods(times):
    return {"Date": times.strftime("%F"), "Period": (times - times.normalize()) // pd.Timedelta("30min") + 1}


def steps(start, freq, tz=None):
    return pd.date_range(start, periods=20, freq=freq, tz=tz)


# The times, the ways to write them, and the options that those need. The local times cross a change of the clock.
TIMES = [
    (steps("2021-01-13", "D"), [*spelled(*DAYS), *spelled(Year="%Y", DOY="%j"), serial_days], {}),
    (steps("2021-01-13", "B"), [*spelled(*DAYS), *spelled(Day="%d", Month="%b", Year="%Y")], {}),
    (steps("2020-12-14", "W-MON"), [*spelled(*DAYS, "%G-W%V"), *spelled(Year="%G", Week="%V")], {}),
    (steps("1958-01-01", "ME"), spelled(*DAYS), {}),
    (steps("2021-01-01", "MS"), [*spelled("%Y-%m", "%m.%Y", "%b-%y", "%YM%m"), *spelled(Year="%Y", Month="%B")], {}),
    (steps("2021-01-01", "QS"), [lambda times: {"Date": times.to_period("Q").strftime("Q%q %Y")}], {}),
    (
        steps("2021-01-13", "6h"),
        [*spelled("%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p"), *spelled(Date="%F", Time="%H%M"), serial_days],
        {},
    ),
    (
        steps("2021-03-27 15:00", "h", ZONE),
        [*spelled("%F %R", "%FT%T%z"), hours_ending, lambda times: {"Date": times.as_unit("ms").asi8}],
        {"tz": ZONE},
    ),
    (steps("2021-10-30 22:00", "30min", ZONE), [periods, *spelled("%FT%T%z")], {"tz": ZONE, "freq": "30min"}),
]
NUMBERS = [
    str,
    "{:,.2f}".format,
    "{:.8e}".format,
    "{:.2f}%".format,
    lambda value: f"{value:_.2f}".replace("_", "'"),
    lambda value: f"{abs(value):_.2f}".replace(".", ",").replace("_", ".") + "-" * (value < 0),
    lambda value: f"{value:_.2f} €".replace(".", ",").replace("_", "\N{NO-BREAK SPACE}"),
    lambda value: " $ - " if value == 0 else f"${value:,.2f}" if value > 0 else f"(${-value:,.2f})",
]
FLAGS = [("1", "0"), ("1", ""), ("x", "-"), ("1", "NULL"), ("yes", "no"), ("TRUE", "FALSE"), ("sale", "")]
ENDINGS = [".csv", ".csv.gz", ".csv.bz2", ".csv.xz", ".zip", ".xls", ".xlsx", ".parquet"]


@settings(max_examples=30)
@given(seed=st.integers(0, 2**32))
def test_any_form_reads_back_equal(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)

    def one_of(forms):  # evenly, so that few examples reach most forms
        note(form := forms[rng.integers(len(forms))])
        return form

    times, spellings, options = one_of(TIMES)
    values, promo = rng.integers(-(10**6), 10**8, (2, 20)) / 100, np.arange(20) % 3 == 0
    values[:, 4], values[0, 7] = 0, np.nan
    number, no_value = one_of(NUMBERS), one_of(["", "NA", "#N/A", "null", ".", ":", "-"])
    cells = [[no_value if np.isnan(value) else number(value) for value in row] for row in values.tolist()]
    when = one_of(spellings)(times)
    frame = pd.DataFrame(when | {"Promo": np.where(promo, *one_of(FLAGS))} | dict(zip(SHOPS, cells, strict=True)))
    if one_of(["long", "wide"]) == "long":
        frame = frame.melt([*when, "Promo"], var_name="Shop", value_name="Sold")
        options = options | {"target": "sold", "group": "shop"}
    else:
        options = options | {"target": SHOPS, "wide": True}
    frame = frame.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)

    path, header = tmp_path_factory.mktemp("form") / f"sales{one_of(ENDINGS)}", one_of([True, True, False])
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        frame.to_excel(path, index=False, header=header, startrow=one_of([0, 2]))
    else:
        bom_is_written = path.suffix not in (".bz2", ".xz")  # by pandas
        encoding = one_of(["utf-8", "utf-8-sig", "cp1252", *["utf-16"] * bom_is_written])
        frame.to_csv(path, index=False, header=header, sep=one_of(",;\t|"), encoding=encoding)

    table = read_table(
        path, time=list(when), future_covariates="promo", header=[] if header else list(frame), **options
    )
    assert table.names == [(shop,) for shop in SHOPS]
    expected = times.tz_convert(None) if times.tz else times
    assert [series.time_index.tolist() for series in table.series] == [expected.tolist()] * 2
    np.testing.assert_array_equal([series.values().ravel() for series in table.series], values)
    np.testing.assert_array_equal([series.values().ravel() for series in table.future_covariates], [promo] * 2)
