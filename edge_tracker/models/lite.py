"""The default model: a small backbone, pixel-wise correlation at stride 8, and a U-Net head."""

from __future__ import annotations

from typing import Any, cast

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.models import blocks, pruning
from edge_tracker.models.base import Crops, Network, Prediction, Template
from edge_tracker.models.config import LiteConfig

FINE_CHANNELS = 32
COARSE_CHANNELS = 64
# The fractions of the channels that `pruned` keeps. The head loses more accuracy per channel.
BACKBONE_KEPT_FRACTION, HEAD_KEPT_FRACTION = 1 / 2, 2 / 3


def _upsample_2x(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


class MobileNetStages(nn.Module):
    """MobileNetV3-Small's features at strides 8 and 16."""

    def __init__(self, config: LiteConfig) -> None:
        super().__init__()
        mobilenet = timm.create_model("mobilenetv3_small_100")
        self.conv_stem = mobilenet.get_submodule("conv_stem")
        self.bn1 = mobilenet.get_submodule("bn1")
        self.blocks = nn.ModuleList(list(mobilenet.get_submodule("blocks").children())[:4])
        if not config.gates:
            for block in self._list_squeeze_excite_blocks():
                block.se = nn.Identity()
        if config.slim:
            del cast(nn.Sequential, self.blocks[2])[-1]
            for norm in self.modules():
                if isinstance(getattr(norm, "act", None), nn.Hardswish):
                    norm.act = nn.ReLU(inplace=True)

    def _list_squeeze_excite_blocks(self) -> list[Any]:
        return [block for block in self.modules() if hasattr(getattr(block, "se", None), "gate")]

    @torch.no_grad()
    def fold_squeeze_excite(self) -> None:
        """Fold each squeeze-and-excite layer's expected output into the next convolution.

        Its input distribution is estimated from the preceding BatchNorm's scale and shift.
        """
        normal_quantiles = torch.special.ndtri(torch.linspace(0.01, 0.99, 50)).view(1, 1, -1, 1)
        for block in self._list_squeeze_excite_blocks():
            is_expanded = hasattr(block, "conv_pwl")
            norm, projection = (
                (block.bn2, block.conv_pwl) if is_expanded else (block.bn1, block.conv_pw)
            )
            activations = norm.act(
                normal_quantiles * norm.weight.view(-1, 1, 1) + norm.bias.view(-1, 1, 1)
            )
            pooled, gate = activations.mean(2, keepdim=True), block.se
            projection.weight *= gate.gate(gate.conv_expand(gate.act1(gate.conv_reduce(pooled))))
            block.se = nn.Identity()

    def prune_channels(self) -> None:
        """Call it after `fold_squeeze_excite`. It also removes the last, residual block."""
        del cast(nn.Sequential, self.blocks[3])[-1]
        expanded_blocks: list[Any] = [
            block for block in self.modules() if hasattr(block, "conv_pwl")
        ]
        for block in expanded_blocks:
            indices = pruning.select_channels([block.bn2], [block.conv_pwl], BACKBONE_KEPT_FRACTION)
            for layer in (block.conv_pw, block.bn1, block.conv_dw, block.bn2):
                pruning.prune_outputs(layer, indices)
            pruning.prune_inputs(block.conv_pwl, indices)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.blocks[1](self.blocks[0](self.bn1(self.conv_stem(image))))
        return fine, self.blocks[3](self.blocks[2](fine))


class Head(nn.Module):
    """A small U-Net. Its coarse level covers the whole crop, so it can suppress distractors."""

    def __init__(self, is_reduced: bool) -> None:
        super().__init__()
        # A skip connection here prevents ONNX Runtime from fusing later ones into convolutions.
        self.entry = blocks.Residual(FINE_CHANNELS, has_skip=not is_reduced)
        self.down = nn.Sequential(
            blocks.create_conv_norm_relu(FINE_CHANNELS, COARSE_CHANNELS, 3, stride=2),
            blocks.Residual(COARSE_CHANNELS),
        )
        self.context = nn.Conv2d(COARSE_CHANNELS, COARSE_CHANNELS, 1)
        self.up = nn.Sequential(
            blocks.Residual(COARSE_CHANNELS, dilation=2),
            blocks.create_conv_norm(COARSE_CHANNELS, FINE_CHANNELS),
        )
        self.refine = nn.Sequential(blocks.Residual(FINE_CHANNELS), blocks.Residual(FINE_CHANNELS))
        self.score = blocks.create_output_layer(FINE_CHANNELS, 1, blocks.SCORE_PRIOR_LOGIT)
        self.sides = blocks.create_output_layer(FINE_CHANNELS, 4)
        nn.init.zeros_(self.context.weight)

    def prune_channels(self) -> None:
        """The coarse level's layers share their channels, through the skip connections."""
        layers = [*self.down.modules(), self.context, *self.up.modules()]
        convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
        norms = [layer for layer in layers if isinstance(layer, nn.BatchNorm2d)]
        indices = pruning.select_channels(norms[:-1], convolutions[1:], HEAD_KEPT_FRACTION)
        for producer in convolutions[:-1]:
            pruning.prune_outputs(producer, indices)
        for norm in norms[:-1]:
            pruning.prune_outputs(norm, indices)
        for consumer in convolutions[1:]:
            pruning.prune_inputs(consumer, indices)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        fine = self.entry(features)
        coarse = self.down(fine)
        global_maximum = functional.max_pool2d(coarse, blocks.get_static_shape(coarse)[2:])
        coarse = coarse + self.context(global_maximum)
        fine = self.refine(fine + _upsample_2x(self.up(coarse)))
        return self.score(fine).squeeze(1), self.sides(fine)


class Lite(Network):
    stride = 8
    backbone: MobileNetStages
    backbone_name = "mobilenetv3_small_100.lamb_in1k"

    def __init__(self, config: LiteConfig) -> None:
        super().__init__(config)
        width = blocks.EMBEDDING_CHANNELS
        self.embedding_tensor_names = ("kernel", "recent_kernel")[: 1 + config.recent_kernel]
        if config.recent_kernel:
            self.initial_template_weights = {"kernel": 1.0, "recent_kernel": 0.0}
        correlation_channels = blocks.CORRELATION_GRID_SIZE**2 * len(self.embedding_tensor_names)
        self._has_gates, self._is_pruned = config.gates, config.pruned
        self.color = blocks.ColorInput()
        self.backbone = MobileNetStages(config)
        self.from_fine = blocks.create_conv_norm(24, width)
        self.from_coarse = blocks.create_conv_norm(48, width)
        self.mix = nn.Sequential(
            blocks.create_conv_norm_relu(width, width), blocks.create_conv_norm(width, width)
        )
        self.join = blocks.create_conv_norm(correlation_channels + width, FINE_CHANNELS)
        self.aspect = nn.Linear(1, FINE_CHANNELS)
        self.head = Head(config.slim)
        with torch.no_grad():  # weight correlation channels above feature channels initially
            self.join.get_parameter("0.weight")[:, -width:] *= 2 / 3
            self.aspect.weight.mul_(0.3)
        if config.pruned:
            self._prune_channels()

    def _prune_channels(self) -> None:
        self.backbone.prune_channels()
        self.head.prune_channels()

    def load_imagenet_backbone(self) -> None:
        if self._has_gates:
            super().load_imagenet_backbone()
            return
        full_network = Lite(LiteConfig(self.config.architecture))
        full_network.load_imagenet_backbone()
        full_network.backbone.fold_squeeze_excite()
        if self._is_pruned:
            full_network.backbone.prune_channels()
        folded_state = full_network.backbone.state_dict()
        self.backbone.load_state_dict(
            {name: folded_state[name] for name in self.backbone.state_dict()}
        )

    @torch.no_grad()
    def transfer_weights(self, other: Network) -> None:
        assert isinstance(other, Lite)
        if not self._has_gates:
            other.backbone.fold_squeeze_excite()
        if self._is_pruned and not other._is_pruned:
            other._prune_channels()
        super().transfer_weights(other)
        if len(self.embedding_tensor_names) > len(other.embedding_tensor_names):
            correlation_weights, feature_weights = other.join.get_parameter("0.weight").split(
                blocks.CORRELATION_GRID_SIZE**2, 1
            )
            self.join.get_parameter("0.weight").copy_(
                torch.cat([correlation_weights / 2] * 2 + [feature_weights], 1)
            )

    def embed(self, color: Tensor) -> Tensor:
        fine, coarse = self.backbone(self.color(color))
        features = self.from_fine(fine) + _upsample_2x(self.from_coarse(coarse))
        return blocks.l2_normalize(features + self.mix(features), 1)

    def encode(self, crops: Crops, box_size: Tensor) -> Template:
        kernel = blocks.sample_box_features(self.embed(crops.color), box_size, self.stride)
        return {
            **dict.fromkeys(self.embedding_tensor_names, kernel),
            "shape_bias": self.aspect(blocks.compute_log_aspect(box_size))[:, :, None, None],
        }

    def search(self, crops: Crops, template: Template) -> Prediction:
        features = self.embed(crops.color)
        kernels = [template[name] for name in self.embedding_tensor_names]
        kernel = torch.cat(kernels, 1) if len(kernels) > 1 else kernels[0]
        joined = self.join(torch.cat([blocks.correlate_features(kernel, features), features], 1))
        logits, ltrb_distances = self.head(functional.relu(joined + template["shape_bias"]))
        target_pixels = self.config.template_crop.target_pixels
        return Prediction(
            logits, blocks.decode_ltrb_boxes(ltrb_distances, self.stride, target_pixels)
        )
