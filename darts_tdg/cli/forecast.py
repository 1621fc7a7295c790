"""`darts-tdg forecast`."""

import re
import sys
from argparse import Namespace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.utils.likelihood_models.base import quantile_names

from darts_tdg.cli.common import saved_model, say
from darts_tdg.cli.later_tables import cells_of, read_for
from darts_tdg.evaluation.quantiles import SAMPLES
from darts_tdg.files import PARQUET_ENDINGS, replacing
from darts_tdg.reading.layout import Layout
from darts_tdg.units import gives_values

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
_FORMULA = re.compile(r"\s*[=+\-@\t\r\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH PLUS SIGN}\N{FULLWIDTH COMMERCIAL AT}]")


def run(options: Namespace) -> None:
    """Forecast the steps after each series' last value, and write them as a table."""
    model = saved_model(options)
    inputs, layout = read_for(model, options)
    exact = model.likelihood is not None and gives_values(model.likelihood)
    samples = 1 if exact or model.likelihood is None else SAMPLES
    settings: dict[str, Any] = {"num_samples": samples, "random_state": 0, "verbose": False}
    forecasts = model.predict(
        model.output_chunk_length, **inputs, **settings, predict_likelihood_parameters=exact, skip_incomplete=True
    )
    frame = _as_frame(forecasts, layout, model.likelihood.quantiles if exact else [])
    if options.out is None:
        write_csv(frame, sys.stdout)
        return
    write(frame, options.out)
    times = frame.iloc[:, 0]
    say(options, f"Wrote {len(frame):,} rows, from {times.min()} to {times.max()}, to {options.out}.")


def _as_frame(forecasts: list[TimeSeries], layout: Layout, quantiles: list[float]) -> pd.DataFrame:
    """The medians, in the columns of time, groups and targets that the user's table has, and then any `quantiles`."""
    by_group: dict[tuple[str, ...], list[pd.DataFrame]] = {}
    for forecast in forecasts:
        name = cells_of(forecast, layout)
        columns = name[-1:] if layout.wide else layout.target
        named = [f"{column}_{level}" for column in columns for level in quantile_names(quantiles)] or list(columns)
        values = pd.DataFrame(np.median(forecast.all_values(copy=False), axis=-1), forecast.time_index, named)
        if quantiles:
            medians = values.iloc[:, quantiles.index(0.5) :: len(quantiles)].set_axis(list(columns), axis=1)
            values = pd.concat([medians, values], axis=1)
        by_group.setdefault(name[: len(layout.group)], []).append(values)
    tables = []
    for group, parts in by_group.items():
        values = pd.concat(parts, axis=1, sort=True)
        keys = {layout.time[0] or "time": layout.shown(values.index), **dict(zip(layout.group, group, strict=True))}
        tables.append(pd.concat([pd.DataFrame(keys), values.reset_index(drop=True)], axis=1))
    return pd.concat(tables, ignore_index=True)


def write(frame: pd.DataFrame, path: Path) -> None:
    """In the format that the file's name promises."""
    suffix = path.suffix.lower()
    names = {"archive_name": path.stem} if suffix == ".zip" else {}
    with replacing(path) as file:
        if suffix in PARQUET_ENDINGS:
            frame.to_parquet(file, index=False)
        else:
            write_csv(frame, file, {"method": _COMPRESSIONS.get(suffix), **names})


def write_csv(frame: pd.DataFrame, file: IO[Any], compression: Any = None) -> None:
    """A name that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> import sys
    >>> write_csv(pd.DataFrame({"shop": ["=1+1", "North"], "-x": [-1.5, 2.0]}), sys.stdout)
    shop,'-x
    '=1+1,-1.5
    North,2
    """
    texts = {name: column.map(_as_text) for name, column in frame.items() if pd.api.types.is_string_dtype(column)}
    safe = frame.assign(**texts).rename(columns=_as_text)
    safe.to_csv(file, index=False, float_format="%.10g", lineterminator="\n", compression=compression)


def _as_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
