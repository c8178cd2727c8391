"""A trained network with what turns its output into calibrated answers. This is what gets exported."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from retail_uda.models.network import Network
from retail_uda.recognition import scoring
from retail_uda.recognition.decision import Calibration
from retail_uda.recognition.gallery import Gallery


@dataclass(frozen=True)
class Readout:
    centre: Tensor
    whitening: Tensor
    """Evens out the ways in which photos of one product differ, so that the ways in which products differ stand out."""
    prototypes: Tensor
    prototype_products: list[int]
    calibration: Calibration
    head_scale: float | None
    """Probabilities come from the trained head with its logits so scaled, as in the papers. Else, from prototypes."""


class Recogniser(nn.Module):
    centre: Tensor
    whitening: Tensor

    def __init__(self, network: Network, readout: Readout) -> None:
        super().__init__()
        self.network, self.readout = network, readout
        for name in ("centre", "whitening"):
            self.register_buffer(name, getattr(readout, name))
        self.gallery = Gallery(readout.prototypes.numpy(), readout.prototype_products)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Probabilities, embedding and familiarity."""
        descriptors = self.network.descriptors(images)
        embeddings = functional.normalize((descriptors - self.centre) @ self.whitening)
        similar = self.gallery.similarities(embeddings, torch)
        calibration, head_scale = self.readout.calibration, self.readout.head_scale
        logits = self.network.logits_of(descriptors) * head_scale if head_scale else similar * calibration.scale
        probabilities = logits.softmax(1)
        return probabilities, embeddings, scoring.familiarity(torch, similar, probabilities, calibration)
