"""`darts-tdg demo`: compare a prompted model with its alternatives on a generated drifting series."""

from argparse import Namespace

import matplotlib
from darts.models import TiDEModel

from darts_tdg.data.synthetic import drifting_series
from darts_tdg.evaluation.comparison import compare
from darts_tdg.evaluation.result import Comparison
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import split_by_period

TEST_MONTHS = 4
TITLE = "A generated series that drifts on purpose. Real series usually gain less."


def run(options: Namespace) -> None:
    """Print the comparison, and save its plot and its report."""
    result = run_demo(options.months, verbose=not options.quiet)
    matplotlib.use("Agg")
    result.plot().savefig(options.plot, dpi=110)
    result.to_html(options.report, TITLE)
    print(f"{result}\nThe plot is in {options.plot}, and the report in {options.report}.")


def run_demo(months: int = 20, verbose: bool = True) -> Comparison:
    """Train on so many months, and compare on those that follow."""
    series = drifting_series(months + TEST_MONTHS)
    model = TemporalPromptForecaster(base=TiDEModel, input_chunk_length=48, output_chunk_length=12, random_state=0)
    model.fit(split_by_period(series, "month")[:months], verbose=verbose)
    return compare(model, series, verbose=verbose)
