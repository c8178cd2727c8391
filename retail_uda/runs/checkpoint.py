"""A run's one checkpoint, as a safetensors file."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from retail_uda.errors import UserError, check_format
from retail_uda.files import write_bytes
from retail_uda.models.readout import Readout
from retail_uda.recognition.model_file import from_format_1, gallery_facts, read_calibration, read_gallery
from retail_uda.recognition.projection import Projection

RUN_FORMAT = 2
_ENCODERS = ("student", "teacher")


@dataclass(frozen=True)
class Checkpoint:
    step: int
    seconds: float
    tensors: dict[str, Tensor]
    readout: Readout | None = None
    """Only a finished run has one."""

    def part(self, prefix: str) -> dict[str, Tensor]:
        return {name.removeprefix(prefix): tensor for name, tensor in self.tensors.items() if name.startswith(prefix)}


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = dict(checkpoint.tensors)
    facts: dict[str, Any] = {"format": RUN_FORMAT, "step": checkpoint.step, "seconds": checkpoint.seconds}
    if readout := checkpoint.readout:
        tensors["readout.prototypes"] = torch.tensor(readout.gallery.prototypes)
        for encoder in _ENCODERS:
            if projection := getattr(readout, encoder):
                tensors |= {f"readout.{encoder}.{name}": torch.tensor(own) for name, own in vars(projection).items()}
        facts["readout"] = {
            "gallery": gallery_facts(readout.gallery),
            "calibration": asdict(readout.calibration),
            "head_scale": readout.head_scale,
        }
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(tensors, {"retail_uda": json.dumps(facts)}))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with safe_open(path, "pt") as file:
            facts, names = json.loads(file.metadata()["retail_uda"]), file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
    except (SafetensorError, KeyError, TypeError) as error:
        raise UserError(f"'{path}' is damaged: {error}.") from None
    check_format(facts["format"], RUN_FORMAT, f"'{path}'")
    if facts["format"] == 1:
        tensors = _from_format_1(facts, tensors)
    readout = _take_readout(facts["readout"], tensors) if facts.get("readout") else None
    return Checkpoint(facts["step"], facts["seconds"], tensors, readout)


def _take_readout(facts: dict[str, Any], tensors: dict[str, Tensor]) -> Readout:
    def projection(encoder: str) -> Projection:
        return Projection(*(tensors.pop(f"readout.{encoder}.{name}").numpy() for name in ("centre", "matrix")))

    calibration = read_calibration(facts["calibration"])
    gallery = read_gallery(facts["gallery"], tensors.pop("readout.prototypes").numpy())
    teacher = projection("teacher") if calibration.teacher else None
    return Readout(projection("student"), teacher, gallery, calibration, facts["head_scale"])


def _from_format_1(facts: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    if readout := facts["readout"]:
        values = tensors["readout.prototypes"].numel()
        readout |= from_format_1(readout["calibration"], readout["prototype_products"], values)
    renamed = {"readout.centre": "readout.student.centre", "readout.whitening": "readout.student.matrix"}
    return {
        renamed.get(name, name).replace("network.backbone.vit.", "network.encoder.backbone."): tensor
        for name, tensor in tensors.items()
        if name != "objective.sure_labels"
    }
