"""A static check of what TensorRT 8.5's ONNX parser accepts."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir
from onnx import ModelProto, TensorProto

from edge_tracker.onnx_passes.graph import (
    get_attribute,
    get_constant,
    get_inputs,
)

MAX_OPSET = 16
MAX_IR_VERSION = 8
# The subset of TensorRT 8.5's operators that the models use. Shape is excluded: graphs are static.
OPERATORS = frozenset(
    "Abs Add And AveragePool Cast Clip Concat Conv DequantizeLinear Div Expand Flatten Gather Gemm "
    "GlobalAveragePool GlobalMaxPool Greater HardSigmoid HardSwish Identity Less Log MatMul Max "
    "MaxPool Min Mul Pow QuantizeLinear ReduceMax ReduceMean ReduceSum Relu Reshape Resize Sigmoid "
    "Slice Softmax Split Sqrt Squeeze Sub Tile Transpose Unsqueeze Where".split()
)
_WEIGHTED_OPERATORS = ("Conv", "Gemm")


def find_unsupported_nodes(model: ModelProto) -> list[str]:
    """Return one message for each violation of TensorRT 8.5's operator and Q/DQ rules."""
    ir_model = ir.from_proto(model)
    violations = list(_find_interface_violations(ir_model))
    for node in ir_model.graph:
        if node.op_type not in OPERATORS or node.domain:
            violations.append(f"{node.name} is a {node.op_type}, which is not a supported operator")
        elif node.op_type == "Resize" and not all(
            value.is_initializer() for value in get_inputs(node)[1:]
        ):
            violations.append(f"{node.name} has computed scales")
        elif node.op_type in _WEIGHTED_OPERATORS:
            violations += _find_weight_violations(node)
        elif node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            violations += _find_qdq_violations(node)
    return violations


def _get_producer_type(value: ir.Value) -> str:
    return producer.op_type if (producer := value.producer()) else ""


def _find_interface_violations(model: ir.Model) -> Iterator[str]:
    if model.ir_version > MAX_IR_VERSION:
        yield f"its IR version is {model.ir_version}"
    for domain, version in model.opset_imports.items():
        if domain or version > MAX_OPSET:
            yield f"it imports opset {domain} {version}"
    for value in (*model.graph.inputs, *model.graph.outputs):
        if value.shape and value.shape.is_dynamic():
            yield f"{value.name} has a dynamic shape"
        if value.dtype not in (TensorProto.FLOAT, TensorProto.UINT8):
            yield f"{value.name} is neither FP32 nor UINT8"
        if value.dtype == TensorProto.UINT8 and any(
            node.op_type != "Cast" for node in value.consumers()
        ):
            yield f"{value.name} is used as UINT8 before a cast"


def _find_weight_violations(node: ir.Node) -> Iterator[str]:
    activation, weights, *biases = get_inputs(node)
    kernel = weights
    while (producer := kernel.producer()) and producer.op_type.endswith("uantizeLinear"):
        kernel = get_inputs(producer)[0]
    if not kernel.is_initializer():
        yield f"{node.name} has a computed kernel"
    elif get_constant(kernel).dtype.kind != "f":
        yield f"{node.name} has weights that are not stored as floats"
    if [*map(_get_producer_type, (activation, weights))].count("DequantizeLinear") == 1:
        yield f"{node.name} has only one of its input and weights quantized"
    for bias in biases:
        if not bias.is_initializer() or get_constant(bias).dtype.kind != "f":
            yield f"{node.name} has a bias that is not a float constant"


def _find_qdq_violations(node: ir.Node) -> Iterator[str]:
    source, *parameters = get_inputs(node)
    if len(parameters) != 2 or not all(value.is_initializer() for value in parameters):
        yield f"{node.name} needs a scale and a zero point as initializers"
        return
    scale, zero_point = map(get_constant, parameters)
    if scale.dtype != np.float32 or not (np.isfinite(scale) & (scale > 0)).all():
        yield f"{node.name} has a scale that is not positive FP32"
    if zero_point.dtype != np.int8 or zero_point.any():
        yield f"{node.name} has a zero point that is not an INT8 zero"
    if node.op_type == "DequantizeLinear":
        return
    if scale.size > 1 and (not source.is_initializer() or get_attribute(node, "axis") != 0):
        yield f"{node.name} is per channel, but not along a weight's output channels"
    consumers = [
        consumer for dequantize in node.successors() for consumer in dequantize.successors()
    ]
    if (
        _get_producer_type(source) == "Conv"
        and {consumer.op_type for consumer in consumers} == {"Add"}
        and not any(other.op_type == "Conv" for add in consumers for other in add.predecessors())
    ):
        yield f"{node.name} is between a convolution and its residual Add"
