import torch
from torch import Tensor

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.models.network import Network
from retail_uda.training.terms.base import Outputs, Step, Term


class SelfTrainingTerm(Term):
    """Cross-entropy on the crops that have a label that the labelling stage is confident of."""

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.weight, self.smoothing = settings.self_training.weight, settings.optimizer.label_smoothing
        self.classes = network.classes
        self.allowed = torch.zeros(0)

    def use(self, crop_labels: Tensor) -> None:
        """Compete only among products seen in the store. Else "taken in the store" would count against the rest."""
        seen = crop_labels[crop_labels >= 0].bincount(minlength=self.classes) > 0
        self.allowed = seen | ~seen.any()

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        logits, labels = outputs["target"].logits, step.crop_labels
        each = losses.smoothed_cross_entropy(logits, labels.clamp_min(0), self.smoothing, self.allowed)
        # A crop counts as much as a source photo.
        return self.weight * (each * (labels >= 0)).sum() / len(step.labels)
