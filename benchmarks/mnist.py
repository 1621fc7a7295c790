"""Rotating MNIST: train on 0 to 75 degrees, and classify 90, 105 and 120."""

import argparse
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import torch
from torch import nn

from benchmarks import tabular_sets as sets
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, by_measure, run_cases
from benchmarks.tabular import Trial, baselines, with_parts
from darts_tdg import DDAClassifier

SOURCES = 6


def cnn(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    blocks = [
        nn.Sequential(nn.Conv2d(before, after, 3, stride=2, padding=1), nn.GroupNorm(8, after), nn.ReLU())
        for before, after in pairwise([1, 16, 32, 64, 128])
    ]
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1))


def measure(data: Path, family: str, _task: str, seed: int) -> dict[str, float]:
    images, y, domains = sets.mnist(data, seed)
    trial = Trial(images.reshape(len(y), -1) if family == "baselines" else images, y, domains, SOURCES, seed)
    if family == "baselines":
        models = baselines(trial)
    elif family == "control":  # the same episodes and no early stop, so that only the adaptation is missing
        model = DDAClassifier(cnn(seed), inner_steps=0, fallback=False, random_state=seed)
        models = {"DDA without inner steps": trial.fit(model)}
    else:
        make = partial(DDAClassifier, cnn(seed), random_state=seed)
        models = {"CNN, last domain": trial.fit(make(), 1), **with_parts(trial.fit(make()), "DDA", "CNN, pooled")}
    return {
        f"{name}|{ahead} ahead": 100 - trial.error(models[name], ahead) for name, ahead in product(models, (1, 2, 3))
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    options = parser.parse_args()
    cases = product(["baselines", "control", "dda"], ["mnist"], range(options.seeds))
    results = run_cases(partial(measure, options.data), cases, options.runs / "mnist", options.jobs)
    print(by_measure(results))


if __name__ == "__main__":
    main()
