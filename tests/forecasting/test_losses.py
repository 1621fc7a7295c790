"""Any `loss_fn` means what it means in stock Darts."""

import numpy as np
import pandas as pd
import pytest
import torch
from darts import TimeSeries
from darts.utils.losses import MAELoss, MapeLoss, SmapeLoss
from torch import nn
from torchmetrics import MeanAbsolutePercentageError, MeanSquaredError, MeanSquaredLogError

from darts_tdg import TemporalPromptForecaster
from darts_tdg.losses import loss_traits
from darts_tdg.units import target_scaling
from tests.helpers import daily, tiny


class Own(nn.modules.loss._Loss):
    """It has a `reduction`, and always averages."""

    def __init__(self, errors):
        super().__init__()
        self.errors = errors

    def forward(self, forecast, target):
        return self.errors(forecast, target).mean()


def absolute(forecast, target):
    return (forecast - target).abs()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (nn.HuberLoss(), "standardise"),
        (MAELoss(), "standardise"),
        (MeanSquaredError(), "standardise"),
        (Own(lambda f, t: torch.maximum(0.9 * (t - f), 0.1 * (f - t))), "standardise"),
        (Own(lambda f, t: absolute(f, t) * torch.arange(24)[:, None]), "standardise"),
        (Own(lambda f, t: ((f - t).square().mean() + 1e-8).sqrt()), "standardise"),
        (MapeLoss(), "divide"),
        (SmapeLoss(), "divide"),
        (MeanAbsolutePercentageError(), "divide"),
        (Own(lambda f, t: absolute(f, t) * (t != 0)), "divide"),
        (nn.PoissonNLLLoss(), "none"),
        (nn.PoissonNLLLoss(log_input=False), "none"),
        (nn.BCEWithLogitsLoss(), "none"),
        (nn.BCELoss(), "none"),
        (MeanSquaredLogError(), "none"),
        (Own(lambda f, t: (absolute(f, t) - 5).relu()), "none"),
        (Own(lambda f, t: absolute(f, t) * (1 + (t > 500))), "none"),
    ],
)
def test_the_target_changes_its_units_only_as_the_loss_allows(loss, expected):
    assert target_scaling(None, loss_traits(loss, 24)) == expected


@pytest.mark.parametrize(
    ("loss", "link", "means", "draw"),
    [
        (nn.PoissonNLLLoss(), np.exp, (0.3, 6), lambda random, means: random.poisson(means)),
        (nn.BCEWithLogitsLoss(), lambda x: 1 / (1 + np.exp(-x)), (0.1, 0.8), lambda random, p: random.binomial(1, p)),
    ],
)
def test_log_rates_and_logits_are_forecast_under_the_defaults(loss, link, means, draw):
    days = pd.date_range("2020-01-01", periods=414)
    expected = np.where(days.dayofweek < 5, *means)
    series = TimeSeries.from_times_and_values(days, draw(np.random.default_rng(0), expected).astype(np.float32))
    model = TemporalPromptForecaster(loss_fn=loss).fit(series[:-14], verbose=False)
    forecast, weekday = link(model.predict(14).values().ravel()), days[-14:].dayofweek < 5
    np.testing.assert_allclose([forecast[weekday].mean(), forecast[~weekday].mean()], means, rtol=0.5)


@pytest.mark.parametrize(
    "errors", [lambda f, t: (f.relu().log1p() - t.log1p()) ** 2, lambda f, t: (absolute(f, t) - 50).relu()]
)
def test_a_loss_in_the_units_of_large_values_learns_them(errors):
    days = pd.date_range("2020-01-01", periods=264)
    expected = np.where(days.dayofweek < 5, 5000, 3000)
    series = TimeSeries.from_times_and_values(days, np.random.default_rng(0).normal(expected, 200).astype(np.float32))
    model = TemporalPromptForecaster(loss_fn=Own(errors)).fit(series[:-14], verbose=False)
    assert np.abs(model.predict(14).values().ravel() - expected[-14:]).mean() < 200


def test_a_loss_that_refuses_the_made_up_values_is_treated_as_in_darts():
    traits = loss_traits(Own(lambda f, t: absolute(f[..., 1], t[..., 1])), 24)
    assert (target_scaling(None, traits), traits.compares_values, traits.weighs) == ("none", False, True)


def test_a_loss_that_ignores_its_reduction_refuses_weights_and_learns_from_no_gap():
    series = daily(200)
    with pytest.raises(ValueError, match="`reduction`"):
        tiny(loss_fn=Own(absolute)).fit(series, sample_weight="linear")
    gappy = series.with_values(np.where(np.arange(200)[:, None] % 5 == 2, np.nan, series.values()))
    own, stock = (tiny(loss_fn=loss).fit(gappy).predict(3).values() for loss in (Own(absolute), nn.L1Loss()))
    np.testing.assert_allclose(own, stock, rtol=1e-5)
