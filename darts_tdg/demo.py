"""`darts-tdg demo`: compare a prompted model with its alternatives on a generated drifting series."""

from pathlib import Path

import matplotlib
from darts.models import TiDEModel

from darts_tdg.data.synthetic import drifting_series
from darts_tdg.evaluation.comparison import compare
from darts_tdg.evaluation.result import Comparison
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.periods import split_by_period

TEST_MONTHS = 4


def run_demo(months: int, plot: Path, report: Path, verbose: bool) -> Comparison:
    series = drifting_series(months + TEST_MONTHS)
    model = TemporalPromptForecaster(base=TiDEModel, input_chunk_length=48, output_chunk_length=12, random_state=0)
    model.fit(split_by_period(series, "month")[:months], verbose=verbose)
    result = compare(model, series, verbose=verbose)
    matplotlib.use("Agg")
    result.plot().savefig(plot, dpi=110)
    result.to_html(report, "A generated series that drifts on purpose. Real series usually gain less.")
    return result
