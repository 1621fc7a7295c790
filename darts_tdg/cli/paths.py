"""Slips in the names of files, caught before any long work and before anything is lost."""

import zipfile
from pathlib import Path
from typing import Any

from darts_tdg.files import WORKBOOK_ENDINGS, check_writable, holds_a_model


def check_paths(options: dict[str, Any]) -> None:
    """Raise if a command's `options` name an output that cannot or must not be written."""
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
