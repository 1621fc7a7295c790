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
from darts_tdg.reading.stamps import Stamps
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
        A DataFrame; a Parquet file; a CSV file, also as .gz, .bz2, .xz or .zip; or a workbook: .xlsx, .xlsm, .xlsb,
        .xls, .ods, or text that is only named .xls. Rows may come in any order. Empty ones are ignored, and a repeated
        header and rows of units, totals or remarks at either end are left out with a note. The limits are 30 million
        steps, 300 million values, and 100 million cells in a sheet.
    time
        The column of times, by default the index. It may be several columns:

        - a date and a time of day: `23:30`, `2330`, an hour from 0 to 24, `HE01`, `00 - 01` or, in a column called
          "minute", the minute of the day;
        - a date and a settlement period, with `tz` and `freq`. Periods are one `freq` long, and count from 1 at local
          midnight, or from 0 if the first table has a 0;
        - a month such as `2024-01`, and a day;
        - parts named year, quarter, month, week, doy, day, hour, minute and second, or YY, MM, DD, hh and mm.

        A few dates that lie farther from the rest than the rest is long are refused as typing errors.
    target
        The columns to forecast. By default, all those with numbers that have no other role.
    group
        In a long table, the columns that say which series a row belongs to. The series come in alphabetical order. A
        rare other spelling, such as NORTH among North, joins the usual one, unless the two share most of their times.
    past_covariates
        Columns that are known up to the present. They may hold flags or text:

        - A flag has only 1 and 0, yes and no, y and n, on and off, or x. An empty cell or `-` in it is 0, and so is a
          step without a row if there are such cells. `NA` or `NULL` is 0 if it fills most of a flag that has no 0, and
          otherwise has no value.
        - Other text, with up to 100 categories, gives a component of 1 and 0 for each, such as "sky=rain". An empty
          cell is 0 in all of them.
    future_covariates
        Columns that are known ahead, such as holidays. They are read likewise.
    static_covariates
        In a long table, columns with one value for each series, such as its size or region; one of `group` may be among
        them. One row is enough to give the value, and two different values are refused. Text is encoded as in other
        covariates. A series without a number is refused, unless `empty_as_zero` names the column.
    wide
        Whether each target column is a series of its own, and not a component of one.
    freq
        The step, such as "15min", "D", "B" or "MS". By default, the commonest distance between rows, calendar months
        included. Monthly values that are stamped inside the month move to its first or last day. Daily rows are
        business days if at most one date in thirty is at a weekend; those are left out with a note, and "D" keeps them.
    tz
        The local zone, such as "Europe/Berlin", whose calendar the months follow. Stamps without an offset are taken
        to be in it. For stamps with local offsets, the default is a zone that has those offsets.
        The order of the rows says which of two equal local stamps came first. "Hour ending" stamps, from 01:00 to
        24:00, are recognised at a change of the clock, and the index then shows the end of each step.
    utc
        Whether stamps without an offset are in UTC, and not in `tz`.
    absent_as_zero
        Whether the target is 0 at a step without a row. Each series then runs to the table's last target value.
    empty_as_zero
        The columns other than flags in which an empty cell is 0.
    categorical
        Covariates that hold categories although they have digits, such as store numbers or "zone 1". Without it, text
        with numbers is refused, such as "USD 185", or "T" beside "0.0". Ordinals, as in "4th of July", count as text.
    date_order
        "dmy", "mdy" or "ymd", for dates such as 01/02/03. `22-Jan-01` has the day first, but needs this option if the
        year first would put all dates at the edges of months, or closer together.
    time_format
        A `strptime` pattern, "excel" for serial days, or "unix_s", "unix_ms", "unix_us" or "unix_ns". For several
        columns, the pattern describes their cells joined by spaces. Give "%b-%y" if `Jan-15`, `Jan-16` are years, and
        "%Y-%m" if `2024-4`, `2025-1` are months. Month names must be English.
    time_of_day
        What numbers after a date are: "hour", "minute", "hhmm", or periods that count from "period0" or "period1".
        Hours that run to 23 or 25 when the clocks change are "period1" with `freq="h"`. The repeated hour may be `02X`,
        `02*`, or 25 between 2 and 3.
    decimal
        The decimal mark, "." or ",". A column such as `1.234`, which either mark explains, follows the other columns
        and a model's first table. Failing that, it has decimals if its mark is the usual one: a comma where semicolons
        separate, and otherwise a point. The option is required if the two tables disagree; if the mark is not the usual
        one; if the column also has whole numbers, such as 718 beside 1.976; or if commas do not separate, and an unread
        column has the other mark or the dates are like 31.01.2024.
    separator
        The character between columns, if it is not a comma, semicolon, tab or bar.
    encoding
        That of a text file, if it is not UTF-8, UTF-16 with a byte-order mark, or Windows-1252.
    sheet
        The name of a workbook's sheet, if several have the columns.
    header
        The names of all columns, for a file that has none. A file's own header may lie below titles in the first 200
        rows, span up to three rows, and be in any letter case.
    missing
        Further cells that mean no value, such as "?" or -999. These always do: an empty one, `NA`, `N/A`, `n.a.`,
        `#N/A`, `NaN`, `ND`, `null`, `none`, `missing`, `-`, `.`, `..`, `...` and `:`. A number such as -999, 9999.9 or
        -32768 is kept, with a note if it is at least twice any other value of its sign.
    duplicates
        What to keep where one time has different values: "first", "last", "mean" or "sum". Without it, rows that fill
        each other's empty cells are merged, and exact copies are dropped unless the target is 1 throughout. "sum" adds
        up copies too. Sums apply to the target, and covariates are averaged.
    off_grid
        What to do with a time between two steps: "drop" it, take the "nearest", or each step's "mean" or "sum". Where
        days run up to 24:00, a reading counts for the step in which its interval lies.
    skip_rows
        Rows to leave out, by the numbers that messages give: those of a spreadsheet or, in Parquet and DataFrames,
        positions from 0.

    Returns
    -------
    TimeSeries, list or dict
        One series or, with `group` or `wide`, a list. With past or future covariates, a dictionary that holds the
        same under "series", "past_covariates" and "future_covariates", for `model.fit(**data)`.

    Notes
    -----
    **Numbers** that are read without an option:

    - `1,234.5`, `1.234,5`, `1 234,5`, `1'234.5` and `1.2345e3` are 1234.5. `(5)` and `5-` are -5.
    - `$12`, `R$ 12`, `12 €`, `₹12` and `12%` are 12. A column that mixes currencies, or `12%` with `0.12`, is refused.
    - `$-`, `- €` and a dash before three spaces are 0, as in a spreadsheet's accounting format.
    - `TRUE` and `FALSE` are 1 and 0. `<1` and `>100` are 0.5 and 100, with a note.

    **Times** that are read without an option:

    - Days: ISO 8601, `31.01.2024`, `1/31/24`, `31 Jan 2024`, `January 31st, 2024`, `20240131` and `2024-031`.
    - Longer steps: `2024-01`, `01.2024`, `Jan-24`, `2024M01`, `2024Q1`, `Q1 2024`, `1Q2024`, `2024-W05` and `2024`.
      Weeks are ISO weeks, so 30 December 2024 is in `2025-W01`; in ordered rows, one with the calendar year is refused.
    - Times of day: AM and PM; `24:00`, which is the next midnight, as is a `00:00` after the other times of its date;
      and an interval, which counts as its start. A name such as CET is ignored, since those are not unique.
    - Unix stamps from 1973 on, in seconds to nanoseconds, even if the unit changes; and a spreadsheet's serial days
      from 1970 on.
    - Two-digit years, as one run that starts by next year, within 1969 to 2068 where it fits: 50 to 66 is 1950 to 1966,
      and 20 to 50 is 2020 to 2050.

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
    index, keys, layout = _placed(stamps, groups, values, written, layout, notes)
    del stamps, groups  # since each takes as much memory as the values
    values, layout = with_zeros(values.reindex(keys.index), frame, keys, layout, notes)
    values = one_row_a_step(values, keys, cells.others, written, layout, notes)
    return build_table(values, static, index.rename(layout.time[0] or None), names, layout, notes)


def _placed(
    stamps: Stamps, groups: pd.Series, values: pd.DataFrame, written: pd.Series, layout: Layout, notes: list[str]
) -> tuple[pd.DatetimeIndex, pd.DataFrame, Layout]:
    """The grid of times, and for each row that is kept its `group`, its `position` there and its `instant`."""
    times, layout = index_times(stamps, groups, values, written, layout, notes)
    cells = written.reindex(times.index)
    index, positions, layout = grid.place(times["time"], groups, cells, stamps.ending, layout, notes)
    columns = {"group": groups, "position": positions, "instant": times["instant"]}
    return index, pd.DataFrame(columns, positions.index, copy=False), layout
