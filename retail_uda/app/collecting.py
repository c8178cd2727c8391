"""Crops that staff choose to keep, in folders that `train` takes as they are."""

import contextlib
import os
import threading
from itertools import count
from pathlib import Path

from retail_uda.errors import UserError
from retail_uda.files import write_bytes
from retail_uda.photos.folders import walk_photos
from retail_uda.photos.reading import Photo, read_photo, to_jpeg
from retail_uda.shell import shell_line
from retail_uda.shop.finding import run_record
from retail_uda.shop.folder import Shop, photo_name

_KEPT_SIDE = 512


class Collector:
    def __init__(self, shop: Shop, most_bytes: int) -> None:
        self.shop, self.most_bytes = shop, most_bytes
        self._lock = threading.Lock()

    def collect(self, photo: bytes) -> None:
        """Keep an unlabelled crop. It is named by its content, so only the very same photo is a duplicate."""
        jpeg = kept_crop(photo)
        with self._lock:
            if self._bytes_used() + len(jpeg) > self.most_bytes:
                raise UserError(f"The folder of collected photos has reached its {self.most_bytes / 1e6:g} MB.")
            write_bytes(self.shop.collected / photo_name(jpeg), jpeg)

    def summary(self, model: Path) -> dict[str, object]:
        """How much has been kept, and the command that trains on that and on all that the model was trained on."""
        labelled, collected = len(self.shop.corrections()), len(_photos_in(self.shop.collected))
        run = model.resolve().parent
        settings = run_record(run).get("settings", {})
        earlier = settings.get("target") if settings else "STORE_CROPS"
        flags = {
            "--source": [settings.get("source") or "CATALOGUE"],
            "--target": dict.fromkeys([*_listed(earlier), collected and str(self.shop.collected)]),
            "--labelled": [settings.get("labelled")],
            "--test": [settings.get("test")],
            **{f"--columns.{name}": _listed(value) for name, value in settings.get("columns", {}).items()},
            "--shop": [self.shop.folder if self.shop.folder.is_dir() else None],
            "--from": [settings and run],
            "--out": [_free_name_beside(run) if settings else "NEW_RUN"],
        }
        words = ["retail-uda", "train"]
        for flag, values in flags.items():
            if given := [str(value) for value in values if value]:
                words += [flag, *given]
        return {"labelled": labelled, "collected": collected, "command": shell_line(words)}

    def _bytes_used(self) -> int:
        """The folder is the truth: somebody may have emptied it, or another server added to it."""
        used = 0
        for path in _photos_in(self.shop.collected):
            with contextlib.suppress(OSError):
                used += os.path.getsize(path)
        return used


def kept_crop(photo: Photo) -> bytes:
    return to_jpeg(read_photo(photo, at_least=_KEPT_SIDE), longest=_KEPT_SIDE)


def _photos_in(folder: Path) -> list[str]:
    return list(walk_photos(folder)) if folder.is_dir() else []


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _free_name_beside(run: Path) -> Path:
    return next(path for number in count(2) if not os.path.lexists(path := run.with_name(f"{run.name}-{number}")))
