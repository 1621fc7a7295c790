"""What the columns of a table mean, and how its cells are spelled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd
from pandas.api.types import is_list_like

from darts_tdg.wording import option

CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "time_of_day": ("hour", "minute", "hhmm", "period0", "period1"),
    "decimal": (".", ","),
    "duplicates": ("first", "last", "mean", "sum"),
    "off_grid": ("drop", "nearest", "mean", "sum"),
}
AGGREGATES = ("mean", "sum")
_ROLES = ("time", "group", "target", "past_covariates", "future_covariates", "static_covariates")


@dataclass(frozen=True)
class Layout:
    """The options of `read_series`. One that reading has settled makes later files give series on the same grid.

    `clock` says whether the index of the series is in UTC or shows the local wall clock; it is None until a first
    table has been read. `open_ended` is for a wide table whose targets were not named, so that a later file may have
    others. `categories` lists those of each text covariate, `flags` the covariates that hold only 1 and 0, and `marks`
    the decimal marks that cells showed. `average_covariates` keeps covariates out of sums; saved layouts may lack it.
    """

    time: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    past_covariates: tuple[str, ...] = ()
    future_covariates: tuple[str, ...] = ()
    wide: bool = False
    freq: str | None = None
    tz: str | None = None
    utc: bool = False
    date_order: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    duplicates: str | None = None
    off_grid: str | None = None
    skip_rows: tuple[int, ...] = ()
    clock: Literal["utc", "local"] | None = None
    open_ended: bool = False
    absent_as_zero: bool = False
    empty_as_zero: tuple[str, ...] = ()
    sheet: str | None = None
    header: tuple[str, ...] = ()
    categories: dict[str, list[str]] = field(default_factory=dict, hash=False)
    average_covariates: bool = False
    categorical: tuple[str, ...] = ()
    flags: list[str] | None = field(default=None, hash=False)
    marks: str = ""
    time_of_day: str | None = None
    static_covariates: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in (*_ROLES, "missing", "empty_as_zero", "categorical", "header", "skip_rows"):
            listed = value if is_list_like(value := getattr(self, name)) else [] if value is None else [value]
            object.__setattr__(self, name, tuple(map(int if name == "skip_rows" else str, listed)))
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{option(name)} must be one of {list(choices)}, received {value!r}.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"{option('separator')} must be one character, received {self.separator!r}.")
        object.__setattr__(self, "tz", None if self.tz is None else str(self.tz))
        if self.tz is not None and not is_zone(self.tz):
            raise ValueError(f"Unknown {option('tz')} {self.tz!r}. Expected a name such as 'Europe/Berlin'.")
        if self.freq is not None:
            object.__setattr__(self, "freq", _frequency(self.freq))

    @property
    def columns(self) -> list[str]:
        """The columns that have a role. Only one of `group` may have a second, as a static covariate."""
        others = [name for role in _ROLES[:-1] for name in getattr(self, role)]
        return others + [name for name in self.static_covariates if name not in self.group]

    @property
    def required(self) -> list[str]:
        """The columns that a table must have. After the first, it may leave out the static covariates."""
        return [name for role in _ROLES[: -1 if self.clock else None] for name in getattr(self, role)]

    @property
    def covariates(self) -> tuple[str, ...]:
        """The columns of past, future and static covariates."""
        return (*self.past_covariates, *self.future_covariates, *self.static_covariates)

    def components(self, columns: Sequence[str]) -> list[str]:
        """The names of the components that these columns become: a text covariate has one for each category."""
        encoded = {name: [f"{name}={word}" for word in words] for name, words in self.categories.items()}
        return [component for name in columns for component in encoded.get(name, [name])]

    def shown(self, times: Any) -> Any:
        """A time or times of the index, as the user's clock shows them."""
        return times.tz_localize("UTC").tz_convert(self.tz) if self.clock == "utc" else times


def is_zone(name: str) -> bool:
    """Whether pandas knows a time zone of this name."""
    with suppress(KeyError, ValueError, OSError):
        return pd.Timestamp(0, tz=name).tz is not None
    return False


def _frequency(freq: Any) -> str:
    with suppress(ValueError):
        if (offset := pd.tseries.frequencies.to_offset(freq)).n > 0:
            return offset.freqstr
    raise ValueError(f"Unknown {option('freq')} {freq!r}. Expected one such as '15min', 'h', 'D', 'B' or 'MS'.")
