"""Finding faulty readings, such as -9999 or a value a thousand times too large, in one column of values."""

from dataclasses import dataclass

import numpy as np

MIN_VALUES = 8  # that say what is usual
# A spike is so many times the largest jump so far or, from one day to the next, the largest value.
SMOOTH_SPIKE, SPIKE = 3, 5
IMPOSSIBLE = 20  # times the largest value
CODE = 2  # times the largest jump, for a value that is spelled with nines
BRIEF = 3  # values. A longer run is a change of level.
DROPOUTS = 12  # Fewer brief spikes of one size in smooth data are no pattern.
NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Glitches:
    """The values at `positions` count as real only while the last known position is in `[since, until)`.

    Whether a run of odd values is a fault or a new level shows only later, so the answer depends on the origin.
    From `unsettled` on, the values end in an impossible run that is believed, and may yet prove a fault.
    """

    positions: np.ndarray
    since: np.ndarray
    until: np.ndarray
    unsettled: int = NEVER

    @property
    def faulty(self) -> np.ndarray:
        """Which of them are glitches once all values are known."""
        return (self.since == NEVER) | (self.until < NEVER)

    @property
    def confirmed(self) -> np.ndarray:
        """The positions of those."""
        return self.positions[self.faulty]


@dataclass(frozen=True)
class GlitchRule:
    """A glitch lies far outside the usual values of its series, and neither lasts nor recurs.

    What is usual is given as three numbers: the lowest value, the highest, and the largest jump between two steps.
    A value outside that range can be a glitch of two kinds:

    - A spike jumps by five times the largest value or, on steps shorter than a day, by three times the largest jump.
      The fourth such value in a row makes the run real.
    - An impossible value is 20 times the largest; or is the first negative one, and further away than any jump; or is
      spelled with nines, and twice as far as any jump; or on short steps is a spike to six times its level. Its run
      becomes real after a day at the earliest, never by repeating one value, and is not learned from until it has
      outlasted a look-back.

    Glitches of one size that recur become real: the second, or the twelfth brief one on short steps. A value that is n
    times the largest needs n / 10 of them. Nines and first negative values never do. A series that was always zero has
    no glitches.

    Attributes
    ----------
    day
        The steps in a day, or 1 if they are longer. Shorter steps are smooth, while a day may sell thrice as much as
        the one before, or nothing. An impossible run must last a day to become a new level.
    span
        An impossible run that ends within so many values is a glitch as a whole.
    spikes
        Whether a brief jump counts too, if its values are not impossible. In covariates it is often planned.
    """

    day: int
    span: int
    spikes: bool = True

    def usual(self, values: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
        """What is usual in `values`, which may hold glitches and NaN. It is NaN for too few values.

        It grows from what is `known`, or else from the central values, until it has taken in all that is no glitch.
        """
        values = values[~np.isnan(values)].astype(np.float64)
        if known is None or np.isnan(known[0]):
            if len(values) < MIN_VALUES:
                return np.full(3, np.nan)
            known = _summary(values, _central(values))
        while len(values):
            real = np.ones(len(values), bool)
            found = self.find(values, known)
            real[found.confirmed] = real[found.unsettled :] = False
            grown = np.fmax(known * [-1, 1, 1], _summary(values, real) * [-1, 1, 1]) * [-1, 1, 1]
            if real.all() or (grown == known).all():
                return grown
            known = grown
        return known

    def find(self, values: np.ndarray, usual: np.ndarray) -> Glitches:
        """The values that are in doubt at some time. A NaN that follows one shares its fate."""
        observed = np.flatnonzero(~np.isnan(values))
        since, until, unsettled = self._believed(values[observed].astype(np.float64), usual)
        if not since.any():
            return Glitches(*np.zeros((3, 0), np.int64))
        latest = np.searchsorted(observed, np.arange(observed[0], len(values)), side="right") - 1
        doubted, places = np.flatnonzero(since[latest]), np.append(observed, NEVER)
        since, until = (places[one[latest[doubted]].clip(max=len(observed))] for one in (since, until))
        return Glitches(doubted + observed[0], since, until, places[min(unsettled, len(observed))])

    def _believed(self, values: np.ndarray, usual: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
        """For each value, the positions from and until which it counts as real; and where an unsettled run starts."""
        since, until = np.zeros(len(values), np.int64), np.full(len(values), NEVER)
        outside = np.flatnonzero((values < usual[0]) | (values > usual[1]))
        if not len(outside) or not usual[:2].any():
            return since, until, NEVER
        # A zero, as on a closed day, neither shows the level nor ends a run.
        previous = _latest(values != 0)[outside - 1]
        before = np.where((outside > 0) & (previous >= 0), values[previous], values[outside].clip(*usual[:2]))
        changed = np.append(True, values[1:] != values[:-1])
        starts = (self._oddity(values[outside], before, usual) > 0) & changed[outside]
        if not starts.any():
            return since, until, NEVER
        peaks: list[tuple[float, int]] = []  # the first value and the length of each glitch so far
        level, unsettled = 0.0, NEVER
        for start, last in zip(outside[starts], before[starts], strict=True):
            level = level if start and since[start - 1] >= start else last  # a doubted value is no level
            ahead = values[start : start + max(self.span, BRIEF) + 1]
            oddity = self._oddity(ahead, level, usual) * ((ahead > level) == (ahead[0] > level))
            if not oddity[0] or (since[start] and since[start - 1] >= start) or self._recurs(ahead[0], peaks, usual):
                continue
            length = np.append((oddity == 0) & (ahead != 0), True).argmax()
            run, impossible = start + np.flatnonzero(oddity[:length]), oddity[0] > 1
            # An impossible value that merely repeats is a code for a missing one.
            evidence = run[np.append(True, np.diff(values[run]) != 0)] if impossible else run
            patience = max(min(self.day, self.span) * impossible, BRIEF)
            lasts = evidence[patience] if len(evidence) > patience else NEVER
            if impossible and lasts < NEVER and length == len(ahead) <= self.span:
                unsettled = min(unsettled, start)
            if impossible and length < len(ahead):
                until[run] = np.minimum(until[run], start + length)
            else:
                run = run[run < lasts]
            since[run] = np.maximum(since[run], lasts)
            peaks += [(ahead[0], len(run))] * bool(since[start] == NEVER or until[start] < NEVER)
        first = _latest(changed)
        return since[first], until[first], unsettled

    def _oddity(self, values: np.ndarray, before: np.ndarray | float, usual: np.ndarray) -> np.ndarray:
        """For values that follow `before`: 1 for a spike, 2 for an impossible value, and else 0."""
        (low, high, jump), step = usual, np.abs(values - before)
        size = np.maximum(max(-low, high), np.abs(before))
        jump = jump * size / max(-low, high)  # which grows with the level
        impossible = (np.abs(values) > IMPOSSIBLE * size) | (
            (values < 0) & (np.minimum(low, before) >= 0) & (step > jump)
        )
        outside = (values < low) | (values > high)
        spike = outside & self.spikes
        if self.day == 1 or not usual[2]:
            spike &= step > SPIKE * size
        else:
            spike &= step > SMOOTH_SPIKE * jump
            impossible |= spike & (step > np.maximum(size, SPIKE * np.abs(before)))
        return np.where(impossible | (outside & (step > CODE * jump) & _are_codes(values)), 2, spike)

    def _recurs(self, value: float, peaks: list[tuple[float, int]], usual: np.ndarray) -> bool:
        """Whether glitches like this have come often enough to be real. The larger they are, the more it takes."""
        if value < 0 <= usual[0] or _are_codes(value):
            return False
        similar = [steps for peak, steps in peaks if min(value / 3, value * 3) <= peak <= max(value / 3, value * 3)]
        needed = DROPOUTS if self.day > 1 and max(similar, default=0) <= BRIEF else 2
        return len(similar) + 1 >= max(needed, abs(value) / max(-usual[0], usual[1]) / 10)


def are_impossible(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Which values are so by themselves, whatever came before. `usual` has the shape (3, columns)."""
    low, high, jump = usual
    size = np.maximum(-low, high)
    large = (np.abs(values) > IMPOSSIBLE * size) & (low != 0)  # what starts from zero, as spending does, has no limit
    far = (values < low - jump) | (values > high + jump)
    far[far] = _are_codes(values[far])
    return (large | far | ((low >= 0) & (values < -jump))) & (size > 0)


def estimate(values: np.ndarray, positions: np.ndarray, season: int, lowest: float) -> np.ndarray:
    """A copy in which each of `positions` holds the value before it, moved as it moved a season earlier."""
    values = values.copy()
    for at in positions.tolist():
        before = values[at - 1] if at else np.nan
        change = values[at - season] - values[at - season - 1] if at > season > 1 else 0
        values[at] = np.maximum(before + np.nan_to_num(change), np.minimum(lowest, before))
    return values


def _are_codes(values: np.ndarray | float) -> np.ndarray:
    """Which are spelled with nines, as 999, -9999 and 999.9 are."""
    digits = np.log10(np.abs(values)[..., None] * [1, 10, 100] + 1)
    return ((np.abs(digits - digits.round()) < 1e-7) & (digits > 1.5)).any(axis=-1)


def _central(values: np.ndarray) -> np.ndarray:
    """Which values are among the three quarters of the distinct ones that lie nearest to the median."""
    sample = values[:: len(values) // 10_000 + 1]
    median = np.median(sample)
    distances = np.sort(np.abs(np.unique(sample) - median))
    central = np.abs(values - median) <= distances[min(max(3 * len(distances) // 4, 2), len(distances)) - 1]
    return central & ((values == median) | ~_are_codes(values)) if len(distances) < 3 else central


def _summary(values: np.ndarray, real: np.ndarray) -> np.ndarray:
    if not real.any():
        return np.full(3, np.nan)
    return np.array([values[real].min(), values[real].max(), np.abs(np.diff(values[real])).max(initial=0)])


def _latest(flags: np.ndarray) -> np.ndarray:
    """For each position, the latest flagged one up to it, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))
