"""Classification and regression on the next domain, beside the cheap alternatives."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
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

ELEC2_LAST_TEN = [f"elec2_{domain}" for domain in range(31, 41)]
TASKS: dict[str, tuple[Callable[[Path, int], sets.Table], int]] = {  # with the test domain
    "gaussian": (sets.gaussian, 29),
    "sine": (sets.sine, 10),
    "moons": (sets.moons, 9),
    "aimless": (sets.aimless, 12),
    "covertype": (sets.covertype, 9),
    "elec2_29": (sets.elec2, 29),
    **{name: (sets.elec2, int(name[-2:])) for name in ELEC2_LAST_TEN},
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

    def with_and_without_fallback(self, name: str, make: Callable[..., Any]) -> dict[str, Any]:
        """Unless it has fallen back, the default model is, bit for bit, the one without a fallback."""
        model = self.fit(make())
        forced = self.fit(make(fallback=False)) if model.pooled_ else model
        return {name: model, f"{name}, no fallback": forced}


def baselines(trial: Trial) -> dict[str, Any]:
    trivial = DummyRegressor(strategy="median") if trial.regression else DummyClassifier()
    return {
        "Majority or median": trial.fit(trivial, trial.tested),
        "Trees, all domains": trial.fit(trial.trees(), trial.tested),
        "Trees, last two domains": trial.fit(trial.trees(), RECENT_DOMAINS),
        "MLP, last domain": trial.fit(trial.prompts(), 1),
    }


def prompts(trial: Trial) -> dict[str, Any]:
    pooled = trial.fit(trial.prompts(method="none"))
    return {"MLP, pooled": pooled, **trial.with_and_without_fallback("Prompts", trial.prompts)}


def paper(trial: Trial) -> dict[str, Any]:
    pooled = trial.fit(trial.prompts(**PAPER | {"method": "none"}))
    return {"Transformer, pooled": pooled, "The paper's prompts": trial.fit(trial.prompts(**PAPER))}


def dda(trial: Trial) -> dict[str, Any]:
    if trial.regression:
        return {}
    make = partial(DDAClassifier, random_state=trial.seed)
    return {"DDA's network, pooled": trial.fit(make(), trial.tested), **trial.with_and_without_fallback("DDA", make)}


def linear(trial: Trial) -> dict[str, Any]:
    if trial.regression:
        return {}
    pooled = trial.fit(LinearDDAClassifier(), trial.tested)
    return {"Linear, pooled": pooled, **trial.with_and_without_fallback("Linear DDA", LinearDDAClassifier)}


FAMILIES = {"baselines": baselines, "prompts": prompts, "paper": paper, "dda": dda, "linear": linear}


def load_trial(data: Path, task: str, seed: int) -> Trial:
    load, tested = TASKS[task]
    return Trial(*load(data, seed), tested, seed, task in REGRESSIONS)


def measure(data: Path, family: str, task: str, seed: int) -> dict[str, float]:
    trial = load_trial(data, task, seed)
    models = FAMILIES[family](trial)
    used = {f"used: {name}": not models[name].pooled_ for name in ("Prompts", "DDA", "Linear DDA") if name in models}
    return {name: trial.error(model) for name, model in models.items()} | used


def report(results: pd.DataFrame) -> str:
    runs = results.astype(float).groupby(["task", "seed"], sort=False).first()
    if set(ELEC2_LAST_TEN) <= set(runs.index.get_level_values("task")):
        ten = runs.loc[ELEC2_LAST_TEN].groupby("seed").agg(lambda errors: errors.mean(skipna=False))
        runs = pd.concat([runs.drop(ELEC2_LAST_TEN[:-1]), pd.concat({"elec2, last ten": ten}, names=["task"])])
    used = runs.filter(like="used: ")
    shares = used.groupby("task", sort=False).mean().T.map("{:.0%}".format, na_action="ignore")
    return markdown(pd.concat([mean_and_spread(runs.drop(columns=used.columns)), shares]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.set_defaults(seeds=5)
    options = parser.parse_args()
    cases = list(product(options.families, options.tasks, range(options.seeds)))
    cases = [case for case in cases if case[0] != "paper" or case[1] not in ELEC2_LAST_TEN[:-1]]  # it is slow
    print(report(run_cases(partial(measure, options.data), cases, options.runs / "tabular", options.jobs)))


if __name__ == "__main__":
    main()
