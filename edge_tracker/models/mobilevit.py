"""MobileViTv2's first four stages, with timm's weights and outputs but fewer operations."""

from __future__ import annotations

from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.models import blocks

PATCH_SIZE = 2


def _normalize_tokens(tokens: Tensor, batch: int) -> Tensor:
    """Normalize over each sample's whole map. GroupNorm would export as a TensorRT plugin."""
    flat = tokens.reshape(batch, 1, -1)
    centered = flat - flat.mean(2, keepdim=True)
    std = torch.sqrt(centered.pow(2).mean(2, keepdim=True) + blocks.NORM_EPSILON)
    return (centered / std).reshape(blocks.get_static_shape(tokens))


def _fold_norm(norm: Any, layer: Any) -> tuple[Tensor, Tensor]:
    """Return a 1×1 convolution's weight and bias, with the preceding norm's affine folded in."""
    weight = layer.weight.flatten(1)
    return weight * norm.weight, layer.bias + (weight * norm.bias).sum(1)


def _apply_linear(layer: Any, tokens: Tensor) -> Tensor:
    return functional.linear(tokens, layer.weight.flatten(1), layer.bias)


class TokenBlock(nn.Module):
    """The MobileViTv2 block with one token per row, so that no layer changes the layout."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.conv_kxk, self.conv_1x1 = block.conv_kxk, block.conv_1x1
        self.transformer, self.norm, self.conv_proj = block.transformer, block.norm, block.conv_proj

    def forward(self, features: Tensor) -> Tensor:
        features = self.conv_1x1(self.conv_kxk(features))
        batch, width, grid_size, _ = blocks.get_static_shape(features)
        patch_count = grid_size // PATCH_SIZE
        # Each position in a patch attends to the same position in the other patches.
        tokens = features.permute(0, 2, 3, 1).reshape(
            batch, patch_count, PATCH_SIZE, patch_count, PATCH_SIZE, width
        )
        tokens = tokens.permute(0, 2, 4, 1, 3, 5).reshape(-1, width)
        for layer in self.transformer:
            tokens = tokens + self._apply_attention(layer, _normalize_tokens(tokens, batch), batch)
            hidden = functional.linear(
                _normalize_tokens(tokens, batch), *_fold_norm(layer.norm2, layer.mlp.fc1)
            )
            tokens = tokens + _apply_linear(layer.mlp.fc2, functional.silu(hidden))
        tokens = _normalize_tokens(tokens, batch).reshape(
            batch, PATCH_SIZE, PATCH_SIZE, patch_count, patch_count, width
        )
        features = tokens.permute(0, 3, 1, 4, 2, 5).reshape(batch, grid_size, grid_size, width)
        scale, shift = (
            parameter.view(1, -1, 1, 1) for parameter in (self.norm.weight, self.norm.bias)
        )
        return self.conv_proj(features.permute(0, 3, 1, 2) * scale + shift)

    @staticmethod
    def _apply_attention(layer: Any, tokens: Tensor, batch: int) -> Tensor:
        width, group_count = blocks.get_static_shape(tokens)[1], batch * PATCH_SIZE**2
        weight, bias = _fold_norm(layer.norm1, layer.attn.qkv_proj)
        query, key, value = (
            (weight[rows], bias[rows])
            for rows in (slice(1), slice(1, width + 1), slice(width + 1, None))
        )
        scores = functional.linear(tokens, *query).reshape(group_count, 1, -1).softmax(2)
        # The scores sum to 1, so projecting the weighted mean token equals projecting every key.
        context = functional.linear(scores @ tokens.reshape(group_count, -1, width), *key)
        values = functional.linear(tokens, *value).relu().reshape(group_count, -1, width)
        return _apply_linear(layer.attn.out_proj, (values * context).reshape(-1, width))


class MobileVitStages(nn.Module):
    """Returns the features of the third and fourth stages."""

    def __init__(self, name: str) -> None:
        super().__init__()
        mobilevit = timm.create_model(name)
        self.stem = mobilevit.get_submodule("stem")
        self.stages = nn.ModuleList(list(mobilevit.get_submodule("stages").children())[:4])
        for stage in self.stages[2:]:
            stage.add_module("1", TokenBlock(stage.get_submodule("1")))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        shallow = self.stages[2](self.stages[1](self.stages[0](self.stem(image))))
        return shallow, self.stages[3](shallow)
