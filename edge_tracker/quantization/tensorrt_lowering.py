"""Inserts Q/DQ nodes by TensorRT's rules."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.onnx_passes.graph import get_constant, get_inputs, serialize_model, set_constant
from edge_tracker.quantization.layers import Ranges
from edge_tracker.quantization.lowering import QdqBuilder
from edge_tracker.quantization.weights import INT8_MAX, compute_weight_scales, round_weights


def lower_for_tensorrt(
    model: ModelProto, ranges: Ranges, excluded_nodes: Collection[str]
) -> ModelProto:
    """Insert symmetric Q/DQ on the inputs of weighted layers and on skip connections."""
    builder = QdqBuilder(model, ranges, excluded_nodes)
    graph = builder.model.graph

    def quantize_activation(node: ir.Node, index: int) -> None:
        low, high = builder.get_range(get_inputs(node)[index])
        builder.quantize_input(
            node, index, np.array(max(-low, high) / INT8_MAX), np.array(0, np.int8)
        )

    convolutions = {node.outputs[0] for node in graph if node.op_type == "Conv"}
    int8_outputs = {value for value in convolutions if value.producer() in builder.int8_layers}
    for node in list(graph):
        inputs = get_inputs(node)
        if node in builder.int8_layers:
            weights = get_constant(inputs[1])
            scales = compute_weight_scales(weights, INT8_MAX)
            # Store multiples of the scales, so that TensorRT's own rounding changes nothing.
            rounded = (round_weights(weights, scales, INT8_MAX).T * scales).T
            set_constant(graph, str(inputs[1].name), rounded)
            quantize_activation(node, 0)
            builder.quantize_input(node, 1, scales, np.zeros(len(scales), np.int8), axis=0)
        elif node.op_type == "Add" and int8_outputs.intersection(inputs):
            # The convolution, the Add and its ReLU fuse if the other input is already INT8.
            skip_index = 1 if inputs[0] in int8_outputs else 0
            skip = inputs[skip_index]
            if skip in int8_outputs or (
                skip not in convolutions and builder.has_int8_consumer(skip)
            ):
                quantize_activation(node, skip_index)
    return serialize_model(builder.model)
