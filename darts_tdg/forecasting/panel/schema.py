"""The frequency and columns that a model was trained on, and the checks that all its inputs must pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from darts import TimeSeries

from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.static import check_complete
from darts_tdg.wording import option

ENCODED_PREFIX = "darts_enc_"  # of the columns that Darts' encoders add


@dataclass(frozen=True)
class Schema:
    """The frequency and, for each kind of input, every list of columns that training had."""

    freq: Any
    columns: dict[str, list[list[str]]]

    @classmethod
    def of(cls, panel: Panel, static: bool) -> Self:
        """The schema of training data, which is checked too. `static` says whether static covariates are used."""
        columns: dict[str, list[list[str]]] = {}
        for role, position, names in _column_names(panel, static):
            known = columns.setdefault(role, [names])
            if names not in known:
                _check_columns(panel.describe(position, role), names, known, any_names=True)
                known.append(names)
        schema = cls(panel.series[0].freq, columns)
        schema.check(panel)
        return schema

    @property
    def static_covariates(self) -> list[str]:
        """The static covariates that the base reads."""
        return self.columns.get("static_covariates", [[]])[0]

    def check(self, panel: Panel) -> None:
        """Raise unless all inputs are finite, and have this frequency and these columns."""
        for role, group in panel.roles():
            for position, series in enumerate(group):
                check_values(panel.describe(position, role), series, self.freq)
        roles = set()
        for role, position, names in _column_names(panel, static="static_covariates" in self.columns):
            if role not in self.columns:
                raise ValueError(f"The model was trained without {option(role)}, so it cannot take them now.")
            # Series that came under different names in training may come under new ones.
            known = self.columns[role]
            if role == "static_covariates":
                check_complete(panel.describe(position), names, known[0])
            _check_columns(panel.describe(position, role), names, known, any_names=len(known) > 1)
            roles.add(role)
        for role in self.columns.keys() - roles:
            raise ValueError(f"The model was trained with {option(role)} {self.columns[role][0]}, which are missing.")


def check_values(what: str, series: TimeSeries, freq: Any) -> None:
    """Raise unless `series` has this frequency, one sample and no infinite value. `what` names it in the message."""
    if series.freq != freq:
        raise ValueError(
            f"{what} has the frequency {series.freq_str}, expected {getattr(freq, 'freqstr', freq)}: "
            "one model works at one frequency."
        )
    if series.is_stochastic:
        raise ValueError(f"{what} holds {series.n_samples} samples for each step, expected one.")
    if (infinite := np.isinf(series.values(copy=False))).any():
        row, column = np.argwhere(infinite)[0]
        raise ValueError(
            f"{what} has {infinite.sum()} infinite value(s), the first in column {series.components[column]!r} "
            f"at {series.time_index[row]}. Replace them with NaN to have them treated as missing."
        )


def own_columns(series: TimeSeries) -> list[str]:
    """Those that no encoder has added."""
    return [name for name in series.components.tolist() if not name.startswith(ENCODED_PREFIX)]


def _column_names(panel: Panel, static: bool) -> Iterator[tuple[str, int, list[str]]]:
    for role, group in panel.roles():
        for position, series in enumerate(group):
            if names := own_columns(series):
                yield role, position, names
    for position, series in enumerate(panel.series if static else ()):
        frame = series.static_covariates
        yield "static_covariates", position, [] if frame is None else list(map(str, frame.columns))


def _check_columns(what: str, names: list[str], known: list[list[str]], any_names: bool) -> None:
    if names in known:
        return
    if reordered := next((columns for columns in known if sorted(columns) == sorted(names)), None):
        raise ValueError(f"{what} has its columns in the order {names}, expected {reordered}.")
    if len(names) != len(known[0]) or not any_names:
        raise ValueError(
            f"{what} has the columns {names}, expected {known[0]}. If they hold the same quantities, rename them."
        )
