import torch
from torch import Tensor

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.models.heads import build_discriminator
from retail_uda.models.network import Network
from retail_uda.training.terms.base import Outputs, Step, Term

_LARGEST_OUTER_PRODUCT = 32_768
_PROJECTED_WIDTH = 1024


class DomainTerm(Term):
    """DANN, CDAN and CDAN+E: features learn to fool a discriminator that tells the domains apart."""

    in_ascent = False
    feature_projection: Tensor
    class_projection: Tensor

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.domain
        inputs = network.head.width * (1 if self.settings.kind == "dann" else network.classes)
        self.projected = self.settings.kind != "dann" and inputs > _LARGEST_OUTER_PRODUCT
        if self.projected:
            inputs = _PROJECTED_WIDTH
            self.register_buffer("feature_projection", torch.randn(network.head.width, inputs))
            self.register_buffer("class_projection", torch.randn(network.classes, inputs))
        self.discriminator = build_discriminator(settings.model, inputs)

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        source, target = outputs["source"], outputs["target"]
        inputs = torch.cat([source.features, target.features])
        probabilities = torch.cat([source.logits, target.logits]).detach().softmax(1)
        if self.projected:
            inputs = (inputs @ self.feature_projection) * (probabilities @ self.class_projection)
            inputs = inputs / _PROJECTED_WIDTH**0.5
        elif self.settings.kind != "dann":
            inputs = losses.conditioned(inputs, probabilities)
        reversal = losses.reversal_coefficient(step.number, self.settings.ceiling, self.settings.rise)
        inputs = losses.reverse_gradient(inputs, reversal)
        weights = losses.certainty_weights(probabilities) if self.settings.kind == "cdan-e" else None
        return self.settings.weight * losses.domain_loss(self.discriminator(inputs)[:, 0], len(source.logits), weights)
