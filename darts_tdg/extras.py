"""The optional libraries."""

from importlib import import_module
from types import ModuleType

REQUIREMENTS = {"neuralforecast": "neuralforecast>=3.3,<4", "pytorch_forecasting": "pytorch-forecasting>=1.8,<1.9"}


def require(module: str) -> ModuleType:
    """Import a module of an optional library, or say how to install that."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(f'This needs {library}. Install it with: pip install "{REQUIREMENTS[library]}"') from error


def library_of(cls: type) -> str:
    """The top-level package that defines a class."""
    return cls.__module__.partition(".")[0]
