"""Telling the kinds of files apart, and writing one so that a failure leaves the earlier one whole."""

import os
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

PARQUET_ENDINGS = (".parquet", ".pq")
WORKBOOK_ENDINGS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")


def is_workbook(path: Path) -> bool:
    """By its first bytes, since many programs export text under the ending of a workbook."""
    with path.open("rb") as file:
        return path.suffix.lower() != ".zip" and file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def holds_a_model(archive: zipfile.ZipFile) -> bool:
    """Whether an archive is one that `torch.save` wrote."""
    return any(name.endswith("/data.pkl") for name in archive.namelist())


def check_writable(path: str | os.PathLike) -> None:
    """Raise unless a file can be written at `path`."""
    target = Path(path).resolve()
    if target.is_dir():
        raise IsADirectoryError(f"Cannot save to {path}: it is a folder.")
    if not _is_device(path) and not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} does not exist.")
    if not _is_device(path) and not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot save to {path}: the folder {target.parent} is read-only.")


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` in one step if the block ends well."""
    check_writable(path)
    if _is_device(path):
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _is_device(path: str | os.PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file()
