"""Identifies the quantizable layers of a graph."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.onnx_passes.graph import deserialize_model, get_attribute, get_inputs, get_shape

# The minimum and maximum of each activation, by tensor name.
type Ranges = Mapping[str, Sequence[float]]

# For a smaller layer, converting to and from INT8 takes longer than computing in floating point.
MIN_LAYER_MACS = 100_000
MIN_OUTPUT_CHANNELS = 16
RECALIBRATION_HINT = "Export with --no-int8, then run `edge-tracker calibrate` on the bundle."


def count_layer_macs(model: ModelProto) -> dict[str, int]:
    """Return the multiply-accumulate count of each quantizable layer, by node name."""
    layers = find_quantizable_layers(deserialize_model(model).graph)
    return {str(node.name): macs for node, macs in layers.items()}


def find_quantizable_layers(graph: ir.Graph) -> dict[ir.Node, int]:
    """Return each quantizable layer with its multiply-accumulate count, in graph order."""
    layer_macs = {}
    for node in graph:
        is_weighted = node.op_type == "Conv" or (
            node.op_type == "Gemm" and get_attribute(node, "transB")
        )
        if is_weighted and (weights := get_inputs(node)[1]).is_initializer():
            output_channels, *filter_shape = get_shape(weights)
            macs = math.prod(get_shape(node.outputs[0])) * math.prod(filter_shape)
            if macs >= MIN_LAYER_MACS and output_channels >= MIN_OUTPUT_CHANNELS:
                layer_macs[node] = macs
    return layer_macs


def compute_int8_fraction(model: ModelProto, excluded_nodes: Collection[str]) -> float:
    """Return the fraction of the quantizable layers' MACs that runs in INT8."""
    layer_macs = count_layer_macs(model)
    int8_macs = sum(macs for layer, macs in layer_macs.items() if layer not in excluded_nodes)
    return int8_macs / sum(layer_macs.values())


def find_uncalibrated_layers(
    graph: ir.Graph, ranges: Ranges, excluded_nodes: Collection[str]
) -> list[str]:
    """Return the layers that should be quantized, but lack a range for their input or output."""
    return [
        str(node.name)
        for node in find_quantizable_layers(graph)
        if node.name not in excluded_nodes
        and not (get_inputs(node)[0].name in ranges and node.outputs[0].name in ranges)
    ]
