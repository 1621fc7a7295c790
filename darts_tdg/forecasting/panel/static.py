"""Static covariates of later data, in the columns that the model knows."""

from collections.abc import Sequence

import pandas as pd
from darts import TimeSeries

from darts_tdg import wording


def with_known_columns(
    group: Sequence[TimeSeries], known: Sequence[TimeSeries | None], like: TimeSeries
) -> list[TimeSeries]:
    """`group`, with the static covariates that each series has in `known` or, if it is new, those of `like`.

    Text from a table has a column such as "kind=toy" for each category in that table, so those are matched up. Other
    columns that a known series leaves out keep their values.
    """
    found = list(group)
    new: dict[str, None] = {}
    for at, (series, old) in enumerate(zip(group, known, strict=True)):
        own, expected = series.static_covariates, (like if old is None else old).static_covariates
        if own is None or expected is None or len(own) != len(expected) or set(own) == set(expected):
            continue
        texts, unknown = _texts(own) & _texts(expected), own.columns.difference(expected.columns, sort=False)
        if all(_source(name) in texts for name in unknown):  # any other column is for the schema to refuse
            new |= dict.fromkeys(unknown)
            given = [name for name in expected if name in own or _source(name) in texts]
            static = own.reindex(columns=given, fill_value=0.0)
            if old is not None:
                static = static.combine_first(expected.set_axis(own.index))[expected.columns]
            found[at] = series.with_static_covariates(static)
    if new:
        wording.note(f"The model does not know the static covariates {wording.names(new)}, and takes them as empty.")
    return found


def check_complete(what: str, names: list[str], expected: list[str]) -> None:
    """Raise if the static covariates `names` are only some of those `expected`. `what` names their series."""
    if set(names) < set(expected):
        lacking = wording.names(dict.fromkeys(_source(name) for name in expected if name not in names))
        raise ValueError(
            f"The model needs the static covariates {lacking} of {what}, and holds none. "
            f"In a table, {wording.option('static_covariates')} names their columns."
        )


def _source(name: object) -> str:
    """The column of the table that a static covariate came from."""
    return str(name).partition("=")[0]


def _texts(static: pd.DataFrame) -> set[str]:
    return {_source(name) for name in static if "=" in str(name)}
