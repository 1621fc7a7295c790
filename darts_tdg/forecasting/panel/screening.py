"""Keeping glitches out of what a model learns from and reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.defaults import season_length, steps_in_a_day
from darts_tdg.forecasting.panel.glitches import NEVER, GlitchRule, are_impossible, estimate
from darts_tdg.forecasting.panel.names import Name
from darts_tdg.forecasting.panel.panel import Panel, forward_fill
from darts_tdg.forecasting.panel.schema import own_columns
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.views import EarlierViews
from darts_tdg.forecasting.panel.windows import Windows


@dataclass(frozen=True)
class Screen:
    """What is usual for each series, and so what counts as a glitch.

    Attributes
    ----------
    day, span
        As in `GlitchRule`.
    season
        The steps after which the series repeat, from which a glitch in a look-back is estimated.
    usual
        By series and role: the lowest value, the highest and the largest jump, in the shape (3, the user's columns).
    unsettled
        The series whose target ends in a run that may yet prove a fault. Nothing is learned from them meanwhile.
    """

    day: int
    span: int
    season: int
    usual: dict[Name, dict[str, np.ndarray]]
    unsettled: tuple[Name, ...] = ()

    @classmethod
    def of(cls, freq: Any, shape: WindowShape) -> Self:
        """Before any data."""
        return cls(steps_in_a_day(freq), shape.min_training_look_back, season_length(freq), {})

    def cleaned(self, panel: Panel, settled: bool = False) -> tuple[Self, Panel]:
        """This screen after it has seen all of `panel`, and the panel with NaN in place of its glitches.

        Covariates count up to the end of their series. With `settled`, an unsettled run is taken out too.
        """
        usual: dict[Name, dict[str, np.ndarray]] = {name: {} for name in panel.names}
        groups: dict[str, Any] = {}
        done: dict[tuple, tuple[np.ndarray, TimeSeries, bool]] = {}  # since all series may share one covariate
        unsettled = [name for name in self.unsettled if name not in usual]
        for role, group in panel.roles():
            for name, series, target in zip(panel.names, group, panel.series, strict=True):
                known, end = self.usual.get(name, {}).get(role), target.end_time()
                if (key := (role, id(series), id(known), end)) not in done:
                    stop = int(series.time_index.searchsorted(end, "right"))
                    done[key] = self._cleaned(role, series, stop, known, settled)
                usual[name][role], clean, is_open = done[key]
                unsettled += [name] * (is_open and role == "series")
                groups.setdefault(role, []).append(clean)
        return replace(self, usual=self.usual | usual, unsettled=tuple(unsettled)), replace(panel, **groups)

    def on_arrival(self, panel: Panel) -> Panel:
        """`panel` with NaN for each value that was in doubt when it was the latest. No later value has a say.

        A series that the screen has not seen stays as it is.
        """

        def screened(role: str, name: Name, series: TimeSeries) -> TimeSeries:
            if (usual := self.usual.get(name, {}).get(role)) is None:
                return series
            values, doubted = series.values(copy=False), np.zeros(series.shape[:2], bool)
            if role == "series":
                for column in range(series.width):
                    found = self._rule(role).find(values[:, column], usual[:, column])
                    doubted[found.positions[found.since > found.positions], column] = True
            else:
                doubted[:, : usual.shape[1]] = are_impossible(values[:, : usual.shape[1]], usual)
            return series.with_values(np.where(doubted, np.nan, values)) if doubted.any() else series

        groups: dict[str, Any] = {
            role: [screened(role, *pair) for pair in zip(panel.names, group, strict=True)]
            for role, group in panel.roles()
        }
        return replace(panel, **groups)

    def applied(self, windows: Windows, rows: np.ndarray) -> Windows:
        """`windows` with an estimate in place of each glitch, as it could be known at the origin of each of `rows`.

        A series that the screen has not seen is judged by its values before its first origin.
        """
        first_origins = np.full(len(windows.names), NEVER)
        np.minimum.at(first_origins, windows.series_of(rows), rows - windows.shape.shift)
        values = {role: array.copy() if windows.widths[role] else array for role, array in windows.values.items()}
        views: list[EarlierViews] = []
        earlier = None if windows.earlier is None else windows.earlier.copy()
        for position in np.flatnonzero(first_origins < NEVER).tolist():
            for role, spans in windows.spans.items():
                (start, stop), width = spans[position], windows.widths[role]
                if not width:
                    continue
                if (usual := self.usual.get(windows.names[position], {}).get(role)) is None:
                    usual = self._usual(role, windows.given(role, start, first_origins[position])[:, :width], None)
                own = values[role][start:stop, :width]
                if role == "series":
                    before = own[:0] if earlier is None else earlier[position]
                    views += self._replace(windows, start, before, own, usual)
                elif (faulty := are_impossible(own, usual)).any():
                    own[:] = forward_fill(np.where(faulty, np.nan, own))
        return replace(windows, values=values, earlier=earlier, views=EarlierViews.joined(views))

    def _rule(self, role: str) -> GlitchRule:
        return GlitchRule(self.day, self.span, spikes=role == "series")

    def _usual(self, role: str, values: np.ndarray, known: np.ndarray | None) -> np.ndarray:
        rule = self._rule(role)
        found = [rule.usual(column, None if known is None else known[:, at]) for at, column in enumerate(values.T)]
        return np.reshape(found, (-1, 3)).T

    def _cleaned(
        self, role: str, series: TimeSeries, stop: int, known: np.ndarray | None, settled: bool
    ) -> tuple[np.ndarray, TimeSeries, bool]:
        values, width = series.values(copy=False), len(own_columns(series))
        usual, faulty, is_open = self._usual(role, values[:stop, :width], known), np.zeros(values.shape, bool), False
        for column in range(width):
            found = self._rule(role).find(values[:stop, column], usual[:, column])
            faulty[found.confirmed, column] = True
            faulty[found.unsettled : stop, column] |= settled
            is_open |= bool(found.unsettled < NEVER)
        return usual, series.with_values(np.where(faulty, np.nan, values)) if faulty.any() else series, is_open

    def _replace(
        self, windows: Windows, start: int, before: np.ndarray, own: np.ndarray, usual: np.ndarray
    ) -> Iterator[EarlierViews]:
        """Write estimates over the glitches of a target: in `own`, from the row `start`, and in the steps `before`."""
        whole, offset = np.concatenate([before, own]), start - len(before)
        for column in np.flatnonzero(((whole < usual[0]) | (whole > usual[1])).any(axis=0)).tolist():
            given = np.append(before[:, column], windows.given("series", start, start + len(own))[:, column])
            found = self._rule("series").find(given, usual[:, column])
            if not len(rows := found.positions):
                continue
            filled = whole[:, column]
            estimates, faulty = estimate(filled, rows, self.season, usual[0, column])[rows], found.faulty
            # A value that is real in the end was doubted at first. One that is not may have been believed for a while.
            others, shown = np.where(faulty, filled[rows], estimates), (found.since < NEVER) & (rows >= len(before))
            since, until = np.where(faulty, [found.since, found.until], [rows, found.since])[:, shown] + offset
            yield EarlierViews(rows[shown] + offset, np.full(len(since), column), others[shown], since, until)
            filled[rows[faulty]] = estimates[faulty]
            before[:, column], own[:, column] = np.split(filled, [len(before)])
