"""What turns a trained network's output into answers."""

from dataclasses import dataclass

import numpy as np

from retail_uda.recognition.decision import Calibration
from retail_uda.recognition.gallery import Gallery, unit


@dataclass(frozen=True)
class Projection:
    """From descriptors to embeddings."""

    centre: np.ndarray
    matrix: np.ndarray

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return unit((descriptors - self.centre) @ self.matrix)


@dataclass(frozen=True)
class Readout:
    student: Projection
    teacher: Projection | None
    gallery: Gallery
    calibration: Calibration
    head_scale: float | None
    """Probabilities come from the trained head with its logits so scaled, as in the papers. Else, from the gallery."""
