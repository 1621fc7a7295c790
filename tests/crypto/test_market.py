import numpy as np
import pandas as pd
import pytest
from darts.utils.likelihood_models import QuantileRegression
from hypothesis import given, settings
from hypothesis import strategies as st

from darts_tdg import TemporalPromptForecaster, compare, forecast_table
from darts_tdg.crypto import Market
from darts_tdg.data.synthetic import random_bars
from darts_tdg.models import TransformerEncoderModel

START = pd.Timestamp("2021-01-01")
SMALL = {"period": 360, "d_model": 8, "nhead": 1, "dropout": 0.0, "n_epochs": 1, "prompt_steps": 2, "random_state": 0}
SLOW = ["base", "fine_tuned", "retrained", "linear"]


def walk(minutes=600, seed=0, traded=0.9):
    """Bars of a random walk."""
    rng = np.random.default_rng(seed)
    close = 100 * np.exp(np.cumsum(1e-3 * rng.standard_normal(minutes)))
    bars = {"High": close * 1.001, "Low": close / 1.001, "Close": close, "Volume": rng.random(minutes)}
    kept = rng.random(minutes) < traded
    kept[[0, -1]] = True
    return pd.DataFrame({"timestamp": pd.date_range(START, periods=minutes, freq="min"), **bars})[kept]


def kaggle(assets):
    """In the layout of G-Research's train.csv, with its Target."""
    tables = []
    for asset, bars in assets.items():
        prices = np.log(bars.set_index("timestamp")["Close"].asfreq("min"))
        target = (prices.shift(-16) - prices.shift(-1))[bars["timestamp"]].to_numpy()
        seconds = (bars["timestamp"] - pd.Timestamp(0)) // pd.Timedelta(seconds=1)
        tables.append(bars.assign(timestamp=seconds, Asset_ID=asset, VWAP=np.inf, Target=target))
    return pd.concat(tables).sort_values("timestamp")


def frames(market):
    return [
        pd.concat([s.to_dataframe(), c.to_dataframe()], axis=1) for s, c in zip(*market.inputs.values(), strict=True)
    ]


def test_a_return_is_stamped_when_it_is_known_and_needs_a_trade_at_both_ends():
    bars = walk(traded=1).drop(index=100)
    (table,) = frames(Market.from_bars(bars))
    assert table["return"].iloc[40] == pytest.approx(np.log(bars["Close"][40] / bars["Close"][25]), rel=1e-5)
    assert np.flatnonzero(table["return"].isna()).tolist() == [*range(15), 100, 115]
    assert table.iloc[100][["change", "range", "volume", "traded"]].tolist() == [0, 0, 0, 0]


def test_kaggles_table_with_its_target_a_late_asset_and_bad_values():
    table = kaggle({3: walk(traded=1), 1: walk(seed=1, traded=1)[200:]})
    table.loc[50, "Volume"], table.loc[60, "High"] = -1.0, np.inf
    given, own = (Market.from_bars(table, target) for target in ("given", "return"))
    assert given.assets == [1, 3]
    assert [series.start_time() for series in given.series] == [START + pd.Timedelta(minutes=200), START]
    for theirs, ours in zip(frames(given), frames(own), strict=True):
        pd.testing.assert_frame_equal(theirs[16:], ours[16:], atol=1e-7)
        assert np.isfinite(theirs[16:]).all(axis=None)


def test_the_residual_follows_g_researchs_formula():
    assets, weights = {name: walk(4200, seed, traded=1) for seed, name in enumerate("abc")}, [3, 2, 1]
    market = Market.from_bars(assets, "residual", dict(zip("abc", weights, strict=True)))
    returns = np.column_stack([np.log(bars["Close"]).diff(15) for bars in assets.values()])[-3750:]
    mean = np.average(returns, axis=1, weights=weights)
    expected = returns[-1] - mean @ returns / (mean @ mean) * mean[-1]
    assert [series.last_value() for series in market.series] == pytest.approx(expected, rel=1e-4)


@settings(max_examples=8)
@given(st.integers(500, 899), st.sampled_from(["return", "residual", "given"]))
def test_no_value_depends_on_a_later_bar(minute, target):
    assets, cut = {0: walk(900), 1: walk(900, seed=1)}, START + pd.Timedelta(minutes=minute)
    known = {asset: bars[bars["timestamp"] < cut] for asset, bars in assets.items()}
    for whole, early in zip(*(frames(Market.from_bars(kaggle(a), target)) for a in (assets, known)), strict=True):
        assert len(early) > minute - 5
        pd.testing.assert_frame_equal(whole[: len(early)], early)


