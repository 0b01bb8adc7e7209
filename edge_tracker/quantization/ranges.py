"""Measures activation ranges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import ModelProto

from edge_tracker.bundle.reference import Tensors
from edge_tracker.onnx_passes.graph import (
    collect_activations,
    deserialize_model,
    get_inputs,
    list_float_tensors,
)
from edge_tracker.quantization.layers import find_quantizable_layers

# Of the per-sample extremes. Clipping some samples' peaks loses less than a larger scale on all.
EXTREME_PERCENTILE = 60


def _find_quantizable_tensors(model: ModelProto) -> list[str]:
    """Return the activations on which either lowering may insert a Q/DQ pair."""
    graph = deserialize_model(model).graph
    layers = find_quantizable_layers(graph)
    values = {get_inputs(node)[0] for node in layers} | {
        node.outputs[0]
        for node in graph
        if node in layers or node.op_type in ("Relu", "MaxPool", "Add")
    }
    return sorted({str(value.name) for value in values}.intersection(list_float_tensors(graph)))


def measure_ranges(model: ModelProto, feeds: Sequence[Tensors]) -> dict[str, list[float]]:
    """Return the [minimum, maximum] of each quantizable activation over `feeds`, by name."""
    names = _find_quantizable_tensors(model)
    extremes = [
        [(-value.min(), value.max()) for value in activations.values()]
        for activations in collect_activations(model, names, feeds)
    ]
    bounds = np.percentile(extremes, EXTREME_PERCENTILE, axis=0)
    return {
        name: [float(f"{-negated_minimum:.5g}"), float(f"{maximum:.5g}")]
        for name, (negated_minimum, maximum) in zip(names, bounds, strict=True)
    }
