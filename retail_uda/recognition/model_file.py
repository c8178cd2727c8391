"""What a model file says about itself, in its ONNX metadata."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pybase64

from retail_uda.errors import UserError, check_format
from retail_uda.photos.reading import Resample
from retail_uda.recognition.decision import Calibration, Curve
from retail_uda.recognition.gallery import VOUCHED, Gallery
from retail_uda.recognition.projection import Projection
from retail_uda.shop.decisions import Decisions, by_topic
from retail_uda.shop.product_table import ProductTable

MODEL_FORMAT = 2
IMAGE, SECOND_LOOK, EMBEDDING, PROBABILITIES = "image", "second_look", "embedding", "probabilities"
_INFO, _PROTOTYPES, _PICTURES = "retail_uda", "retail_uda.prototypes", "retail_uda.pictures"
_TEACHER = "retail_uda.teacher"


@dataclass(frozen=True)
class ModelInfo:
    id: str
    products: list[str]
    """The product of each column."""
    side: int
    """The largest square that the graph squashes a photo to. A caller may do so first."""
    student_side: int
    """The square of a first look."""
    resample: Resample
    calibration: Calibration
    gallery: Gallery
    teacher: Projection | None = None
    """From what the graph's teacher gives to its embedding."""
    teacher_id: str = ""
    """Alike in all files that have this teacher, whose descriptors can therefore be kept from model to model."""
    head: bool = False
    """Whether the probabilities come from the graph, as a published method's do, and not from the gallery."""
    colour: bool = False
    """Whether the model relies on colour, having learnt from a colour camera."""
    details: ProductTable = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    """Products that the model still tells apart, and answers `unknown` for."""
    enrolled_photos: dict[str, list[str]] = field(default_factory=dict)
    """The shop's photos that the model already holds, by product."""
    provenance: dict[str, Any] = field(default_factory=dict)
    pictures: dict[str, str] = field(default_factory=dict)
    """A small JPEG of each product, in base64."""
    network: str = ""
    """Alike in all files that embed a photo alike, whatever their details and enrolments."""
    shop: str = ""
    """The identity of the shop whose changes the file holds."""
    listed_at: float = 0.0
    """When the catalogue's table was read."""
    decisions: Decisions = field(default_factory=dict)
    """The shop's decisions that the other fields have taken in, with their times."""
    crop_labels: dict[str, str] = field(default_factory=dict)
    """The product that staff saw in a store crop, by its digest. An empty id means none of ours."""

    @property
    def network_id(self) -> str:
        """What thresholds and cached embeddings are kept under."""
        return self.network or self.id

    def to_metadata(self) -> dict[str, str]:
        gallery = self.gallery
        info: dict[str, Any] = vars(self) | {"calibration": asdict(self.calibration)}
        info |= {"decisions": list(self.decisions.values()), "gallery": gallery_facts(gallery)}
        pictures, teacher = info.pop("pictures"), info.pop("teacher")
        return {
            _INFO: json.dumps({"format": MODEL_FORMAT} | info),
            _PROTOTYPES: _as_text(gallery.prototypes),
            _PICTURES: json.dumps(pictures),
        } | ({_TEACHER: _as_text(teacher.to_rows())} if teacher else {})

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: object) -> ModelInfo:
        if _INFO not in metadata:
            raise UserError(f"'{path}' is an ONNX model, but not one that retail-uda made.")
        try:
            info = json.loads(metadata[_INFO])
            check_format(stored_format := info.pop("format"), MODEL_FORMAT, f"'{path}'")
            prototypes = _from_text(metadata[_PROTOTYPES], "<f4" if stored_format == 1 else "<f2")
            if stored_format == 1:
                info |= from_format_1(info["calibration"], info.pop("prototype_products"), prototypes.size)
                info |= {"student_side": info["side"], "head": True}
            info["gallery"] = read_gallery(info["gallery"], prototypes)
            info["calibration"] = read_calibration(info["calibration"])
            if info["calibration"].teacher:
                rows = 1 + info["gallery"].width - info["gallery"].student_width
                info["teacher"] = Projection.from_rows(
                    _from_text(metadata[_TEACHER]).astype(np.float32).reshape(rows, -1)
                )
            info["decisions"] = by_topic(info.get("decisions", ()))
            return cls(**info, pictures=json.loads(metadata[_PICTURES]))
        except UserError:
            raise
        except ValueError, KeyError, TypeError:
            raise UserError(f"The metadata of '{path}' is damaged. Copy or export the model again.") from None


def _as_text(values: np.ndarray) -> str:
    return pybase64.b64encode_as_string(values.astype("<f2").tobytes())


def _from_text(text: str, stored_as: str = "<f2") -> np.ndarray:
    return np.frombuffer(pybase64.b64decode(text, validate=True), stored_as)


def gallery_facts(gallery: Gallery) -> dict[str, Any]:
    """All but the prototypes, as JSON values."""
    facts: dict[str, Any] = {"owners": gallery.owners.tolist(), "bars": gallery.bars.tolist(), "groups": gallery.groups}
    facts |= {"student_width": gallery.student_width, "centring": gallery.centring}
    shift = None if gallery.catalogue_shift is None else gallery.catalogue_shift.tolist()
    return facts | {"catalogue_shift": shift, "teacher_saw_scenes": gallery.teacher_saw_scenes}


def read_gallery(facts: Mapping[str, Any], prototypes: np.ndarray) -> Gallery:
    owners, bars = np.array(facts["owners"]), np.array(facts["bars"])
    rows = prototypes.reshape(len(owners), -1)
    shift = np.array(facts["catalogue_shift"], np.float32) if facts.get("catalogue_shift") else None
    saw_scenes = facts.get("teacher_saw_scenes", False)
    return Gallery(rows, owners, bars, facts["groups"], facts["student_width"], facts["centring"], shift, saw_scenes)


def read_calibration(stored: Mapping[str, Any]) -> Calibration:
    curves = {look: stored[look] and Curve(**stored[look]) for look in ("student", "teacher")}
    return Calibration(**{**stored, **curves})


def from_format_1(calibration: Mapping[str, float], owners: list[int], values: int) -> dict[str, Any]:
    """It had one look, and trusted every prototype. `values` is how many numbers the prototypes hold."""
    curve = {"midpoint": calibration["midpoint"], "slope": calibration["slope"], "lead": 1.0}
    rows = {"owners": owners, "bars": [VOUCHED] * len(owners), "groups": [""] * len(owners)}
    return {
        "calibration": {key: calibration[key] for key in ("scale", "accept", "known")}
        | {"student": curve, "teacher": None},
        "gallery": rows | {"student_width": values // len(owners), "centring": 0.0},
    }
