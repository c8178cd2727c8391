"""The teacher's descriptors on disk, by the digest of their picture. They are costly, so none is made twice."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from retail_uda.photos.reading import Pixels

_DIGEST_BYTES = 16


def picture_digest(pixels: Pixels) -> bytes:
    return hashlib.sha256(pixels.tobytes()).digest()[:_DIGEST_BYTES]


class DescriptorStore:
    """A file that only grows, and that several runs may share. Memory holds only where each record lies."""

    def __init__(self, file: Path, width: int) -> None:
        self._file = file
        self._record = np.dtype([("digest", f"V{_DIGEST_BYTES}"), ("descriptor", "<f2", width)])
        digests = np.fromfile(file, self._record)["digest"].tolist() if file.exists() else []
        self._rows = {digest: row for row, digest in enumerate(digests)}

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._rows

    def __getitem__(self, digest: bytes) -> np.ndarray:
        offset = self._rows[digest] * self._record.itemsize
        return np.fromfile(self._file, self._record, count=1, offset=offset)["descriptor"][0]

    def add(self, digests: Sequence[bytes], descriptors: Sequence[np.ndarray]) -> None:
        records = np.array(list(zip(digests, descriptors, strict=True)), self._record)
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock")), self._file.open("ab") as file:
            whole = file.tell() // self._record.itemsize
            file.truncate(whole * self._record.itemsize)  # What a crash cut short.
            file.write(records.tobytes())
        self._rows |= {digest: row for row, digest in enumerate(digests, whole)}
