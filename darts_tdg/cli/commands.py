"""One function for each command. Results go to standard output, and progress and notes to standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import matplotlib

from darts_tdg import wording
from darts_tdg.cli.messages import with_flags
from darts_tdg.cli.table_options import COLUMNS, GRID, SPELLING
from darts_tdg.demo import TITLE, run_demo
from darts_tdg.reading.reader import read_table
from darts_tdg.reading.table import Table
from darts_tdg.routine.output import write, write_csv
from darts_tdg.routine.recipe import Recipe
from darts_tdg.routine.table_model import TableModel
from darts_tdg.routine.trial import compare_table


def compare(options: Namespace) -> None:
    table = _announced(read_table(options.data, **_given(options, COLUMNS | GRID | SPELLING)), options)
    test = _given(options, ["test_periods", "stride", "metric", "skip"])
    trial = compare_table(table, _recipe(options), **test, verbose=not options.quiet)
    _note(trial.notes, table)
    print(trial.result)
    if options.report:
        title = f"{options.data.name}: {wording.names(list(table.layout.target), 4)}"
        trial.result.to_html(options.report, title, [with_flags(note) for note in trial.notes])
        print(f"The report is in {options.report}.")


def fit(options: Namespace) -> None:
    table = _announced(read_table(options.data, **_given(options, COLUMNS | GRID | SPELLING)), options)
    model = TableModel.fit(table, _recipe(options), verbose=not options.quiet)
    model.save(options.out)
    _note(model.notes, table)
    print(f"{model.forecaster.summary()}\n\nThe model is in {options.out}.")


def update(options: Namespace) -> None:
    model = TableModel.load(options.model, options.accelerator)
    table = _announced(model.read(options.data, **_given(options, SPELLING)), options)
    updated = model.update(table, verbose=not options.quiet)
    updated.save(out := options.out or options.model)
    _note(updated.notes, table)
    before, after = model.forecaster.report_, updated.forecaster.report_
    learned = f"Learned from {wording.count(after.windows - before.windows, 'new window')}"
    print(f"{learned if after.windows > before.windows else 'Nothing new to learn'}.", end=" ")
    print(f"{out} has seen data up to {table.layout.shown(after.cutoff)}.")


def forecast(options: Namespace) -> None:
    model = TableModel.load(options.model, options.accelerator)
    table = options.data and _announced(model.read(options.data, **_given(options, SPELLING)), options)
    frame, notes = model.forecast(table)
    _note(notes, table)
    if options.out is None:
        write_csv(frame, sys.stdout)
        return
    write(frame, options.out)
    times = frame.iloc[:, 0]
    _say(options, f"Wrote {len(frame):,} rows, from {times.min()} to {times.max()}, to {options.out}.")


def demo(options: Namespace) -> None:
    result = run_demo(options.months, verbose=not options.quiet)
    matplotlib.use("Agg")
    result.plot().savefig(options.plot, dpi=110)
    result.to_html(options.report, TITLE)
    print(f"{result}\nThe plot is in {options.plot}, and the report in {options.report}.")


def _given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _recipe(options: Namespace) -> Recipe:
    return Recipe(**_given(options, (field.name for field in fields(Recipe))))


def _announced(table: Table, options: Namespace) -> Table:
    _say(options, f"Read {table.describe()}.")
    _note(table.notes)
    return table


def _note(notes: Iterable[str], announced: Table | None = None) -> None:
    for note in notes:
        if announced is None or note not in announced.notes:
            print(f"note: {with_flags(note)}", file=sys.stderr)


def _say(options: Namespace, text: str) -> None:
    if not options.quiet:
        print(text, file=sys.stderr)
