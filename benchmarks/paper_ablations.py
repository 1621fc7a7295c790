"""The paper's backbone on generated series: rivals (Table 1), prompts (4), domains (5), order (7), depth (9)."""

import argparse
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.paper_series import DOMAIN_LENGTH
from benchmarks.paper_sets import HORIZON, LENGTHS, LOOK_BACK, SETS, STRIDE, label_weights
from benchmarks.runs import add_run_arguments, markdown, run_cases
from benchmarks.workbench import Entry, Prompted, Workbench
from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.models import TransformerEncoderModel
from darts_tdg.prompting import paper
from darts_tdg.prompting.data import Budget, TrainingData
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.training import Runner

GLASS = ("glass_delay", "glass_cosine")
DOMAINS = ("4", "9", "19", "49")


def variant(
    network: Promptable, data: TrainingData, runner: Runner, budget: Budget, layers: int = 1, shift: bool = True
) -> Prompted:
    """The paper's method with a deeper generator, or with tokens that are prepended and not also added to the steps."""
    prompts: Any = paper.PaperPrompts(network.sites.entry.width, data.n_periods, generic=True, temporal=True)
    prompts.generator.encoder = nn.TransformerEncoder(prompts.generator.encoder, layers, enable_nested_tensor=False)
    prompts.shift_gain.fill_(shift)
    paper.learn_specific_prompts(prompts, network, data.by_period, runner, budget)
    paper.learn_temporal_prompts(prompts, network, data, runner, budget, sequential=True)
    return Prompted(network, prompts)


def measure(domains: str, name: str, seed: int) -> dict[str, float]:
    """10 x MSE on the domain after the training `domains`, with the paper's backbone."""
    series = SETS[name](domains=int(domains) + 1)
    train = series[:-DOMAIN_LENGTH]
    model = TemporalPromptForecaster(TransformerEncoderModel, DOMAIN_LENGTH, "none", random_state=seed, **LENGTHS)
    bench = Workbench.of(model, Panel.gather(train, sample_weight=label_weights(train)), seed)
    entries: dict[str, Entry] = {"base": bench.base(), "paper": bench.prompts("paper"), "auto": bench.prompts("auto")}
    if domains == "9":
        entries |= {"ATTEMPT": bench.attempt(), "DRAIN": bench.drain()}
        entries |= {
            "paper, generic only": bench.prompts("paper", temporal=False),
            "paper, temporal only": bench.prompts("paper", generic=False),
            "paper, not sequential": bench.prompts("paper", sequential=False),
            "paper, tokens only prepended": bench.adapted(partial(variant, shift=False)),
        }
        entries |= {f"paper, {n} layers": bench.adapted(partial(variant, layers=n)) for n in (2, 3)}
    tested = np.arange(len(train) + LOOK_BACK, len(series) - HORIZON + 1, STRIDE)
    batch: Any = bench.source(Panel.gather(series))[tested]
    variance = bench.state.scaling.stats["series"][0, 1].item() ** 2
    with torch.no_grad():
        errors = {row: entry.outputs(batch)[..., 0] - batch.future_target for row, entry in entries.items()}
    return {row: 10 * variance * float(error.square().mean()) for row, error in errors.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_run_arguments(parser)
    options = parser.parse_args()
    cases = dict.fromkeys([*product(["9"], SETS, range(options.seeds)), *product(DOMAINS, GLASS, [0])])
    results = run_cases(measure, cases, options.runs / "paper_ablations", options.jobs)
    errors = results.loc["9"].groupby("task", sort=False).mean().T
    shares = (errors / errors.loc["base"]).drop(index="base").assign(mean=lambda table: table.mean(axis=1))
    shares.loc["10 x MSE of base"] = errors.loc["base"]
    print(markdown(shares, digits=2), end="\n\n")
    first = results.xs(0, level="seed")[["base", "paper", "auto"]]
    by_domains = first.unstack("task").swaplevel(axis=1)[list(GLASS)].loc[list(DOMAINS)]
    print(markdown(by_domains.set_axis([", ".join(column) for column in by_domains], axis=1), digits=2))


if __name__ == "__main__":
    main()
