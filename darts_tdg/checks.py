"""Checks of arguments that several entry points share."""

import math
from numbers import Integral
from typing import Any

from darts_tdg.wording import option


def check_positive(*, kind: type = Integral, optional: bool = False, **values: Any) -> None:
    """Raise unless each of `values` is a finite number of this `kind` above zero or, if `optional`, None."""
    for name, value in values.items():
        if not ((optional and value is None) or (isinstance(value, kind) and 0 < float(value) < math.inf)):  # type: ignore[arg-type]
            expected = "integer" if kind is Integral else "number"
            raise ValueError(f"{option(name)} must be a positive {expected}, received {value!r}.")
