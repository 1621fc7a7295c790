import numpy as np
import pytest
import torch
from darts.models import TiDEModel
from darts.utils import likelihood_models as likelihoods

from darts_tdg.units import restore_parameters, target_scaling
from tests.helpers import NO_GENERIC, assert_close, daily, tiny

PLAIN = {"use_reversible_instance_norm": False, **NO_GENERIC}  # either would hide a wrong scale


@pytest.mark.parametrize("factor", [1e5, 1e-4])
def test_multiplying_the_data_multiplies_the_forecasts(base, train, factor):
    covariate = daily(182, seed=1)
    expected = tiny(base, **PLAIN).fit(train, covariate).predict(6) * factor
    assert_close(tiny(base, **PLAIN).fit(train * factor, covariate / factor).predict(6), expected)


def test_a_large_level_loses_no_precision(model, base, train):
    assert_close(tiny(base).fit(train + 1e9).predict(6) - 1e9, model.predict(6), rtol=1e-4)


def test_each_series_has_its_own_scale_in_any_order(train):
    other = daily(182, seed=1)
    first, second = tiny(**PLAIN).fit([train, other]).predict(3, [train, other])
    model = tiny(**PLAIN).fit({"small": train, "large": other * 1e5})
    large, small = model.predict(3, {"large": other * 1e5, "small": train})
    assert_close(small, first)
    assert_close(large, second * 1e5)
    # Without a name, it borrows the nearest scaling, and has no head of its own.
    assert_close(model.predict(3, other * 1e5), large, rtol=2e-3)


@pytest.mark.parametrize("factor", [1e5, 1e-4])
def test_a_series_in_other_units_is_scaled_by_its_look_back(model, train, factor):
    bare = model.without_prompts()
    assert_close(bare.predict(3, train * factor), bare.predict(3) * factor, rtol=1e-3)
    assert_close(model.predict(3, train * factor), model.predict(3) * factor, rtol=0.08)


def test_number_types_mix(base, train):
    counts = train.with_values(train.values().round().astype(int))
    model = tiny(base).fit(counts.astype(np.float32), past_covariates=train)
    single, double = (model.predict(3, counts.astype(dtype), train) for dtype in (np.float32, np.float64))
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert_close(single, double)


@pytest.mark.parametrize(
    "name",
    ["Gaussian", "Laplace", "Cauchy", "Gumbel", "Exponential", "Gamma", "HalfNormal", "LogNormal", "Weibull"],
)
def test_restored_parameters_describe_the_restored_values(name):
    likelihood = getattr(likelihoods, f"{name}Likelihood")()
    shift, scale = (
        np.array([3.0, -2.0]) * (target_scaling(likelihood, None) == "standardise"),
        np.array([10.0, 0.1]),
    )
    output = torch.linspace(0.1, 2, 2 * likelihood.num_parameters).reshape(1, 1, 2, -1).double()
    scaled = likelihood.predict_likelihood_parameters(output).numpy()

    def density(parameters, values):
        columns = torch.tensor(parameters).reshape(2, -1).unbind(1)
        return likelihood._distr_from_params(columns).log_prob(torch.tensor(values)).exp().numpy()

    values = np.array([0.7, 1.3])
    restored = restore_parameters(likelihood, scaled, shift, scale)
    assert_close(density(restored, values * scale + shift) * scale, density(scaled, values))


def test_counts_stay_counts(train):
    counts = train.with_values((train.values() / 10).round())
    samples = tiny(TiDEModel, likelihood=likelihoods.PoissonLikelihood()).fit(counts).predict(3, num_samples=50)
    assert (samples.all_values() % 1 == 0).all()
    assert samples.all_values().min() >= 0


def test_a_prior_keeps_the_users_units():
    assert target_scaling(likelihoods.GaussianLikelihood(prior_mu=50.0), None) == "none"
