"""What a comparison gives back, and how it shows itself."""

import os
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from darts_tdg.evaluation import plots, report
from darts_tdg.evaluation.findings import Findings
from darts_tdg.files import replacing


class Comparison(Findings):
    """What `compare` found.

    Attributes
    ----------
    verdict
        The finding, in one line.
    overall
        For each row: the metric; its `ratio` to the row "without_prompts"; its `difference` from the row
        "updated", with the `low` and `high` ends of a 95% block-bootstrap interval; `fits` and `fit_seconds`,
        the first fit included; and `coverage`, the share of the origins at which it gave a forecast.
    by_period, by_series
        The metric of each row.
    origins
        The `series`, `time` and `period` of every origin, and whether it was `scored`. An origin counts for all
        rows or for none.
    actuals, forecasts
        Arrays of the shape (origins, horizon, components); `forecasts` has one for each row.
    prompts
        For each period, the part of the updated model's prompt that changes with time.
    """

    def to_html(self, path: str | os.PathLike, title: str | None = None, notes: Sequence[str] = ()) -> None:
        """Write the report: one page with the verdict, the tables and the plots, which needs no other file.

        Parameters
        ----------
        title
            The line above the verdict. By default, the target's columns.
        notes
            What was skipped before the comparison, such as the `notes` of `read_table`.
        """
        page = report.render(self, title, notes)
        with replacing(path) as file:
            file.write(page.encode(errors="replace"))

    def plot_errors(self, ax: Axes | None = None) -> Axes:
        """Each row's error in each period, relative to the base without prompts."""
        return plots.errors(self.by_period, self.metric, ax)

    def plot_forecasts(self, series: int = 0, component: int = 0, ax: Axes | None = None) -> Axes:
        """The last forecasts, laid end to end, against the actual values."""
        return plots.forecasts(*self._last_forecasts(series, component), ax)

    def plot_prompt_path(self, ax: Axes | None = None) -> Axes:
        """The main directions in which the prompt moves, over time."""
        return plots.prompt_path(self.prompts, self.by_period.index[0], ax)

    def plot_prompt_similarity(self, ax: Axes | None = None) -> Axes:
        """The cosine similarity between the prompts of any two periods, as in the paper's Figure 4."""
        return plots.prompt_similarity(self.prompts, ax)

    def plot(self) -> Figure:
        """All four plots in one figure."""
        figure, axes = plots.grid()
        drawings = (self.plot_errors, self.plot_forecasts, self.plot_prompt_path, self.plot_prompt_similarity)
        for draw, ax in zip(drawings, axes, strict=True):
            draw(ax=ax)  # type: ignore[operator]
        return figure

    def __repr__(self) -> str:
        scored = f"{self.origins['scored'].sum():,} of {len(self.origins):,} origins were scored."
        return f"{self.verdict}\n\n{self.overall.to_string(float_format='{:.4g}'.format)}\n\n{scored}"
