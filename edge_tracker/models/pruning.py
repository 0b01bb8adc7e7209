"""Removes a layer's least important channels, in place."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

# Backends compute channels in blocks of this many.
CHANNEL_MULTIPLE = 8


def select_channels(
    norms: Sequence[nn.BatchNorm2d], consumers: Sequence[nn.Conv2d], kept_fraction: float
) -> Tensor:
    """Return the indices to keep, by their scale in `norms` and their weights in `consumers`."""
    scales = torch.stack([norm.weight for norm in norms]).norm(dim=0)
    weights = torch.cat([layer.weight.transpose(0, 1).flatten(1) for layer in consumers], 1)
    channel_count = round(len(scales) * kept_fraction / CHANNEL_MULTIPLE) * CHANNEL_MULTIPLE
    return (scales * weights.norm(dim=1)).topk(channel_count).indices.sort().values


def prune_inputs(convolution: nn.Conv2d, indices: Tensor) -> None:
    convolution.weight.data = convolution.weight.data[:, indices]
    convolution.in_channels = len(indices)


def prune_outputs(layer: nn.Conv2d | nn.BatchNorm2d, indices: Tensor) -> None:
    """A depthwise convolution loses the same input channels."""
    for tensor in (*layer.parameters(), *layer.buffers()):
        if tensor.ndim:
            tensor.data = tensor.data[indices]
    if isinstance(layer, nn.BatchNorm2d):
        layer.num_features = len(indices)
        return
    layer.out_channels = len(indices)
    if layer.groups > 1:
        layer.groups = layer.in_channels = len(indices)
