"""The library's messages, with its arguments spelled as options."""

import ast
import re
import shlex

from darts_tdg.cli.table_options import COLUMNS, GRID, SPELLING
from darts_tdg.wording import flag

_NAMES = "|".join([*COLUMNS, *GRID, *SPELLING, "horizon", "period", "base", "accelerator", "test_periods", "stride"])
_ARGUMENT = re.compile(rf"""`({_NAMES})(?:=(True|'[^'`]*'|\[[^`]*\]))?`""")


def with_flags(message: str) -> str:
    """On one line.

    >>> with_flags("Give `tz`, `utc=True`, `separator=';'` or `skip_rows=[2, 3]`.")
    "Give `--tz`, `--utc`, `--separator ';'` or `--skip-rows 2 3`."
    """
    return _ARGUMENT.sub(_as_option, " ".join(message.splitlines()))


def _as_option(match: re.Match) -> str:
    try:
        value = ast.literal_eval(match[2] or "True")
    except (ValueError, SyntaxError):  # a cell that only looks like an argument
        return match[0]
    words = [] if value is True else list(map(str, value if isinstance(value, list) else [value]))
    if len(words) == 1 and words[0].startswith("-"):
        return f"`{flag(match[1])}={shlex.quote(words[0])}`"
    return f"`{shlex.join([flag(match[1]), *words])}`"
