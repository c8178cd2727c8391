"""Looking inside the network."""

from typing import Any

import torch
from torch import Tensor

from retail_uda import losses
from retail_uda.models.network import Network
from retail_uda.models.vit import VitEncoder


@torch.no_grad()
def attention(network: Network, images: Tensor) -> Tensor:
    """Where the encoder looks, as a grid for each image. Without attention, that is where its last stage is active."""
    encoder, images = network.encoder, network.normalise(images)
    if isinstance(encoder, VitEncoder):
        return _attention_rollout(encoder, images)
    return encoder.backbone.forward_intermediates(images, indices=1)[1][0].norm(dim=1)


def _attention_rollout(encoder: VitEncoder, images: Tensor) -> Tensor:
    """How much each patch flows into the class token (Abnar and Zuidema, ACL 2020), as a grid for each image."""
    vit, tokens = encoder.backbone, encoder.tokenise(images)
    flow = identity = torch.eye(tokens.shape[1], device=tokens.device)
    blocks: Any = vit.blocks
    for block in blocks:
        attention = block.attn
        query, key, _ = (
            attention.qkv(block.norm1(tokens)).unflatten(-1, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
        )
        weights = (attention.q_norm(query) @ attention.k_norm(key).mT * attention.scale).softmax(-1).mean(1)
        flow, tokens = (weights + identity) / 2 @ flow, block(tokens)
    return flow[:, 0, vit.num_prefix_tokens :].unflatten(1, vit.patch_embed.grid_size)


@torch.no_grad()
def perturbed_answers(network: Network, images: Tensor, block: int | None, strength: float) -> Tensor:
    """The head's answers under SSRT's perturbation before a block, or of the raw input."""
    encoder = network.encoder
    if block is None or not isinstance(encoder, VitEncoder):
        return network(losses.perturb(images, strength)).logits.argmax(1)
    with network.autocast():
        tokens = encoder.advance(encoder.tokenise(network.normalise(images)), block)
        features = encoder.finish(losses.perturb(tokens, strength), block)
    return network.head(features.float()).logits.argmax(1)
