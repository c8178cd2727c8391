"""The encoder for a plain ViT. The papers' methods need its tokens."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from timm.layers import Attention
from timm.models import VisionTransformer, group_parameters
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

# A CPU is fastest while one layer's activations fit its cache.
_VALUES_PER_CPU_CHUNK = 700_000
# A block keeps about this many tensors of its tokens' size for the backward pass.
_TENSORS_PER_BLOCK = 20
# What matches neither, such as the final norm, is the top layer.
_LAYERS = {"stem": r"^(?:\w+_token|pos_embed|patch_embed|norm_pre)", "blocks": r"^blocks\.(\d+)"}


class VitEncoder(nn.Module):
    """Runs a ViT in stages, so that tokens can be copied between blocks and needless work left out."""

    pace = 1.0

    def __init__(self, vit: VisionTransformer) -> None:
        super().__init__()
        self.backbone = vit
        self.width: int = vit.head_hidden_size
        self.parts: tuple[int, ...] = (self.width, *[vit.embed_dim] * 3)
        self.depth = len(vit.blocks)
        self.checkpointing = False
        self._run_block: Callable[[nn.Module, Tensor, bool], Tensor] = _run_block
        last = vit.blocks[-1]
        plain = type(last) is Block and type(last.attn) is Attention and last.attn.gate is None
        self._class_token_suffices = plain and vit.global_pool == "token"

    def forward(self, images: Tensor) -> Tensor:
        return self.finish(self.tokenise(images))

    def parameter_groups(self) -> dict[Tensor, int]:
        groups = group_parameters(self.backbone, _LAYERS, return_values=True)
        return {weight: self.depth + 1 - layer for layer, weights in groups.items() for weight in weights}

    def compile_blocks(self) -> None:
        # Recomputation is compiled with its block. Around it, the second pass might get the graph of another batch
        # size than the first, as when SSRT's copies join between the two, and save other tensors.
        self._run_block = torch.compile(_run_block)

    def avoid_slow_bf16(self) -> None:
        """Fused attention."""
        for layer in self.backbone.modules():
            if isinstance(layer, Attention):
                layer.fused_attn = False  # type: ignore[misc]

    def activations(self) -> int:
        return self.backbone.patch_embed.num_patches * self.width * self.depth * _TENSORS_PER_BLOCK

    def tokenise(self, images: Tensor) -> Tensor:
        return self.backbone.norm_pre(self.backbone._pos_embed(self.backbone.patch_embed(images)))

    def advance(self, tokens: Tensor, stop: int, start: int = 0) -> Tensor:
        """The tokens as they enter block `stop`."""
        return self._in_chunks(partial(self._run_blocks, start=start, stop=stop), tokens)

    def descriptors(self, images: Tensor) -> Tensor:
        """The feature, followed by the mean patch token at each quarter of the depth."""
        tokens, start, means = self.tokenise(images), 0, []
        for stop in (self.depth * quarter // 4 for quarter in (1, 2, 3)):
            tokens, start = self.advance(tokens, stop, start), stop
            means.append(tokens[:, self.backbone.num_prefix_tokens :].float().mean(1))
        return torch.cat([self.finish(tokens, start).float(), *means], dim=1)

    def finish(self, tokens: Tensor, start: int = 0) -> Tensor:
        """The feature, from the tokens that enter block `start`."""
        return self._in_chunks(partial(self._finish, start=start), tokens)

    def _finish(self, tokens: Tensor, start: int) -> Tensor:
        tokens = self._run_blocks(tokens, start, self.depth - 1)
        last = self.backbone.blocks[-1]
        tokens = _class_token_only(last, tokens) if self._class_token_suffices else last(tokens)
        return self.backbone.forward_head(self.backbone.norm(tokens), pre_logits=True)

    def _run_blocks(self, tokens: Tensor, start: int, stop: int) -> Tensor:
        for block in list(self.backbone.blocks)[start:stop]:
            tokens = self._run_block(block, tokens, self.checkpointing and torch.is_grad_enabled())
        return tokens

    def _in_chunks(self, run: Callable[[Tensor], Tensor], tokens: Tensor) -> Tensor:
        if tokens.device.type != "cpu" or torch.compiler.is_exporting():
            return run(tokens)
        chunks = -(-tokens.numel() // _VALUES_PER_CPU_CHUNK)
        return torch.cat([run(chunk) for chunk in tokens.chunk(chunks)])


def _run_block(block: nn.Module, tokens: Tensor, recompute: bool) -> Tensor:
    return checkpoint(block, tokens, use_reentrant=False) if recompute else block(tokens)


def _class_token_only(block: Any, tokens: Tensor) -> Tensor:
    """The block's output for the class token, which is all that the head reads. Exact, and a twelfth less work."""
    attention = block.attn
    heads = attention.qkv(block.norm1(tokens)).unflatten(-1, (3, attention.num_heads, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
    mixed = functional.scaled_dot_product_attention(attention.q_norm(query[:, :, :1]), attention.k_norm(key), value)
    token = tokens[:, :1] + block.ls1(attention.proj(attention.norm(mixed.transpose(1, 2).flatten(2))))
    return token + block.ls2(block.mlp(block.norm2(token)))
