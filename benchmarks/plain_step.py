"""SDAT+NVC written plainly, as the authors' code works: fp32, three backbone passes, and views made one by one."""

import random

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision import transforms

from retail_uda.models.heads import Output
from retail_uda.training.objective import Objective
from retail_uda.training.terms.base import Step
from retail_uda.training.updates import Updater

_TILE = 32
_ANCHOR = transforms.Compose([transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()])
_POSITIVE = transforms.Compose(
    [
        transforms.RandomResizedCrop(224),
        transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
        transforms.RandomGrayscale(0.2),
        transforms.GaussianBlur(23, (0.1, 2)),
    ]
)


def pillow_views(sources: list[Image.Image], targets: list[Image.Image]) -> dict[str, Tensor]:
    anchors = [_ANCHOR(photo) for photo in targets]
    views = {
        "source": [_ANCHOR(photo) for photo in sources],
        "target": anchors,
        "positive": [_POSITIVE(anchor) for anchor in anchors],
        "negative": [_shuffled(anchor) for anchor in anchors],
    }
    return {name: torch.stack([transforms.ToTensor()(photo) for photo in photos]) for name, photos in views.items()}


def plain_sdat_nvc_step(objective: Objective, updater: Updater, step: Step) -> None:
    network, terms, optimizer = objective.network, objective.terms, updater.optimizer

    def through(images: Tensor) -> Output:
        return network.head(network.encoder.backbone(network.normalise(images)))

    def loss(with_domain: bool) -> Tensor:
        both, count = through(torch.cat([step.views["source"], step.views["target"]])), len(step.labels)
        outputs = {name: through(step.views[name]) for name in ("negative", "positive")}
        outputs["source"] = Output(both.features[:count], both.logits[:count])
        outputs["target"] = Output(both.features[count:], both.logits[count:])
        total = functional.cross_entropy(outputs["source"].logits, step.labels)
        total = total + terms["mcc"](step, outputs) + terms["nvc"](step, outputs)
        return total + terms["domain"](step, outputs) if with_domain else total

    loss(with_domain=False).backward()
    with torch.no_grad():
        gradients = {weight: weight.grad for weight in network.parameters() if weight.grad is not None}
        norm = torch.stack([gradient.norm() for gradient in gradients.values()]).norm()
        unperturbed = {weight: weight.clone() for weight in gradients}
        for weight, gradient in gradients.items():
            weight.add_(updater.rho * gradient / (norm + 1e-12))
    optimizer.zero_grad()
    loss(with_domain=True).backward()
    for weight, before in unperturbed.items():
        weight.data.copy_(before)
    for group in optimizer.param_groups:
        group["lr"] = group["share"] * updater.learning_rate(step.number, step.progress)
    optimizer.step()
    optimizer.zero_grad()


def _shuffled(photo: Image.Image) -> Image.Image:
    corners = [(left, top) for top in range(0, photo.height, _TILE) for left in range(0, photo.width, _TILE)]
    shuffled = photo.copy()
    for (left, top), place in zip(corners, random.sample(corners, len(corners)), strict=True):
        shuffled.paste(photo.crop((left, top, left + _TILE, top + _TILE)), place)
    return shuffled
