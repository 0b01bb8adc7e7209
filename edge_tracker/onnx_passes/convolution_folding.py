"""Folds affine nodes into the convolutions that consume them. The outputs are unchanged."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.backends.onnxruntime import open_session
from edge_tracker.onnx_passes.graph import (
    IR_VERSION,
    append_node,
    create_unoptimized_session_options,
    deserialize_model,
    get_attribute,
    get_constant,
    get_inputs,
    get_shape,
    match_producer_chain,
    serialize_model,
    set_constant,
    set_inputs,
)


class _ChannelAffine(NamedTuple):
    """The transform `matrix @ pixel + shift` that a node applies to every pixel's channels."""

    matrix: np.ndarray
    shift: np.ndarray
    macs_per_pixel: int


def _match_channel_affine(node: ir.Node) -> _ChannelAffine | None:
    shape, inputs = get_shape(node.outputs[0]), get_inputs(node)
    if len(shape) != 4 or len(inputs) < 2 or not inputs[1].is_initializer():
        return None
    constant, channels = get_constant(inputs[1]), shape[1]
    if _is_dense_convolution(node) and constant.shape[2:] == (1, 1):
        if get_attribute(node, "strides") == (1, 1):
            return _ChannelAffine(constant[:, :, 0, 0], _get_bias(node), constant.size)
    elif node.op_type in ("Mul", "Add") and constant.shape[:2] == (1, channels):
        values = constant.reshape(channels, -1)
        if constant.ndim == 4 and (values == values[:, :1]).all():
            if node.op_type == "Mul":
                return _ChannelAffine(
                    np.diag(values[:, 0]), np.zeros(channels, np.float32), channels
                )
            return _ChannelAffine(np.eye(channels, dtype=np.float32), values[:, 0], channels)
    return None


def _is_dense_convolution(node: ir.Node) -> bool:
    return node.op_type == "Conv" and get_attribute(node, "group", 1) == 1


def _get_bias(convolution: ir.Node) -> np.ndarray:
    if len(convolution.inputs) > 2:
        return get_constant(convolution.inputs[2])
    return np.zeros(len(get_constant(convolution.inputs[1])), np.float32)


def _fold_into_convolution(
    graph: ir.Graph, convolution: ir.Node, source: ir.Value, affine: _ChannelAffine
) -> None:
    """Zero padding is not shifted, so border pixels may need an Add that corrects the bias."""
    value, (output,) = get_inputs(convolution)[0], convolution.outputs
    shift_map = np.broadcast_to(affine.shift[:, None, None], get_shape(value)).astype(np.float32)
    subgraph = ir.convenience.extract(graph, [value], [output])
    node_model = ir.to_proto(ir.Model(subgraph, ir_version=IR_VERSION))
    session = open_session(node_model.SerializeToString(), create_unoptimized_session_options())
    (bias,) = session.run(None, {value.name: shift_map})
    weights = np.einsum("omhw,mi->oihw", get_constant(convolution.inputs[1]), affine.matrix)
    center_bias = bias[:, :, bias.shape[2] // 2, bias.shape[3] // 2]
    folded_weight = set_constant(graph, f"{convolution.name}/folded_weight", weights)
    folded_bias = set_constant(graph, f"{convolution.name}/folded_bias", center_bias[0])
    set_inputs(convolution, [source, folded_weight, folded_bias])
    border = bias - center_bias[:, :, None, None]
    if np.abs(border).max() > 1e-6:
        correction = set_constant(graph, f"{output.name}/border", border)
        # The suffix is part of the range keys that checkpoint formats 2 to 4 store.
        append_node(output, "inner", "Add", correction)


def _merge_border_corrections(graph: ir.Graph) -> None:
    """Merge the consecutive border corrections that folding several nodes leaves."""
    for node in graph:
        chain = match_producer_chain(node, ("Add", "Add"))
        borders = [get_inputs(add)[1] for add in chain]
        if chain and all(str(border.name).endswith("/border") for border in borders):
            set_constant(graph, str(borders[0].name), np.add(*map(get_constant, borders)))
            node.replace_input_with(0, chain[1].inputs[0])


def fold_into_convolutions(model: ModelProto) -> ModelProto:
    """Fold each pointwise convolution, per-channel Mul or Add wherever that saves MACs.

    A tensor keeps its name only if it keeps its value, so stored INT8 ranges remain valid.
    """
    ir_model = deserialize_model(model)
    for node in list(reversed(ir_model.graph)):  # in reverse, so that a whole chain folds
        output, affine = node.outputs[0], _match_channel_affine(node)
        consumers = output.consumers()
        if not affine or output.is_graph_output() or not all(map(_is_dense_convolution, consumers)):
            continue
        output_channels, input_channels = affine.matrix.shape
        macs = sum(
            math.prod(get_shape(consumer.outputs[0])[2:]) * get_constant(consumer.inputs[1]).size
            for consumer in consumers
        )
        affine_macs = math.prod(get_shape(output)[2:]) * affine.macs_per_pixel
        if macs * input_channels / output_channels < macs + affine_macs:
            for consumer in consumers:
                _fold_into_convolution(ir_model.graph, consumer, get_inputs(node)[0], affine)
            ir_model.graph.remove(node, safe=True)
    _merge_border_corrections(ir_model.graph)
    return serialize_model(ir_model)
