"""`python -m darts_tdg` is `darts-tdg`."""

import sys

from darts_tdg.cli.main import command

if __name__ == "__main__":
    sys.exit(command())
