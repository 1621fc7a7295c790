"""Telling the kinds of files apart, and writing one so that neither a failure nor another writer loses anything."""

import glob
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self

from filelock import FileLock

PARQUET_ENDINGS = (".parquet", ".pq")
WORKBOOK_ENDINGS = (".xls", ".xlsx", ".xlsm", ".xlsb", ".ods")


class FileVersion(NamedTuple):
    """Which file stood at `path` at some time. `replacing` always gives a new one."""

    path: Path
    identity: tuple[int, ...] | None

    @classmethod
    def of(cls, path: str | os.PathLike) -> Self:
        """As it is now."""
        found = os.stat(path) if os.path.isfile(path) else None
        return cls(Path(path).resolve(), found and (found.st_ino, found.st_mtime_ns, found.st_size))

    def was_replaced(self, path: str | os.PathLike) -> bool:
        """Whether `path` is this one's, and now holds another file."""
        now = self.of(path)
        return now.path == self.path and now.identity not in (None, self.identity)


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
    if target.is_file() and not target.stat().st_mode & 0o222:
        raise PermissionError(f"Cannot save to {path}: it is read-only.")


@contextmanager
def locked(path: str | os.PathLike) -> Iterator[None]:
    """Wait until no other thread or process holds `path`, and clear the drafts that killed ones left of it."""
    check_writable(path)
    if _is_device(path):
        yield
        return
    target = Path(path).resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), mode=0o666, is_singleton=True)
    with lock:
        for name in (target.name, previous_of(target).name) if lock.lock_counter == 1 else ():
            for draft in target.parent.glob(f".{glob.escape(name)}.{'[0-9a-f]' * 32}.tmp"):
                draft.unlink()
        yield


@contextmanager
def replacing(path: str | os.PathLike, like: Path | None = None) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` in one step if the block ends well.

    It gets the permissions of the file that it replaces or, if there is none, of `like`.
    """
    check_writable(path)
    if _is_device(path):
        with open(path, "wb") as device:
            yield device
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if original := target if target.exists() else like:
                draft.chmod(original.stat().st_mode | 0o200)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def previous_of(path: Path) -> Path:
    """Where `undo` finds the model that `path` replaced."""
    return Path(f"{path.resolve()}.previous")


@contextmanager
def keeping_previous(path: Path) -> Iterator[None]:
    """Lock `path` for a block that replaces it. If that ends well, what it held is kept for `undo`."""
    with locked(path):
        if not path.is_file():
            yield
            previous_of(path).unlink(missing_ok=True)  # which belongs to a model that was deleted
            return
        with replacing(previous_of(path)) as file:
            shutil.copymode(path, file.name)
            file.write(path.read_bytes())
            file.flush()  # a full disk must show before the model is replaced
            yield


def _is_device(path: str | os.PathLike) -> bool:
    return Path(path).exists() and not Path(path).is_file()
