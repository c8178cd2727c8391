"""Looking inside the network."""

from typing import Any

import torch
from torch import Tensor

from retail_uda import losses
from retail_uda.models.network import Network


@torch.no_grad()
def attention_rollout(network: Network, images: Tensor) -> Tensor:
    """How much each patch flows into the class token (Abnar and Zuidema, ACL 2020), as a grid for each image."""
    vit, tokens = network.backbone.vit, network.backbone.tokenise(network.normalise(images))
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
    backbone = network.backbone
    if block is None:
        return network(losses.perturb(images, strength)).logits.argmax(1)
    with network.autocast():
        tokens = backbone.advance(backbone.tokenise(network.normalise(images)), block)
        features = backbone.finish(losses.perturb(tokens, strength), block)
    return network.head(features.float()).logits.argmax(1)
