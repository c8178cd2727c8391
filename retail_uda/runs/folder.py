"""A run's folder: what was asked and found (`run.json`), and its one checkpoint."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from retail_uda.config.settings import Settings
from retail_uda.errors import UserError, check_format
from retail_uda.files import read_json, remove_partials, write_bytes, write_json
from retail_uda.models.network import Network
from retail_uda.models.pretrained import Architecture
from retail_uda.models.recogniser import Readout, Recogniser
from retail_uda.recognition.decision import Calibration
from retail_uda.shop.decisions import Decision
from retail_uda.shop.product_table import ProductTable

RUN_FORMAT = 1
_READOUT_TENSORS = ("centre", "whitening", "prototypes")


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


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float
    tensors: dict[str, Tensor]
    readout: Readout | None = None
    """Only a finished run has one."""

    def part(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.checkpoint = path / "model.onnx", path / "checkpoint.safetensors"
        self.metrics, self.tensorboard = path / "metrics.jsonl", path / "tensorboard"
        self.report, self.report_json = path / "report.md", path / "report.json"
        self.samples, self.pictures, self.cache = path / "samples", path / "pictures.json", path / "cache"
        self.hands = self.cache / "hands.npz"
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
        check_format(stored.pop("format", RUN_FORMAT), RUN_FORMAT, f"The run '{self.path}'")
        if not stored:
            return None
        stored["settings"] = Settings().changed(stored["settings"])
        stored["architecture"] = Architecture(**stored["architecture"])
        stored["decisions"] = [Decision(*fields) for fields in stored.get("decisions", ())]
        stored["shop_photos"] = ShopPhotos(**names) if (names := stored.get("shop_photos")) else None
        return Record(**stored)

    def write_record(self, record: Record) -> None:
        write_json(self._record, {"format": RUN_FORMAT} | asdict(record) | {"settings": record.settings.flat()})

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.path)

    def read_checkpoint(self) -> Checkpoint | None:
        if not self.checkpoint.exists():
            return None
        try:
            with safe_open(self.checkpoint, "pt") as file:
                facts, names = json.loads(file.metadata()["retail_uda"]), file.keys()
                tensors = {name: file.get_tensor(name).clone() for name in names}
        except (SafetensorError, KeyError, TypeError) as error:
            raise UserError(f"'{self.checkpoint}' is damaged: {error}.") from None
        check_format(facts["format"], RUN_FORMAT, f"'{self.checkpoint}'")
        if readout := facts["readout"]:
            readout["calibration"] = Calibration(**readout["calibration"])
            readout = Readout(**readout, **{name: tensors.pop(f"readout.{name}") for name in _READOUT_TENSORS})
        return Checkpoint(facts["step"], facts["seconds"], tensors, readout)

    def write_checkpoint(self, checkpoint: Checkpoint) -> None:
        tensors, readout = dict(checkpoint.tensors), checkpoint.readout and asdict(checkpoint.readout)
        if readout:
            tensors |= {f"readout.{name}": readout.pop(name) for name in _READOUT_TENSORS}
        facts = {"format": RUN_FORMAT, "step": checkpoint.step, "seconds": checkpoint.seconds, "readout": readout}
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
        write_bytes(self.checkpoint, save(tensors, {"retail_uda": json.dumps(facts)}))

    def read_finished(self) -> tuple[Record, Recogniser]:
        if not (record := self.read_record()):
            raise UserError(f"'{self.path}' is not a run's folder. Name the --out of a train command.")
        if not (checkpoint := self.read_checkpoint()) or not checkpoint.readout:
            raise UserError(f"The run '{self.path}' has not finished. Run its train command again to resume it.")
        network = blank_network(record)
        network.load_state_dict(checkpoint.part("objective.network."))
        return record, Recogniser(network, checkpoint.readout).eval()

    def drop_cache(self) -> None:
        shutil.rmtree(self.cache, ignore_errors=True)


def blank_network(record: Record) -> Network:
    model = record.settings.model
    with torch.device("meta"):  # Drawing weights that are about to be replaced takes seconds.
        vit = record.architecture.build(model.side)
    return Network(vit.to_empty(device="cpu"), record.architecture, model, len(record.products))
