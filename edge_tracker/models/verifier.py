"""The verifier: a small network that embeds an object's identity, for use with every model."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from edge_tracker.geometry.crop import PATCH_SIZE
from edge_tracker.models import blocks
from edge_tracker.models.lite import MobileNetStages

EMBEDDING_SIZE = HEAD_CHANNELS = 96


class VerifierNetwork(nn.Module):
    """`backbone` is a trained lite's."""

    def __init__(self, backbone: MobileNetStages) -> None:
        super().__init__()
        self.backbone = backbone
        self.from_fine = blocks.create_conv_norm_relu(24, HEAD_CHANNELS, 3, 2)
        self.from_coarse = blocks.create_conv_norm_relu(48, HEAD_CHANNELS)
        self.head = nn.Sequential(
            blocks.create_conv_norm_relu(HEAD_CHANNELS, HEAD_CHANNELS),
            nn.Flatten(),
            nn.Linear(HEAD_CHANNELS * (PATCH_SIZE // 16) ** 2, EMBEDDING_SIZE, bias=False),
            nn.BatchNorm1d(EMBEDDING_SIZE, affine=False),
        )

    def forward(self, patches: Tensor) -> Tensor:
        """Map a batch of `extract_box_patch` results to unnormalized embeddings."""
        fine, coarse = self.backbone(patches.contiguous(memory_format=torch.channels_last))
        return self.head(self.from_fine(fine) + self.from_coarse(coarse))
