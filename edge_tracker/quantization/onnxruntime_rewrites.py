"""Graph rewrites that are faster on ONNX Runtime's CPU kernels, and not meant for TensorRT."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx import ModelProto, TensorProto

from edge_tracker.onnx_passes.graph import (
    RMS_OPERATORS,
    deserialize_model,
    get_attribute,
    get_constant,
    get_inputs,
    get_shape,
    insert_node,
    match_producer_chain,
    replace_value,
    serialize_model,
    set_constant,
)

# x86 without VNNI adds pairs of byte products in 16 bits, which 8-bit weights would saturate.
CPU_WEIGHT_LIMIT = 63
# For a smaller MatMul, dynamic quantization takes longer than computing in floating point.
MIN_MATMUL_MACS = 4_000_000


def rewrite_for_onnxruntime(model: ModelProto) -> ModelProto:
    ir_model = deserialize_model(model)
    for node in list(ir_model.graph):
        _fuse_global_norm(ir_model.graph, node)
        _flatten_channel_reduction(ir_model.graph, node)
        _quantize_template_matmul(ir_model.graph, node)
        _apply_space_to_depth_stem(ir_model.graph, node)
    return serialize_model(ir_model)


def _insert_reshape(
    graph: ir.Graph, node: ir.Node, value: ir.Value, shape: Sequence[int], name: str
) -> ir.Value:
    target_shape = set_constant(graph, f"{name}/shape", np.array(shape, np.int64))
    return insert_node(node, "Reshape", [value, target_shape], name)


def _fuse_global_norm(graph: ir.Graph, node: ir.Node) -> None:
    """Replace the seven nodes that normalize a [1, 1, N] tensor with InstanceNormalization."""
    output = node.outputs[0]
    is_global = node.op_type == "Div" and get_shape(output)[:-1] == (1, 1)
    root = get_inputs(node)[1].producer() if is_global else None
    if root and (chain := match_producer_chain(root, (*RMS_OPERATORS, "Sub"))):
        affine = [set_constant(graph, f"norm/{n}", np.full(1, n, np.float32)) for n in (1, 0)]
        inputs = [get_inputs(chain[-1])[0], *affine]
        epsilon = float(get_constant(chain[1].inputs[1]))
        norm = insert_node(node, "InstanceNormalization", inputs, str(output.name), epsilon=epsilon)
        replace_value(output, norm)


def _flatten_channel_reduction(graph: ir.Graph, node: ir.Node) -> None:
    """Reduce over a matrix's rows, which is vectorized, instead of a feature map's channels."""
    source, output = get_inputs(node)[0], node.outputs[0]
    is_reduction = node.op_type in ("ReduceMean", "ReduceMax") and len(get_shape(source)) == 4
    if is_reduction and get_attribute(node, "axes") == (1,):
        name = str(output.name)
        rows = _insert_reshape(graph, node, source, [get_shape(source)[1], -1], f"{name}/rows")
        row = insert_node(node, node.op_type, [rows], f"{name}/row", axes=[0])
        replace_value(output, _insert_reshape(graph, node, row, get_shape(output), name))


def _quantize_template_matmul(graph: ir.Graph, node: ir.Node) -> None:
    """Quantize a large MatMul with a template tensor dynamically, as it has no calibrated range.

    The nodes form the exact pattern that ONNX Runtime fuses into one kernel.
    """
    if node.op_type != "MatMul":
        return
    (features, template), (output,) = get_inputs(node), node.outputs
    macs = math.prod(get_shape(features)) * get_shape(output)[-1]
    if not template.is_graph_input() or macs < MIN_MATMUL_MACS:
        return

    def insert(operator: str, inputs: list[ir.Value], suffix: str, **attributes: int) -> ir.Value:
        return insert_node(node, operator, inputs, f"{output.name}/{suffix}", **attributes)

    parts = [ir.val(f"{output.name}/features_{part}") for part in ("q", "scale", "zero_point")]
    quantized, scale, zero_point = parts
    node.prepend(
        ir.node("DynamicQuantizeLinear", [features], outputs=parts, name=f"{output.name}:features")
    )
    limit = set_constant(graph, "product/limit", np.float32(CPU_WEIGHT_LIMIT))
    template_zero_point = set_constant(graph, "product/zero_point", np.int8(0))
    peak = insert("ReduceMax", [insert("Abs", [template], "magnitudes")], "peak", keepdims=0)
    template_scale = insert("Div", [peak, limit], "scale")
    weights = insert("QuantizeLinear", [template, template_scale, template_zero_point], "q")
    sums = insert("MatMulInteger", [quantized, weights, zero_point, template_zero_point], "sums")
    floats = insert("Cast", [sums], "floats", to=TensorProto.FLOAT)
    output_scale = insert("Mul", [scale, template_scale], "output_scale")
    replace_value(output, insert_node(node, "Mul", [floats, output_scale], str(output.name)))


def _apply_space_to_depth_stem(graph: ir.Graph, node: ir.Node) -> None:
    """Rewrite ResNet's 7×7 stem as a 4×4 convolution after a 2×2 space-to-depth transform.

    The integer kernel is inefficient with only three input channels.
    """
    geometry = [get_attribute(node, name) for name in ("kernel_shape", "strides", "pads")]
    source = get_inputs(node)[0]
    if geometry != [(7, 7), (2, 2), (3, 3, 3, 3)] or len(source.uses()) > 1:
        return
    _, channels, height, width = get_shape(source)
    rows, columns = height // 2, width // 2
    image, source.name = source.name, f"{source.name}/pixels"
    # Each Transpose moves one axis, which is fast. The last cancels the kernel's NHWC conversion.
    steps = [
        ([1, channels, rows, 2 * width], [0, 2, 1, 3]),
        ([rows, 2 * channels, columns, 2], [0, 2, 1, 3]),
        ([1, rows, columns, 4 * channels], [0, 3, 1, 2]),
    ]
    for index, (shape, permutation) in enumerate(steps):
        blocks = _insert_reshape(graph, node, source, shape, f"{image}/blocks{index}")
        source = insert_node(
            node, "Transpose", [blocks], f"{blocks.name}/transposed", perm=permutation
        )
    source.name = image  # the transformed tensor has the image's range
    taps = np.pad(get_constant(node.inputs[1]), [(0, 0), (0, 0), (1, 0), (1, 0)])
    taps = taps.reshape(-1, channels, 4, 2, 4, 2).transpose(0, 1, 3, 5, 2, 4)
    node.replace_input_with(0, source)
    node.replace_input_with(
        1, set_constant(graph, f"{node.name}/blocked", taps.reshape(-1, 4 * channels, 4, 4))
    )
    node.attributes.clear()
    node.attributes.add(ir.AttrInt64s("pads", [2, 2, 1, 1]))
