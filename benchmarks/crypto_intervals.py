"""The calibrated quantiles of 15-minute returns, as the forecaster serves them, beside its base's own and EWMA's."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from darts.utils.likelihood_models import QuantileRegression

from benchmarks.crypto_protocol import LOOK_BACK, MONTHS, STRIDE, VALIDATION, load_bars
from benchmarks.crypto_quantiles import QUANTILES, Predict, best_ewma, pinball, within_month
from benchmarks.datasets import add_data_argument
from benchmarks.runs import markdown
from darts_tdg import TemporalPromptForecaster
from darts_tdg.crypto import Market
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.prediction import encode, forecast
from darts_tdg.wording import muted


def served(model: TemporalPromptForecaster, market: Market, windows: Windows, rows: np.ndarray) -> tuple:
    """The real returns of some of `windows`, and their quantiles."""
    state, steps, series = model.state, model.output_chunk_length, windows.series_of(rows)
    own = state.windows(encode(state, model.panel(market.series, market.past_covariates), steps), steps)
    origins = rows - windows.shape.shift - windows.spans["series"][series, 0]
    quantiles = forecast(state, own, own.rows_at(series, origins), model.forecast_options(steps, parameters=True))
    actual = windows.given("series", 0, len(windows.times))[rows[:, None] + np.arange(steps), 0]
    return actual[~np.isnan(actual)], quantiles[..., 0][~np.isnan(actual)]


def measure(folder: Path) -> pd.DataFrame:
    bars = load_bars(folder)
    market, likelihood = Market.from_bars(bars), QuantileRegression(QUANTILES.tolist())
    model = market.forecaster(input_chunk_length=LOOK_BACK, random_state=0, likelihood=likelihood)
    bare = model.fit(**market.before("2021-01-01").inputs, verbose=False).without_prompts()
    windows = model.state.windows(model.panel(market.series, market.past_covariates))
    every = windows.rows()
    scored = {name: within_month(windows, every[windows.periods[every] == at][::STRIDE]) for name, at in MONTHS.items()}
    methods: dict[str, Predict] = {
        "EWMA": best_ewma(bars, market, windows, scored[VALIDATION]).predict,
        "The base's own": partial(served, bare, market, windows),
        "Calibrated, updated monthly": partial(served, model, market, windows),
    }
    results: dict[str, dict[str, float]] = {name: {} for name in methods}
    for month, rows in scored.items():
        model.update(**market.before(month[:7]).inputs, verbose=False)
        for name, predict in methods.items():
            actual, quantiles = predict(rows)
            results[name][month] = 1e3 * pinball(actual, quantiles)
            results[name][f"covered, {month}"] = float(
                np.mean((quantiles[:, 0] <= actual) & (actual <= quantiles[:, -1]))
            )
    return pd.DataFrame(results).T.sort_index(axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    with muted():
        print(markdown(measure(parser.parse_args().data)))


if __name__ == "__main__":
    main()
