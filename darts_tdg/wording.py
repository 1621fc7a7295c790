"""How messages name arguments, list names and count things, and where notes go."""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

_LONGEST = 40
_flags: ContextVar[bool] = ContextVar("flags", default=False)
_listener: ContextVar[Callable[[str], Any]] = ContextVar("listener", default=logging.getLogger("darts_tdg").warning)


def option(name: str, value: Any = None) -> str:
    """An argument, with its `value` if one is given, spelled as the user would type it.

    >>> option("skip_rows", [2, 3])
    '`skip_rows=[2, 3]`'
    >>> with spelled_as_flags():
    ...     option("skip_rows", [2, 3]), option("separator", ";"), option("utc", True)
    ('`--skip-rows 2 3`', "`--separator ';'`", '`--utc`')
    """
    if not _flags.get():
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    if name == "series":  # the commands have no such option
        return "the series"
    words = [] if value is None or value is True else list(map(str, value if isinstance(value, list) else [value]))
    if len(words) == 1 and words[0].startswith("-"):
        return f"`{flag(name)}={shlex.quote(words[0])}`"
    return f"`{shlex.join([flag(name), *words])}`"


def flag(name: str) -> str:
    """The command-line option for a Python argument."""
    return f"--{name.replace('_', '-')}"


@contextmanager
def spelled_as_flags() -> Iterator[None]:
    """Inside the block, `option` gives command-line options."""
    token = _flags.set(True)
    try:
        yield
    finally:
        _flags.reset(token)


def note(text: str) -> None:
    """Tell the user what was skipped, filled or assumed. By default, that is a warning in the log."""
    _listener.get()(text)


@contextmanager
def notes_to(listener: Callable[[str], Any]) -> Iterator[None]:
    """Inside the block, notes go to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def muted(silent: bool = True) -> AbstractContextManager:
    """A context in which notes are dropped, if `silent`."""
    return notes_to(lambda _: None) if silent else nullcontext()


def names(items: Iterable[Any], limit: int = 12) -> str:
    """The first `limit` items, with text in quotes, and how many more there are."""
    shown = [repr(shortened(item)) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(shown[:limit]) + (f" and {len(shown) - limit:,} more" if len(shown) > limit else "")


def count(number: int, noun: str) -> str:
    """The number with its noun, in the plural where it must be."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str) -> str:
    """The start of a text that is too long for a message."""
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
