"""What training and export need from a timm backbone, and the encoder that serves any of them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from timm.models import VisionTransformer, group_parameters
from torch import Tensor, nn

from retail_uda.models.vit import VitEncoder

_STAGES = 4
# A CNN keeps about this many tensors of each stage's size for the backward pass.
_TENSORS_PER_STAGE = 60


class Encoder(Protocol):
    """Turns normalised images into features."""

    backbone: Any
    width: int
    parts: tuple[int, ...]
    """The widths of a descriptor's parts. The first is the feature."""
    checkpointing: bool
    pace: float
    """How much faster than a ViT it can learn under AdamW."""

    def __call__(self, images: Tensor) -> Tensor:
        """The feature that a head reads."""

    def descriptors(self, images: Tensor) -> Tensor:
        """The feature, followed by the means of earlier layers. The gallery is built on these.

        Training strips the feature of all but what tells the known products apart. The earlier layers keep the
        colours and print that tell a new product from its look-alike.
        """

    def parameter_groups(self) -> dict[Tensor, int]:
        """How many layers below the top each parameter lies."""

    def compile_blocks(self) -> None: ...

    def avoid_slow_bf16(self) -> None:
        """Work around the kernels whose gradients a CPU takes many times longer over in bf16."""

    def activations(self) -> int:
        """About how many values one image keeps for the backward pass."""


def encoder_for(backbone: nn.Module, side: int) -> Encoder:
    return VitEncoder(backbone) if type(backbone) is VisionTransformer else StagedEncoder(backbone, side)


class StagedEncoder(nn.Module):
    """Any timm model that can hand out its stages' feature maps, such as a CNN."""

    pace = 5.0

    def __init__(self, backbone: Any, side: int) -> None:
        super().__init__()
        self.backbone, self.side = backbone.to(memory_format=torch.channels_last), side
        self._stages = [*backbone.feature_info][-_STAGES:]
        self.width: int = backbone.head_hidden_size
        self.parts: tuple[int, ...] = (self.width, *(stage["num_chs"] for stage in self._stages))
        self._checkpointing = False

    @property
    def checkpointing(self) -> bool:
        return self._checkpointing

    @checkpointing.setter
    def checkpointing(self, on: bool) -> None:
        if on != self._checkpointing:
            self.backbone.set_grad_checkpointing(on)
        self._checkpointing = on

    def forward(self, images: Tensor) -> Tensor:
        return self.backbone.forward_head(self.backbone.forward_features(images), pre_logits=True)

    def descriptors(self, images: Tensor) -> Tensor:
        last, maps = self.backbone.forward_intermediates(images, indices=len(self._stages))
        feature = self.backbone.forward_head(last, pre_logits=True)
        return torch.cat([feature.float(), *(stage.float().mean((2, 3)) for stage in maps)], dim=1)

    def parameter_groups(self) -> dict[Tensor, int]:
        groups = group_parameters(self.backbone, self.backbone.group_matcher(), return_values=True)
        return {weight: max(groups) - layer for layer, weights in groups.items() for weight in weights}

    def compile_blocks(self) -> None:
        """Nothing: a small CNN on a GPU waits for its loader, not for its kernels."""

    def avoid_slow_bf16(self) -> None:
        """Depthwise convolutions, but for the plain 3 x 3."""
        for layer in self.backbone.modules():
            is_depthwise = isinstance(layer, nn.Conv2d) and layer.groups > 1
            if is_depthwise and layer.weight.requires_grad and (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)):
                layer.forward = partial(_learning_in_fp32, layer.forward)

    def activations(self) -> int:
        sizes = (stage["num_chs"] * (self.side // stage["reduction"]) ** 2 for stage in self._stages)
        return _TENSORS_PER_STAGE * sum(sizes)


def _learning_in_fp32(convolve: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    if not torch.is_grad_enabled():
        return convolve(maps)
    with torch.autocast("cpu", enabled=False):
        return convolve(maps.float()).to(maps.dtype)
