"""Covariates that hold text or flags."""

from dataclasses import replace

import pandas as pd

from darts_tdg.reading.layout import Layout
from darts_tdg.reading.names import fold
from darts_tdg.reading.numbers import MISSING
from darts_tdg.wording import names, option

MAX_CATEGORIES = 100
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "on", "x", "ja", "oui", "1", "1.0"], "1")
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "off", "nein", "non", "0", "0.0"], "0")


def encode_covariates(frame: pd.DataFrame, layout: Layout, notes: list[str]) -> tuple[pd.DataFrame, Layout]:
    """Turn yes and no into 1 and 0, and other text into one such column for each category.

    The first table settles in `layout` what the categories are, and which columns are flags.
    """
    for name in (*layout.past_covariates, *layout.future_covariates):
        words = {cell: fold(cell) for cell in frame[name].dropna().unique()[:10_000]}
        known = sorted(set(words.values()) - {*MISSING, *map(fold, layout.missing)})
        is_flag = bool(known) and set(known) <= set(_TRUTHS)
        if layout.clock is None and not is_flag and sum(word[0].isalpha() for word in known) >= len(known) / 2 > 0:
            if len(known) > MAX_CATEGORIES:
                raise ValueError(f"The column {name!r} has over {MAX_CATEGORIES} different texts, which is the limit.")
            layout = replace(layout, categories=layout.categories | {name: known})
            notes.append(f"Made {name!r} one column of 1 and 0 for each of {names(known)}.")
        if name in layout.categories:
            if new := [word for word in known if word not in layout.categories[name]]:
                notes.append(f"The model does not know {names(new)} in {name!r}, and takes that as empty.")
            columns = zip(layout.components([name]), layout.categories[name], strict=True)
            texts = frame[name].map(fold, na_action="ignore")
            frame = frame.drop(columns=name).assign(**{column: texts.eq(word) for column, word in columns})
            continue
        if is_flag:
            frame = frame.assign(**{name: frame[name].map({cell: _TRUTHS.get(word) for cell, word in words.items()})})
        if layout.clock is not None or name in layout.empty_as_zero:
            continue
        if (empty := frame[name].isna().mean()) and (is_flag or (len(known) == 1 and empty > 0.5)):
            layout = replace(layout, empty_as_zero=(*layout.empty_as_zero, name))
            notes.append(f"Took {name!r} to be a flag, which is 0 where it is empty.")
        elif empty > 0.5:
            notes.append(f"Most of {name!r} is empty. If that means 0, give {option('empty_as_zero', [name])}.")
    return frame, layout
