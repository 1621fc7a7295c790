"""Which days of earlier years match a day. Days are counted from 1 January 1970."""

import datetime
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import holidays as tables
import numpy as np
import pandas as pd
from dateutil.easter import easter

from darts_tdg.wording import option

YEARS = 3
RULES = ("date", "nth weekday", "nth last weekday", "nearest weekday", "Easter", "holiday")
NO_DAY = -(2**30)
EASTER_SEASON = (-50, 62)  # from Carnival to Corpus Christi
HOLIDAY_REACH = 2  # days on each side
MAX_HOLIDAY_MOVE = 45  # days from one year to the next


@dataclass(frozen=True)
class Holidays:
    """The public holidays of a `place`, such as "US" or "AU-VIC"; or else some `dates`, each with a name."""

    place: str | None = None
    dates: tuple[tuple[int, str], ...] = ()

    @classmethod
    def of(cls, given: Any) -> Self:
        """From the argument `holidays`, in any of its forms."""
        if isinstance(given, tables.HolidayBase) and isinstance(getattr(given, "country", None), str):
            given = (given.country, given.subdiv or "")  # it lists only the years that it has been asked for
        if isinstance(given, tuple | list) and len(given) == 2 and re.fullmatch("[A-Za-z]{2,3}", str(given[0])):
            given = "-".join(filter(None, given))
        if given is None:
            return cls()
        if isinstance(given, str):
            _public_holidays(given, 2000, 2000)
            return cls(given)
        names = given if isinstance(given, Mapping) else dict.fromkeys(given, "") if isinstance(given, Iterable) else {}
        if not names:
            raise ValueError(f"{option('holidays')} must be a country's code or a list of dates, received {given!r}.")
        return cls(dates=tuple(sorted((_day_of(date), str(name)) for date, name in names.items())))

    def __bool__(self) -> bool:
        return bool(self.place or self.dates)

    def argument(self) -> str | dict[str, str] | None:
        """The argument in plain types, from which `of` makes this again."""
        return self.place or {str(np.datetime64(day, "D")): name for day, name in self.dates} or None

    def falls_on(self, days: np.ndarray) -> np.ndarray:
        """Whether each of `days` is a holiday."""
        return _looked_up(self, days, 1)

    def matches(self, days: np.ndarray) -> np.ndarray:
        """For each day, each of `RULES` and each earlier year: the matching day, or `NO_DAY`."""
        return _looked_up(self, days, 0)


def weekday(days: np.ndarray) -> np.ndarray:
    """From 0 for Monday."""
    return (days + 3) % 7


def _looked_up(holidays: Holidays, days: np.ndarray, part: int) -> np.ndarray:
    first, last = (np.array([days.min(), days.max()]).astype("M8[D]").astype("M8[Y]").astype(int) + 1970).tolist()
    table = np.concatenate([_year(holidays, year)[part] for year in range(first, last + 1)])
    return table[days - _day_of(datetime.date(first, 1, 1))]


@lru_cache(256)
def _year(holidays: Holidays, year: int) -> tuple[np.ndarray, np.ndarray]:
    """The matches of every day of a year, and whether it is a holiday."""
    dates = np.arange(f"{year:04}", f"{year + 1:04}", dtype="M8[D]")
    days, months, back = dates.astype(int)[:, None], dates.astype("M8[M]")[:, None], np.arange(1, YEARS + 1)
    start, stop, then, end = (
        (months + shift).astype("M8[D]").astype(int) for shift in (0, 1, -12 * back, 1 - 12 * back)
    )
    same = np.minimum(then + days - start, end - 1)
    nth = then + (days - then) % 7 + (days - start) // 7 * 7
    nth_last = end - 1 - (end - 1 - days) % 7 - (stop - 1 - days) // 7 * 7
    in_month = [np.where((day >= then) & (day < end), day, NO_DAY) for day in (nth, nth_last)]
    sundays = np.array([_day_of(easter(year - years)) for years in range(YEARS + 1)])
    offset = days - sundays[0]
    moveable = np.where((offset >= EASTER_SEASON[0]) & (offset <= EASTER_SEASON[1]), sundays[1:] + offset, NO_DAY)
    matches = np.stack([same, *in_month, same + (days - same + 3) % 7 - 3, moveable], axis=1)

    named = _public_holidays(holidays.place, year - YEARS - 1, year + 1) if holidays.place else holidays.dates
    listed = [day for day, _ in named]
    is_holiday = np.isin(days[:, 0], listed)
    # A holiday is compared with the same holiday alone, and an ordinary day never with one.
    matches[np.isin(matches, listed) | is_holiday[:, None, None]] = NO_DAY
    matches = np.concatenate([matches, _same_holiday(named, days[:, 0])[:, None]], axis=1)
    return np.where((weekday(matches) > 4) == (weekday(days) > 4)[..., None], matches, NO_DAY), is_holiday


def _same_holiday(named: tuple[tuple[int, str], ...], days: np.ndarray) -> np.ndarray:
    """For a day at or near a holiday, the day that lay likewise to the holiday of that name in each earlier year."""
    matches, ago = np.full((len(days), YEARS), NO_DAY), np.round(365.25 * np.arange(1, YEARS + 1))
    for offset in sorted(range(-HOLIDAY_REACH, HOLIDAY_REACH + 1), key=abs, reverse=True):
        for day, name in (pair for pair in named if days[0] <= pair[0] + offset <= days[-1]):
            others = np.array([other for other, called in named if called == name])
            moves = np.abs(others[:, None] - (day - ago))
            found = np.where(moves.min(axis=0) <= MAX_HOLIDAY_MOVE, others[moves.argmin(axis=0)] + offset, NO_DAY)
            matches[day + offset - days[0]] = found
    return matches


def _public_holidays(place: str, first: int, last: int) -> tuple[tuple[int, str], ...]:
    country, _, subdivision = place.strip().partition("-")
    try:
        subdivision = subdivision.upper() if len(subdivision) <= 3 else subdivision
        table = tables.country_holidays(country.upper(), subdivision or None, years=range(first, last + 1))
    except (NotImplementedError, TypeError) as error:
        raise ValueError(
            f"Unknown {option('holidays')} {place!r}. Expected a country's ISO code such as 'US', or one with a "
            "subdivision such as 'AU-VIC'."
        ) from error
    return tuple((_day_of(date), name) for date in sorted(table) for name in table.get_list(date))


def _day_of(date: Any) -> int:
    try:
        day = datetime.datetime.fromisoformat(date) if isinstance(date, str) else date
        if isinstance(day, datetime.date | np.datetime64) and not pd.isna(day):
            return (pd.Timestamp(day).date() - datetime.date(1970, 1, 1)).days
    except ValueError:
        pass
    raise ValueError(f"{option('holidays')} holds {date!r}, expected a date such as '2024-12-25'.")
