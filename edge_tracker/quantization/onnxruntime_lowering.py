"""Inserts Q/DQ nodes in the patterns that ONNX Runtime fuses into integer kernels."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.onnx_passes.graph import get_attribute, get_constant, get_inputs, serialize_model
from edge_tracker.quantization.layers import Ranges
from edge_tracker.quantization.lowering import QdqBuilder
from edge_tracker.quantization.onnxruntime_rewrites import CPU_WEIGHT_LIMIT, rewrite_for_onnxruntime
from edge_tracker.quantization.weights import INT8_MAX, compute_weight_scales, round_weights

# SiLU is nearly zero below this input, so the quantized range is clipped there.
MIN_SILU_INPUT = -6.0


def lower_for_onnxruntime(
    model: ModelProto, ranges: Ranges, excluded_nodes: Collection[str]
) -> ModelProto:
    """Insert unsigned Q/DQ on both the inputs and the outputs of each quantized node."""
    return _CpuQdqBuilder(rewrite_for_onnxruntime(model), ranges, excluded_nodes).quantize_model()


class _CpuQdqBuilder(QdqBuilder):
    def __init__(self, model: ModelProto, ranges: Ranges, excluded_nodes: Collection[str]) -> None:
        super().__init__(model, ranges, excluded_nodes)
        # Maps each output of an integer kernel to the tensor whose range it uses.
        self._integer_tensors: dict[ir.Value, ir.Value] = {}

    def _get_consumer_types(self, value: ir.Value) -> list[str]:
        return [consumer.op_type for consumer in self.consumers[value]]

    def _compute_parameters(self, value: ir.Value) -> tuple[np.ndarray, np.ndarray]:
        """Return the scale and the zero point of an activation."""
        is_sigmoid = (producer := value.producer()) and producer.op_type == "Sigmoid"
        low, high = (
            (0, 1) if is_sigmoid else self.get_range(self._integer_tensors.get(value, value))
        )
        if self._get_consumer_types(value) == ["Sigmoid", "Mul"]:
            low = max(low, MIN_SILU_INPUT)
        scale = (high - low) / 255
        return np.array(scale, np.float32), np.array(round(-low / scale), np.uint8)

    def _mark_integer_output(self, node: ir.Node, range_source: ir.Value | None = None) -> None:
        (value,) = node.outputs
        if self._get_consumer_types(value) == ["Relu"]:  # saturation at zero implements the ReLU
            value = self.consumers[value][0].outputs[0]
        elif node.op_type == "Gemm":  # its integer kernel can output floats, which is more precise
            return
        if not value.is_graph_output():
            self._integer_tensors[value] = range_source or value

    def _is_quantizable_silu(self, value: ir.Value) -> bool:
        """Whether `value` is the input of a SiLU that an INT8 layer consumes."""
        is_silu = self._get_consumer_types(value) == ["Sigmoid", "Mul"]
        return is_silu and self.has_int8_consumer(self.consumers[value][1].outputs[0])

    def _quantize_weights(self, node: ir.Node, input_scale: np.ndarray) -> None:
        weights = get_constant(node.inputs[1])
        is_depthwise = get_attribute(node, "group", 1) != 1 and weights.shape[1] == 1
        limit = INT8_MAX if is_depthwise else CPU_WEIGHT_LIMIT
        scales = compute_weight_scales(weights, limit)
        bias = get_constant(node.inputs[2]) if len(node.inputs) > 2 else None
        if bias is not None:  # the bias of a channel with tiny weights must still fit in INT32
            scales = np.maximum(scales, np.abs(bias) / input_scale / 2**30).astype(np.float32)
        self.set_quantized_input(node, 1, round_weights(weights, scales, limit), scales)
        if bias is not None:
            bias_scales = scales * input_scale
            values = np.round(bias / bias_scales).astype(np.int32)
            self.set_quantized_input(node, 2, values, bias_scales)

    def quantize_model(self) -> ModelProto:
        for node in list(self.model.graph):
            inputs, output = get_inputs(node), node.outputs[0]
            is_integer = [value in self._integer_tensors for value in inputs]
            if node in self.int8_layers:
                self._quantize_weights(node, self._compute_parameters(inputs[0])[0])
                is_integer[0] = True
                self._mark_integer_output(node)
            elif self._is_quantizable_silu(inputs[0]) and is_integer[0]:
                is_integer = [True] * len(inputs)
                self._integer_tensors[output] = output
            elif node.op_type == "Add" and any(is_integer) and output.name in self.ranges:
                if all(
                    value in self._integer_tensors or self.has_int8_consumer(value)
                    for value in inputs
                ):
                    is_integer = [True, True]
                    self._mark_integer_output(node)
            elif node.op_type == "MaxPool" and is_integer[0]:
                self._mark_integer_output(node, self._integer_tensors[inputs[0]])
            for index, value in enumerate(inputs):
                if is_integer[index]:
                    self.quantize_input(node, index, *self._compute_parameters(value))
        return serialize_model(self.model)
