"""The backbone with a head. Images are floats from 0 to 1, channels first."""

from contextlib import AbstractContextManager

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import VisionTransformer
from torch import Tensor, nn

from retail_uda.config.settings import Model
from retail_uda.models.encoders import VitEncoder
from retail_uda.models.heads import Output, build_head
from retail_uda.models.pretrained import Architecture


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, vit: VisionTransformer, architecture: Architecture, model: Model, classes: int) -> None:
        super().__init__()
        self.backbone = VitEncoder(vit)
        self.head = build_head(model, self.backbone.width, classes)
        self.classes = classes
        self.bf16 = False
        imagenet = model.normalisation == "imagenet"
        mean, std = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD) if imagenet else (architecture.mean, architecture.std)
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Output:
        return self.head(self.features(images))

    def features(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.backbone(self.normalise(images)).float()

    def descriptors(self, images: Tensor) -> Tensor:
        with self.autocast():
            return self.backbone.descriptors(self.normalise(images))

    def logits_of(self, descriptors: Tensor) -> Tensor:
        return self.head(descriptors[:, : self.backbone.width]).logits

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).to(self.backbone.vit.patch_embed.proj.weight.dtype)

    def autocast(self) -> AbstractContextManager:
        """For the backbone alone: heads and losses are cheap, and stay in fp32."""
        return torch.autocast(self.mean.device.type, torch.bfloat16, enabled=self.bf16)
