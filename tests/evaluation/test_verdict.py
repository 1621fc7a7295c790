import re

import numpy as np
import pandas as pd
import pytest

from darts_tdg.evaluation.bootstrap import block_length, jackknife_draws, resampled_sums
from darts_tdg.evaluation.metrics import HIGHEST, Metric
from darts_tdg.evaluation.scores import Scores
from darts_tdg.evaluation.verdict import Verdict

MSE = Metric(name="mse")


def scores(margin, metric=MSE, **values):
    """The row "updated" scores 1, and is within `margin` of that in the resamples."""
    overall = pd.Series({"updated": 1.0, "without_prompts": 1.25} | values)
    resamples = pd.DataFrame([overall] * 41).assign(updated=1 + np.linspace(-1, 1, 41) * (margin or 0))
    return Scores(metric, overall, None, None, resamples if margin else resamples[:0])


@pytest.mark.parametrize(
    ("found", "best", "expected"),
    [
        (scores(0.05), "updated", "^Best choice: prompts, updated.*Prompts help here: .* give MSE 20.0% lower"),
        (scores(0.5), "updated", "Prompts do not clearly help here.*within the noise"),
        (scores(0.05, left_alone=0.98), "updated", "^Best choice: prompts, updated"),
        (scores(0.05, left_alone=0.9), "left_alone", "^Best choice: prompts, never updated"),
        (scores(0.05, without_prompts=0.8), "without_prompts", "do not help here.*25.0% higher than the same base"),
        (scores(0.01, without_prompts=1.001), "without_prompts", "Prompts do not help here"),
        (scores(0.05, generic_only=0.99), "updated", "the generic prompt alone does about as well"),
        (scores(0.05, linear=0.7), "linear", "^Best choice: linear regression. That gives MSE 30.0% lower than prom"),
        (scores(0.05, trees=1.02), "updated", "2.0% lower than boosted trees, the next best, which is within the"),
        (scores(0.05, Mine=0.9), "Mine", "^Best choice: Mine"),
        (scores(0.05, retrained=0.8), "retrained", "Updates give MSE 25.0% higher than retraining each period.$"),
        (scores(0.05, retrained=0.999), "updated", "than retraining each period, which is within the noise"),
        (scores(0.01, constant=0.9), "constant", "^Best choice: a constant(?!.*Prompts help).*not clearly beat"),
        (scores(0.01, constant=1.002), "constant", "^Best choice: a constant(?!.*Prompts help)"),
        (scores(0.05, constant=1.02), "constant", "within the noise. No method clearly beats it."),
        (scores(0.001, constant=1.002), "updated", "Prompts help here"),
        (scores(0.05, Metric(name="skill", best=HIGHEST)), "without_prompts", "skill 1.25, against 1 for prompts"),
        (scores(0.05, Metric(name="bias", best=0), linear=-2), "updated", "Prompts help here"),
        (scores(0.05, without_prompts=np.nan), "updated", "has no rival with a score.$"),
        (scores(None), "updated", "^There are too few origins"),
    ],
)
def test_verdict(found, best, expected):
    assert Verdict.of(found).best == best
    assert re.search(expected, str(Verdict.of(found)))


@pytest.mark.parametrize("jackknife", [False, True])
def test_intervals_cover_the_truth_when_errors_overlap(jackknife):
    rng, horizon, times = np.random.default_rng(0), 24, 2000
    covered = 0
    for _ in range(100):
        differences = np.convolve(rng.normal(size=times + horizon - 1), np.ones(horizon), "valid")[:, None]
        if jackknife:
            left_out = (differences.sum() - differences.reshape(10, -1).sum(axis=1, keepdims=True)) / (0.9 * times)
            drawn = jackknife_draws(differences.mean(axis=0), left_out)
        else:
            drawn = resampled_sums(differences, block_length(times, horizon, season=24, stride=1))
        covered += np.quantile(drawn, 0.025) < 0 < np.quantile(drawn, 0.975)
    assert 85 <= covered <= 99
