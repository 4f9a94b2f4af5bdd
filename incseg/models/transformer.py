"""DINOv2 as an encoder, on timm's modules and weights."""

from typing import Any

import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn import functional

SCORES_IN_CACHE = 2**21  # attention scores computed at once on a CPU


class Transformer(nn.Module):
    """Returns the last layer's patches as a map or, if `pooled`, the class token and the mean patch as a 1×1 map."""

    def __init__(self, vit: Any, pooled: bool) -> None:
        super().__init__()
        self.vit = vit
        self.pooled = pooled

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        patches = self.vit.patch_embed.proj(images)
        batch, _, height, width = patches.shape
        tokens = torch.cat([self.vit.cls_token.expand(batch, -1, -1), patches.flatten(2).mT], dim=1)
        tokens = tokens + resample_abs_pos_embed(self.vit.pos_embed, [height, width])
        for block in self.vit.blocks:
            tokens = tokens.addcmul(_attend(block.attn, block.norm1(tokens)), block.ls1.gamma)
            tokens = tokens.addcmul(block.mlp(block.norm2(tokens)), block.ls2.gamma)
        tokens = self.vit.norm(tokens)
        if self.pooled:
            return {"encoder": torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1)[:, :, None, None]}
        return {"encoder": tokens[:, 1:].unflatten(1, (height, width)).permute(0, 3, 1, 2)}


def _attend(attention: Any, tokens: Tensor) -> Tensor:
    projected = attention.qkv(tokens).unflatten(2, (3, attention.num_heads, -1))
    queries, keys, values = projected.permute(2, 0, 3, 1, 4)  # each (batch, heads, tokens, width)
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # torch's fused CPU kernel gains nothing from AVX-512 bf16; plain products a few heads at a time do.
        heads = max(1, SCORES_IN_CACHE // (len(tokens) * tokens.shape[1] ** 2))
        groups = zip(*(part.split(heads, dim=1) for part in (queries * attention.scale, keys, values)), strict=True)
        mixed = torch.cat([((query @ key.mT).softmax(-1) @ value).transpose(1, 2) for query, key, value in groups], 2)
    else:
        mixed = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2)
    return attention.proj(mixed.flatten(2))
