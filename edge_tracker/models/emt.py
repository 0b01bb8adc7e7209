"""EMT, the Efficient Multimodal Tracker (Yang et al., CVPR 2023)."""

from __future__ import annotations

from collections import OrderedDict

import timm
import torch
from torch import Tensor, nn

from edge_tracker.models import blocks, owa
from edge_tracker.models.base import Crops, Network, Prediction, Template
from edge_tracker.models.config import EmtConfig
from edge_tracker.models.emaf import EarlyFusion

HEAD_CHANNELS = 64
_RESNET_LAYER_NAMES = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")


class Emt(Network):
    stride = 16
    embedding_tensor_names = ("keys0",)
    uses_depth = True
    backbone_name = "resnet18.a1_in1k"

    def __init__(self, config: EmtConfig) -> None:
        super().__init__(config)
        resnet = timm.create_model("resnet18", zero_init_last=False)
        self.fusion = EarlyFusion(config.fusion)
        self.backbone = nn.Sequential(
            OrderedDict((name, resnet.get_submodule(name)) for name in _RESNET_LAYER_NAMES)
        )
        self.project = blocks.create_conv_norm(256, owa.WIDTH)
        self.project_norm = nn.LayerNorm(owa.WIDTH, eps=blocks.NORM_EPSILON)
        self.position_gain = nn.Parameter(torch.tensor(0.1))
        self.sparsifier = owa.Sparsifier(config.template_tokens)
        # An OWA module is a template block and a search block. A final search block follows them.
        self.template_blocks = nn.ModuleList(
            owa.TemplateBlock(config.ffn_width) for _ in range(config.owa_modules)
        )
        self.search_blocks = nn.ModuleList(
            owa.SearchBlock(config.template_tokens, config.ffn_width)
            for _ in range(config.owa_modules + 1)
        )
        self.trunk = nn.Sequential(
            blocks.create_conv_norm_relu(owa.WIDTH, HEAD_CHANNELS),
            blocks.Residual(HEAD_CHANNELS),
            blocks.Residual(HEAD_CHANNELS, dilation=2),
            blocks.Residual(HEAD_CHANNELS),
        )
        self.classification = self._create_head(1, blocks.SCORE_PRIOR_LOGIT)
        self.regression = self._create_head(4, 0.0)
        nn.init.orthogonal_(self.project.get_parameter("0.weight"))

    @staticmethod
    def _create_head(out_channels: int, bias: float) -> nn.Sequential:
        return nn.Sequential(
            blocks.Residual(HEAD_CHANNELS),
            blocks.create_output_layer(HEAD_CHANNELS, out_channels, bias),
        )

    def _extract_features(self, crops: Crops, full_size: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the feature map, its cells as tokens, and their positional encoding."""
        feature_map = self.project(self.backbone(self.fusion(crops)))
        batch, _, grid_size, _ = blocks.get_static_shape(feature_map)
        cells = self.project_norm(feature_map.permute(0, 2, 3, 1).reshape(batch, -1, owa.WIDTH))
        positions = owa.compute_sine_encoding(grid_size, full_size // self.stride, feature_map)
        return feature_map, cells, positions * self.position_gain

    def encode(self, crops: Crops, box_size: Tensor) -> Template:
        feature_map, cells, positions = self._extract_features(crops, self.config.template_size)
        centers = blocks.compute_cell_centers(feature_map, self.stride).reshape(2, -1).t()
        bias = self.sparsifier.compute_position_bias(
            centers - self.config.template_size / 2, box_size, self.stride
        )
        tokens = self.sparsifier(cells, positions, bias)
        template = {}
        for index, block in enumerate(self.search_blocks):
            assert isinstance(block, owa.SearchBlock)
            if index < len(self.template_blocks):
                tokens = self.template_blocks[index](tokens, cells, positions, bias)
            folded = block.fold_projections(
                tokens, self.sparsifier.queries, blocks.compute_log_aspect(box_size)
            )
            template.update({f"{name}{index}": tensor for name, tensor in folded.items()})
        return template

    def search(self, crops: Crops, template: Template) -> Prediction:
        feature_map, cells, positions = self._extract_features(crops, self.config.search_size)
        for index, block in enumerate(self.search_blocks):
            folded = (template[f"{name}{index}"] for name in ("keys", "offsets", "values"))
            cells = block(cells, positions, *folded)
        batch, _, grid_size, _ = blocks.get_static_shape(feature_map)
        features = self.trunk(cells.reshape(batch, grid_size, grid_size, -1).permute(0, 3, 1, 2))
        target_pixels = self.config.template_crop.target_pixels
        boxes = blocks.decode_ltrb_boxes(self.regression(features), self.stride, target_pixels)
        return Prediction(self.classification(features).squeeze(1), boxes)
