"""Writing any file so that it is whole or absent."""

from __future__ import annotations

import errno
import logging
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from toolkit.errors import InputError, explain

PathLike: TypeAlias = str | os.PathLike[str]
log = logging.getLogger(__name__)


def check_writable(path: PathLike) -> None:
    """Raise `InputError` now if `atomic_write` could not write `path`. Nothing is left behind."""
    with _temporary(Path(path)):
        pass


def write_each(*writers: Callable[[], object] | None) -> None:
    """Call them all, even if some fail. The first fault is raised and the rest are logged.

    While another error is on its way up, all are logged, so that none hides it.
    """
    faults = []
    for write in filter(None, writers):
        try:
            write()
        except Exception as error:
            faults.append(error)
    first = faults.pop(0) if faults and not sys.exception() else None
    for fault in faults:
        log.error("%s", explain(fault))
    if first:
        raise first


def make_folder(folder: PathLike) -> None:
    """Make a folder, or raise `InputError` if files could not be written into it."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {one_line(folder)}: {cause(error)}.") from error
    check_writable(Path(folder) / "file")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same extension, which becomes `path` if the block succeeds.

    A link is followed, and a device or a pipe is written to, not replaced. An `OSError`, such as a full
    disk, becomes an `InputError`.
    """
    target = Path(path)
    with _temporary(target) as temporary:
        yield temporary
        with temporary.open("r+b") as written:
            if is_stream(target):
                with target.open("ab") as stream:
                    shutil.copyfileobj(written, stream)
                return
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(os.path.realpath(target))


@contextmanager
def _temporary(target: Path) -> Iterator[Path]:
    """An empty file to stand in for `target`, removed afterwards."""
    try:
        if target.is_dir():
            raise IsADirectoryError
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, "Permission denied")
        folder = Path(tempfile.gettempdir()) if is_stream(target) else Path(os.path.realpath(target)).parent
        if not folder.is_dir():
            raise FileNotFoundError(errno.ENOENT, "Its folder does not exist")
        temporary = folder / f".{uuid.uuid4().hex}{target.suffix}"
        temporary.touch(exist_ok=False)
        try:
            yield temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {one_line(target)}: {cause(error)}.") from error


def is_stream(target: Path) -> bool:
    """A device, a pipe, or an open descriptor such as /dev/stdout, which may lead to a plain file."""
    descriptor = target.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")
    return target.exists() and (descriptor or not target.is_file())


def cause(error: Exception) -> str:
    """Why a file could not be used, to follow a colon."""
    if isinstance(error, IsADirectoryError):
        return "it is a folder"
    text = one_line(getattr(error, "strerror", None) or error).rstrip(".")
    return text[:1].lower() + text[1:]


def one_line(value: object) -> str:
    """Text without line breaks, which a file name may hold."""
    return " ".join(str(value).splitlines())
