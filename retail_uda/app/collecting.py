"""Crops that staff choose to keep, in folders that `train` takes as they are."""

import contextlib
import re
import shlex
import threading
from pathlib import Path
from uuid import uuid4

import numpy as np

from retail_uda.errors import PhotoError, UserError
from retail_uda.files import write_bytes
from retail_uda.ids import product_id
from retail_uda.photos.folders import walk_photos
from retail_uda.photos.reading import Photo, read_photo, read_square, to_jpeg
from retail_uda.shop.finding import run_record
from retail_uda.shop.folder import Shop

_KEPT_SIDE = 512
_THUMBNAIL_SIDE = 12
_NEAR_DUPLICATE = 10
"""Thumbnails that differ by less than this, on average and out of 255, show the same moment."""


class Collector:
    def __init__(self, shop: Shop, most_bytes: int) -> None:
        self.shop, self.most_bytes = shop, most_bytes
        self._lock = threading.Lock()
        self._known: dict[str, tuple[np.ndarray, int]] = {}

    def label(self, product: str, photo: bytes) -> str:
        """Save a crop under its product. The name that comes back undoes that."""
        return self.shop.correct(product_id(product), _kept(photo))

    def unlabel(self, product: str, name: str) -> None:
        if not re.fullmatch(r"[0-9a-f]+\.jpg", name):
            raise UserError(f"{name!r} is not a photo that this page saved.")
        self.shop.withdraw_correction(product_id(product), name)

    def collect(self, photo: bytes) -> str:
        """Keep an unlabelled crop. Says `saved`, `duplicate` or `full`."""
        jpeg = _kept(photo)
        thumbnail = _thumbnail(jpeg)
        with self._lock:
            self._catch_up()
            if sum(size for _, size in self._known.values()) + len(jpeg) > self.most_bytes:
                return "full"
            kept = np.array([other for other, _ in self._known.values()]).reshape(-1, thumbnail.size)
            if (np.abs(kept - thumbnail).mean(axis=1) < _NEAR_DUPLICATE).any():
                return "duplicate"
            write_bytes(self.shop.collected / f"{uuid4().hex}.jpg", jpeg)
            return "saved"

    def summary(self, model: Path) -> dict[str, object]:
        """How much has been kept, and the command that trains on it."""
        labelled, collected = (len(_photos_in(folder)) for folder in (self.shop.labelled, self.shop.collected))
        run = model.resolve().parent
        settings = run_record(run).get("settings", {})
        flags = {
            "--source": settings.get("source") or "CATALOGUE",
            "--target": self.shop.collected if collected else settings.get("target"),
            "--labelled": labelled and self.shop.labelled,
            "--shop": self.shop.folder,
            "--from": settings and run,
            "--out": run.with_name(f"{run.name}-next") if settings else "NEW_RUN",
        }
        words = [word for flag, value in flags.items() if value for word in (flag, str(value))]
        return {"labelled": labelled, "collected": collected, "command": shlex.join(["retail-uda", "train", *words])}

    def _catch_up(self) -> None:
        """The folder is the truth: somebody may have emptied it, or another server added to it."""
        known = {}
        for path in _photos_in(self.shop.collected):
            with contextlib.suppress(PhotoError, OSError):
                known[path] = self._known.get(path) or (_thumbnail(path), Path(path).stat().st_size)
        self._known = known


def _photos_in(folder: Path) -> list[str]:
    return list(walk_photos(folder)) if folder.is_dir() else []


def _kept(photo: bytes) -> bytes:
    return to_jpeg(read_photo(photo, at_least=_KEPT_SIDE), longest=_KEPT_SIDE)


def _thumbnail(photo: Photo) -> np.ndarray:
    return read_square(photo, _THUMBNAIL_SIDE).ravel().astype(np.int16)
