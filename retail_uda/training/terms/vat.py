import torch
from torch import Tensor
from torch.nn import functional

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.models.network import Network
from retail_uda.training.terms.base import Outputs, Step, Term

# Large enough to survive bf16's rounding of the pixels.
_PROBE_RADIUS = 10.0
# Only the direction counts, and in fp16 so small a gradient would vanish.
_FP16_SCALE = 256


class VatTerm(Term):
    """A crop's prediction should hold when its pixels move in the direction that changes it most."""

    extra_views = 1

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.vat

    def draw(self, step: Step, network: Network) -> None:
        images = step.views["target"]
        network.eval()  # Dropout would drown the probe, and BatchNorm must not learn from it.
        with torch.no_grad():
            clean = network(images).logits
        probe = _with_norm(torch.randn_like(images), _PROBE_RADIUS).requires_grad_()
        change = losses.divergence(clean, network(images + probe * network.std).logits).sum()
        [direction] = torch.autograd.grad(change * (_FP16_SCALE if network.precision == "fp16" else 1), probe)
        direction = direction.nan_to_num(0, 0, 0)
        network.train()
        step.views["adversarial"] = images + _with_norm(direction, self.settings.radius) * network.std

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        change = losses.divergence(outputs["target"].logits.detach(), outputs["adversarial"].logits)
        return self.settings.weight * change.mean()


def _with_norm(images: Tensor, norm: float) -> Tensor:
    return norm * functional.normalize(images.flatten(1), eps=1e-20).view(images.shape)
