from functools import partial

import torch
from torch import Tensor, nn

from retail_uda import losses
from retail_uda.config.settings import Settings
from retail_uda.errors import UserError
from retail_uda.models.network import Network
from retail_uda.models.vit import VitEncoder
from retail_uda.training.terms.base import Fork, Outputs, Step, Term
from retail_uda.training.terms.safe_training import SafeTraining


class RefinementTerm(Term):
    """SSRT: a crop and a perturbed copy of it teach each other."""

    extra_views = 1

    def __init__(self, settings: Settings, network: Network) -> None:
        super().__init__(settings, network)
        self.settings = settings.refinement
        if not self.settings.raw_input:
            if not isinstance(encoder := network.encoder, VitEncoder):
                raise UserError("Self-refinement perturbs a ViT's tokens. Take a ViT, or --refinement.raw-input.")
            if max(self.settings.layers) >= encoder.depth:
                raise UserError(f"--refinement.layers must be below {encoder.depth}, the backbone's depth.")
        self.safety = SafeTraining(self.settings.interval, self.settings.depth) if self.settings.safe else None
        self.teacher = "clean"
        self.ramp: Tensor | float = 1.0
        self.predictions = torch.zeros(0)

    def begin(self, everything: nn.Module) -> None:
        if self.safety:
            self.safety.take_snapshot(everything)

    def draw(self, step: Step, network: Network) -> None:
        settings = self.settings
        either = settings.teacher == "either"
        self.teacher = str(step.rng.choice(["clean", "perturbed"])) if either else settings.teacher
        if self.safety:
            self.ramp = step.notes["ramp"] = self.safety.ramp(step.number)
        change = partial(self._perturb, strength=settings.strength * self.ramp)
        if settings.raw_input:
            step.views["perturbed"] = change(step.views["target"])
        else:
            step.fork = Fork(int(step.rng.choice(settings.layers)), change)

    def forward(self, step: Step, outputs: Outputs) -> Tensor:
        clean, perturbed = outputs["target"].logits, outputs["perturbed"].logits
        self.predictions = clean.argmax(1)
        teacher, student = (clean, perturbed) if self.teacher == "clean" else (perturbed, clean)
        if f"{self.teacher}-teacher" in self.settings.block_gradients:
            teacher = teacher.detach()
        return self.settings.weight * self.ramp * losses.self_refinement(teacher, student, self.settings.threshold)

    def after_step(self, step: Step, everything: nn.Module) -> None:
        if self.safety:
            step.notes["diversity"] = self.safety.watch(step.number, self.predictions, everything)
            step.notes["restores"], step.notes["last_restore"] = self.safety.restores, self.safety.start

    def _perturb(self, values: Tensor, strength: Tensor | float) -> Tensor:
        return losses.perturb(values.detach() if "tokens" in self.settings.block_gradients else values, strength)
