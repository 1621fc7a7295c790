"""Calendar prompts: how far each day lay from the weeks around it, forecast from the matching days of earlier years."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from darts_tdg.prompting.matching import YEARS, Holidays

REACH = 21  # days on each side that say what is usual
SPREAD_DAYS = 28
KEPT_DAYS = 366 * YEARS + 60
LAGS = np.array([364, 365, 728, 730])  # the same weekday and the same date, one and two years before
MAX_EFFECT = 8  # spreads
LONE_YEAR = np.float32(0.4)  # One year cannot tell which rule an event follows, so each gets a part of it.
DISAGREEMENT = 5  # Years that differ suggest a wrong rule, and so count for more than their variance.
NOISE = 4  # An effect that was seen once is halved if it is this many times the median effect.


@dataclass(frozen=True)
class CalendarPrompts:
    """The effect of every day on every series, in units of the series' spread at the time.

    Attributes
    ----------
    effects
        In the shape (series, components, days, slots), with NaN where it is not known. A slot is an hour, or the day.
    start, end
        The first day that it ever learned, and the day after the last in `effects`.
    kept
        How many of the last days `trimmed` keeps.
    """

    effects: np.ndarray
    start: int
    end: int
    kept: int = KEPT_DAYS

    @classmethod
    def empty(cls, values: np.ndarray, start: int, kept: int = KEPT_DAYS) -> Self:
        """Before it learns these `values`."""
        return cls(np.full((0, values.shape[1], kept, values.shape[3]), np.nan, np.float16), start, start, kept)

    def learned(self, series: np.ndarray, values: np.ndarray, start: int, new: np.ndarray, floor: float) -> Self:
        """With the effects of more days, of which none is dropped yet.

        Parameters
        ----------
        series
            The numbers of some series.
        values, start
            Their means, shaped like `effects`, from the day `start`.
        new
            For each series, the first day that is new. The days just before it are measured again.
        floor
            The least spread.
        """
        first, stop = self.end - self.effects.shape[2], start + values.shape[2]
        room = [
            (0, max(series.max() + 1 - len(self.effects), 0)),
            (0, 0),
            (max(first - start, 0), max(stop - self.end, 0)),
        ]
        effects = np.pad(self.effects, [*room, (0, 0)], constant_values=np.nan)
        stretch, days = effects[:, :, max(start - first, 0) :][:, :, : values.shape[2]], np.arange(start, stop)[:, None]
        for chunk in np.array_split(np.arange(len(series)), min(values.size // 2**20 + 1, len(series))):
            found, old, since = _effects(values[chunk], floor), stretch[series[chunk]], new[chunk, None, None, None]
            replaced = ~np.isnan(found) & ((days >= since) | ((days >= since - REACH) & ~np.isnan(old)))
            stretch[series[chunk]] = np.where(replaced, found, old)
        return replace(self, effects=effects, end=max(self.end, stop))

    def trimmed(self) -> Self:
        """Without the days that no later day matches."""
        return replace(self, effects=self.effects[:, :, -self.kept :].copy())

    def expected(self, series: np.ndarray, days: np.ndarray, slots: np.ndarray, holidays: Holidays) -> np.ndarray:
        """What each rule of matching expects: half from the series' own years, and half from those of the panel.

        `days` and `slots` have the shape (windows, steps), and a series that is not known has the number -1. The result
        has the shape (windows, components, steps, rules).
        """
        own, distinct, places = _distinct(series, days)
        (shared, each), (panel_noise, noise) = np.unique(distinct, return_inverse=True), self._noise
        matches = holidays.matches(shared)
        expected = _shrunk(self._at(self._panel, 0, matches), panel_noise)[each]
        if len(self.effects) > 1 and (known := own >= 0).any():
            years = self._at(self.effects, own[known, None, None], matches[each[known]])
            expected[known] = (expected[known] + _shrunk(years, noise[own[known]])) / 2
        return _in_windows(expected, places, slots)

    def earlier(self, series: np.ndarray, days: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Like `expected`, but the effects themselves at each of `LAGS`: the series' own, or else the panel's."""
        own, distinct, places = _distinct(series, days)
        lagged, unknown = distinct[:, None] - LAGS, (own < 0)[:, None, None, None]
        found, panel = self._at(self.effects, own[:, None], lagged), self._at(self._panel, 0, lagged)
        return _in_windows(np.nan_to_num(np.where(np.isnan(found) | unknown, panel, found)), places, slots)

    def _at(self, effects: np.ndarray, series: Any, days: np.ndarray) -> np.ndarray:
        """Some of `effects`, with NaN for a day that is not kept."""
        places = days - (self.end - effects.shape[2])
        inside = (places >= 0) & (places < effects.shape[2])
        found = effects[series, :, places * inside].astype(np.float32)
        found[~inside] = np.nan
        return found

    @cached_property
    def _panel(self) -> np.ndarray:
        """The mean effects of all series, as those of one."""
        known = ~np.isnan(self.effects)
        sums, counts = (one.sum(0, np.float32, where=known, keepdims=True) for one in (self.effects, known))
        return np.where(counts > 0, sums / counts.clip(1), np.nan)

    @cached_property
    def _noise(self) -> list[np.ndarray]:
        """The size of an effect that is mere noise, in the panel's mean and in each series."""
        sizes = (np.abs(one, dtype=np.float32).reshape(*one.shape[:2], -1) for one in (self._panel, self.effects))
        return [NOISE * np.nan_to_num(nan_median(one)) for one in sizes]


