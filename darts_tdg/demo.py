"""`python -m darts_tdg.demo`: compare a prompted model with its base on a generated drifting series."""

import argparse
from pathlib import Path

import matplotlib
from darts.models import TiDEModel

from darts_tdg import TemporalPromptForecaster, compare, split_by_period
from darts_tdg.data.synthetic import drifting_series

TEST_MONTHS = 4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=20, help="months of hourly data to train on (default: 20)")
    parser.add_argument("--plot", type=Path, default=Path("demo.png"), help="where to save the plot")
    parser.add_argument("--quiet", action="store_true", help="show no progress")
    options = parser.parse_args()
    if options.months < 1:
        parser.error("--months must be at least 1")
    if not options.plot.parent.is_dir():
        parser.error(f"the folder {options.plot.parent} does not exist")

    series = drifting_series(options.months + TEST_MONTHS)
    model = TemporalPromptForecaster(base=TiDEModel, input_chunk_length=48, output_chunk_length=12, random_state=0)
    model.fit(split_by_period(series, "month")[: options.months], verbose=not options.quiet)
    result = compare(model, series, verbose=not options.quiet)

    matplotlib.use("Agg")
    result.plot().savefig(options.plot, dpi=110)
    print(f"\n{model.summary()}\n\n{result}\nThe plot is in {options.plot}.")


if __name__ == "__main__":
    main()
