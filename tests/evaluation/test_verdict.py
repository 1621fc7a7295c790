import numpy as np
import pandas as pd
import pytest

from darts_tdg.evaluation.bootstrap import block_length, resampled_means
from darts_tdg.evaluation.verdict import verdict


def table(margin, **errors):
    errors = pd.Series({"updated": 1.0} | errors)
    return pd.DataFrame({"mse": errors, "low": errors - 1 - margin, "high": errors - 1 + margin})


@pytest.mark.parametrize(
    ("overall", "expected"),
    [
        (table(0.05, without_prompts=1.25), "Prompts help here: updated each period, they give MSE 20.0% lower"),
        (table(0.5, without_prompts=1.25), "Prompts do not help here.*within the noise"),
        (table(0.05, without_prompts=0.8), "Prompts do not help here.*25.0% higher than the same base alone.$"),
        (table(0.0001, without_prompts=1.001), "Prompts do not help here"),
        (table(0.05, without_prompts=1.25, generic_only=1.01), "the generic prompt alone does about as well"),
        (table(0.05, without_prompts=1.25, linear=0.7), "linear does better, by 30.0%"),
        (table(0.05, without_prompts=1.25, retrained=0.8), "against retraining it is 25.0% higher.$"),
        (table(np.nan, without_prompts=1.25), "too few origins"),
    ],
)
def test_verdict(overall, expected):
    assert pd.Series([verdict(overall, "mse")]).str.contains(expected).all()


def test_intervals_cover_the_truth_when_errors_overlap():
    rng, horizon, times = np.random.default_rng(0), 24, 2000
    covered = 0
    for _ in range(100):
        differences = np.convolve(rng.normal(size=times + horizon - 1), np.ones(horizon), "valid")[:, None]
        means = resampled_means(differences, np.ones(times), block_length(times, horizon, season=24, stride=1))
        covered += np.quantile(means, 0.025) < 0 < np.quantile(means, 0.975)
    assert 85 <= covered <= 99


def test_too_few_blocks_give_no_interval():
    assert resampled_means(np.ones((30, 2)), np.ones(30), block=10) is None
