"""`read_series`: the steps from a table to Darts series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import pandas as pd
from darts import TimeSeries

from darts_tdg.reading import grid
from darts_tdg.reading.cells import Source, read_cells
from darts_tdg.reading.covariates import encode_covariates, with_zeros
from darts_tdg.reading.groups import number_groups
from darts_tdg.reading.layout import Layout
from darts_tdg.reading.numbers import read_numbers
from darts_tdg.reading.repeats import one_row_a_step
from darts_tdg.reading.rows import dated_rows
from darts_tdg.reading.static import static_values
from darts_tdg.reading.table import Table, build_table
from darts_tdg.reading.zones import index_times
from darts_tdg.wording import count, note, option

Columns: TypeAlias = str | Sequence[str] | None


def read_series(
    source: Source,
    time: Columns = None,
    target: Columns = None,
    group: Columns = None,
    past_covariates: Columns = None,
    future_covariates: Columns = None,
    static_covariates: Columns = None,
    *,
    wide: bool = False,
    freq: str | None = None,
    tz: str | None = None,
    absent_as_zero: bool = False,
    empty_as_zero: Columns = None,
    categorical: Columns = None,
    utc: bool = False,
    date_order: str | None = None,
    time_format: str | None = None,
    time_of_day: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: Columns = None,
    missing: str | float | Sequence[str | float] = (),
    duplicates: str | None = None,
    off_grid: str | None = None,
    skip_rows: int | Sequence[int] = (),
) -> TimeSeries | list[TimeSeries] | dict[str, Any]:
    """Read a table as Darts series. What is dropped or merged is logged, and what is ambiguous is an error.

    Parameters
    ----------
    source
        A CSV file, compressed or not, a workbook, a Parquet file or a DataFrame.
    time
        The column of times, or several, such as a date and an hour, or a year and a month. By default, the index.
    target
        The columns to forecast. By default, all those with numbers that have no other role.
    group
        In a long table, the columns that say which series a row belongs to.
    past_covariates, future_covariates
        Columns that are known up to the present, and those known ahead, such as holidays. They may hold text.
    static_covariates
        In a long table, columns with one value for each series, such as its size or region. They may hold text.
    wide
        Whether each target column is a series of its own, and not a component of one.
    freq
        The step, such as "15min", "D", "B" or "MS". By default, the commonest distance between rows.
    tz, utc
        The local zone, such as "Europe/Berlin", whose calendar the months follow. Stamps without an offset are taken
        to be in it or, with `utc`, in UTC.
    absent_as_zero, empty_as_zero
        Whether the target is 0 at a step without a row, and the columns other than flags in which an empty cell is 0.
    categorical
        Covariates that hold categories although they have digits, such as "zone 1".
    date_order
        "dmy", "mdy" or "ymd", for dates such as 01/02/03.
    time_format
        A `strptime` pattern, "excel" for serial days, or "unix_s", "unix_ms", "unix_us" or "unix_ns".
    time_of_day
        What numbers after a date are: "hour", "minute", "hhmm", or periods that count from "period0" or "period1".
    decimal, separator
        The decimal mark, "." or ",", and the character between columns.
    encoding
        That of a text file, if it is not UTF-8, UTF-16 or Windows-1252.
    sheet
        The name of a workbook's sheet, if several have the columns.
    header
        The names of all columns, for a file that has none.
    missing
        Further cells that mean no value, such as "?" or -999.
    duplicates
        What to keep where one time has different values: "first", "last", "mean" or "sum".
    off_grid
        What to do with a time between two steps: "drop" it, take the "nearest", or each step's "mean" or "sum".
    skip_rows
        Rows to leave out, by the numbers that messages give.

    Returns
    -------
    TimeSeries, list or dict
        One series or, with `group` or `wide`, a list. With past or future covariates, a dictionary that holds the
        same under "series", "past_covariates" and "future_covariates", for `model.fit(**data)`.

    Examples
    --------
    >>> frame = pd.DataFrame({"Day": ["14.03.2024", "13.03.2024", "16.03.2024"], "MW": ["1.020,5", "998,0", "7,25"]})
    >>> read_series(frame, time="day", target="mw").values().ravel().tolist()
    [998.0, 1020.5, nan, 7.25]
    """
    table = read_table(**locals())
    for text in table.notes:
        note(text)
    inputs = {role: group if table.names[0] else group[0] for role, group in table.inputs.items()}
    return inputs if len(inputs) > 1 else inputs["series"]


def read_table(source: Source, **options: Any) -> Table:
    """Like `read_series`, but gives the names of the series and the notes too.

    Parameters
    ----------
    source, **options
        As in `read_series`.
    """
    return read_with_plans(source, Layout(**options)).without_plans()


def read_with_plans(source: Source, layout: Layout) -> Table:
    """A table that may have `plans`, and then even no series."""
    notes = [f"Skipped {count(len(layout.skip_rows), 'row')}, as asked."] if layout.skip_rows else []
    cells = read_cells(source, layout, notes)
    layout = replace(layout, time=cells.time, average_covariates=layout.average_covariates or not layout.clock)
    rows, written, stamps, layout = dated_rows(cells, layout, notes)
    labels = [name for name in layout.group if name not in layout.static_covariates]
    frame, layout = encode_covariates(rows.drop(columns=[*layout.time, *labels]), layout, notes)
    values, layout = read_numbers(frame, cells, layout, notes)
    if not (target := layout.target or tuple(values.columns.difference(layout.components(layout.columns), False))):
        raise ValueError(f"No column is left to forecast. Name one with {option('target')}.")
    layout = replace(layout, open_ended=layout.open_ended or (layout.wide and not layout.target and len(target) > 1))
    layout = replace(layout, target=target, date_order=stamps.date_order or layout.date_order, skip_rows=())
    groups, names = number_groups(rows[list(layout.group)], stamps.times, notes)
    static = static_values(rows, values, groups, layout)
    values = values.drop(columns=list(layout.static_covariates), errors="ignore")
    times, layout = index_times(stamps, groups, values, written, layout, notes)
    index, positions, layout = grid.place(times["time"], groups, written[times.index], stamps.ending, layout, notes)
    keys = pd.DataFrame({"group": groups, "position": positions, "instant": times["instant"]}, positions.index)
    values, layout = with_zeros(values.loc[keys.index], frame, keys, layout, notes)
    values = one_row_a_step(values, keys, cells.others, written, layout, notes)
    return build_table(values, static, index.rename(layout.time[0] or None), names, layout, notes)
