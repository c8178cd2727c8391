"""From a name or a file to a timm ViT with its pretrained weights."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import try_to_load_from_cache
from timm.models import VisionTransformer, load_state_dict
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor

from retail_uda.errors import UserError
from retail_uda.files import read_json

# Tags are pinned: the untagged base model resolves to other weights than the papers'.
SHORT_NAMES = {size: f"vit_{size}_patch16_224.augreg_in21k_ft_in1k" for size in ("tiny", "small", "base")}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Architecture:
    """Enough to build the network again without its pretrained weights."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)

    def build(self, side: int, **how: Any) -> VisionTransformer:
        # Without timm's own head, whose unused parameters would stop DDP.
        return timm.create_model(self.name, num_classes=0, img_size=side, **self.options, **how)  # type: ignore[return-value]

    def fitting_side(self, side: int) -> int:
        """The nearest input size that is a whole number of patches."""
        with torch.device("meta"):
            patch = self.build(224).patch_embed.patch_size[0]
        return max(1, round(side / patch)) * patch


def find_architecture(backbone: str) -> Architecture:
    """What `--backbone` names: tiny, small, base, a timm ViT, or a file of timm weights."""
    if (path := Path(backbone)).is_file():
        config = path.with_name("config.json")
        if config.is_file() and "architecture" in (saved := read_json(config)):
            normalisation = saved["pretrained_cfg"]
            return Architecture(saved["architecture"], {}, tuple(normalisation["mean"]), tuple(normalisation["std"]))
        return _architecture_of_weights(path)
    name = SHORT_NAMES.get(backbone, backbone)
    try:
        with torch.device("meta"):
            model = timm.create_model(name) if timm.is_model(name) else None
    except RuntimeError:  # An unknown tag.
        model = None
    if type(model) is not VisionTransformer:
        raise UserError(
            f"The backbone '{backbone}' is not tiny, small, base, the name of a timm VisionTransformer, "
            "or a weights file that exists."
        )
    config = timm.data.resolve_model_data_config(model)
    return Architecture(name, {}, tuple(config["mean"]), tuple(config["std"]))


def load_pretrained(backbone: str, side: int) -> VisionTransformer:
    architecture = find_architecture(backbone)
    if (path := Path(backbone)).is_file():
        vit = architecture.build(side)
        weights = {key: value for key, value in _read_weights(path).items() if not key.startswith("head.")}
        try:
            vit.load_state_dict(checkpoint_filter_fn(weights, vit))
        except RuntimeError as error:
            raise _not_a_vit(path) from error
        return vit
    hub_id = getattr(timm.get_pretrained_cfg(architecture.name), "hf_hub_id", None) or ""
    hub_id += architecture.name if hub_id.endswith("/") else ""
    # Weights already on this machine are read without asking the hub whether they have changed.
    if hub_id and isinstance(cached := try_to_load_from_cache(hub_id, "model.safetensors"), str):
        return architecture.build(side, pretrained=True, pretrained_cfg_overlay={"file": cached, "custom_load": False})
    log.info("Downloading the weights of %s.", architecture.name)
    try:
        return architecture.build(side, pretrained=True)
    except Exception as error:  # The hub's client has many kinds of error for a failed download.
        raise UserError(
            f"Cannot download the weights of '{architecture.name}' ({type(error).__name__}). Connect to the internet "
            f"and run the command again, or copy model.safetensors from huggingface.co/{hub_id} to this machine "
            "and give its path as --backbone."
        ) from error


def _architecture_of_weights(path: Path) -> Architecture:
    weights = _read_weights(path)
    if "patch_embed.proj.weight" not in weights:
        raise _not_a_vit(path)
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    depth = len({key.split(".")[1] for key in weights if key.startswith("blocks.")})
    options = {"embed_dim": width, "patch_size": patch, "depth": depth, "num_heads": max(1, width // 64)}
    return Architecture("vit_base_patch16_224", options)


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_state_dict(str(path), weights_only=True)
    except Exception as error:
        raise _not_a_vit(path) from error


def _not_a_vit(path: Path) -> UserError:
    return UserError(
        f"'{path}' does not hold the weights of a plain timm ViT. For another kind of timm VisionTransformer, "
        "put the model's config.json beside the file."
    )
