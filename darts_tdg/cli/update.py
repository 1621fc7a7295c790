"""`darts-tdg update`."""

from argparse import Namespace
from dataclasses import asdict

from darts_tdg import wording
from darts_tdg.cli.common import saved_model
from darts_tdg.cli.later_tables import read_for


def run(options: Namespace) -> None:
    """Learn from the new rows of a table, and save the model."""
    model = saved_model(options)
    (inputs, layout), before = read_for(model, options), model.report_.windows
    model.update(**inputs, verbose=not options.quiet)
    model.table_options = model.table_options or asdict(layout)
    model.save(out := options.out or options.model)
    new = model.report_.windows - before
    learned = f"Learned from {wording.count(new, 'new window')}" if new else "Nothing new to learn"
    print(f"{learned}. {out} has seen data up to {layout.shown(model.report_.cutoff)}.")
