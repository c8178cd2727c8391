"""Test folders that a page uploads. They last no longer than the visit."""

import shutil
import tempfile
import threading
import time
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from uuid import uuid4

from retail_uda.errors import UserError
from retail_uda.ids import checked_id, folder_name, id_of_folder, product_folder
from retail_uda.photos.folders import SUFFIXES

MOST_FILES, MOST_BYTES = 10_000, 1_000_000_000
_MOST_FOLDERS, _DEEPEST = 8, 6
_IDLE_SECONDS = 30 * 60


@dataclass
class _Upload:
    name: str
    files: int = 0
    bytes: int = 0
    used: float = field(default_factory=time.monotonic)


class Uploads:
    def __init__(self) -> None:
        self._root = tempfile.TemporaryDirectory(prefix="retail-uda-")
        self._uploads: dict[str, _Upload] = {}
        self._lock = threading.RLock()

    def begin(self, name: str = "", files: int = 0, size: int = 0) -> str:
        """The folder's announced `files` and `size` let one that is too large be refused before it is sent."""
        if files > MOST_FILES or size > MOST_BYTES:
            raise _too_large()
        with self._lock:
            if len(self._uploads) >= _MOST_FOLDERS:
                raise UserError("Too many folders are uploaded at once. Close another page and try again.")
            self._uploads[token := uuid4().hex] = _Upload(name[:200])
            return token

    def add(self, token: str, name: str, content: bytes) -> None:
        parts = [checked_id(id_of_folder(part), f"in {name[:200]!r}") for part in name.split("/")]
        if len(parts) > _DEEPEST or not name.lower().endswith(SUFFIXES):
            raise UserError(f"'{name}' is not a photo in a product's folder.")
        with self._lock:
            # Spelt anew, since this disk may not hold the names that the browser's does.
            path, upload = reduce(product_folder, parts[:-1], self.folder(token)), self._uploads[token]
            path /= folder_name(parts[-1])
            while path.exists():
                path = path.with_name(f"_{path.name}")
            upload.files, upload.bytes = upload.files + 1, upload.bytes + len(content)
            if upload.files > MOST_FILES or sum(other.bytes for other in self._uploads.values()) > MOST_BYTES:
                self.drop(token)
                raise _too_large()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)

    def folder(self, token: str) -> Path:
        if not (upload := self._uploads.get(token)):
            raise UserError("Choose a folder of test photos, and wait until it is ready.")
        upload.used = time.monotonic()
        return Path(self._root.name, token)

    def name(self, token: str) -> str:
        return self._uploads[token].name

    def drop(self, token: str) -> None:
        with self._lock:
            if self._uploads.pop(token, None):
                shutil.rmtree(Path(self._root.name, token), ignore_errors=True)

    def drop_idle(self) -> None:
        """For pages that went away without saying so."""
        for token, upload in list(self._uploads.items()):
            if time.monotonic() - upload.used > _IDLE_SECONDS:
                self.drop(token)

    def close(self) -> None:
        self._root.cleanup()


def _too_large() -> UserError:
    return UserError(f"Choose a smaller folder, of at most {MOST_FILES:,} photos and {MOST_BYTES // 1_000_000:,} MB.")
