"""From a name or a file to a timm model with its pretrained weights."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
from timm.models import VisionTransformer, load_state_dict
from timm.models.vision_transformer import checkpoint_filter_fn
from torch import Tensor, nn

from retail_uda.errors import UserError
from retail_uda.files import read_json

# Tags are pinned: the untagged base model resolves to other weights than the papers'.
SHORT_NAMES = {size: f"vit_{size}_patch16_224.augreg_in21k_ft_in1k" for size in ("tiny", "small", "base")} | {
    "mobilenet": "mobilenetv3_large_100.ra_in1k",
    "siglip": "vit_base_patch16_siglip_224.webli",
}
# These weights are published together with their text tower.
_HUB_FILES = {SHORT_NAMES["siglip"]: ("timm/ViT-B-16-SigLIP", "open_clip_model.safetensors")}
_SIGLIP_POOLING = "attn_pool.latent"
_IMAGE_TOWER = "visual.trunk."
_A_DAY = 24 * 60 * 60
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Architecture:
    """Enough to build the network again without its pretrained weights."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)

    def build(self, side: int, **how: Any) -> Any:
        # Without timm's own head, whose unused parameters would stop DDP.
        size: dict[str, Any] = {"img_size": side} if self._config.fixed_input_size else {}
        return timm.create_model(self.name, num_classes=0, **size, **self.options, **how)

    @property
    def native_side(self) -> int:
        """The input size that the weights were trained at, or 224 where that was larger."""
        return self.fitting_side(min(self.options.get("patch_size", 16) * 14, self._config.input_size[-1], 224))

    def fitting_side(self, side: int) -> int:
        """The nearest input size that is a whole number of patches."""
        with torch.device("meta"):
            model = self.build(224)
        patch = model.patch_embed.patch_size[0] if type(model) is VisionTransformer else 1
        return max(1, round(side / patch)) * patch

    @property
    def _config(self) -> Any:
        return timm.get_pretrained_cfg(self.name)


def find_architecture(name: str, flag: str = "--backbone") -> Architecture:
    """What `--backbone` or `--teacher` names: a short name, a timm model, or a file of timm weights."""
    if (path := Path(name)).is_file():
        config = path.with_name("config.json")
        if config.is_file() and "architecture" in (saved := read_json(config)):
            normalisation = saved["pretrained_cfg"]
            return Architecture(saved["architecture"], {}, tuple(normalisation["mean"]), tuple(normalisation["std"]))
        return _architecture_of_weights(path)
    full_name = SHORT_NAMES.get(name, name)
    try:
        with torch.device("meta"):
            model = timm.create_model(full_name) if timm.is_model(full_name) else None
    except RuntimeError:  # An unknown tag.
        model = None
    if not hasattr(model, "forward_intermediates"):
        raise UserError(
            f"{flag} '{name}' is not {', '.join(SHORT_NAMES)}, the name of a timm model that hands out its stages, "
            "or a weights file that exists."
        )
    config = timm.data.resolve_model_data_config(model)
    return Architecture(full_name, {}, tuple(config["mean"]), tuple(config["std"]))


def load_pretrained(name: str, side: int, flag: str = "--backbone") -> nn.Module:
    architecture = find_architecture(name, flag)
    if not (path := Path(name)).is_file():
        weights = {"file": _download(architecture.name, flag), "custom_load": False}
        return architecture.build(side, pretrained=True, pretrained_cfg_overlay=weights)
    model, stored = architecture.build(side), _read_weights(path)
    # The file's own classifier is left over. Anything else that does not fit is another model.
    try:
        lacking = model.load_state_dict(
            checkpoint_filter_fn(stored, model) if type(model) is VisionTransformer else stored, strict=False
        )
    except RuntimeError as error:
        raise _not_recognised(path) from error
    classifier = model.pretrained_cfg["classifier"]
    if lacking.missing_keys or any(not key.startswith(classifier) for key in lacking.unexpected_keys):
        raise _not_recognised(path)
    return model


def _download(name: str, flag: str) -> str:
    hub_id = timm.get_pretrained_cfg(name).hf_hub_id or ""  # type: ignore[union-attr]
    hub_id, file = _HUB_FILES.get(name, (hub_id + name * hub_id.endswith("/"), "model.safetensors"))
    # Weights already on this machine are read without asking the hub whether they have changed.
    if hub_id and isinstance(cached := try_to_load_from_cache(hub_id, file), str):
        return cached
    log.info("Downloading the weights of %s.", name)
    # Mirrors ask for a timeout of years to mean none. The hub's client overflows on more than 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
    try:
        return hf_hub_download(hub_id, file)
    except Exception as error:  # The hub's client has many kinds of error for a failed download.
        raise UserError(
            f"Cannot download the weights of '{name}' ({type(error).__name__}). Connect to the internet and run the "
            f"command again, or copy {file} from huggingface.co/{hub_id} to this machine and give its path as {flag}."
        ) from error


def _architecture_of_weights(path: Path) -> Architecture:
    weights = _read_weights(path)
    if "conv_stem.weight" in weights:
        return find_architecture("mobilenet")
    if "patch_embed.proj.weight" not in weights:
        raise _not_recognised(path)
    width, _, patch, _ = weights["patch_embed.proj.weight"].shape
    depth = len({key.split(".")[1] for key in weights if key.startswith("blocks.")})
    options = {"embed_dim": width, "patch_size": patch, "depth": depth, "num_heads": max(1, width // 64)}
    return Architecture(SHORT_NAMES["siglip"] if _SIGLIP_POOLING in weights else "vit_base_patch16_224", options)


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        weights = load_state_dict(str(path), weights_only=True)
    except Exception as error:
        raise _not_recognised(path) from error
    image_tower = {key.removeprefix(_IMAGE_TOWER): weights[key] for key in weights if key.startswith(_IMAGE_TOWER)}
    return image_tower or weights


def _not_recognised(path: Path) -> UserError:
    return UserError(
        f"'{path}' does not hold the weights of a plain timm ViT, SigLIP or MobileNetV3-Large. For another timm "
        "model, put its config.json beside the file."
    )
