"""What each prompt, the order of training and each inner step contribute. DDA and the paper's method serve alone."""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.datasets import add_data_argument
from benchmarks.runs import add_run_arguments, markdown, mean_and_spread, run_cases
from benchmarks.tabular import PAPER, load_trial
from darts_tdg import DDAClassifier

TASKS = {"prompts": ["moons", "house"], "inner_steps": ["gaussian", "moons"]}
INNER_STEPS = (0, 1, 3, 10)


def measure(data: Path, ablation: str, task: str, seed: int) -> dict[str, float]:
    trial = load_trial(data, task, seed)
    if ablation == "inner_steps":
        models = {f"{n} steps": DDAClassifier(inner_steps=n, fallback=False, random_state=seed) for n in INNER_STEPS}
    else:
        methods: dict[str, dict] = {"auto": {}, "paper": PAPER}
        switches = {"both": {}, "generic only": {"temporal_prompt": False}, "temporal only": {"generic_prompt": False}}
        models = {f"{m}, {s}": trial.prompts(**methods[m], **switches[s]) for m, s in product(methods, switches)}
        models["paper, not sequential"] = trial.prompts(**PAPER, sequential=False)  # its Table 7
    return {name: trial.error(trial.fit(model)) for name, model in models.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    add_run_arguments(parser)
    parser.add_argument("--ablations", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args()
    for ablation in options.ablations:
        cases = product([ablation], TASKS[ablation], range(options.seeds))
        results = run_cases(partial(measure, options.data), cases, options.runs / "tabular_ablations", options.jobs)
        print(markdown(mean_and_spread(results)), end="\n\n")


if __name__ == "__main__":
    main()
