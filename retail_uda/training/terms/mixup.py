import torch
from torch import Tensor
from torch.nn import functional

from retail_uda.config.settings import Settings
from retail_uda.models.network import Network
from retail_uda.training.terms.base import Outputs, Step, Term


class MixupTerm(Term):
    """A blend of two crops should get the same blend of their logits."""

    extra_views = 1

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.mixup
        self.share = 0.0

    def draw(self, step: Step, network: Network) -> None:
        self.share = float(step.rng.beta(self.settings.alpha, self.settings.alpha))
        step.views["mixed"] = self._blend(step.views["target"])

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        ramp = min(1.0, step.progress / self.settings.ramp) if self.settings.ramp else 1.0
        expected = self._blend(outputs["target"].logits.detach())
        return self.settings.weight * ramp * functional.mse_loss(outputs["mixed"].logits, expected)

    def _blend(self, values: Tensor) -> Tensor:
        return torch.lerp(values, values.roll(1, 0), self.share)
