"""BFTrans, the target-aware bidirectional fusion transformer for aerial tracking."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.models import blocks
from edge_tracker.models.base import Crops, Network, Prediction, Template
from edge_tracker.models.config import BfTransConfig
from edge_tracker.models.fusion_streams import WIDTH, FusionStream
from edge_tracker.models.mobilevit import MobileVitStages


def _create_head(out_channels: int, bias: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        blocks.create_conv_norm_relu(WIDTH, WIDTH, 3),
        blocks.create_conv_norm_relu(WIDTH, WIDTH // 2, 3),
        blocks.Residual(WIDTH // 2),
        blocks.create_output_layer(WIDTH // 2, out_channels, bias),
    )


class BfTrans(Network):
    stride = 16
    embedding_tensor_names = ("shallow_kernel", "deep_kernel")

    def __init__(self, config: BfTransConfig) -> None:
        super().__init__(config)
        width, correlation_channels = config.backbone_width, blocks.CORRELATION_GRID_SIZE**2
        self.backbone_name = f"mobilevitv2_{round(width * 100):03d}.cvnets_in1k"
        self.color = blocks.ColorInput(standardize=False)
        self.backbone = MobileVitStages(self.backbone_name)
        self.shallow_neck = blocks.create_conv_norm(
            int(256 * width), blocks.EMBEDDING_CHANNELS, 3, 2
        )
        self.deep_neck = blocks.create_conv_norm(int(384 * width), blocks.EMBEDDING_CHANNELS, 3)
        self.shallow_adjust = blocks.create_conv_norm(correlation_channels, WIDTH)
        self.deep_adjust = blocks.create_conv_norm(correlation_channels, WIDTH)
        self.aspect = nn.Linear(1, WIDTH)
        self.forward_stream = FusionStream(config.tape) if config.forward_fusion else None
        self.backward_stream = FusionStream(config.tape) if config.backward_fusion else None
        self.score_head = _create_head(1, blocks.SCORE_PRIOR_LOGIT)
        self.offset_head = _create_head(2)
        self.size_head = _create_head(2)
        with torch.no_grad():
            self.aspect.weight.mul_(0.3)

    def embed(self, color: Tensor, *, dense: bool = False) -> tuple[Tensor, Tensor]:
        """Return shallow and deep features. `dense` keeps the shallow at stride 8, to distill."""
        shallow, deep = self.backbone(self.color(color))
        if dense:
            weight = self.shallow_neck.get_parameter("0.weight")
            shallow = self.shallow_neck[1](functional.conv2d(shallow, weight, padding=1))
        else:
            shallow = self.shallow_neck(shallow)
        return blocks.l2_normalize(shallow, 1), blocks.l2_normalize(self.deep_neck(deep), 1)

    def encode(self, crops: Crops, box_size: Tensor) -> Template:
        shallow, deep = self.embed(crops.color)
        return {
            "shallow_kernel": blocks.sample_box_features(shallow, box_size, self.stride),
            "deep_kernel": blocks.sample_box_features(deep, box_size, self.stride),
            "shape_bias": self.aspect(blocks.compute_log_aspect(box_size))[:, :, None, None],
        }

    def search(self, crops: Crops, template: Template) -> Prediction:
        shallow, deep = self.embed(crops.color)
        shallow = self.shallow_adjust(
            blocks.correlate_features(template["shallow_kernel"], shallow)
        )
        deep = self.deep_adjust(blocks.correlate_features(template["deep_kernel"], deep))
        shallow = functional.relu(shallow + template["shape_bias"])
        deep = functional.relu(deep + template["shape_bias"])
        # As in the paper's ablations, the deep map replaces the output of a disabled stream.
        score_features = self.forward_stream(deep, shallow) if self.forward_stream else deep
        box_features = (
            self.backward_stream(shallow, deep) if self.backward_stream else score_features
        )
        half_target_size = self.config.template_crop.target_pixels / 2
        centers = (
            blocks.compute_cell_centers(box_features, self.stride)
            + self.offset_head(box_features) * half_target_size
        )
        half_sizes = self.size_head(box_features) * half_target_size + half_target_size
        boxes = torch.cat([centers - half_sizes, centers + half_sizes], 1)
        return Prediction(self.score_head(score_features).squeeze(1), boxes)
