"""A batch norm that keeps its statistics only scales and shifts, which its convolution can do at no cost."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from timm.layers import BatchNormAct2d
from timm.models import EfficientNet, MobileNetV3
from torch import Tensor, nn
from torch.nn import functional

# In these families, a convolution's output goes to the norm that is declared after it, and nowhere else.
_FAMILIES = (MobileNetV3, EfficientNet)


def fuse_norms(backbone: nn.Module) -> None:
    """Weights, results and gradients stay the same, and so does a norm while it trains."""
    for block in backbone.modules() if isinstance(backbone, _FAMILIES) else ():
        for convolution, norm in pairwise(block.children()):
            if type(convolution) is nn.Conv2d and type(norm) is BatchNormAct2d:
                _fuse(convolution, norm)


def _fuse(convolution: nn.Module, norm: nn.Module) -> None:
    convolution.forward = partial(_convolve, convolution, norm, convolution.forward)
    norm.forward = partial(_activate, norm, norm.forward)


def _convolve(layer: Any, norm: Any, unfused: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    if norm.training:
        return unfused(maps)
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    shift = norm.bias + scale * ((0 if layer.bias is None else layer.bias) - norm.running_mean)
    weight = layer.weight * scale.view(-1, 1, 1, 1)
    return functional.conv2d(maps, weight, shift, layer.stride, layer.padding, layer.dilation, layer.groups)


def _activate(norm: Any, unfused: Callable[[Tensor], Tensor], maps: Tensor) -> Tensor:
    return unfused(maps) if norm.training else norm.act(norm.drop(maps))
