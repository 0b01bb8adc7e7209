"""Layers and tensor operations that the architectures share."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

# Larger than the smallest normal FP16 number, because hardware may flush subnormals to zero.
NORM_EPSILON = 1e-4
SCORE_PRIOR_LOGIT = -3.0
CORRELATION_GRID_SIZE = 8
EMBEDDING_CHANNELS = 48


def get_static_shape(tensor: Tensor) -> list[int]:
    """Return the shape as Python integers, so that tracing records constants, not Shape nodes."""
    return [int(size) for size in tensor.shape]


def create_conv_norm(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel_size // 2)
    convolution = nn.Conv2d(
        in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels))


def create_conv_norm_relu(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1
) -> nn.Sequential:
    return create_conv_norm(in_channels, out_channels, kernel_size, stride).append(
        nn.ReLU(inplace=True)
    )


class Residual(nn.Module):
    def __init__(self, channels: int, dilation: int = 1, *, has_skip: bool = True) -> None:
        super().__init__()
        self.branch = create_conv_norm(channels, channels, 3, dilation=dilation)
        self._has_skip = has_skip
        nn.init.constant_(self.branch.get_parameter("1.weight"), 0.5)

    def forward(self, features: Tensor) -> Tensor:
        residual = self.branch(features)
        return functional.relu(features + residual if self._has_skip else residual)


class ColorInput(nn.Module):
    """Converts channels-last BGR uint8 to the normalized input of an ImageNet backbone."""

    mean: Tensor
    gain: Tensor

    def __init__(self, *, standardize: bool = True) -> None:
        super().__init__()
        mean = torch.tensor([0.406, 0.456, 0.485] if standardize else [0.0] * 3)
        std = torch.tensor([0.225, 0.224, 0.229] if standardize else [1.0] * 3)
        self.register_buffer("mean", (255 * mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("gain", (1 / (255 * std)).view(1, 3, 1, 1), persistent=False)

    def forward(self, color: Tensor) -> Tensor:
        # Repeat over a full row: broadcasting three values is slow in channels-last backends.
        mean, gain = (
            buffer.repeat(1, 1, 1, get_static_shape(color)[2]) for buffer in (self.mean, self.gain)
        )
        return (color.float().permute(0, 3, 1, 2) - mean) * gain


def l2_normalize(features: Tensor, axis: int) -> Tensor:
    """Normalize along `axis` through a root mean square, which export can rescale for FP16."""
    root_mean_square = torch.sqrt(features.pow(2).mean(axis, keepdim=True) + NORM_EPSILON)
    return features / (root_mean_square * get_static_shape(features)[axis] ** 0.5)


def compute_cell_positions(grid_size: int, stride: int, reference_tensor: Tensor) -> Tensor:
    """Return cell centers in pixels. Padded, strided convolutions center cell i on i·stride."""
    return (
        torch.arange(grid_size, device=reference_tensor.device, dtype=torch.float32) * stride + 0.5
    )


def compute_cell_centers(grid: Tensor, stride: int) -> Tensor:
    """Return the x and y [1, 2, G, G], in crop pixels, of each cell of a [..., G, G] tensor."""
    positions = compute_cell_positions(get_static_shape(grid)[-1], stride, grid)
    return torch.stack(torch.meshgrid(positions, positions, indexing="xy"))[None]


def decode_ltrb_boxes(ltrb_distances: Tensor, stride: int, target_pixels: float) -> Tensor:
    """Convert left, top, right, bottom distances to corners. Zeros give `target_pixels` squares."""
    corner_offsets = (
        ltrb_distances.new_tensor([-1, -1, 1, 1], dtype=torch.float32).view(1, 4, 1, 1)
        * target_pixels
        / 2
    )
    centers = compute_cell_centers(ltrb_distances, stride)
    return ltrb_distances * corner_offsets + (torch.cat([centers, centers], 1) + corner_offsets)


def compute_log_aspect(box_size: Tensor) -> Tensor:
    return torch.log(box_size[:, :1] / box_size[:, 1:]).clamp(-2.0, 2.0)


def sample_box_features(features: Tensor, box_size: Tensor, stride: int) -> Tensor:
    """Sample L2-normalized features [B, 64, C] on an 8×8 grid over 4/3 of the box's size.

    Each row corresponds to one relative position in the box, for any aspect ratio. Bilinear
    sampling is separable, so it is computed as two matrix products, which every backend supports.
    """
    batch, channels, grid_size, _ = get_static_shape(features)
    positions = compute_cell_positions(grid_size, stride, features)
    fractions = (
        (compute_cell_positions(CORRELATION_GRID_SIZE, 1, features) / CORRELATION_GRID_SIZE - 0.5)
        * 4
        / 3
    )
    sample_positions = grid_size * stride / 2 + box_size[:, :, None] * fractions
    sample_positions = sample_positions.clamp(0.5, (grid_size - 1) * stride + 0.5)
    weights = functional.relu(1 - (sample_positions[..., None] - positions).abs() / stride)
    sampled = weights[:, 1:] @ features @ weights[:, :1].transpose(2, 3)
    return l2_normalize(sampled.reshape(batch, channels, -1), 1).transpose(1, 2)


def correlate_features(kernel: Tensor, features: Tensor) -> Tensor:
    """Return the pixel-wise correlation, rectified and squared to suppress weak matches."""
    batch, channels, grid_size, _ = get_static_shape(features)
    similarity = kernel @ features.reshape(batch, channels, -1)
    positive = functional.relu(similarity.reshape(batch, -1, grid_size, grid_size))
    return positive * positive


def create_output_layer(in_channels: int, out_channels: int, bias: float = 0.0) -> nn.Conv2d:
    layer = nn.Conv2d(in_channels, out_channels, 1)
    nn.init.normal_(layer.weight, std=0.01)
    nn.init.constant_(layer.get_parameter("bias"), bias)
    return layer
