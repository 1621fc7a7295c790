"""`darts-tdg compare`."""

from argparse import Namespace

from darts_tdg import wording
from darts_tdg.cli.common import first_table, model_class, new_model
from darts_tdg.evaluation.comparison import compare
from darts_tdg.evaluation.rivals import is_foundation


def run(options: Namespace) -> None:
    """Test a model on the last periods of a table, and print the verdict."""
    rivals = [model_class(name, "--rival") for name in options.rival]
    if trained := [rival.__name__ for rival in rivals if not is_foundation(rival)]:
        raise ValueError(f"`--rival` takes foundation models, such as 'Chronos2Model', received {trained[0]!r}.")
    table = first_table(options)
    test = {name: getattr(options, name) for name in ("test_periods", "stride", "at", "metric", "pooled")}
    result = compare(
        new_model(options), **table.inputs, **test, models=rivals, skip=options.skip, verbose=not options.quiet
    )
    print(result)
    if options.report:
        result.to_html(options.report, f"{options.data.name}: {wording.names(table.layout.target, 4)}", options.notes)
        print(f"The report is in {options.report}.")
