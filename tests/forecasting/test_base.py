import copy

import numpy as np
import pandas as pd
import pytest
from darts import TimeSeries
from darts.dataprocessing.transformers import Scaler
from darts.models import NaiveSeasonal, TiDEModel

from darts_tdg import TemporalPromptForecaster
from tests.helpers import (
    QUIET,
    assert_as_the_base,
    assert_differ,
    backtest_values,
    base_params,
    base_weights,
    daily,
    same_weights,
    tiny,
    with_values_at,
)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fitted_base_is_frozen_as_it_is_and_never_changed(base, series, train, dtype):
    series, train = series.astype(dtype), train.astype(dtype)
    encoders = {"datetime_attribute": {"past": ["month"]}, "transformer": Scaler()}
    original = base(**base_params(base, add_encoders=encoders)).fit(train[:100])
    weights, forecasts = copy.deepcopy(original.model.state_dict()), backtest_values(original, series)

    model = tiny(original).fit(train)

    assert same_weights(base_weights(model), weights)
    assert same_weights(original.model.state_dict(), weights)
    assert all(parameter.requires_grad for parameter in original.model.parameters())
    assert_as_the_base(base, backtest_values(model.without_prompts(), series), forecasts)
    np.testing.assert_array_equal(backtest_values(original, series), forecasts)


def test_an_unfitted_instance_stays_unfitted_and_keeps_its_settings(base, train):
    instance = base(**base_params(base, n_epochs=2))
    model = tiny(instance).fit(train)
    assert instance.model is None
    assert model.report_.base_steps == 2 * 3
    assert model.state.base.network.base.rin is None


def test_the_callers_checkpoints_are_left_alone(train, tmp_path):
    saving = {"save_checkpoints": True, "force_reset": True, "work_dir": str(tmp_path), "model_name": "mine"}
    original = TiDEModel(**base_params(TiDEModel, **saving)).fit(train)
    files = {path: path.read_bytes() for path in tmp_path.rglob("*.ckpt")}
    tiny(original).fit(train)
    assert files
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.ckpt")} == files


def test_without_prompts_is_a_model_of_its_own(base, model, series):
    prompted = model.predict(3)
    plain = model.without_prompts()
    assert same_weights(base_weights(plain), base_weights(model))
    assert_differ(plain.predict(3), prompted)
    plain.fit(series)
    assert model.predict(3) == prompted


@pytest.mark.parametrize(
    ("freq", "length", "expected"),
    [
        ("h", 2000, (168, 24)),
        ("D", 400, (56, 14)),
        ("B", 400, (40, 10)),
        ("bh", 400, (40, 8)),
        ("MS", 48, (12, 6)),
        ("D", 6, (4, 1)),
    ],
)
def test_a_bare_class_gets_lengths_that_suit_the_data(freq, length, expected):
    series = TimeSeries.from_times_and_values(pd.date_range("2020", periods=length, freq=freq), daily(length).values())
    model = TemporalPromptForecaster(TiDEModel, method="none", n_epochs=1).fit(series, verbose=False)
    assert (model.input_chunk_length, model.output_chunk_length) == expected


def test_a_bare_class_learns_the_season(series, train):
    model = TemporalPromptForecaster(TiDEModel, random_state=0, pl_trainer_kwargs=QUIET).fit(train)
    error = model.predict(14).values() - series[182:196].values()
    assert np.abs(error).mean() < 0.35 * train.values().std()


def test_a_bare_class_stops_early_on_noise():
    noise = daily(1500).with_values(np.random.default_rng(0).normal(size=(1500, 1)))
    model = TemporalPromptForecaster(TiDEModel, method="none", random_state=0).fit(noise, verbose=False)
    assert model.report_.base_steps < 0.8 * 60 * 10  # 60 passes of 10 batches


@pytest.mark.parametrize("base", [NaiveSeasonal, NaiveSeasonal(K=7), "tide"])
def test_an_unsupported_base_is_refused_by_name(base):
    name = base.__name__ if isinstance(base, type) else type(base).__name__
    with pytest.raises(TypeError, match=f"{name} cannot take prompts"):
        TemporalPromptForecaster(base)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"base": TiDEModel, "hiden_size": 3}, "hiden_size"),
        ({"base": TiDEModel, "method": "magic"}, "Unknown `method`"),
        ({"base": TiDEModel, "prompt_steps": 0}, "`prompt_steps`"),
        ({"base": TiDEModel, "save_checkpoints": True}, "`save_checkpoints`"),
        ({"base": TiDEModel(4, 2), "hidden_size": 3}, r"already built.*hidden_size"),
    ],
)
def test_bad_arguments_fail_at_construction(arguments, message):
    with pytest.raises(ValueError, match=message):
        TemporalPromptForecaster(**arguments)


def test_broken_fitted_bases_are_refused(train):
    fitted = TiDEModel(**base_params(TiDEModel)).fit(train)
    with pytest.raises(ValueError, match="has no network"):
        tiny(copy.deepcopy(fitted))
    with pytest.raises(ValueError, match="NaN or infinite weights"):
        tiny(fitted.untrained_model().fit(with_values_at(train, 50, np.nan)))
    with pytest.raises(ValueError, match=r"trained on 0 column.*`past_covariates`, received 1"):
        tiny(fitted, method="none").fit(train, past_covariates=train)
    with pytest.raises(ValueError, match="frequency 2D, expected D"):
        tiny(fitted).fit(train[::2])
    with pytest.raises(ValueError, match="has the columns"):
        tiny(fitted).fit(daily(99, columns=("other",)))


def test_a_failed_fit_leaves_the_model_as_it_was(train):
    model = tiny().fit(train)
    forecast = model.predict(3)
    with pytest.raises(ValueError, match="too short"):
        model.fit(train[:5])
    assert model.predict(3) == forecast


def test_divergence_is_an_error(train):
    with pytest.raises(FloatingPointError, match="diverged"):
        tiny(optimizer_kwargs={"lr": 1e30}).fit(train)
