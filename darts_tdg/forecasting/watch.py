"""What each update has found unusual in its data."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.norms import Norm, departures
from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.panel.panel import Panel, between
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.prompts.scoreboard import KEPT_PERIODS
from darts_tdg.periods import Timeline
from darts_tdg.relabelling import sliced
from darts_tdg.serialization import fields_of

OUT_OF_RANGE = "out of range"


@dataclass(frozen=True)
class Watch:
    """The norms of the training series, and the departures from them since.

    Attributes
    ----------
    norms
        By series, one for each component.
    findings
        For the latest periods that updates have brought: by series, pairs of a column and what was unusual in it.
    """

    norms: dict[Name, list[Norm | None]]
    findings: dict[int, dict[Name, list[tuple[str, str]]]]

    @classmethod
    def of(cls, panel: Panel, tz: str | None) -> Self:
        """For a model that has just been fitted on `panel`."""
        return cls({name: Norm.of_each(series, tz) for name, series in zip(panel.names, panel.series, strict=True)}, {})

    def checked(
        self, given: Panel, panel: Panel, news: dict[int, list[int]], scaling: Scaling, timeline: Timeline
    ) -> Self:
        """After looking at each period with new data, which is `panel`, and was `given` with its glitches.

        `news` holds the first and the last new step of some series.
        """
        findings = {period: dict(own) for period, own in self.findings.items()}
        period_at, period_start = cache(timeline.period_at), cache(timeline.period_start)
        for position, steps in news.items():
            series = panel.series[position]
            first, last = (period_at(series.time_index[step]) for step in steps)
            for period in range(max(first, last - KEPT_PERIODS + 1), last + 1):
                start, stop = (int(series.time_index.searchsorted(period_start(one))) for one in (period, period + 1))
                own = sliced(series, 0, min(stop, steps[1] + 1))
                if start < len(own):
                    found = self._findings(panel, position, own, given.series[position], start, scaling, timeline.tz)
                    findings.setdefault(period, {})[panel.names[position]] = found
        return replace(self, findings={p: own for p, own in findings.items() if p > max(findings) - KEPT_PERIODS})

    def _findings(
        self,
        panel: Panel,
        position: int,
        series: TimeSeries,
        raw: TimeSeries,
        start: int,
        scaling: Scaling,
        tz: str | None,
    ) -> list[tuple[str, str]]:
        name, found = panel.names[position], []
        if name in self.norms:
            pairs = zip(
                series.components,
                departures(self.norms[name], series, raw.values(copy=False)[: len(series)], start, tz),
                strict=True,
            )
            found = [(column, kind) for column, kind in pairs if kind]
        if name in scaling and scaling.bounds:
            span = series.time_index[start], series.end_time() + series.freq
            given = {role: between(group[position], *span) for role, group in panel.roles() if role in scaling.bounds}
            values = {role: one.values(copy=False)[None] for role, one in given.items()}
            for role, limits in scaling.limits([name], values).items():
                beyond = (np.abs(limits.clip(values[role]) - values[role]) > 0).any(axis=(0, 1))
                found += [(column, OUT_OF_RANGE) for column in given[role].components[beyond]]
        return found

    def pack(self) -> dict[str, Any]:
        """Plain values and arrays."""
        norms = {name: [norm and fields_of(norm) for norm in own] for name, own in self.norms.items()}
        return {"norms": norms, "findings": self.findings}

    @classmethod
    def unpack(cls, saved: dict[str, Any]) -> Self:
        """The watch that `pack` described."""
        return cls({k: [one and Norm(**one) for one in own] for k, own in saved["norms"].items()}, saved["findings"])
