"""Checks of arguments that several entry points share."""

from numbers import Integral
from typing import Any


def check_positive(**values: Any) -> None:
    """Each value must be a positive integer, or None."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise ValueError(f"`{name}` must be a positive integer, received {value!r}.")
