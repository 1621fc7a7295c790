"""Times each interface beside stock Darts, on one thread and with all prompts on. Run it on an idle machine."""

import argparse

import pandas as pd

from benchmarks.datasets import add_data_argument
from benchmarks.runs import in_new_processes, markdown
from benchmarks.speed.timing import measure

PARTS = ("forecasts", "training", "panels", "commands", "tables", "crypto")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    add_data_argument(parser)
    arguments = parser.parse_args()
    for part in arguments.only:
        [rows] = in_new_processes(measure, [(part, arguments.data)])
        table = pd.DataFrame.from_dict(rows, "index").drop(columns="work").astype(float)
        table.insert(2, "ratio", table["stock"] / table["seconds"])
        table.columns = ["Seconds", "Stock, seconds", "Times as fast", "Peak, GB"]
        shown = table.dropna(axis=1, how="all").map(lambda value: f"{float(f'{value:.3g}'):,g}", na_action="ignore")
        print(markdown(shown), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
