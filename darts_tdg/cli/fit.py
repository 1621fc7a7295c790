"""`darts-tdg fit`."""

from argparse import Namespace
from dataclasses import asdict

from darts_tdg.cli.common import first_table, new_model
from darts_tdg.files import keeping_previous


def run(options: Namespace) -> None:
    """Train a model on a table, and save it with the options that read the table."""
    table = first_table(options)
    model = new_model(options).fit(**table.inputs, verbose=not options.quiet)
    model.table_options = asdict(table.layout)
    with keeping_previous(options.out):
        model.save(options.out)
    print(f"{model.summary()}\n\nThe model is in {options.out}.")
