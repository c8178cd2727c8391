"""What a model file says about itself, in its ONNX metadata."""

import base64
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from retail_uda.errors import UserError, check_format
from retail_uda.photos.reading import Resample
from retail_uda.recognition.decision import Calibration
from retail_uda.recognition.gallery import Gallery
from retail_uda.shop.decisions import Decisions, by_topic
from retail_uda.shop.product_table import ProductTable

MODEL_FORMAT = 1
INPUT, OUTPUTS = "image", ("probabilities", "embedding", "familiarity")
_INFO, _PROTOTYPES, _PICTURES = "retail_uda", "retail_uda.prototypes", "retail_uda.pictures"


@dataclass(frozen=True)
class ModelInfo:
    id: str
    products: list[str]
    """The product of each column of `probabilities`."""
    side: int
    """The graph squashes a photo to this side. A caller may do so first."""
    resample: Resample
    calibration: Calibration
    gallery: Gallery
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
        info: dict[str, Any] = asdict(replace(self, decisions={})) | {"decisions": list(self.decisions.values())}
        prototypes, pictures = info.pop("gallery")["prototypes"], info.pop("pictures")
        info["prototype_products"] = self.gallery.owners
        return {
            _INFO: json.dumps({"format": MODEL_FORMAT} | info),
            _PROTOTYPES: base64.b64encode(prototypes.astype("<f4").tobytes()).decode(),
            _PICTURES: json.dumps(pictures),
        }

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: object) -> "ModelInfo":
        if _INFO not in metadata:
            raise UserError(f"'{path}' is an ONNX model, but not one that retail-uda made.")
        try:
            info = json.loads(metadata[_INFO])
            check_format(info.pop("format"), MODEL_FORMAT, f"'{path}'")
            prototypes = np.frombuffer(base64.b64decode(metadata[_PROTOTYPES]), "<f4")
            owners = info.pop("prototype_products")
            info["gallery"] = Gallery(prototypes.reshape(len(owners), -1), owners)
            info["calibration"] = Calibration(**info["calibration"])
            info["decisions"] = by_topic(info.get("decisions", ()))
            return cls(**info, pictures=json.loads(metadata[_PICTURES]))
        except UserError:
            raise
        except (ValueError, KeyError, TypeError):
            raise UserError(f"The metadata of '{path}' is damaged. Copy or export the model again.") from None
