"""`Panel`: named series with their covariates, made from the arguments that users pass."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.data.utils import _process_sample_weight

from darts_tdg import wording
from darts_tdg.forecasting.panel.names import Name, SeriesNames, Unnamed, as_name, with_name
from darts_tdg.forecasting.panel.pieces import SeriesInput, on_grid, overlay, whole_series
from darts_tdg.forecasting.panel.static import with_known_columns
from darts_tdg.periods import Period, Time, time_zone
from darts_tdg.relabelling import sliced

ROLES = ("series", "past_covariates", "future_covariates")


@dataclass(frozen=True)
class Panel:
    """Whole series, each with a name and, where given, its covariates and weights.

    `sample_weight` can also be Darts' "linear" or "exponential", until `with_weights` works those out.
    """

    names: list[Name]
    series: list[TimeSeries]
    past_covariates: list[TimeSeries] | None = None
    future_covariates: list[TimeSeries] | None = None
    sample_weight: list[TimeSeries] | str | None = None

    @classmethod
    def gather(
        cls,
        series: SeriesInput | None,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        sample_weight: SeriesInput | str | None = None,
        *,
        period: Period | None = None,
        known: SeriesNames | None = None,
        history: "Panel | None" = None,
        pieces: bool = True,
        freq: Any = None,
    ) -> Self:
        """Join pieces, name the series, and pair them with their covariates.

        Parameters
        ----------
        series, past_covariates, future_covariates, sample_weight
            As `fit`, `update` or `predict` got them.
        period
            The model's period, which helps to tell pieces from many series.
        known
            The names that a fitted model knows. Without them, the series are named afresh.
        history
            What the model remembers. It stands in for all series if `series` is None, and for one that a mapping
            gives as None or leaves without covariates.
        pieces
            Whether a flat list may be the pieces of one series. In Darts' prediction methods it never is.
        freq
            The model's frequency, by default that of the first series. Inputs with the same steps take its name.
        """
        if series is None and history is not None:
            names, whole, keys = history.names, history.series, None
        elif series is None:
            raise ValueError("`series` is needed: this model holds none to continue.")
        else:
            whole, keys = _targets(series, period, known, history, pieces)
            names = list(SeriesNames.of(whole).labels) if known is None else known.find(whole)
            if history is not None:
                old = [history.series[history.positions[n]] if n in history.positions else None for n in names]
                whole = with_known_columns(whole, old, history.series[0])
        panel = cls(names, whole, sample_weight=sample_weight if isinstance(sample_weight, str) else None)
        others = zip((*ROLES[1:], "sample_weight"), (past_covariates, future_covariates, sample_weight), strict=True)
        for role, given in others:
            if given is not None and not isinstance(given, str):
                paired = _by_name(role, given, panel, keys, history) if isinstance(given, Mapping) else given
                panel = replace(panel, **{role: whole_series(role, paired, period, len(whole))})  # type: ignore[arg-type]
        groups = {role: group for role in (*ROLES, "sample_weight") if isinstance(group := getattr(panel, role), list)}
        regridded: dict[str, Any] = {k: [on_grid(one, freq or whole[0].freq) for one in v] for k, v in groups.items()}
        return replace(panel, **regridded)

    def __len__(self) -> int:
        return len(self.series)

    @cached_property
    def positions(self) -> dict[Name, int]:
        """The position of each name."""
        return {name: position for position, name in enumerate(self.names)}

    @property
    def labels(self) -> list[Any]:
        """The names for a table of results, or the positions where the names do not tell all series apart."""
        distinct = len(self.positions) == len(self) and not any(isinstance(name, Unnamed) for name in self.names)
        return self.names if distinct else list(range(len(self)))

    @property
    def start(self) -> Time:
        """The first time of any target."""
        return min(series.start_time() for series in self.series)

    @property
    def end(self) -> Time:
        """The last time of any target."""
        return max(series.end_time() for series in self.series)

    @property
    def time_zone(self) -> str | None:
        """The zone of the one calendar that all series must share."""
        if len(zones := set(map(time_zone, self.series))) > 1:
            raise ValueError(
                f"One model has one calendar, but the series have the time zones {sorted(map(str, zones))}."
            )
        return zones.pop()

    def roles(self) -> Iterator[tuple[str, list[TimeSeries]]]:
        """The targets and the covariates that are present, by the name of their argument."""
        return ((role, group) for role in ROLES if (group := getattr(self, role)) is not None)

    def arguments(self) -> dict[str, Any]:
        """The arguments for `fit`, with each name inside its series."""
        named = list(map(with_name, self.series, self.names))
        return dict(self.roles()) | {"series": named, "sample_weight": self.sample_weight}

    def describe(self, position: int, role: str = "series") -> str:
        """One input, for a message. A lone series without a name is just the argument."""
        if self.names in ([0], [Unnamed(0)]):
            return wording.option(role)
        return f"{wording.option(role)}{'' if role.endswith('series') else ' of'} {self.names[position]!r}"

    def only(self, roles: Collection[str]) -> Self:
        """Without the other kinds of covariates."""
        dropped: dict[str, Any] = {role: None for role in ROLES[1:] if role not in roles}
        return replace(self, **dropped)

    def take(self, positions: Sequence[int]) -> Self:
        """The series at `positions`."""
        lists = {field: getattr(self, field) for field in ("names", *ROLES, "sample_weight")}
        return replace(self, **{k: [v[at] for at in positions] for k, v in lists.items() if isinstance(v, list)})  # type: ignore[arg-type]

    def before(self, time: Time, since: Time | None = None, required: bool = False) -> Self:
        """What was known from `since` until just before `time`, without the series that had not begun."""
        targets = [between(series, since, time) for series in self.series]
        if required and not any(map(len, targets)):
            raise ValueError(f"`start` is {time}, and there is no data before it to fit the model on.")
        past = self.past_covariates and [between(series, None, time) for series in self.past_covariates]
        return replace(self, series=targets, past_covariates=past).take([at for at, s in enumerate(targets) if len(s)])

    def since(self, starts: Sequence[Time]) -> Self:
        """Each series and its covariates from its own one of `starts` on, without weights."""
        groups: dict[str, Any] = {role: list(map(between, group, starts)) for role, group in self.roles()}
        return type(self)(self.names, **groups)

    def has_weight(self, position: int) -> np.ndarray:
        """Which values of one series have not been given a weight of zero, as (steps, 1 or components)."""
        times = self.series[position].time_index
        if not isinstance(self.sample_weight, list):
            return np.ones((len(times), 1), bool)
        return self.sample_weight[position].to_dataframe().fillna(0).reindex(times, fill_value=1).to_numpy() > 0

    def leading_to(self, later: "Panel", steps: int) -> np.ndarray:
        """The filled `steps` just before each series of `later`, from the one of that name here that it continues."""
        found = np.full((len(later), steps, later.series[0].width), np.nan)
        for own, name, series in zip(found, later.names, later.series, strict=True):
            old, start = self.series[self.positions[name]] if name in self.positions else series, series.start_time()
            if old.start_time() < start <= old.end_time() + old.freq:
                at, values = int(old.time_index.searchsorted(start)), old.values(copy=False)
                if not (
                    np.abs(values[at : at + 1] - series.values(copy=False)[0]) > 1e-5 * np.abs(values[at - 1])
                ).any():
                    own[-at:] = forward_fill(values[:at])[-steps:]
        return found

    def with_weights(self) -> Self:
        """The same panel, with a named weighting turned into series."""
        if not isinstance(self.sample_weight, str):
            return self
        return replace(self, sample_weight=_process_sample_weight(self.sample_weight, self.series))

    def encoded(self, encoders: Any, steps: int = 0, every_origin: bool = True) -> Self:
        """With the encoders' columns: for training, or for forecasts of `steps` from every origin or the last."""
        if not encoders.encoding_available:
            return self
        encode = encoders.encode_train
        if steps:
            encode = partial(encoders.encode_train_inference if every_origin else encoders.encode_inference, steps)
        if self.past_covariates or self.future_covariates or (any(encoders.transformers()) and not encoders.fit_called):
            past, future = encode(self.series, self.past_covariates, self.future_covariates)
            return replace(self, past_covariates=past, future_covariates=future)
        # The columns then follow from the times alone, which most series of a panel share.
        keys = [(series.start_time(), len(series), series.dtype) for series in self.series]
        distinct = dict(zip(keys, self.series, strict=True))
        found = [group and dict(zip(distinct, group, strict=True)) for group in encode(list(distinct.values()))]
        past, future = ([group[key] for key in keys] if group else None for group in found)
        return replace(self, past_covariates=past, future_covariates=future)

    def continued(self, history: "Panel | None", chosen: Sequence[int] | None = None) -> Self:
        """Each series, or those at the positions `chosen`, laid over what `history` holds under its name."""
        if history is None:
            return self
        groups: dict[str, Any] = {role: list(group) for role, group in self.roles()}
        for position in range(len(self)) if chosen is None else chosen:
            if (at := history.positions.get(self.names[position])) is None:
                continue
            for role, old in history.roles():
                if role in groups and groups[role][position] is not old[at]:
                    groups[role][position] = overlay(self.describe(position, role), [old[at], groups[role][position]])
        return replace(self, **groups)

    def with_covariates_of(self, history: "Panel | None", lend: bool = True) -> Self:
        """Take the covariates that were left out, static ones too, from `history`.

        With `lend`, those of a lone series there also serve any other, as they do in Darts.
        """
        if history is None:
            return self
        lender = 0 if lend and len(history) == 1 else None
        found: list[Any] = [history.positions.get(name, lender) for name in self.names]
        lent: dict[str, Any] = {"series": list(self.series)}
        for role, old in history.roles():
            if getattr(self, role) is None and None not in found:
                lent[role] = [old[at] for at in found]
        for position, (name, series) in enumerate(zip(self.names, self.series, strict=True)):
            static = history.series[found[position]].static_covariates if name in history.positions else None
            if static is not None and not series.has_static_covariates and len(static) in (1, series.width):
                lent["series"][position] = series.with_static_covariates(static)
        return replace(self, **lent)

    def replacing(self, other: "Panel") -> Self:
        """These series and those of `other`, which take the place of any with the same name."""
        names = list(dict.fromkeys(self.names + other.names))
        sources = [other if name in other.positions else self for name in names]
        groups: dict[str, Any] = {
            role: [getattr(source, role)[source.positions[name]] for name, source in zip(names, sources, strict=True)]
            for role, _ in other.roles()
        }
        return type(self)(names, **groups)


