"""Corrected values replace learned ones: the model goes back to a checkpoint, and learns from there again."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.panel.panel import Panel, between
from darts_tdg.forecasting.panel.pieces import overlay
from darts_tdg.periods import Time

OPEN_PERIODS = 3  # before the latest, that can always be corrected. The checkpoint moves on at twice as many.
LEARNED = (
    "prompts",
    "mixed",
    "scaling",
    "screen",
    "watch",
    "seen",
    "lowest",
    "report",
)  # the fields that updates change


@dataclass(frozen=True)
class Checkpoint:
    """The `LEARNED` fields of a model's state some periods ago, and by series the sample weights given since."""

    learned: dict[str, Any]
    weights: dict[Name, TimeSeries]

    @classmethod
    def of(cls, state: Any, weights: dict[Name, TimeSeries] | None = None) -> Self:
        """At `state`."""
        reach, kept = state.base.shape.horizon * state.schema.freq, {}
        for name, own in (weights or {}).items():
            if len(own := between(own, state.seen[name][-1][1] - reach if state.seen.get(name) else None)):
                kept[name] = own
        return cls({name: getattr(state, name) for name in LEARNED}, kept)

    def end_of(self, name: Name) -> Time | None:
        """The last time of a series that it has learned."""
        spans = self.learned["seen"].get(name)
        return spans[-1][1] if spans else None

    def with_weights(self, panel: Panel) -> Self:
        """With any weights of `panel` too. Rows that come again without weights keep those that they had."""
        weights = dict(self.weights)
        for position, (name, series) in enumerate(zip(panel.names, panel.series, strict=True)):
            if isinstance(panel.sample_weight, list):
                own = panel.sample_weight[position]
                values = np.broadcast_to(np.nan_to_num(own.values(copy=False)), (len(own), series.width))
                own = TimeSeries(own.time_index, values.astype(float))
                weights[name] = overlay("`sample_weight`", [weights[name], own]) if name in weights else own
        return replace(self, weights=weights)

    def weighted(self, history: Panel) -> Panel:
        """`history` with the weights that were given for it."""
        if not self.weights:
            return history
        ones = [TimeSeries(series.time_index, np.ones(series.shape[:2])) for series in history.series]
        pairs = zip(history.names, ones, strict=True)
        given = [overlay("", [one, self.weights[name]]) if name in self.weights else one for name, one in pairs]
        return replace(history, sample_weight=given)

    def count_revisions(self, history: Panel, continued: Panel) -> tuple[int, int]:
        """How many values of `history` differ in `continued`: those after this checkpoint, and the older ones.

        Covariates count up to the end of their series, since later ones have not been learned.
        """
        recent = older = 0
        for position, name in enumerate(continued.names):
            if (at := history.positions.get(name)) is None:
                continue
            for role, group in history.roles():
                old, new, end = group[at], getattr(continued, role)[position], self.end_of(name)
                times = old.time_index[: old.time_index.searchsorted(history.series[at].end_time(), "right")]
                now = new.values(copy=False)[new.time_index.searchsorted(old.start_time()) :][: len(times)]
                changed = (~np.isclose(old.values(copy=False)[: len(times)], now, atol=0, equal_nan=True)).sum(axis=1)
                first = 0 if end is None else times.searchsorted(end, "right")
                recent, older = recent + int(changed[first:].sum()), older + int(changed[:first].sum())
        return recent, older
