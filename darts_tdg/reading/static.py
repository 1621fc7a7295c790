"""Static covariates: columns that hold one value for each series."""

import pandas as pd

from darts_tdg.reading.covariates import one_hot, without_value
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.messages import refuse
from darts_tdg.reading.names import fold
from darts_tdg.wording import option


def static_values(cells: pd.DataFrame, numbers: pd.DataFrame, groups: pd.Series, layout: Layout) -> pd.DataFrame:
    """One row for each group. In a later table it is NaN where no row of the group has a value."""
    if layout.static_covariates and not layout.group and layout.clock is None:
        raise ValueError(f"Static covariates tell many series apart. Name their column with {option('group')}.")
    static, observed = pd.DataFrame(index=groups.unique()), numbers[list(layout.target)].notna().any(axis=1)
    for name in (name for name in layout.static_covariates if name in cells):
        if name in layout.categories:
            words = cells[name].map({cell: fold(cell) for cell in cells[name].dropna().unique()})
            values = _one_each(words.mask(words.isin(without_value(layout))), cells[name], groups)
            static = static.join(one_hot(values, name, layout).astype(float))
        else:
            static[name] = _one_each(numbers[name], cells[name], groups)
    if layout.clock is None:
        static = with_blanks_as_zero(static, layout)
        for name in static.columns[static.isna().any()]:
            lacking = groups[observed & groups.map(static[name].isna())].drop_duplicates()
            cause = f"The static covariate {name!r} has no value for the series that starts"
            advice = f"Fill it in, or if it is 0, give {option('empty_as_zero', [name])}"
            refuse(cells.loc[lacking.index, layout.group[-1]], cause, advice)
    return static


def with_blanks_as_zero(static: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """With 0 for what is empty in text, flags and `empty_as_zero` columns."""
    columns = layout.components([*layout.categories, *(layout.flags or ()), *layout.empty_as_zero])
    return static.fillna(dict.fromkeys(columns, 0))


def _one_each(values: pd.Series, cells: pd.Series, groups: pd.Series) -> pd.Series:
    """The value of each group that has one. Messages quote `cells`."""
    distinct = pd.DataFrame({"group": groups, "value": values}).dropna().drop_duplicates()
    differing = distinct["group"][distinct["group"].duplicated(keep=False)]
    cause = f"The static covariate {cells.name!r} differs within one series"
    advice = (
        f"Give each series one value, or move the column to {option('past_covariates')}, "
        f"{option('future_covariates')} or {option('group')}"
    )
    refuse(cells[differing.index[differing == differing.min()]], cause, advice)
    return distinct.set_index("group")["value"]
