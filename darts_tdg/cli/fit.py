"""`darts-tdg fit`."""

from argparse import Namespace
from dataclasses import asdict

from darts_tdg.cli.common import first_table, new_model


def run(options: Namespace) -> None:
    """Train a model on a table, and save it with the options that read the table."""
    table = first_table(options)
    model = new_model(options).fit(**table.inputs, verbose=not options.quiet)
    model.table_options = asdict(table.layout)
    model.save(options.out)
    print(f"{model.summary()}\n\nThe model is in {options.out}.")
