from torch import Tensor

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.models.network import Network
from retail_uda.training.terms.base import Outputs, Step, Term


class MccTerm(Term):
    """Discourages target predictions that are split between classes."""

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.mcc

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        return self.settings.weight * losses.class_confusion(outputs["target"].logits, self.settings.temperature)
