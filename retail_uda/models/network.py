"""An encoder with a head. Images are floats from 0 to 1, channels first."""

from contextlib import AbstractContextManager
from typing import Self

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from retail_uda.config.settings import Model, Precision
from retail_uda.models.encoders import encoder_for
from retail_uda.models.heads import Output, build_head
from retail_uda.models.pretrained import Architecture

_LUMA = (0.299, 0.587, 0.114)


def to_grey(images: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


class Describer(nn.Module):
    """An encoder behind its normalisation. A teacher is no more than this."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, side: int, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.encoder, self.side = encoder_for(backbone, side), side
        self.precision: Precision = "fp32"
        self.grey = False
        """Whether it is shown no colour, since the store's camera has none."""
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def features(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.encoder(self.normalise(images)).float()

    def descriptors(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.encoder.descriptors(self.normalise(images))

    def normalise(self, images: Tensor) -> Tensor:
        if self.grey:
            images = to_grey(images)
        return ((images - self.mean) / self.std).to(next(self.encoder.backbone.parameters()).dtype)

    def autocast(self) -> AbstractContextManager:
        """For the encoder alone: heads and losses are cheap, and stay in fp32."""
        narrow = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.mean.device.type, narrow, enabled=self.precision != "fp32")


class Network(Describer):
    def __init__(self, backbone: nn.Module, architecture: Architecture, model: Model, classes: int) -> None:
        imagenet = model.normalisation == "imagenet"
        mean, std = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD) if imagenet else (architecture.mean, architecture.std)
        super().__init__(backbone, model.side, mean, std)
        self.head = build_head(model, self.encoder.width, classes)
        self.classes = classes
        depths = self.encoder.parameter_groups()
        layers = max(depths.values()) + 1
        for weight, depth in depths.items():
            weight.requires_grad_(layers - depth > model.frozen * layers)

    def forward(self, images: Tensor) -> Output:
        return self.head(self.features(images))

    def logits_of(self, descriptors: Tensor) -> Tensor:
        return self.head(descriptors[:, : self.encoder.width]).logits

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A frozen layer keeps its statistics too.
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d) and not norm.weight.requires_grad:
                norm.training = False
        return self
