"""EMT's early fusion of color and depth into one three-channel image."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edge_tracker.models import blocks
from edge_tracker.models.base import Crops

MAX_DEPTH_METERS = 1000.0
CONTEXT_CHANNELS = 8
CONTEXT_STRIDE = 8


def encode_depth(depth: Tensor, distance: Tensor) -> Tensor:
    """Encode `depth` [B, S, S] relative to the target's `distance` [B], both in meters.

    The three channels are proximity to `distance`, a fine signed offset and a coarse signed
    offset. All are zero where depth is invalid.
    """
    depth, reference = depth[:, None], distance.view(-1, 1, 1, 1)
    is_valid = (depth > 0) & (depth < MAX_DEPTH_METERS)  # false for NaN too
    depth = torch.where(is_valid, depth, reference)
    offset = (depth - reference) / (depth + reference)
    fine_offset = (offset * 16).clamp(-2.0, 2.0)
    proximity = is_valid.float() * 2 - fine_offset.abs() * 2
    return torch.cat([proximity, fine_offset, offset * 3], 1)


class Emaf(nn.Module):
    """Predicts the weights of the two modalities from globally pooled features of each crop."""

    def __init__(self) -> None:
        super().__init__()
        self.color = blocks.create_conv_norm_relu(3, CONTEXT_CHANNELS, 3, CONTEXT_STRIDE)
        self.depth = blocks.create_conv_norm_relu(3, CONTEXT_CHANNELS, 3, CONTEXT_STRIDE)
        self.weigh = nn.Sequential(
            nn.Linear(2 * CONTEXT_CHANNELS, 64), nn.ReLU(inplace=True), nn.Linear(64, 2)
        )
        with torch.no_grad():  # favor color initially, because the backbone is pretrained on it
            self.weigh.get_parameter("2.bias").copy_(torch.tensor([1.5, -1.5]))

    def forward(self, color: Tensor, depth: Tensor) -> Tensor:
        """Return the logits [B, 2] of the color weight α and the depth weight β."""
        context = torch.cat([self.color(color).mean((2, 3)), self.depth(depth).mean((2, 3))], 1)
        return self.weigh(context)


class EarlyFusion(nn.Module):
    """EMAF, or one of the fixed rules that the paper compares it with."""

    def __init__(self, rule: str) -> None:
        super().__init__()
        self.rule = rule
        self.color = blocks.ColorInput()
        self.emaf = Emaf() if rule == "emaf" else None
        # False detaches the modality weights, which saves a backward pass through the backbone.
        self.learns_from_task = True

    def forward(self, crops: Crops) -> Tensor:
        assert crops.depth is not None and crops.distance is not None
        color, depth = self.color(crops.color), encode_depth(crops.depth, crops.distance)
        if self.emaf is not None:
            weights = self.emaf(color, depth).softmax(1)[:, :, None, None]
            if not self.learns_from_task:
                weights = weights.detach()
            return color * weights[:, :1] + depth * weights[:, 1:]
        if self.rule == "max":
            return torch.maximum(color, depth)
        return color + depth if self.rule == "add" else (color + depth) / 2
