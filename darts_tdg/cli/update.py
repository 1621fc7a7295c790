"""`darts-tdg update`."""

from argparse import Namespace
from contextlib import nullcontext
from dataclasses import asdict

from darts_tdg import wording
from darts_tdg.cli.common import saved_model
from darts_tdg.cli.later_tables import read_for
from darts_tdg.files import keeping_previous, locked
from darts_tdg.forecasting import saving


def run(options: Namespace) -> None:
    """Learn from the new rows of a table, and save the model."""
    saving.check_model(options.model)
    with locked(out := options.out or options.model):
        model = saved_model(options)
        (inputs, layout), before = read_for(model, options), model.state
        model.update(**inputs, verbose=not options.quiet)
        model.table_options = model.table_options or asdict(layout)
        new = model.report_.windows - before.report.windows
        # Repeating a faulty update must not put it beyond `undo`.
        repeated = not new and model.state.needed == before.needed and out.resolve() == options.model.resolve()
        with nullcontext() if repeated else keeping_previous(out):
            saving.write(model, out, like=options.model)
    learned = f"Learned from {wording.count(new, 'new window')}" if new > 0 else "Nothing new to learn"
    if revised := model.report_.revised - before.report.revised:
        learned = f"{f'{learned}. ' * (new > 0)}Learned again with {wording.count(revised, 'corrected value')}"
    print(f"{learned}. {out} has seen data up to {layout.shown(model.report_.cutoff)}.")
    print(model.health().verdict)
