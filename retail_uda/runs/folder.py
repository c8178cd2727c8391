"""A run's folder: what was asked and found (`run.json`), and its one checkpoint."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout
from timm.models import VisionTransformer

from retail_uda.config.settings import Settings
from retail_uda.errors import UserError, check_format
from retail_uda.files import read_json, relative_path, remove_partials, write_json
from retail_uda.models.network import Network
from retail_uda.models.pretrained import Architecture
from retail_uda.models.readout import Readout
from retail_uda.recognition.review import GROUPS_FILE
from retail_uda.runs.checkpoint import RUN_FORMAT, Checkpoint, read_checkpoint, write_checkpoint
from retail_uda.shop.decisions import Decision
from retail_uda.shop.product_table import ProductTable

_DROPPED_SETTINGS = ("warm_start.rounds", "self_training.last_share")


@dataclass(frozen=True)
class ShopPhotos:
    """The names of the shop's photos that a run trains on, by product."""

    enrolled: dict[str, list[str]]
    corrections: dict[str, list[str]]


@dataclass
class Record:
    """What a run began with."""

    settings: Settings
    architecture: Architecture
    products: list[str]
    details: ProductTable
    shop: str | None
    """The shop's folder, relative to the run."""
    removed: list[str]
    enrolled_photos: dict[str, list[str]]
    caches: dict[str, str]
    """The folder of each set's decoded photos, relative to the run."""
    digests: dict[str, str]
    """Of the photos' contents, to notice when they change."""
    versions: dict[str, str]
    steps: int | None = None
    machine: dict[str, Any] = field(default_factory=dict)
    table: ProductTable | None = None
    """The catalogue's own details, as last read. `details` also has the shop's."""
    listed_at: float = 0.0
    decisions: list[Decision] = field(default_factory=list)
    """The shop's, and the table's later changes."""
    shop_id: str = ""
    shop_photos: ShopPhotos | None = None
    dropped_crops: list[str] = field(default_factory=list)
    """The digests of crops in which the run that this one starts from saw a product that has since been dropped."""
    colour: bool | None = None
    """Whether the store's camera sees colour. None where that is not known."""
    begun_in_format: int = RUN_FORMAT


class Finished(NamedTuple):
    record: Record
    network: Network
    readout: Readout


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.checkpoint = path / "model.onnx", path / "checkpoint.safetensors"
        self.metrics, self.tensorboard = path / "metrics.jsonl", path / "tensorboard"
        self.report, self.report_json = path / "report.md", path / "report.json"
        self.samples, self.pictures, self.cache = path / "samples", path / "pictures.json", path / "cache"
        self.hands, self.evidence = self.cache / "hands.npz", self.cache / "evidence"
        self.teacher, self.descriptors = path / "teacher.onnx", path / "descriptors"
        self.groups, self.report_page, self.crops = path / GROUPS_FILE, path / "report.html", path / "recorded"
        self._record = path / "run.json"

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out of the folder, and keep out of a folder that holds somebody's files."""
        self.path.mkdir(parents=True, exist_ok=True)
        ours = [place for place in vars(self).values() if place != self.path and place.exists()]
        if ours and not self._record.exists():
            raise UserError(
                f"'{self.path}' is not a run, and its '{ours[0].name}' would be lost. Choose another --out."
            )
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise UserError(f"Another process is training in '{self.path}'. Wait, or choose another --out.") from None
        try:
            remove_partials(self.path, older_than=0)
            if not self._record.exists():
                write_json(self._record, {"format": RUN_FORMAT})
            yield
        finally:
            lock.release()

    def read_record(self) -> Record | None:
        stored = read_json(self._record) if self._record.exists() else {}
        if not isinstance(stored, dict) or (stored and "format" not in stored):
            raise UserError(f"'{self._record}' was not written by retail-uda. Choose another folder.")
        check_format(stored_format := stored.pop("format", RUN_FORMAT), RUN_FORMAT, f"The run '{self.path}'")
        if not stored:
            return None
        stored.setdefault("begun_in_format", stored_format)
        settings = {name: value for name, value in stored["settings"].items() if name not in _DROPPED_SETTINGS}
        stored["settings"] = Settings().changed(settings)
        stored["architecture"] = Architecture(**stored["architecture"])
        stored["decisions"] = [Decision(*fields) for fields in stored.get("decisions", ())]
        stored["shop_photos"] = ShopPhotos(**names) if (names := stored.get("shop_photos")) else None
        return Record(**stored)

    def write_record(self, record: Record) -> None:
        write_json(self._record, {"format": RUN_FORMAT} | asdict(record) | {"settings": record.settings.flat()})

    def relative(self, path: Path) -> str:
        return relative_path(path, self.path)

    def read_checkpoint(self) -> Checkpoint | None:
        return read_checkpoint(self.checkpoint) if self.checkpoint.exists() else None

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        write_checkpoint(self.checkpoint, checkpoint)

    def read_finished(self) -> Finished:
        if not (record := self.read_record()):
            raise UserError(f"'{self.path}' is not a run's folder. Name the --out of a train command.")
        if not (checkpoint := self.read_checkpoint()) or not checkpoint.readout:
            raise UserError(f"The run '{self.path}' has not finished. Run its train command again to resume it.")
        network = blank_network(record)
        network.load_state_dict(checkpoint.part("objective.network."))
        return Finished(record, network.eval(), checkpoint.readout)

    def drop_weights(self) -> None:
        for path in (self.checkpoint, self.teacher):
            path.unlink(missing_ok=True)

    def drop_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)


def blank_network(record: Record) -> Network:
    model = record.settings.model
    with torch.device("meta"):  # Drawing a large ViT's weights, which are about to be replaced, takes seconds.
        backbone = record.architecture.build(model.side)
    # Other models may have buffers that no checkpoint holds.
    is_vit = type(backbone) is VisionTransformer
    backbone = backbone.to_empty(device="cpu") if is_vit else record.architecture.build(model.side)
    network = Network(backbone, record.architecture, model, len(record.products))
    network.grey = record.colour is False
    return network
