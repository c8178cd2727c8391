"""A shop's own changes to its range, in plain files apart from any run, so that they outlive every model."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from retail_uda.errors import check_format
from retail_uda.files import file_version, read_json, write_bytes, write_json
from retail_uda.photos.folders import PhotoSet

SHOP_FORMAT = 1


@dataclass
class Entry:
    """What the shop says about one product. None leaves that to the model."""

    name: str | None = None
    removed: bool | None = None
    photos: list[str] = field(default_factory=list)


@dataclass
class ShopState:
    products: dict[str, Entry] = field(default_factory=dict)
    accept: dict[str, float] = field(default_factory=dict)
    """Recalibrated thresholds, by the id of the model that they were measured on."""

    def entry(self, product: str) -> Entry:
        return self.products.setdefault(product, Entry())


class Shop:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.labelled, self.collected = folder / "labelled", folder / "collected"
        self._index = folder / "shop.json"

    @classmethod
    def of_model(cls, model: Path) -> "Shop":
        """The shop of the run that a model lies in, or else `shop` beside the file."""
        run = model.resolve().parent
        config = run_record(run)
        return cls((run / config["shop"]).resolve() if config.get("shop") else model.absolute().parent / "shop")

    @classmethod
    def of_catalogue(cls, catalogue: Path, run: Path) -> "Shop":
        """Runs that lie side by side share a shop when they share a catalogue."""
        digest = hashlib.sha256(os.fsencode(os.path.relpath(catalogue, run.parent))).hexdigest()
        return cls(run.parent / f"shop-{digest[:6]}")

    def version(self) -> tuple[int, ...] | None:
        """Differs after every change."""
        return file_version(self._index)

    def read(self) -> ShopState:
        if not self._index.exists():
            return ShopState()
        stored = read_json(self._index)
        check_format(stored["format"], SHOP_FORMAT, f"The shop folder '{self.folder}'")
        return ShopState({product: Entry(**entry) for product, entry in stored["products"].items()}, stored["accept"])

    @contextmanager
    def changing(self) -> Iterator[ShopState]:
        """The state to edit. It is saved whole or not at all, and other processes wait meanwhile."""
        from filelock import FileLock  # It loads asyncio, which `predict` need not wait for.

        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            state = self.read()
            yield state
            write_json(self._index, {"format": SHOP_FORMAT} | asdict(state))

    def keep_photos(self, jpegs: Sequence[bytes]) -> list[str]:
        names = [photo_name(jpeg) for jpeg in jpegs]
        for name, jpeg in zip(names, jpegs, strict=True):
            write_bytes(self.photo_path(name), jpeg)
        return names

    def photo_path(self, name: str) -> Path:
        return self.folder / "enrolled" / name

    def enrolled(self, state: ShopState) -> PhotoSet:
        pairs = [(name, product) for product, entry in state.products.items() for name in entry.photos]
        return PhotoSet([str(self.photo_path(name)) for name, _ in pairs], [product for _, product in pairs])


def run_record(folder: Path) -> dict[str, Any]:
    """The folder's `run.json`, or nothing where it is no run."""
    record = read_json(folder / "run.json") if (folder / "run.json").is_file() else {}
    return record if isinstance(record, dict) else {}


def photo_name(jpeg: bytes) -> str:
    return hashlib.sha256(jpeg).hexdigest()[:24] + ".jpg"
