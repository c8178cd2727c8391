"""Photos decoded once to a file of equal squares, which is read a row at a time and so may exceed memory."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock

from retail_uda.errors import PhotoError, UserError
from retail_uda.files import file_version, read_json, replacing, write_json
from retail_uda.photos.folders import PhotoSet
from retail_uda.photos.reading import Pixels, Resample, read_photo, squash
from retail_uda.progress import progress_bar

SIDE = 256
_ROW_BYTES = SIDE * SIDE * 3
_DECODED_AT_ONCE = 64


class PhotoCache:
    """The readable photos of a set. It no longer needs the files that it was made from."""

    def __init__(self, folder: Path) -> None:
        index = read_json(folder / "index.json")
        self.folder = folder
        self.photos = PhotoSet(index["paths"], index["products"], index["levels"])
        self.sizes = np.array(index["sizes"], dtype=np.int32).reshape(-1, 2)
        """Width and height before squashing."""
        self.skipped: list[str] = index["skipped"]
        self.shared: list[list[str]] = index["shared"]
        """Groups of identical photos that stand under different products."""

    def __len__(self) -> int:
        return len(self.photos)

    def read(self, rows: Iterable[int]) -> Pixels:
        rows = list(rows)
        pixels = np.empty((len(rows), SIDE, SIDE, 3), np.uint8)
        # Plain reads rather than a memory map, whose touched pages would count as the process's memory.
        with (self.folder / "pixels").open("rb", buffering=0) as file:
            for place, row in zip(pixels, rows, strict=True):
                file.seek(int(row) * _ROW_BYTES)
                if file.readinto(place.data) != _ROW_BYTES:
                    raise UserError(f"The photo cache '{self.folder}' is damaged. Delete it and run the command again.")
        return pixels


def build_cache(photos: PhotoSet, root: Path, resample: Resample = "bicubic") -> PhotoCache:
    """The cache of these photos as they are now, made unless `root` already holds it."""
    folder = root / _cache_key(photos, resample)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "index.json").exists():
            _decode_all(photos, folder, resample)
    return PhotoCache(folder)


def content_digest(photos: PhotoSet) -> str:
    """Changes when a photo or its label does, and not when files are merely moved, copied or touched."""
    labels = photos.products or [""] * len(photos)
    entries = sorted(
        ascii(label).encode() + _file_digest(path) for path, label in zip(photos.paths, labels, strict=True)
    )
    return hashlib.sha256(b"".join(entries)).hexdigest()


def _file_digest(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha1").digest()
    except OSError:
        return b"unreadable"


def _cache_key(photos: PhotoSet, resample: Resample) -> str:
    key = hashlib.sha256(ascii((SIDE, resample, photos.products, photos.difficulties)).encode())
    for path in photos.paths:
        key.update(ascii((path, file_version(path))).encode())
    return key.hexdigest()[:20]


def _decode(path: str, resample: Resample) -> tuple[Pixels, tuple[int, int]] | PhotoError:
    try:
        image = read_photo(path, at_least=2 * SIDE)
    except PhotoError as error:
        return error
    return squash(image, SIDE, resample), image.size


def _decode_all(photos: PhotoSet, folder: Path, resample: Resample) -> None:
    for left_by_a_crash in folder.glob(".*.partial"):
        left_by_a_crash.unlink()
    needed, free = len(photos) * _ROW_BYTES, shutil.disk_usage(folder).free
    if needed > free:
        raise UserError(
            f"Decoding {len(photos)} photos needs {needed / 1e6:,.0f} MB in '{folder.parent}', and "
            f"{free / 1e6:,.0f} MB are free. Make room, or name another place with --cache."
        )
    kept, sizes, skipped = [], [], []
    rows_by_pixels: dict[bytes, list[int]] = defaultdict(list)
    with (
        replacing(folder / "pixels") as partial_file,
        partial_file.open("wb") as file,
        ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool,
        progress_bar(total=len(photos), desc="Reading photos", unit="photo") as progress,
    ):
        for start in range(0, len(photos), _DECODED_AT_ONCE):
            paths = photos.paths[start : start + _DECODED_AT_ONCE]
            for row, decoded in enumerate(pool.map(partial(_decode, resample=resample), paths), start):
                if isinstance(decoded, PhotoError):
                    skipped.append(str(decoded))
                    continue
                file.write(decoded[0].data)
                kept.append(row)
                sizes.append(decoded[1])
                if photos.products:
                    rows_by_pixels[hashlib.sha1(decoded[0].data).digest()].append(row)
            progress.update(len(paths))
    shared = [
        [photos.paths[row] for row in rows]
        for rows in rows_by_pixels.values()
        if len({photos.products[row] for row in rows}) > 1
    ]
    readable = photos.pick(kept)
    index = {"paths": readable.paths, "products": readable.products, "levels": readable.difficulties}
    write_json(folder / "index.json", index | {"sizes": sizes, "skipped": skipped, "shared": shared})
