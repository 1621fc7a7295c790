"""What each prompt, the order of training and each inner step contribute. DDA and the paper's method serve alone."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, mean_and_spread, run_cases
from benchmarks.tabular import PAPER, load_trial
from darts_tdg import DDAClassifier

TASKS = {
    "prompts": ["moons", "house"],
    "order": ["moons", "house"],
    "inner_steps": ["gaussian", "moons"],
}
INNER_STEPS = (0, 1, 3, 10)


def measure(data: Path, ablation: str, task: str, seed: int) -> dict[str, float]:
    trial = load_trial(data, task, seed)
    if ablation == "inner_steps":
        models = {f"{n} steps": DDAClassifier(inner_steps=n, fallback=False, random_state=seed) for n in INNER_STEPS}
    elif ablation == "order":  # the paper's Table 7
        models = {"sequential": trial.prompts(**PAPER), "not sequential": trial.prompts(**PAPER, sequential=False)}
    else:
        methods: dict[str, dict] = {"auto": {}, "paper": PAPER}
        switches = {"both": {}, "generic only": {"temporal_prompt": False}, "temporal only": {"generic_prompt": False}}
        models = {f"{m}, {s}": trial.prompts(**methods[m], **switches[s]) for m, s in product(methods, switches)}
    return {name: trial.error(trial.fit(model)) for name, model in models.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    options = parser.parse_args()
    for ablation, tasks in TASKS.items():
        cases = product([ablation], tasks, range(options.seeds))
        results = run_cases(partial(measure, options.data), cases, options.runs / "tabular_ablations", options.jobs)
        print(markdown(mean_and_spread(results)), end="\n\n")


if __name__ == "__main__":
    main()
