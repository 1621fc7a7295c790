"""`python -m darts_tdg` is `darts-tdg`."""

import sys

from darts_tdg.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
