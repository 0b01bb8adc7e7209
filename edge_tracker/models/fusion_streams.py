"""BFTrans's fusion transformer: linear attention between shallow and deep correlation maps."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.models import blocks

WIDTH = 64


class Tape(nn.Module):
    """Target-aware positional encoding: a channel gate times a spatial gate, added to the keys."""

    def __init__(self) -> None:
        super().__init__()
        self.channel = nn.Sequential(
            nn.Conv2d(WIDTH, WIDTH // 16, 1), nn.ReLU(), nn.Conv2d(WIDTH // 16, WIDTH, 1)
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)
        self.weight = nn.Parameter(torch.tensor(0.5))

    def forward(self, keys: Tensor) -> Tensor:
        pooled = torch.cat([keys.mean((2, 3), keepdim=True), keys.amax((2, 3), keepdim=True)], 2)
        channel = self.channel(pooled).sum(2, keepdim=True).sigmoid()
        channel_pooled = torch.cat([keys.mean(1, keepdim=True), keys.amax(1, keepdim=True)], 1)
        return keys + (self.weight * channel) * self.spatial(channel_pooled).sigmoid()


class LinearAttentionBlock(nn.Module):
    """MobileViTv2's separable attention and a feed-forward network.

    The queries and keys come from `guide`, and reduce to one vector that gates the values.
    """

    def __init__(self, tape: bool) -> None:
        super().__init__()
        self.query = nn.Conv2d(WIDTH, 1, 1)
        self.key = blocks.create_conv_norm(WIDTH, WIDTH)
        self.tape = Tape() if tape else nn.Identity()
        self.value = blocks.create_conv_norm_relu(WIDTH, WIDTH)
        self.out = nn.Conv2d(WIDTH, WIDTH, 1)
        self.feed_forward = nn.Sequential(
            blocks.create_conv_norm_relu(WIDTH, 2 * WIDTH), nn.Conv2d(2 * WIDTH, WIDTH, 1)
        )
        nn.init.normal_(self.out.weight, std=0.02)
        nn.init.normal_(self.feed_forward.get_parameter("1.weight"), std=0.02)

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        batch = blocks.get_static_shape(guide)[0]
        attention = self.query(guide).reshape(batch, 1, -1).softmax(2)
        keys = self.tape(self.key(guide)).reshape(batch, WIDTH, -1)
        context = (keys @ attention.transpose(1, 2))[..., None]
        features = features + self.out(self.value(features) * context)
        return features + self.feed_forward(features)


class FusionStream(nn.Module):
    """Joint self-attention over both maps, then cross-attention from `guide` to `features`."""

    def __init__(self, tape: bool) -> None:
        super().__init__()
        self.tune_features = blocks.create_conv_norm(WIDTH, WIDTH, 3)
        self.tune_guide = blocks.create_conv_norm(WIDTH, WIDTH, 3)
        self.joint = LinearAttentionBlock(tape)
        self.cross = LinearAttentionBlock(tape)

    def forward(self, features: Tensor, guide: Tensor) -> Tensor:
        row_count = blocks.get_static_shape(features)[2]
        joint = functional.relu(
            torch.cat([self.tune_features(features), self.tune_guide(guide)], 2)
        )
        features, guide = self.joint(joint, joint).split(row_count, 2)
        return self.cross(features, guide) + guide
