"""Covariates that hold text or flags."""

import re
from dataclasses import replace

import pandas as pd

from darts_tdg.reading.layout import Layout
from darts_tdg.reading.names import fold
from darts_tdg.reading.numbers import MISSING
from darts_tdg.wording import names, option

MAX_CATEGORIES = 100
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "on", "x", "ja", "oui"], "1")
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "off", "nein", "non"], "0")
_AMOUNT = re.compile(r"\d(?!\d|(st|nd|rd|th)\b)|^[+-]?inf(inity)?$")  # any number but an ordinal one


def encode_covariates(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, Layout]:
    """Turn yes and no into 1 and 0, and other text into one such column for each category of the first table.

    Static text is left out of the result, since it needs those columns only once for each series.
    """
    for name in (name for name in layout.covariates if name in frame):
        words = {cell: fold(cell) for cell in frame[name].dropna().unique()[:10_000]}
        known = sorted(set(words.values()) - without_value(layout))
        is_flag = set(known) <= set(_TRUTHS) and (layout.flags is None or name in layout.flags)
        if layout.clock is None and (name in layout.categorical or not (is_flag or any(map(_AMOUNT.search, known)))):
            if len(known) > MAX_CATEGORIES:
                raise ValueError(f"The column {name!r} has over {MAX_CATEGORIES} different texts, which is the limit.")
            layout = replace(layout, categories=layout.categories | {name: known})
            notes.append(f"Made {name!r} one column of 1 and 0 for each of {names(known)}.")
        if name in layout.categories:
            if new := [word for word in known if word not in layout.categories[name]]:
                notes.append(f"The model does not know {names(new)} in {name!r}, and takes that as empty.")
            cells, frame = frame[name], frame.drop(columns=name)
            if name not in layout.static_covariates:
                frame = frame.assign(**one_hot(cells.map(fold, na_action="ignore"), name, layout))
        elif is_flag:
            digits = {cell: _TRUTHS[word] if word in known else cell for cell, word in words.items()}
            frame = frame.assign(**{name: frame[name].map(digits)})
    return frame, layout


def without_value(layout: Layout) -> set[str]:
    """The texts, in lower case, that mean no value."""
    return {*MISSING, *map(fold, layout.missing)}


def one_hot(words: pd.Series, name: str, layout: Layout) -> pd.DataFrame:
    """For each category of the text covariate `name`, a column that says which of the `words` are that one."""
    columns = zip(layout.components([name]), layout.categories[name], strict=True)
    return pd.DataFrame({column: words.eq(word) for column, word in columns}, index=words.index)


def with_zeros(
    values: pd.DataFrame, cells: pd.DataFrame, keys: pd.DataFrame, layout: Layout, notes: list[str]
) -> tuple[pd.DataFrame, Layout]:
    """Put 0 for an empty cell or a dash in flags and `empty_as_zero` columns, and for NA in a sparse flag with no 0."""
    zeroed = [name for name in layout.empty_as_zero if name not in layout.static_covariates]
    if unknown := set(zeroed) - set(values):
        raise ValueError(f"{option('empty_as_zero')} names {min(unknown)!r}, which is not read as a column of numbers.")
    covariates = [name for name in (*layout.past_covariates, *layout.future_covariates) if name in values]
    for name in dict.fromkeys([*covariates, *zeroed]):
        absent = cells[name][values.index][values[name].isna()]
        sparse = name in layout.empty_as_zero or len(absent) > len(values) / 2
        blanks = MISSING if name in (layout.flags or ()) and sparse and values[name].ne(0).all() else ["-"]
        empty = absent.isna() | absent.astype("string").str.lower().isin({*blanks} - set(map(fold, layout.missing)))
        empty = empty.reindex(values.index, fill_value=False)
        if name in (layout.flags or ()) and name not in layout.empty_as_zero and empty.any():
            layout = replace(layout, empty_as_zero=(*layout.empty_as_zero, name))
            notes.append(f"Took {name!r} to be a flag, which is 0 where it is empty.")
        if name in layout.target:  # later rows are for future covariates
            empty &= keys["position"] <= keys["position"][values[list(layout.target)].notna().any(axis=1)].max()
        if name in layout.empty_as_zero:
            filled = values[name].groupby([keys["group"], keys["instant"]]).transform("count") > 0
            values[name] = values[name].mask(empty & ~(filled & (layout.duplicates is None)), 0)
        elif empty.mean() > 0.5:
            notes.append(f"Most of {name!r} is empty. If that means 0, give {option('empty_as_zero', [name])}.")
    return values, layout
