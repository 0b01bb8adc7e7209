"""EMT's matching: a few template tokens, and one-way attention from the search crop to them."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_tracker.models import blocks

WIDTH = 256
HEAD_COUNT = 8
HEAD_WIDTH = WIDTH // HEAD_COUNT


def _create_layer_norm() -> nn.LayerNorm:
    return nn.LayerNorm(WIDTH, eps=blocks.NORM_EPSILON)


def _split_heads(tokens: Tensor) -> Tensor:
    return tokens.reshape(blocks.get_static_shape(tokens)[0], -1, HEAD_COUNT, HEAD_WIDTH).transpose(
        1, 2
    )


def _apply_per_token(layer: nn.Module, tokens: Tensor) -> Tensor:
    """Flatten to two dimensions, which exports as one Gemm that both INT8 backends fuse."""
    return layer(tokens.reshape(-1, WIDTH)).reshape(blocks.get_static_shape(tokens))


def compute_sine_encoding(grid_size: int, full_grid_size: int, reference_tensor: Tensor) -> Tensor:
    """Return DETR's encoding [1, grid_size², WIDTH] of the center of a `full_grid_size` grid."""
    steps = (
        torch.arange(grid_size, device=reference_tensor.device)
        + 1.0
        + (full_grid_size - grid_size) / 2
    )
    periods = 10000 ** (torch.arange(WIDTH // 4, device=reference_tensor.device) / (WIDTH // 4))
    angles = (steps * 2 * math.pi / full_grid_size)[:, None] / periods
    axis = torch.stack([angles.sin(), angles.cos()], 2).reshape(grid_size, -1)
    rows, columns = axis[:, None].repeat(1, grid_size, 1), axis[None].repeat(grid_size, 1, 1)
    return torch.cat([rows, columns], 2).reshape(1, -1, WIDTH)


class FeedForward(nn.Module):
    def __init__(self, hidden_width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(WIDTH, hidden_width)
        self.contract = nn.Linear(hidden_width, WIDTH)
        self.norm = _create_layer_norm()
        self.active_units = hidden_width
        nn.init.zeros_(self.contract.weight)

    @torch.no_grad()
    def set_active_neurons(self, neuron_count: int) -> None:
        """Use only the first `neuron_count` hidden neurons, and zero the output of the others."""
        self.active_units = neuron_count
        self.contract.weight[:, neuron_count:] = 0

    def forward(self, tokens: Tensor) -> Tensor:
        neuron_count = self.active_units
        if neuron_count >= self.expand.out_features:
            return self.norm(tokens + self.contract(self.expand(tokens).relu_()))
        activations = functional.linear(
            tokens, self.expand.weight[:neuron_count], self.expand.bias[:neuron_count]
        )
        residual = functional.linear(
            activations.relu_(), self.contract.weight[:, :neuron_count], self.contract.bias
        )
        return self.norm(tokens + residual)


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norm = _create_layer_norm()

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        queries, keys = _apply_per_token(self.query, queries), _apply_per_token(self.key, keys)
        logits = _split_heads(queries) @ _split_heads(keys).transpose(2, 3) / HEAD_WIDTH**0.5
        mixed = (logits + bias).softmax(3) @ _split_heads(_apply_per_token(self.value, values))
        return _apply_per_token(
            self.out, mixed.transpose(1, 2).reshape(blocks.get_static_shape(queries))
        )


class Sparsifier(Attention):
    """Learned queries reduce the template to a few tokens, each anchored to a box position."""

    def __init__(self, token_count: int) -> None:
        super().__init__()
        columns = math.ceil(token_count**0.5)
        rows = math.ceil(token_count / columns)
        index = torch.arange(token_count)
        anchors = torch.stack(
            [(index % columns + 0.5) / columns, (index // columns + 0.5) / rows], 1
        )
        self.places = nn.Parameter((anchors - 0.5) * 1.1)
        self.queries = nn.Parameter(torch.randn(token_count, WIDTH) * 0.1)
        for layer in (self.value, self.out):
            nn.init.eye_(layer.weight)

    def compute_position_bias(self, cells: Tensor, box_size: Tensor, stride: int) -> Tensor:
        """Return logits [B, 1, tokens, cells] that favor the cells near each token's anchor."""
        offsets = (cells[None, None] - (self.places * box_size[:, None])[:, :, None]) / stride
        return (offsets * offsets).sum(3)[:, None] * -2.5

    def forward(self, features: Tensor, positions: Tensor, bias: Tensor) -> Tensor:
        queries = self.queries[None].repeat(blocks.get_static_shape(features)[0], 1, 1)
        return self.norm(self.attend(queries, features + positions, features, bias))


class TemplateBlock(Attention):
    """Cross-attention from the tokens to the template. It runs once per template, not per frame."""

    def __init__(self, hidden_width: int) -> None:
        super().__init__()
        self.feed_forward = FeedForward(hidden_width)
        nn.init.zeros_(self.out.weight)

    def forward(self, tokens: Tensor, features: Tensor, positions: Tensor, bias: Tensor) -> Tensor:
        tokens = self.norm(tokens + self.attend(tokens, features + positions, features, bias / 4))
        return _apply_per_token(self.feed_forward, tokens)


class SearchBlock(Attention):
    """Search cells attend to the tokens, or to a null token if they match none.

    The tokens do not depend on the search crop, so all four projections fold into two matrices
    per template, and each frame needs two matrix products.
    """

    def __init__(self, token_count: int, hidden_width: int) -> None:
        super().__init__()
        self.place_values = nn.Parameter(torch.randn(token_count + 1, WIDTH) * 2)
        self.null_logit = nn.Parameter(torch.full((HEAD_COUNT, 1), 3.0))
        self.aspect = nn.Linear(1, WIDTH, bias=False)
        self.feed_forward = FeedForward(hidden_width)
        with torch.no_grad():  # initially, logits are feature similarity and values are positions
            self.key.weight.copy_(nn.init.orthogonal_(self.query.weight))
            self.value.weight.mul_(0.3)
            self.aspect.weight.mul_(0.3)

    def fold_projections(
        self, tokens: Tensor, token_positions: Tensor, aspect: Tensor
    ) -> dict[str, Tensor]:
        batch = blocks.get_static_shape(tokens)[0]
        null = tokens.new_zeros(batch, 1, WIDTH)
        keys = _split_heads(_apply_per_token(self.key, tokens + token_positions)) / HEAD_WIDTH**0.5
        offsets = (keys * self.query.bias.view(HEAD_COUNT, 1, HEAD_WIDTH)).sum(3)
        offsets = torch.cat([offsets, self.null_logit[None].repeat(batch, 1, 1)], 2)
        keys = torch.cat([keys, _split_heads(null)], 2) @ self.query.weight.view(
            HEAD_COUNT, HEAD_WIDTH, -1
        )
        values = torch.cat([_apply_per_token(self.value, tokens), null], 1)
        values = _split_heads(values + self.place_values + self.aspect(aspect)[:, None])
        values = values @ self.out.weight.t().reshape(HEAD_COUNT, HEAD_WIDTH, WIDTH)
        return {
            "keys": keys.reshape(batch, -1, WIDTH).transpose(1, 2),
            "offsets": offsets.reshape(batch, 1, -1),
            "values": values.reshape(batch, -1, WIDTH) + self.out.bias / HEAD_COUNT,
        }

    def forward(
        self, cells: Tensor, positions: Tensor, keys: Tensor, offsets: Tensor, values: Tensor
    ) -> Tensor:
        batch, cell_count, _ = blocks.get_static_shape(cells)
        logits = ((cells + positions) @ keys + offsets).reshape(batch, cell_count, HEAD_COUNT, -1)
        cells = self.norm(cells + logits.softmax(3).reshape(batch, cell_count, -1) @ values)
        return _apply_per_token(self.feed_forward, cells)
