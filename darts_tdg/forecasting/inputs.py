"""Series with their covariates, and the checks that they must pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from darts import TimeSeries
from darts.utils.data.utils import _process_sample_weight

from darts_tdg.forecasting.pieces import SeriesInput, gather, in_order_of, overlay
from darts_tdg.periods import Period, Time, time_zone

ENCODED_PREFIX = "darts_enc_"
_ROLES = ("series", "past_covariates", "future_covariates")


@dataclass(frozen=True)
class Inputs:
    """Whole series, and one covariate series and one series of weights for each."""

    series: Sequence[TimeSeries]
    past_covariates: Sequence[TimeSeries] | None = None
    future_covariates: Sequence[TimeSeries] | None = None
    sample_weight: Sequence[TimeSeries] | None = None

    @classmethod
    def gather(
        cls,
        period: Period,
        series: SeriesInput,
        past_covariates: SeriesInput | None = None,
        future_covariates: SeriesInput | None = None,
        sample_weight: SeriesInput | str | None = None,
    ) -> Self:
        whole = gather("series", series, period)
        if isinstance(sample_weight, str):
            sample_weight = _process_sample_weight(sample_weight, whole)
        others = {
            "past_covariates": past_covariates,
            "future_covariates": future_covariates,
            "sample_weight": sample_weight,
        }
        given = {name: value for name, value in others.items() if value is not None}
        if len(whole) > 1:
            given = {name: in_order_of(name, value, series) for name, value in given.items()}
        return cls(whole, **{name: gather(name, value, period, len(whole)) for name, value in given.items()})

    @property
    def start(self) -> Time:
        return min(series.start_time() for series in self.series)

    @property
    def end(self) -> Time:
        return max(series.end_time() for series in self.series)

    @property
    def time_zone(self) -> str | None:
        if len(zones := set(map(time_zone, self.series))) > 1:
            raise ValueError(
                f"One model has one calendar, but the series have the time zones {sorted(map(str, zones))}."
            )
        return zones.pop()

    @property
    def history(self) -> list[TimeSeries | None]:
        """The target and covariates that `predict(n)` continues. With many series there are none."""
        groups = (self.series, self.past_covariates, self.future_covariates)
        return [group[0] if group and len(self.series) == 1 else None for group in groups]

    def roles(self) -> Iterator[tuple[str, Sequence[TimeSeries]]]:
        """The targets and the covariates that are present, by the name of their argument."""
        for role in _ROLES:
            if (group := getattr(self, role)) is not None:
                yield role, group

    def take(self, positions: Sequence[int]) -> Self:
        groups = (self.series, self.past_covariates, self.future_covariates, self.sample_weight)
        series, *others = (None if group is None else [group[i] for i in positions] for group in groups)
        return type(self)(series or [], *others)

    def after(self, history: Sequence[TimeSeries | None]) -> Self:
        """One series and its covariates, laid over the `history` of each."""
        if len(self.series) > 1 or history[0] is None:
            return self
        groups = zip(_ROLES, history, self.history, strict=True)
        return replace(self, **{role: [overlay(role, old, new)] for role, old, new in groups if old is not None})

    def encoded(self, encoders: Any) -> Self:
        if not encoders.encoding_available:
            return self
        past, future = encoders.encode_train(self.series, self.past_covariates, self.future_covariates)
        return replace(self, past_covariates=past, future_covariates=future)


@dataclass(frozen=True)
class Schema:
    """The frequency, and for each kind of input the column lists, that a model was trained on."""

    freq: Any
    columns: dict[str, list[list[str]]]

    @classmethod
    def of(cls, inputs: Inputs, static: bool) -> Self:
        columns: dict[str, list[list[str]]] = {}
        for role, names in _column_names(inputs, static):
            known = columns.setdefault(role, [names])
            if names not in known:
                _check_columns(role, names, known, any_names=True)
                known.append(names)
        schema = cls(inputs.series[0].freq, columns)
        schema.check(inputs)
        return schema

    @property
    def static_covariates(self) -> list[str]:
        return self.columns.get("static_covariates", [[]])[0]

    def check(self, inputs: Inputs, complete: bool = True) -> None:
        """Raise unless `inputs` are finite, have this frequency and these columns, and if `complete` lack none."""
        for role, group in inputs.roles():
            for series in group:
                check_values(role, series, self.freq)
        roles = set()
        for role, names in _column_names(inputs, static="static_covariates" in self.columns):
            if role not in self.columns:
                raise ValueError(f"The model was trained without `{role}`, so it cannot take them now.")
            # Series that came under different names in training may come under new ones.
            _check_columns(role, names, self.columns[role], any_names=len(self.columns[role]) > 1)
            roles.add(role)
        for role in self.columns.keys() - roles if complete else ():
            raise ValueError(f"The model was trained with `{role}` {self.columns[role][0]}, which are missing.")


def check_values(role: str, series: TimeSeries, freq: Any) -> None:
    if series.freq != freq:
        raise ValueError(
            f"`{role}` has the frequency {series.freq_str}, expected {getattr(freq, 'freqstr', freq)}: "
            "one model works at one frequency."
        )
    if series.is_stochastic:
        raise ValueError(f"`{role}` holds {series.n_samples} samples for each step, expected one.")
    if (infinite := np.isinf(series.values(copy=False))).any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"`{role}` has {infinite.sum()} infinite value(s), the first in column {series.components[column]!r} "
            f"at {series.time_index[row]}. Replace them with NaN to have them treated as missing."
        )


def _column_names(inputs: Inputs, static: bool) -> Iterator[tuple[str, list[str]]]:
    for role, group in inputs.roles():
        for series in group:
            if names := [name for name in series.components if not name.startswith(ENCODED_PREFIX)]:
                yield role, names
    for series in inputs.series if static else ():
        frame = series.static_covariates
        yield "static_covariates", [] if frame is None else [str(name) for name in frame.columns]


def _check_columns(role: str, names: list[str], known: list[list[str]], any_names: bool) -> None:
    if names in known:
        return
    reordered = next((columns for columns in known if sorted(columns) == sorted(names)), None)
    if reordered:
        raise ValueError(f"`{role}` has its columns in the order {names}, expected {reordered}.")
    if len(names) != len(known[0]) or not any_names:
        raise ValueError(
            f"`{role}` has the columns {names}, expected {known[0]}. If they hold the same quantities, rename them."
        )