def _distinct(series: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The series and the day of each pair that some windows hold, and the place of each of `days` among the pairs."""
    first, span = days.min(), np.ptp(days) + 1
    places, pairs = pd.factorize((days + (series * span - first)[:, None]).ravel(), size_hint=len(days))
    return pairs // span, pairs % span + first, places.reshape(days.shape)


def _in_windows(by_pair: np.ndarray, places: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """From (pairs, columns, components, slots) to (windows, components, steps, columns)."""
    by_slot = by_pair.transpose(0, 3, 1, 2).reshape(-1, *by_pair.shape[1:3])
    return by_slot.take(places * by_pair.shape[3] + slots, axis=0).transpose(0, 3, 1, 2)


def _effects(values: np.ndarray, floor: float) -> np.ndarray:
    """Each value less the median of its weekday in the weeks around it, over the spread of the days before."""
    length, slots = values.shape[2:]
    padded = np.pad(values, [(0, 0), (0, 0), (REACH, REACH), (0, 0)], constant_values=np.nan)
    usual = nan_median(
        np.stack([padded[:, :, shift : shift + length] for shift in range(0, 2 * REACH + 1, 7)], axis=-1)
    )
    steps = pd.DataFrame(values.reshape(-1, length * slots).T)
    spread = steps.rolling(max(SPREAD_DAYS, 7 * slots), min_periods=2).std().bfill().to_numpy().T.reshape(values.shape)
    return ((values - usual) / np.fmax(spread, floor)).clip(-MAX_EFFECT, MAX_EFFECT)


def _shrunk(years: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The mean of (days, rules, years, components, slots) over the years, less of it the less it stands out."""
    known = ~np.isnan(years)
    count, years = np.maximum(known.sum(axis=2, dtype=np.float32), 1), np.where(known, years, 0)
    mean = years.sum(axis=2) / count
    doubt = (DISAGREEMENT * (np.square(years).sum(axis=2) - count * mean**2) + noise[:, None, :, None] ** 2) / count
    return np.where(count > 1, 1, LONE_YEAR) * mean * mean**2 / (mean**2 + np.maximum(doubt, 1e-6))


def nan_median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, passing over NaN. NumPy's own is slow on many short rows, and warns of empty ones."""
    ordered, count = np.sort(values), (~np.isnan(values)).sum(axis=-1, keepdims=True)
    return np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], axis=-1), -1).mean(axis=-1)
