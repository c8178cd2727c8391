"""How the weights move: the optimizer, its schedule, and the plain and the sharpness-aware step."""

from collections import defaultdict

import torch
from accelerate import Accelerator
from torch import Tensor, nn

from retail_uda.config.settings import Settings
from retail_uda.training.objective import Objective
from retail_uda.training.terms.base import Step

_WARM_UP_STEPS = 15
# Lower than torch's own, from which a short run would lose its first steps to overflow.
_FIRST_LOSS_SCALE = 2.0**10


class Updater:
    def __init__(self, objective: Objective, wrapped: nn.Module, settings: Settings, accelerator: Accelerator) -> None:
        self.objective, self.wrapped, self.accelerator = objective, wrapped, accelerator
        self.settings, self.rho = settings.optimizer, settings.sam.rho
        self.weights: list[Tensor] = [weight for weight in objective.network.parameters() if weight.requires_grad]
        self.sgd = self.settings.kind == "sgd"
        groups = self._groups()
        self.optimizer = (
            torch.optim.SGD(groups, momentum=0.9, nesterov=True, foreach=True)
            if self.sgd
            else torch.optim.AdamW(groups, fused=True)
        )
        in_fp16 = objective.network.precision == "fp16"
        self.scaler = torch.amp.GradScaler(self.weights[0].device.type, _FIRST_LOSS_SCALE, enabled=in_fp16)
        """Keeps fp16's small gradients from vanishing, and skips a step that overflows. Otherwise it does nothing."""

    def learning_rate(self, step: int, progress: float) -> float:
        if self.sgd:
            return self.settings.lr * (1 + 0.001 * step) ** -0.75
        return self.settings.lr * min(1, (step + 1) / _WARM_UP_STEPS) * min(1, 0.02 + 2 * (1 - progress))

    def __call__(self, step: Step) -> dict[str, Tensor]:
        """Take one step, and return its losses without waiting for the device."""
        for group in self.optimizer.param_groups:
            group["lr"] = group["share"] * self.learning_rate(step.number, step.progress)
        if self.rho:
            unperturbed = self._ascend(step)
        losses = self._backward(step, ascent=False)
        if self.rho:
            # From a copy: each rank ascended its own way, and subtracting would leave them a rounding apart.
            with torch.no_grad():
                torch._foreach_copy_(self.weights, unperturbed)
        self.scaler.unscale_(self.optimizer)
        if not self.sgd:
            nn.utils.clip_grad_norm_(self.objective.network.encoder.backbone.parameters(), 1.0, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return losses

    def _ascend(self, step: Step) -> list[Tensor]:
        """Move the backbone and head a distance rho up their gradient. Returns where they were."""
        with self.accelerator.no_sync(self.wrapped):
            self._backward(step, ascent=True)
        with torch.no_grad():
            unperturbed = [weight.clone() for weight in self.weights]
            gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self.weights]
            torch._foreach_mul_(gradients, self.rho / (nn.utils.get_total_norm(gradients, foreach=True) + 1e-12))
            if self.scaler.is_enabled():  # The scale has cancelled out. An overflow must not reach BatchNorm.
                gradients = [gradient.nan_to_num_(0) for gradient in gradients]
            torch._foreach_add_(self.weights, gradients)
        self.optimizer.zero_grad()
        return unperturbed

    def _backward(self, step: Step, ascent: bool) -> dict[str, Tensor]:
        losses = self.wrapped(step, ascent)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        return {name: loss.detach() for name, loss in losses.items()}

    def _groups(self) -> list[dict]:
        settings, depths = self.settings, self.objective.network.encoder.parameter_groups()
        groups = defaultdict(list)
        for parameter in self.objective.parameters():
            share, decays = 1.0, self.sgd
            if parameter in depths:
                share = settings.backbone_share * settings.layer_decay ** depths[parameter]
                share *= 1 if self.sgd else self.objective.network.encoder.pace
                decays = decays or parameter.ndim == 2
            groups[share, settings.weight_decay * decays].append(parameter)
        return [{"params": group, "share": share, "weight_decay": decay} for (share, decay), group in groups.items()]
