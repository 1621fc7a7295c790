import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from darts.dataprocessing.transformers import Scaler
from darts.models import ConformalNaiveModel, DLinearModel, NaiveEnsembleModel, TiDEModel, TransformerModel
from darts.utils.likelihood_models import QuantileRegression
from darts.utils.serialization.base import UnpicklingError
from pytorch_lightning import Callback

from darts_tdg import TemporalPromptForecaster, register_backbone
from darts_tdg.prompting.sites import Site, Sites
from tests.helpers import QUIET, backtest_values, base_params, daily, tiny

RELOAD = """
import sys
import numpy as np
from darts_tdg import TemporalPromptForecaster
for path in sys.argv[1:]:
    TemporalPromptForecaster.load(path).save(path + ".again")
    np.save(path, TemporalPromptForecaster.load(path + ".again").predict(9, num_samples=3).all_values())
"""


def test_a_fresh_process_loads_saves_and_loads(train, tmp_path):
    shop = train.with_static_covariates(pd.Series({"area": 3.0}))
    encoders = {"cyclic": {"future": ["month"]}, "position": {"past": ["relative"]}, "transformer": Scaler()}
    rich = {
        "add_encoders": encoders,
        "likelihood": QuantileRegression(),
        "period": pd.period_range("2020-02", "2020-09", freq="M"),
    }
    models = {
        "transformer": tiny(TransformerModel).fit(train),
        "paper": tiny(TransformerModel, method="paper", period=30).fit(train.astype(np.float32)),
        "rich": tiny(**rich).fit(shop, daily(182, seed=1), daily(200, seed=2)),
        "pretrained": tiny(TiDEModel(**base_params(TiDEModel)).fit(train)).fit(train),
        "instance": tiny(TiDEModel(**base_params(TiDEModel))).fit(train),
        "plain": tiny().fit(train).without_prompts(),
    }
    for name, model in models.items():
        model.save(tmp_path / name)
    subprocess.run([sys.executable, "-c", RELOAD, *models], cwd=tmp_path, check=True)
    for name, model in models.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), model.predict(9, num_samples=3).all_values())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_their_weights(model, clone):
    assert clone(model).predict(5) == model.predict(5)
    assert clone(model).summary() == model.summary()


def test_an_unfitted_model_keeps_its_pretrained_base(train, tmp_path):
    model = tiny(TiDEModel(**base_params(TiDEModel)).fit(train))
    model.save(tmp_path / "model.pt")
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").fit(train).predict(3) == model.fit(train).predict(3)


def test_clean_leaves_the_training_series_out(model, train, tmp_path):
    model.save(tmp_path / "model.pt", clean=True)
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt", pl_trainer_kwargs=QUIET)
    assert loaded.training_series is None
    assert loaded.predict(5, train) == model.predict(5)
    assert loaded.trainer_params["enable_progress_bar"] is False


def test_load_weights(base, model, train, tmp_path):
    model.save(tmp_path / "model.pt")
    fresh = tiny(base, n_epochs=7)
    fresh.load_weights(tmp_path / "model.pt")
    assert fresh.predict(5, train) == model.predict(5)
    with pytest.raises(ValueError, match=r"differs from this one in \['input_chunk_length'\]"):
        tiny(base, input_chunk_length=9).load_weights(tmp_path / "model.pt")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: ConformalNaiveModel(model, quantiles=[0.1, 0.5, 0.9], cal_num_samples=2),
        lambda model: NaiveEnsembleModel([model, model.without_prompts()], train_forecasting_models=False),
    ],
    ids=["conformal", "ensemble"],
)
def test_darts_wrappers_save_and_load(model, series, tmp_path, wrap):
    wrapper = wrap(model)
    wrapper.save(str(tmp_path / "wrapper.pkl"))
    loaded = type(wrapper).load(str(tmp_path / "wrapper.pkl"))
    options = {"stride": 60, "random_state": 0}
    np.testing.assert_array_equal(
        backtest_values(loaded, series, **options), backtest_values(wrapper, series, **options)
    )


@pytest.mark.parametrize("step", ["torch.save", "os.fsync", "os.replace"])
def test_an_interrupted_save_leaves_the_earlier_model(model, tmp_path, monkeypatch, step):
    def interrupted(*_):
        raise KeyboardInterrupt

    model.save(tmp_path / "model.pt")
    files = set(tmp_path.iterdir())
    monkeypatch.setattr(step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.without_prompts().save(tmp_path / "model.pt")
    assert set(tmp_path.iterdir()) == files
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(5) == model.predict(5)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: data[:900] + b"oops" + data[904:],
    ],
    ids=["empty", "half", "last byte", "altered"],
)
def test_a_damaged_file(model, tmp_path, damage):
    path = tmp_path / "model.pt"
    model.save(path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match="truncated or damaged"):
        TemporalPromptForecaster.load(path)


def test_missing_foreign_and_newer_files(model, tmp_path):
    path = tmp_path / "model.pt"
    with pytest.raises(FileNotFoundError, match="no saved model"):
        TemporalPromptForecaster.load(path)
    TiDEModel(4, 2).save(str(path))
    with pytest.raises(ValueError, match="holds a TiDEModel"):
        TemporalPromptForecaster.load(path)

    class FromALaterRelease:
        def __reduce__(self):
            saved = model.__getstate__()
            return TemporalPromptForecaster, (), saved | {"format_version": saved["format_version"] + 1}

    torch.save(FromALaterRelease(), path)
    with pytest.raises(ValueError, match="by a newer darts_tdg"):
        TemporalPromptForecaster.load(path)


def test_loading_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save(MakesAFolder(), tmp_path / "model.pt")
    with pytest.raises(UnpicklingError):
        TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert not (tmp_path / "made").exists()


def test_business_hours(tmp_path):
    series = daily(200).with_times_and_values(pd.date_range("2020", periods=200, freq="bh"), daily(200).values())
    model = tiny(period="week", prompt_steps=np.int64(2)).fit(series)
    model.save(tmp_path / "model.pt")
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(9) == model.predict(9)


def test_clean_drops_callbacks_that_the_safe_loader_would_refuse(train, tmp_path):
    class Mine(Callback):
        pass

    base = TiDEModel(**base_params(TiDEModel, pl_trainer_kwargs=QUIET | {"callbacks": [Mine()]}))
    model = tiny(base).fit(train)
    model.save(tmp_path / "model.pt", clean=True)
    assert TemporalPromptForecaster.load(tmp_path / "model.pt").predict(3, train) == model.predict(3)


def test_a_saved_model_keeps_the_defaults_it_was_fitted_with(train):
    class Own(DLinearModel):
        pass

    site = Site("linear_trend", 4)
    register_backbone(Own, lambda _: Sites(site, (site,)), {"kernel_size": 3})
    model = TemporalPromptForecaster(Own, output_chunk_length=4, n_epochs=1, pl_trainer_kwargs=QUIET).fit(train)
    expected = model.without_prompts().predict(3)
    register_backbone(Own, lambda _: Sites(site, (site,)), {"kernel_size": 9})
    assert copy.deepcopy(model).without_prompts().predict(3) == expected


def test_loaded_weights_replace_those_of_a_pretrained_base(train, tmp_path):
    model, other = (tiny(TiDEModel(**base_params(TiDEModel, random_state=seed)).fit(train)) for seed in (0, 1))
    model.fit(train).save(tmp_path / "model.pt")
    other.load_weights(tmp_path / "model.pt")
    assert copy.deepcopy(other).predict(3, train) == model.predict(3)
