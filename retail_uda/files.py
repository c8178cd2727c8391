"""Writes that survive a crash: a reader sees the old file or the new one, never a part."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from uuid import uuid4

from retail_uda.errors import UserError

PARTIAL_SUFFIX = ".partial"
_ABANDONED_SECONDS = 3600
_HELD_ON_WINDOWS = (5, 32)
_PAUSES = [0.01] * 10 + [0.1] * 49
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write, which takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _tidy_once(path.parent)
    partial = path.with_name(f".{uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        _replace(partial, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    with suppress(OSError):  # So that the new name outlasts a power cut too. Windows cannot open a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while a reader or a virus scanner has the file open, which seldom lasts. Wait five seconds."""
    for pause in _PAUSES:
        try:
            return os.replace(partial, path)
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _HELD_ON_WINDOWS:
                raise
        time.sleep(pause)
    raise PermissionError(errno.EACCES, "Another program has this file open, or it is read-only")


def relative_path(path: Path, start: Path) -> str:
    """Or the whole path, where Windows has the two on different drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)


def remove_partials(folder: str | Path, older_than: float = _ABANDONED_SECONDS) -> None:
    """Delete what killed writers have left. A recent file may still have its writer, unless the caller holds a lock."""
    for partial in Path(folder).glob(f".{'[0-9a-f]' * 32}{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if not older_than or time.time() - partial.stat().st_mtime > older_than:
                partial.unlink()


_tidy_once = cache(remove_partials)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content, indent=1).encode())


def file_version(path: str | Path) -> tuple[int, ...] | None:
    """Differs whenever the file has been written or replaced. None where there is no file."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"'{path}' is damaged: {error}.") from None


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS
