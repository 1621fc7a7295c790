"""The options of `read_series`, as argparse takes them."""

import argparse
from typing import Any

_LISTED = {"nargs": "+", "action": "extend"}
COLUMNS: dict[str, dict[str, Any]] = {
    "time": {"required": True, "help": "the column of times, or several, such as a date and an hour"},
    "target": {"help": "the column or columns to forecast (default: all that hold numbers)"},
    "group": {"help": "in a long table, the columns that say which series a row belongs to"},
    "past_covariates": {"help": "columns that are known up to the present"},
    "future_covariates": {"help": "columns that are known ahead, such as holidays"},
    "static_covariates": {"help": "columns with one value for each series, such as its size or region"},
}
# Every later file must share these with the first.
GRID: dict[str, dict[str, Any]] = {
    "wide": {"action": "store_true", "help": "each target column is a series of its own"},
    "freq": {"help": "the step, such as 15min, h, D, B or MS (default: the commonest distance between rows)"},
    "tz": {"metavar": "ZONE", "help": "the local time zone, such as Europe/Berlin"},
    "absent_as_zero": {"action": "store_true", "help": "the target is 0, not missing, at a step without a row"},
    "empty_as_zero": {**_LISTED, "metavar": "NAME", "help": "columns in which an empty cell is 0"},
    "categorical": {**_LISTED, "metavar": "NAME", "help": "covariates that hold categories, although they have digits"},
}
SPELLING: dict[str, dict[str, Any]] = {
    "utc": {"action": argparse.BooleanOptionalAction, "help": "stamps without an offset are in UTC, not local"},
    "date_order": {"choices": ["dmy", "mdy", "ymd"], "help": "for dates such as 01/02/03"},
    "time_format": {"metavar": "FORMAT", "help": "a strptime pattern, excel, unix_s, unix_ms, unix_us or unix_ns"},
    "time_of_day": {
        "choices": ["hour", "minute", "hhmm", "period0", "period1"],
        "help": "what a column of numbers after the date counts; periods count from 0 or from 1",
    },
    "decimal": {"choices": [".", ","], "metavar": "MARK", "help": "the decimal mark, a point or a comma"},
    "separator": {"metavar": "CHAR", "help": "the character between columns"},
    "encoding": {"help": "such as cp1251 (default: UTF-8, UTF-16 or Windows-1252)"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook, if several have the columns"},
    "header": {**_LISTED, "metavar": "NAME", "help": "the names of all columns, for a file that has none"},
    "missing": {**_LISTED, "metavar": "TEXT", "help": "further cells that mean no value"},
    "duplicates": {"choices": ["first", "last", "mean", "sum"], "help": "what to keep of one time's differing values"},
    "off_grid": {"choices": ["drop", "nearest", "mean", "sum"], "help": "what to do with a time between two steps"},
    "skip_rows": {**_LISTED, "type": int, "metavar": "ROW", "help": "rows to leave out"},
}
TABLE = "a CSV file, compressed or not, a workbook or a Parquet file"
