"""What turns a trained network's output into answers."""

from dataclasses import dataclass

from retail_uda.recognition.decision import Calibration
from retail_uda.recognition.gallery import Gallery
from retail_uda.recognition.projection import Projection


@dataclass(frozen=True)
class Readout:
    student: Projection
    teacher: Projection | None
    gallery: Gallery
    calibration: Calibration
    head_scale: float | None
    """Probabilities come from the trained head with its logits so scaled, as in the papers. Else, from the gallery."""
