"""Classification and regression on the next domain, beside the cheap alternatives."""

import argparse
import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from benchmarks import tabular_sets as sets
from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, mean_and_spread, run_cases
from darts_tdg import DDAClassifier, LinearDDAClassifier, TemporalPromptClassifier, TemporalPromptRegressor
from darts_tdg.tabular.model import TableModel

TASKS: dict[str, tuple[Callable[[Path, int], sets.Table], int]] = {  # with the test domain
    "gaussian": (sets.gaussian, 29),
    "sine": (sets.sine, 10),
    "moons": (sets.moons, 9),
    "aimless": (sets.aimless, 12),
    "covertype": (sets.covertype, 9),
    "elec2_29": (sets.elec2, 29),
    "elec2_40": (sets.elec2, 40),
    "onp": (partial(sets.online_news, months=4), 5),
    "house": (sets.house, 6),
    "appliance": (sets.appliance, 8),
}
REGRESSIONS = ("house", "appliance")
RECENT_DOMAINS = 2
PAPER = {"method": "paper", "backbone": "transformer", "width": 128, "learning_rate": 0.003, "fallback": False}


@dataclass(frozen=True)
class Trial:
    """A table, of which the domains before `tested` are for training."""

    X: Any
    y: np.ndarray
    domains: np.ndarray
    tested: int
    seed: int
    regression: bool = False

    def fit(self, model: Any, last: int | None = None) -> Any:
        """With `last`, as a model that knows nothing of domains, on so many of the latest."""
        rows = (self.domains < self.tested) & (self.domains >= self.tested - (last or self.tested))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Fell back")
            return model.fit(self.X[rows], self.y[rows], **{} if last else {"domains": self.domains[rows]})

    def error(self, model: Any, ahead: int = 1) -> float:
        """In percent, or the mean absolute error."""
        rows = self.domains == self.tested + ahead - 1
        later = {"domains": self.tested + ahead - 1} if hasattr(model, "pooled_") else {}
        predicted = model.predict(self.X[rows], **later)
        return float(
            np.abs(predicted - self.y[rows]).mean() if self.regression else 100 * (predicted != self.y[rows]).mean()
        )

    def prompts(self, **parameters: Any) -> Any:
        if self.regression:
            return TemporalPromptRegressor(loss="absolute_error", random_state=self.seed, **parameters)
        return TemporalPromptClassifier(random_state=self.seed, **parameters)

    def trees(self) -> Any:
        if self.regression:
            return HistGradientBoostingRegressor(loss="absolute_error", random_state=self.seed)
        return HistGradientBoostingClassifier(random_state=self.seed)


def with_parts(model: Any, name: str, pooled: str) -> dict[str, Any]:
    """A fitted model, its pooled base, and its method alone, which is the model that `fallback=False` fits."""

    def only(part: Any) -> Any:
        alone = copy.copy(model)
        alone._state = replace(model._state, model=TableModel(part))
        return alone

    whole = model._state.model
    return {pooled: only(whole.base), **({f"{name}, alone": only(whole.method)} if whole.method else {}), name: model}


def baselines(trial: Trial) -> dict[str, Any]:
    trivial = DummyRegressor(strategy="median") if trial.regression else DummyClassifier()
    return {
        "Majority or median": trial.fit(trivial, trial.tested),
        "Trees, all domains": trial.fit(trial.trees(), trial.tested),
        "Trees, last two domains": trial.fit(trial.trees(), RECENT_DOMAINS),
        "MLP, last domain": trial.fit(trial.prompts(backbone="mlp"), 1),
    }


def prompts(trial: Trial) -> dict[str, Any]:
    return with_parts(trial.fit(trial.prompts()), "Default prompts", "The default trees, pooled")


def network(trial: Trial) -> dict[str, Any]:
    return with_parts(trial.fit(trial.prompts(backbone="mlp")), "Prompts in the MLP", "MLP, pooled")


def paper(trial: Trial) -> dict[str, Any]:
    pooled = trial.fit(trial.prompts(**PAPER | {"method": "none"}))
    return {"Transformer, pooled": pooled, "The paper's prompts": trial.fit(trial.prompts(**PAPER))}


def dda(trial: Trial) -> dict[str, Any]:
    if trial.regression:
        return {}
    return with_parts(trial.fit(DDAClassifier(random_state=trial.seed)), "DDA", "DDA's network, pooled")


def linear(trial: Trial) -> dict[str, Any]:
    return {} if trial.regression else with_parts(trial.fit(LinearDDAClassifier()), "Linear DDA", "Linear, pooled")


FAMILIES = {
    "baselines": baselines,
    "prompts": prompts,
    "network": network,
    "paper": paper,
    "dda": dda,
    "linear": linear,
}


def load_trial(data: Path, task: str, seed: int) -> Trial:
    load, tested = TASKS[task]
    return Trial(*load(data, seed), tested, seed, task in REGRESSIONS)


def measure(data: Path, family: str, task: str, seed: int) -> dict[str, float]:
    trial = load_trial(data, task, seed)
    return {name: trial.error(model) for name, model in FAMILIES[family](trial).items()}


def report(results: pd.DataFrame) -> str:
    return markdown(mean_and_spread(results.astype(float).groupby(["task", "seed"], sort=False).first()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    cases = list(product(options.families, options.tasks, range(options.seeds)))
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "tabular", options.jobs)))


if __name__ == "__main__":
    main()
