"""The package's own models as stock Darts models, without prompts."""

import numpy as np
import pandas as pd
import pytest
import torch
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput
from darts.utils.likelihood_models import GaussianLikelihood, PoissonLikelihood
from scipy.stats import cauchy, norm

from darts_tdg.models import InformerModel, ScaleformerModel, TransformerEncoderModel
from darts_tdg.models.scaleformer import AdaptiveLoss
from darts_tdg.prompting.sites import Prompt
from tests.helpers import assert_close, assert_differ, backtest_values, daily, darts_model, tiny, with_values_at

every_model = pytest.mark.parametrize("cls", [InformerModel, ScaleformerModel, TransformerEncoderModel])


@every_model
def test_it_learns_the_season(cls, series, train):
    options = {"input_chunk_length": 14, "output_chunk_length": 7, "d_model": 16, "dropout": 0.0, "n_epochs": 25}
    model = darts_model(cls, use_reversible_instance_norm=True, optimizer_kwargs={"lr": 0.01}, **options).fit(train)
    error = model.predict(7).values() - series[182:189].values()
    assert np.abs(error).mean() < 0.4 * train.values().std()


@every_model
def test_every_input_counts_and_forecasts_repeat_after_loading(cls, tmp_path):
    target = (daily(60, columns=("a", "b")) / 50).with_static_covariates(pd.Series({"area": 1.0}))
    data = {"series": target, "past_covariates": daily(70, seed=1) / 50, "future_covariates": daily(70, seed=2) / 50}
    model = darts_model(cls, likelihood=GaussianLikelihood()).fit(**data)

    def forecast(model, **changes):
        return model.predict(4, **data | changes, predict_likelihood_parameters=True)

    model.save(str(tmp_path / "model.pt"))
    assert forecast(model).width == 4
    assert forecast(model) == forecast(model) == forecast(cls.load(str(tmp_path / "model.pt")))
    assert_differ(forecast(model), forecast(model, past_covariates=data["past_covariates"] + 9))
    assert_differ(forecast(model), forecast(model, future_covariates=with_values_at(data["future_covariates"], 62, 9)))
    assert_differ(forecast(model), forecast(model, series=target.with_static_covariates(pd.Series({"area": 9.0}))))


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (InformerModel, {"nhead": 3}),
        (InformerModel, {"factor": 0}),
        (InformerModel, {"label_length": 11}),
        (ScaleformerModel, {"scales": (4, 2)}),
        (ScaleformerModel, {"scales": (2, 4, 1)}),
        (TransformerEncoderModel, {"num_encoder_layers": 0}),
        (TransformerEncoderModel, {"input_chunk_length": (9, 3)}),
    ],
)
def test_bad_arguments_are_named(cls, arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        darts_model(cls, **arguments)


@pytest.mark.parametrize(("distil", "steps"), [(True, 6), (False, 24)])
def test_distilling_halves_the_series_and_leaves_the_tokens(train, distil, steps):
    network = (
        tiny(InformerModel, input_chunk_length=24, num_encoder_layers=3, distil=distil).fit(train).state.base.network
    )
    lengths = []
    network.base.informer.encoder.register_forward_hook(lambda _module, _args, output: lengths.append(output.shape[1]))
    network(PLModuleInput(torch.zeros(1, 24, 1)), Prompt(tokens=torch.zeros(1, 2, 8)))
    assert lengths == [2 + steps]


def test_scaleformer_refines_from_coarse_to_fine_whatever_the_level(train):
    module = darts_model(ScaleformerModel, input_chunk_length=21, output_chunk_length=20).fit(train).model.eval()
    windows = torch.randn(2, 21, 1, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    low, high = (module(PLModuleInput(windows + level, stage=ModuleStage.TRAIN)) for level in (0, 100))
    assert [forecast.shape[1] for forecast in low.state] == [2, 3, 5, 10]
    torch.testing.assert_close(high.prediction, low.prediction + 100)
    assert module.adaptive_loss.log_scale.item() != 0


def test_scaleformer_learns_nothing_from_labels_without_weight_at_any_scale(train):
    weights = with_values_at(train * 0 + 1, -1, 0)
    models = [
        darts_model(ScaleformerModel).fit(one, sample_weight=weights) for one in (train, with_values_at(train, -1, 1e3))
    ]
    assert models[0].predict(3, train) == models[1].predict(3, train)


def test_scaleformer_sees_the_level_of_counts(train):
    counts = [train.with_values(np.random.default_rng(0).poisson(rate, (182, 1)).astype(float)) for rate in (2, 12)]
    model = darts_model(ScaleformerModel, likelihood=PoissonLikelihood(), n_epochs=10, optimizer_kwargs={"lr": 0.03})
    low, high = model.fit(counts).predict(1, counts, predict_likelihood_parameters=True)
    assert high.values().item() > 2 * low.values().item()


@pytest.mark.parametrize(("latent", "distribution"), [(-20, cauchy(scale=2**0.5)), (20, norm)])
def test_the_adaptive_loss_runs_from_cauchy_to_gauss(latent, distribution):
    loss, errors = AdaptiveLoss(1), torch.linspace(-2, 2, 9)[:, None]
    loss.latent_shape.data.fill_(latent)
    np.testing.assert_allclose(loss(errors, 0 * errors).detach(), -distribution.logpdf(errors), atol=0.02)


def test_the_adaptive_loss_finds_heavy_tails():
    def learned_shape(distribution):
        errors, loss = torch.tensor(distribution.ppf(np.linspace(0.002, 0.998, 300)))[:, None], AdaptiveLoss(1)
        optimizer = torch.optim.Adam(loss.parameters(), 0.1)
        for _ in range(100):
            optimizer.zero_grad()
            loss(errors, 0 * errors).mean().backward()
            optimizer.step()
        return loss.shape.item()

    assert learned_shape(cauchy) < 0.3
    assert learned_shape(norm) > 1.7


@pytest.mark.parametrize("make", [darts_model, tiny], ids=["alone", "with prompts"])
def test_a_variable_look_back_reads_what_there_is(make, series, train):
    covariate = daily(320, seed=1)
    model = make(TransformerEncoderModel, input_chunk_length=(7, 15), use_reversible_instance_norm=True)
    model.fit(train, past_covariates=covariate)
    forecasts = {steps: model.predict(4, train[-steps:], covariate) for steps in (7, 8, 15, 30)}
    assert_close(forecasts[15], forecasts[30])
    assert_differ(forecasts[7], forecasts[8])
    assert_close(backtest_values(model, series[175:], past_covariates=covariate)[0], forecasts[7].values())
    with pytest.raises(ValueError, match=r"too short|at least"):
        model.predict(4, train[:6], covariate)


def test_the_prompted_model_pads_a_short_series_as_its_base_does(train):
    original = darts_model(TransformerEncoderModel, input_chunk_length=(7, 15)).fit(train / 50)
    assert_close(
        tiny(original).fit(train / 50).without_prompts().predict(4, train[-8:] / 50),
        original.predict(4, train[-8:] / 50),
    )


def test_mixed_precision_does_not_round_the_encoders_positions():
    module = darts_model(TransformerEncoderModel, input_chunk_length=300).fit(daily(310).astype("float32")).model.eval()
    seen, window = [], PLModuleInput(torch.zeros(1, 300, 1))
    module.encoder.register_forward_pre_hook(lambda _, args: seen.append(args[0].float()))
    for mixed in (False, True):
        with torch.autocast("cpu", enabled=mixed):
            module(window)
    torch.testing.assert_close(*seen, atol=0.02, rtol=0)
