"""Which rows a comparison has, from its arguments `skip` and `models`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any


def kept(optional: Sequence[str], skip: Collection[str]) -> list[str]:
    """The `optional` rows that are not skipped."""
    skip = {skip} if isinstance(skip, str) else set(skip)
    if unknown := sorted(skip - set(optional)):
        raise ValueError(f"Cannot skip {unknown}. The rows that can be skipped are {list(optional)}.")
    return [name for name in optional if name not in skip]


def named(models: Iterable[Any], taken: Collection[str]) -> dict[str, Any]:
    """The user's models by their keys or else their classes' names, which must not be `taken` by another row."""
    found: dict[str, Any] = {}
    for name, model in models.items() if isinstance(models, Mapping) else [(_class_name(m), m) for m in models]:
        if name in (*taken, *found):
            raise ValueError(f"Two rows would be called {name!r}. Pass `models` as a mapping with distinct names.")
        found[name] = model
    return found


def _class_name(model: Any) -> str:
    return (model if isinstance(model, type) else type(model)).__name__
