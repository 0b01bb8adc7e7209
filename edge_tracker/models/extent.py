"""The extent network: the box of the object at a patch's center, for `init(point=)`."""

from __future__ import annotations

from torch import Tensor, nn

from edge_tracker.geometry.crop import EXTENT_PATCH_SIZE
from edge_tracker.models import blocks
from edge_tracker.models.lite import MobileNetStages

HEAD_CHANNELS = 64


class ExtentNetwork(nn.Module):
    """`backbone` is a trained lite's."""

    def __init__(self, backbone: MobileNetStages) -> None:
        super().__init__()
        self.backbone = backbone
        self.from_fine = blocks.create_conv_norm_relu(24, HEAD_CHANNELS, 3, 2)
        self.from_coarse = blocks.create_conv_norm_relu(48, HEAD_CHANNELS)
        self.head = nn.Sequential(
            blocks.create_conv_norm_relu(HEAD_CHANNELS, HEAD_CHANNELS, 3),
            nn.Flatten(),
            nn.Linear(HEAD_CHANNELS * (EXTENT_PATCH_SIZE // 16) ** 2, 128),
            nn.ReLU(inplace=True),
            nn.Linear(128, 5),
        )

    def forward(self, patches: Tensor) -> Tensor:
        """Return the log distances to the left, top, right and bottom sides, and an IoU logit."""
        fine, coarse = self.backbone(patches)
        return self.head(self.from_fine(fine) + self.from_coarse(coarse))
