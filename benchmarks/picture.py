"""Draws docs/madrid.png, the README's picture: the default model on a year of Madrid's public transport."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.dates import DateFormatter, MonthLocator, WeekdayLocator
from matplotlib.figure import Figure

from benchmarks.datasets import add_data_argument
from darts_tdg import TemporalPromptForecaster, compare, read_series
from darts_tdg.evaluation.result import Comparison
from darts_tdg.evaluation.runner import OPTIONAL

ROWS: dict[str, dict[str, Any]] = {
    "without_prompts": {"label": "TiDE, trained on 2023", "color": "tab:orange"},
    "retrained": {"label": "Retrained every month", "color": "tab:green"},
    "updated": {"label": "With prompts, updated monthly", "color": "tab:blue", "linewidth": 2},
    "left_alone": {"label": "With prompts, never updated", "color": "tab:blue", "linestyle": ":"},
}
DAYS_AHEAD = 7


def draw(result: Comparison) -> None:
    figure = Figure((11, 2.9), layout="constrained")
    summer, errors = figure.subplots(1, 2, width_ratios=[4, 3])

    metro = (result.origins["series"] == "metro").to_numpy()
    days = pd.DatetimeIndex(result.origins["time"][metro]) + pd.Timedelta(days=DAYS_AHEAD - 1)
    lines = {"actual": result.actuals} | result.forecasts
    millions = pd.DataFrame({row: one[metro, DAYS_AHEAD - 1, 0] / 1e6 for row, one in lines.items()}, days)
    millions = millions["2024-07-22":"2024-09-22"]
    summer.fill_between(millions.index, millions["actual"], color="0.87", label="Actual")
    for row in ("without_prompts", "updated"):
        summer.plot(millions[row], **ROWS[row])
    summer.legend(loc="lower center", ncols=3, fontsize="small")
    summer.set(ylabel="Million trips a day", ylim=0, xmargin=0)
    summer.set_title("Madrid's metro in summer 2024, forecast a week ahead", loc="left")
    summer.xaxis.set(major_locator=WeekdayLocator(0, interval=2), major_formatter=DateFormatter("%d %b"))

    squared = {row: ((result.forecasts[row] - result.actuals) ** 2).sum(axis=(1, 2)) for row in ROWS}
    summed = pd.DataFrame(squared).groupby(result.origins["time"].to_numpy()).sum().cumsum()
    for row, style in ROWS.items():
        errors.plot(summed[row] / summed["without_prompts"].iloc[-1], **style)
    errors.set(ylabel="Share of TiDE's total", ylim=0, xmargin=0)
    errors.set_title("Cumulative squared error, all public transport", loc="left")
    errors.xaxis.set(major_locator=MonthLocator(range(1, 13, 2)), major_formatter=DateFormatter("%b"))
    errors.legend(loc="lower right", fontsize="small", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "madrid.png", dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    series = read_series(parser.parse_args().data / "drift" / "madrid.parquet", "time", "y", group="series")
    draw(compare(TemporalPromptForecaster(), series, start="2024-01-01", skip=set(OPTIONAL) - set(ROWS)))


if __name__ == "__main__":
    main()
