"""What the columns of a table mean, and how its cells are spelled."""

import codecs
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from darts_tdg.wording import option

CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": (".", ","),
    "duplicates": ("first", "last", "mean", "sum"),
    "off_grid": ("drop", "nearest", "mean"),
}
_ROLES = ("time", "group", "target", "past_covariates", "future_covariates")


@dataclass(frozen=True)
class Layout:
    """The options of `read_series`. One that reading has settled makes later files give series on the same grid.

    `clock` says whether the index of the series is in UTC or shows the local wall clock. `open_ended` is for a wide
    table whose targets were not named, so that a later file may have others.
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
    encoding: str = "utf-8"
    missing: tuple[str, ...] = ()
    duplicates: str | None = None
    off_grid: str | None = None
    skip_rows: tuple[int, ...] = ()
    clock: Literal["utc", "local"] | None = None
    open_ended: bool = False

    def __post_init__(self) -> None:
        for name in (*_ROLES, "missing"):
            object.__setattr__(self, name, tuple(map(str, _listed(getattr(self, name)))))
        object.__setattr__(self, "skip_rows", tuple(map(int, _listed(self.skip_rows))))
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{option(name)} must be one of {list(choices)}, received {value!r}.")
        if twice := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise ValueError(f"The column {twice[0]!r} is named twice, but can have only one role.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError(f"{option('separator')} must be one character, received {self.separator!r}.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(
                f"Unknown {option('encoding')} {self.encoding!r}. Expected a name such as 'cp1252'."
            ) from None
        if self.tz is not None:
            object.__setattr__(self, "tz", str(self.tz))
            if not is_zone(self.tz):
                raise ValueError(f"Unknown {option('tz')} {self.tz!r}. Expected a name such as 'Europe/Berlin'.")
        if self.freq is not None:
            object.__setattr__(self, "freq", _frequency(self.freq))

    @property
    def columns(self) -> list[str]:
        return [name for role in _ROLES for name in getattr(self, role)]

    @property
    def numbers(self) -> list[str]:
        return [*self.target, *self.past_covariates, *self.future_covariates]

    def shown(self, times: Any) -> Any:
        """A time or times of the index, as the user's clock shows them."""
        return times.tz_localize("UTC").tz_convert(self.tz) if self.clock == "utc" else times


def is_zone(name: str) -> bool:
    try:
        return pd.Timestamp(0, tz=name).tz is not None
    except (KeyError, ValueError, OSError):
        return False


def _frequency(freq: Any) -> str:
    try:
        if (offset := pd.tseries.frequencies.to_offset(freq)).n > 0:
            return offset.freqstr
    except ValueError:
        pass
    raise ValueError(
        f"Unknown {option('freq')} {freq!r}. Expected one such as '15min', 'h', 'D', 'B', 'W-MON' or 'MS'."
    )


def _listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if pd.api.types.is_list_like(value) else [value]
