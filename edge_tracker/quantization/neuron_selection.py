"""Selects the feed-forward neurons to prune from the INT8 graphs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from edge_tracker.bundle.manifest import PrunedNeurons
from edge_tracker.bundle.reference import Tensors
from edge_tracker.onnx_passes.graph import (
    collect_activations,
    deserialize_model,
    get_constant,
)
from edge_tracker.quantization.pruning import find_feed_forward_layers

# Pruned neurons together contribute at most this fraction of their layer's output variance.
MAX_PRUNED_VARIANCE_FRACTION = 0.015
# Kernels process blocks of channels, so pruning a partial block saves no time.
CHANNEL_BLOCK_SIZE = 64


def select_pruned_neurons(model: ModelProto, feeds: Sequence[Tensors]) -> dict[str, PrunedNeurons]:
    """Return the neurons with the least output variance over `feeds`, by hidden tensor name."""
    layers = find_feed_forward_layers(deserialize_model(model).graph)
    if not layers:
        return {}
    moments: dict[str, np.ndarray] = dict.fromkeys(layers, np.zeros(1))
    for activations in collect_activations(model, list(layers), feeds):
        for name, values in activations.items():
            sample_moments = np.stack([values.mean(0), np.square(values).mean(0)])
            moments[name] = moments[name] + sample_moments / len(feeds)
    pruned_neurons = {}
    for name, (_, output_layer) in layers.items():
        mean, mean_square = moments[name]
        squared_weights = np.square(get_constant(output_layer.inputs[1])).sum(0)
        variances = (mean_square - mean * mean).clip(0) * squared_weights
        order = np.argsort(variances, kind="stable")
        max_variance = MAX_PRUNED_VARIANCE_FRACTION * variances.sum()
        count = int(np.searchsorted(np.cumsum(variances[order]), max_variance))
        indices = np.sort(order[: count // CHANNEL_BLOCK_SIZE * CHANNEL_BLOCK_SIZE])
        pruned_neurons[name] = PrunedNeurons(indices.tolist(), mean[indices].round(4).tolist())
    return pruned_neurons
