"""`darts-tdg undo`."""

from argparse import Namespace

from darts_tdg.files import keeping_previous, previous_of, replacing
from darts_tdg.forecasting import saving


def run(options: Namespace) -> None:
    """Swap a model with the one that it replaced."""
    path, previous = options.model, previous_of(options.model)
    saving.check_model(path)
    if not previous.is_file():
        raise FileNotFoundError(f"There is nothing to undo: no `fit` or `update` has kept an earlier {path}.")
    saving.check_model(previous)
    with keeping_previous(path), replacing(path) as file:
        file.write(previous.read_bytes())
    print(f"{path} is as before its last change. Undo again to bring that change back.")
