"""Draws docs/demo.png, the README's picture, from the demo."""

from pathlib import Path

from matplotlib.figure import Figure

from darts_tdg.cli.demo import run_demo
from darts_tdg.evaluation import plots
from darts_tdg.evaluation.report import LABELS
from darts_tdg.evaluation.result import Comparison

ROWS = ["without_prompts", "linear", "retrained", "left_alone", "updated"]


def draw(result: Comparison) -> None:
    figure = Figure((11, 2.7), layout="constrained")
    errors, path = figure.subplots(1, 2)
    plots.errors(result.by_period[ROWS], result.scores[result.metric].metric, errors).set_ylabel("Relative MSE")
    for text in errors.legend_.get_texts():
        text.set_text(LABELS[text.get_text()])
    errors.set_title("Error by month, on a generated drifting series", loc="left")
    result.plot_prompt_path(path)
    figure.savefig(Path(__file__).parents[1] / "docs" / "demo.png", dpi=110)


if __name__ == "__main__":
    draw(run_demo())