def forward_fill(values: np.ndarray) -> np.ndarray:
    """Replace each NaN with the latest earlier value of its column. Leading NaNs stay."""
    return pd.DataFrame(values).ffill().to_numpy() if np.isnan(values).any() else values


def between(series: TimeSeries, start: Time | None, stop: Time | None = None) -> TimeSeries:
    """The steps of `series` from `start` to just before `stop`. None leaves that end open."""
    first = 0 if start is None else int(series.time_index.searchsorted(start))
    last = len(series) if stop is None else int(series.time_index.searchsorted(stop))
    return series if last - first == len(series) else sliced(series, first, last)


def _targets(
    given: SeriesInput, period: Period | None, known: SeriesNames | None, history: Panel | None, pieces: bool
) -> tuple[list[TimeSeries], list[Name] | None]:
    """The whole target series and, if they came as a mapping, its keys, which they then carry."""
    if not isinstance(given, Mapping):
        flat = isinstance(given, Sequence) and not pieces
        return whole_series("series", given, period, len(given) if flat else None), None
    keys: list[Name] = [as_name(key) for key in given]
    if len(set(keys)) < len(keys):
        raise ValueError(f"The keys of `series` must differ as text too, received {wording.names(map(repr, given))}.")
    items = [_remembered("series", k, history) if v is None else v for k, v in zip(keys, given.values(), strict=True)]
    # The keys may be those of pieces, unless the model knows them, or knows many series by nothing but their keys.
    named = known is not None and list(known.labels) != [0] and any(key in known.labels for key in keys)
    named |= known is not None and len(known.labels) > 1 and None in known.labels.values()
    whole = whole_series("series", items, period, len(items) if named or not pieces else None)
    return (list(map(with_name, whole, keys)), keys) if len(whole) == len(keys) else (whole, None)


def _by_name(role: str, given: Mapping, panel: Panel, keys: list[Name] | None, history: Panel | None) -> SeriesInput:
    """A mapping whose keys are those of the targets, or their names, in their order. Any other holds pieces."""
    items: dict[Name, Any] = {as_name(key): value for key, value in given.items()}
    wanted = keys or panel.names
    absent = [key for key in wanted if key not in items]
    if len(panel) == 1 and (absent or (keys is None and wanted == [0])):
        if (history is None or len(history) == 1) and (keys is None or len(items) > 1):
            return given
    elif len(absent) == len(panel) and len(items) not in (1, len(panel)):
        return given
    if absent and (history is None or items.keys() - {*wanted, *history.names}):
        raise ValueError(f"`{role}` has the keys {wording.names(items)}, expected {wording.names(wanted)}.")
    pairs = zip(wanted, panel.names, strict=True)
    return [_remembered(role, name, history) if items.get(key) is None else items[key] for key, name in pairs]


def _remembered(role: str, name: Name, history: Panel | None) -> TimeSeries:
    if history is None or name not in history.positions or getattr(history, role) is None:
        raise ValueError(f"{wording.option(role)} has nothing for {name!r}, and the model holds none either.")
    return getattr(history, role)[history.positions[name]]
