"""What users do, on a GPU."""

import logging
import pickle
import warnings

import numpy as np
import pytest
import torch
from darts import models
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood, QuantileRegression
from darts.utils.timeseries_generation import datetime_attribute_timeseries
from pytorch_forecasting import TemporalFusionTransformer

from darts_tdg import TemporalPromptForecaster, compare
from darts_tdg.evaluation.runner import ESSENTIAL, OPTIONAL
from tests.bases import SIZES
from tests.helpers import QUIET, assert_close, backtest_values, base_weights, daily, darts_model, same_weights, tiny
from tests.tabular.estimators import outputs, quick, steady

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

GPU = QUIET | {"accelerator": "gpu", "devices": 1}
PRECISIONS = ["32-true", "bf16-mixed", "16-mixed"]


def allocations():
    return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.fixture(autouse=True)
def _uses_the_gpu():
    before = allocations()
    yield
    assert allocations() > before


def reloaded_on_the_cpu(model, folder):
    model.save(folder / "model.pt")
    return TemporalPromptForecaster.load(folder / "model.pt", pl_trainer_kwargs=QUIET)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("method", ["auto", "paper"])
@pytest.mark.parametrize("base", SIZES, ids=lambda base: base.__name__)
def test_every_base_fits_updates_and_forecasts_as_on_the_cpu(base, method, precision, series, train, tmp_path):
    own = {"mask_bias": -1e4} if base is TemporalFusionTransformer else {}  # its default overflows float16
    model = tiny(base, method=method, pl_trainer_kwargs=GPU | {"precision": precision}, **own).fit(train)
    weights = base_weights(model)
    model.predict(1)  # which must leave nothing from inference mode for the update to trip over
    assert same_weights(base_weights(model.update(series[:230])), weights)
    loaded, rtol = reloaded_on_the_cpu(model, tmp_path), 2e-3 if precision == "32-true" else 5e-2
    assert_close(model.predict(9), loaded.predict(9), rtol)
    assert_close(*(backtest_values(one, series, start=230, stride=9) for one in (model, loaded)), rtol)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("likelihood", [GaussianLikelihood, PoissonLikelihood, QuantileRegression])
@pytest.mark.parametrize("base", [models.TiDEModel, models.TFTModel], ids=lambda base: base.__name__)
def test_likelihoods_and_covariates(base, likelihood, precision, series, tmp_path):
    target = series.with_values(series.values().round()).with_static_covariates(
        series.to_dataframe()[:1].reset_index(drop=True)
    )
    covariates = {
        "past_covariates": daily(305, seed=1),
        "future_covariates": datetime_attribute_timeseries(series, "dayofweek"),
    }
    model = tiny(base, likelihood=likelihood(), loss_fn=None, pl_trainer_kwargs=GPU | {"precision": precision})
    model.fit(target[:182], **covariates, sample_weight="linear").update(target[:230], **covariates)
    first, second = (model.predict(9, num_samples=20, random_state=0, **covariates) for _ in range(2))
    assert_close(first, second, rtol=0)
    loaded = reloaded_on_the_cpu(model, tmp_path)
    on_gpu, on_cpu = (one.predict(4, predict_likelihood_parameters=True, **covariates) for one in (model, loaded))
    assert on_gpu.values() == pytest.approx(on_cpu.values(), rel=2e-3 if precision == "32-true" else 5e-2, abs=1e-6)


def test_the_dropout_of_a_frozen_rnn_stays_off(train):
    base = darts_model(models.BlockRNNModel, n_rnn_layers=2, dropout=0.5, pl_trainer_kwargs=GPU).fit(train)
    on_gpu, on_cpu = (tiny(base, pl_trainer_kwargs=trainer, random_state=0).fit(train) for trainer in (GPU, QUIET))
    assert_close(on_gpu.predict(4), on_cpu.predict(4), rtol=1e-6)


@pytest.mark.parametrize("base", [models.TransformerModel, models.BlockRNNModel], ids=lambda base: base.__name__)
def test_compare_fills_every_row(base, series, train):
    model = tiny(base, pl_trainer_kwargs=GPU).fit(train)
    table = compare(model, series[:244], stride=5, verbose=False).overall
    assert len(table) == len(ESSENTIAL + OPTIONAL)
    assert np.isfinite(table["mse"]).all()


def test_updates_use_the_gpu_until_the_model_is_sent_to_the_cpu(series, train):
    model = tiny(pl_trainer_kwargs=GPU).fit(train)
    before = allocations()
    model.update(series[:213])
    assert allocations() > before
    model.to_cpu()
    model.predict(1)  # Darts' instance norm holds on to the mean of its last batch
    before = allocations()
    compare(model, series[:274], stride=5, verbose=False)
    assert allocations() == before


def test_defaults_are_quiet_repeatable_and_leave_the_random_state(train, caplog, monkeypatch):
    for name in ("pytorch_lightning", "lightning_fabric"):
        monkeypatch.setattr(logging.getLogger(name), "propagate", True)
    state = torch.cuda.get_rng_state()
    with warnings.catch_warnings(action="error"):
        fitted = [TemporalPromptForecaster(models.TiDEModel, random_state=0).fit(train, verbose=False) for _ in "ab"]
        assert fitted[0].predict(7, verbose=False) == fitted[1].predict(7, verbose=False)
        quick("prompts").fit(*steady())  # stays on the CPU, on purpose
    assert caplog.messages == []
    assert torch.cuda.get_rng_state().equal(state)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", ["dda", "prompts", "paper", "regressor"])
def test_estimators(name, precision):
    X, y, domains = steady()
    settings = {"fallback": True, "max_steps": 100}
    trainer = {"accelerator": "gpu", "devices": 1, "precision": precision}
    model = quick(name, **settings, pl_trainer_kwargs=trainer).fit(X, y, domains)
    assert model.score(X, y) == pytest.approx(quick(name, **settings).fit(X, y, domains).score(X, y), abs=0.05)
    if name != "dda":
        model.update(X[:200], y[:200])
    assert_close(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X), rtol=0)


@pytest.mark.parametrize("precision", PRECISIONS)
def test_context_prompts_and_a_growing_look_back(precision, tmp_path):
    settings = {"input_chunk_length": (10, 512), "prompt_steps": None, "holidays": "US"}
    model = tiny(models.Chronos2Model, **settings, pl_trainer_kwargs=GPU | {"precision": precision}).fit(daily(400))
    assert "context" in model.update(daily(460)).contributions()
    rtol = 2e-3 if precision == "32-true" else 5e-2
    assert_close(model.predict(9), reloaded_on_the_cpu(model, tmp_path).predict(9), rtol)