def test_features_ignore_the_level_of_prices_and_volumes():
    scaled = walk().apply(lambda column: column if column.name == "timestamp" else 1e4 * column)
    pd.testing.assert_frame_equal(*(frames(Market.from_bars(bars))[0] for bars in (walk(), scaled)), atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda bars: bars.sample(frac=1, random_state=0),
        lambda bars: bars.set_index("timestamp"),
        lambda bars: bars.rename(columns=lambda name: f" {name.upper()}"),
        lambda bars: bars.assign(timestamp=bars["timestamp"].astype(str)),
        lambda bars: bars.assign(timestamp=bars["timestamp"].dt.as_unit("ms").astype(int)),
        lambda bars: bars.assign(timestamp=bars["timestamp"].dt.as_unit("ns").astype(int).astype("Int64")),
        lambda bars: bars.assign(timestamp=bars["timestamp"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda bars: pd.concat([bars, bars[:5], bars[:0].reindex([-1])]),
        lambda bars: bars.set_index("timestamp").asfreq("min").fillna({"Volume": 0}).ffill(),
    ],
    ids=["unsorted", "index", "case", "text", "milliseconds", "nanoseconds", "zone", "repeats", "filled minutes"],
)
def test_other_layouts_give_the_same_market(change):
    pd.testing.assert_frame_equal(*(frames(Market.from_bars(bars))[0] for bars in (walk(), change(walk()))))


@pytest.mark.parametrize(
    ("bars", "options", "message"),
    [
        (walk().drop(columns="Close"), {}, "no column 'close'"),
        (walk().drop(columns="timestamp"), {}, "need a DatetimeIndex"),
        (walk().assign(Close="?"), {}, "'Close' of 'asset' must hold numbers"),
        (walk().assign(Volume=0), {}, "No asset has 120 returns"),
        (walk().assign(timestamp="01/02/2021 00:00"), {}, "01/02/2021 00:00 of 'asset' is not a whole minute"),
        (walk().assign(timestamp=lambda bars: bars["timestamp"] + pd.Timedelta("59s")), {}, "not a whole minute"),
        (kaggle({0: walk()}).replace({1609459200: np.inf}), {}, "inf of 0 is not a whole minute"),
        (kaggle({0: walk(), None: walk()}), {}, "'Asset_ID' names no asset"),
        (walk(traded=1)[::4], {}, "00:04:00 apart, expected one minute"),
        (pd.concat([walk(), walk(seed=1)]), {}, "different bars for 2021-01-01 00:00"),
        (walk().replace({START: pd.Timestamp(0)}), {}, "from 1970-01-01.*limit is 20 years"),
        ({}, {}, "No asset has"),
        (walk(), {"target": "residual"}, "at least two assets"),
        ({1: walk(), 2: walk()}, {"target": "residual", "weights": {"1": 1}}, "at least 0 for 1"),
        ({1: walk(), 2: walk()}, {"target": "residual", "weights": {1: 1, 2: np.inf}}, "at least 0 for 2"),
        ({1: walk(), 2: walk()}, {"target": "residual", "weights": {1: 1, 2: "1"}}, "at least 0 for 2"),
        (walk(), {"target": "given"}, "no column 'target'"),
    ],
)
def test_bad_bars_are_named(bars, options, message):
    with pytest.raises(ValueError, match=message):
        Market.from_bars(bars, **options)


def test_before_leaves_out_later_bars_and_later_assets():
    market = Market.from_bars({"old": walk(3000), "new": walk(3000)[1900:]}).before("2021-01-02 21:00+09:00")
    assert market.assets == ["old"]
    assert market.series[0].end_time() == market.past_covariates[0].end_time() == pd.Timestamp("2021-01-02 11:59")


@pytest.mark.parametrize("time", [None, pd.NaT, "", 1609459200])
def test_before_refuses_what_is_no_time(time):
    with pytest.raises(TypeError, match="must be a date or a timestamp"):
        Market.from_bars(walk()).before(time)


def test_assets_may_mix_numbers_and_names():
    assert Market.from_bars(kaggle({"a": walk(), 10: walk(), 2: walk()})).assets == [2, 10, "a"]


def test_a_given_target_needs_trades_too():
    given, own = (Market.from_bars(walk().assign(Target=0.01), target).series[0] for target in ("given", "return"))
    assert not (np.isfinite(given.values()) & np.isnan(own.values())).any()


def test_quiet_assets_run_to_the_markets_end_and_tiny_ones_are_left_out(caplog):
    bars = walk(3000)
    market = Market.from_bars(
        {np.int64(0): bars, 1: bars[:-5], "gone": bars[:300], "new": bars[-30:], "none": bars[:0]}
    )
    assert repr(market.assets) == "[0, 1, 'gone']"
    assert [series.end_time() == bars["timestamp"].max() for series in market.series] == [True, True, False]
    assert "['new', 'none']" in caplog.text


def test_an_asset_that_is_listed_after_training_gets_intervals_of_its_own_width(tmp_path):
    wild = random_bars(3, 2)[-2200:]
    wild[["High", "Low", "Close"]] **= 5
    market = Market.from_bars({"a": random_bars(3, 0), "b": random_bars(3, 1), "wild": wild})
    model = market.forecaster(likelihood=QuantileRegression([0.05, 0.5, 0.95]), **SMALL)
    model.fit(**market.before("2021-01-02 06:00").inputs, verbose=False)
    assert compare(model, **market.before("2021-01-02 18:00").inputs, stride=60, skip=SLOW, verbose=False).verdict
    model.update(**market.before("2021-01-03 12:00").inputs, verbose=False).save(tmp_path / "model.pt")
    table = forecast_table(TemporalPromptForecaster.load(tmp_path / "model.pt"), **market.inputs, stride=30)
    widths = (table["q0.950"] - table["q0.050"]).groupby(table["series"], observed=True).mean()
    assert widths["wild"] / widths["a"] == pytest.approx(5, rel=0.3)


def test_a_random_walk_shows_no_skill_unless_returns_overlap():
    market = Market.from_bars({asset: random_bars(4, asset) for asset in range(2)})
    lengths = {"input_chunk_length": 15, "output_chunk_length": 15, "batch_size": 256}
    models = [market.forecaster(**SMALL), TemporalPromptForecaster(TransformerEncoderModel, **SMALL, **lengths)]
    correlations = []
    for model in models:
        model.fit(**market.before("2021-01-02 06:00").inputs, verbose=False)
        model.update(**market.before("2021-01-02 12:00").inputs, verbose=False)
        table = forecast_table(model, **market.inputs, stride=7)
        assert len(model.predict(15, **market.inputs)) == 2
        correlations.append(table["actual"].corr(table["forecast"]))
    assert abs(correlations[0]) < 0.08
    assert correlations[1] > 0.3
    with pytest.raises(ValueError, match="part of each return is known"):
        market.forecaster(output_chunk_shift=0)
