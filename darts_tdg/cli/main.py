"""Parse, run, and turn what goes wrong into one line and an exit code."""

import atexit
import gc
import logging
import os
import pickle
import signal
import sys
import zipfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from darts_tdg.cli.arguments import build_parser
from darts_tdg.files import WORKBOOK_ENDINGS, check_writable, holds_a_model
from darts_tdg.wording import notes_to, spelled_as_flags

COLLECTED_AFTER = 2_000_000  # new objects
_EXPECTED = (ValueError, OSError, FloatingPointError, MemoryError, pickle.UnpicklingError)


def command() -> int:
    """`main`, for a process that ends with it.

    Importing PyTorch, Lightning and Darts makes a million objects that all last, so the garbage collector is kept
    from walking through them again and again, and once more at the exit.
    """
    gc.set_threshold(COLLECTED_AFTER)
    atexit.register(gc.freeze)
    return main()


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` give, by default those of the process, and return its exit code."""
    options = build_parser().parse_args(arguments)
    options.notes, code = [], 0

    def show(note: str) -> None:
        options.notes.append(note)
        print(f"note: {note}", file=sys.stderr)

    # Darts logs each error before raising it.
    quiet = logging.root.manager.disable
    logging.disable(logging.ERROR)
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left behind
    try:
        _check_paths(vars(options))
        with spelled_as_flags(), notes_to(show):
            code = import_module(f"darts_tdg.cli.{options.command}").run(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except _EXPECTED as error:
        print(f"error: {' '.join(str(error).splitlines()) or type(error).__name__}", file=sys.stderr)
        return 1
    except (KeyboardInterrupt, SystemExit):  # Lightning turns an interruption into an exit
        print("\ninterrupted", file=sys.stderr)
        return 130
    finally:
        logging.disable(quiet)
        signal.signal(signal.SIGTERM, terminate)
    return code


def _check_paths(options: dict[str, Any]) -> None:
    """Catch slips in the names of files before any long work, and before anything is lost."""
    command, model, data = options["command"], options.get("model"), options.get("data")
    if model and data and _is_model(data) and not _is_model(model):
        raise ValueError(f"The model comes before the data: darts-tdg {command} {data} {model}")
    inputs = [data, model if command != "update" else None]
    for path in filter(None, map(options.get, ("out", "report", "plot"))):
        check_writable(path)
        if path.suffix.lower() in WORKBOOK_ENDINGS:
            raise ValueError(f"Cannot write {path} as a workbook. Choose another ending.")
        if not path.is_file() or not path.stat().st_size:
            continue
        if any(given and given.exists() and path.samefile(given) for given in inputs):
            raise ValueError(f"Writing to {path} would overwrite an input. Choose another name.")
        if _is_model(path) != (command in ("fit", "update")):
            what = "a model" if _is_model(path) else "a file that is not a model"
            raise ValueError(f"Writing to {path} would overwrite {what}. Choose another name, or delete it first.")


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return holds_a_model(archive)
    except (OSError, zipfile.BadZipFile):
        return path.suffix == ".pt"  # a damaged one
