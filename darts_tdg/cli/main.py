"""Parse, run, and turn what goes wrong into one line and an exit code."""

import logging
import os
import pickle
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from darts_tdg.cli.arguments import build_parser
from darts_tdg.cli.paths import check_paths
from darts_tdg.wording import notes_to, spelled_as_flags

_EXPECTED = (ValueError, OSError, FloatingPointError, MemoryError, pickle.UnpicklingError)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command that `arguments` give, by default those of the process, and return its exit code."""
    options = build_parser().parse_args(arguments)
    options.notes = []

    def show(note: str) -> None:
        options.notes.append(note)
        print(f"note: {note}", file=sys.stderr)

    # Darts logs each error before raising it.
    quiet = logging.root.manager.disable
    logging.disable(logging.ERROR)
    terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no draft is left behind
    try:
        check_paths(vars(options))
        with spelled_as_flags(), notes_to(show):
            import_module(f"darts_tdg.cli.{options.command}").run(options)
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
    return 0
