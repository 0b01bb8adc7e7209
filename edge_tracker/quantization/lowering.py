"""The Q/DQ insertion that the lowerings for TensorRT and ONNX Runtime have in common."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.errors import ModelError
from edge_tracker.onnx_passes.graph import deserialize_model, get_inputs, insert_node, set_constant
from edge_tracker.quantization.layers import (
    RECALIBRATION_HINT,
    Ranges,
    find_quantizable_layers,
    find_uncalibrated_layers,
)
from edge_tracker.quantization.weights import MIN_RANGE


class QdqBuilder:
    """Inserts each tensor's Q/DQ pair before its first use.

    Raises ModelError if `ranges` lacks the input or output of a layer that is not excluded.
    """

    def __init__(self, model: ModelProto, ranges: Ranges, excluded_nodes: Collection[str]) -> None:
        self.model = deserialize_model(model)
        if uncalibrated := find_uncalibrated_layers(self.model.graph, ranges, excluded_nodes):
            raise ModelError(
                f"The stored INT8 calibration does not match the graphs: it has no ranges for "
                f"{len(uncalibrated)} layers, such as {uncalibrated[0]}. {RECALIBRATION_HINT}"
            )
        layers = find_quantizable_layers(self.model.graph)
        self.int8_layers = {node for node in layers if node.name not in excluded_nodes}
        # The consumers before any Q/DQ pair is inserted.
        self.consumers = {
            value: value.consumers()
            for node in self.model.graph
            for value in (*get_inputs(node), *node.outputs)
        }
        self.ranges = ranges
        self._dequantized: dict[ir.Value, ir.Value] = {}

    def has_int8_consumer(self, value: ir.Value) -> bool:
        return not self.int8_layers.isdisjoint(self.consumers[value])

    def get_range(self, value: ir.Value) -> tuple[float, float]:
        """Return the tensor's calibrated range, extended to include zero."""
        low, high = self.ranges[str(value.name)]
        return min(low, 0.0), max(high, MIN_RANGE)

    def quantize_input(
        self,
        node: ir.Node,
        index: int,
        scale: np.ndarray,
        zero_point: np.ndarray,
        **attributes: int,
    ) -> None:
        """Route input `index` of `node` through a Q/DQ pair, which its other consumers reuse."""
        value = get_inputs(node)[index]
        if value not in self._dequantized:
            name = str(value.name)
            parameters = self._add_parameters(name, scale, zero_point)
            quantized = insert_node(
                node, "QuantizeLinear", [value, *parameters], f"{name}/q", **attributes
            )
            self._dequantized[value] = insert_node(
                node, "DequantizeLinear", [quantized, *parameters], f"{name}/dq", **attributes
            )
        node.replace_input_with(index, self._dequantized[value])

    def set_quantized_input(
        self, node: ir.Node, index: int, values: np.ndarray, scales: np.ndarray
    ) -> None:
        """Replace the weight (`index` 1) or bias (2) with integers and per-channel `scales`."""
        name = f"{node.name}/{'weight' if index == 1 else 'bias'}"
        parameters = self._add_parameters(name, scales, np.zeros(len(scales), values.dtype))
        inputs = [set_constant(self.model.graph, f"{name}/q", values), *parameters]
        node.replace_input_with(
            index, insert_node(node, "DequantizeLinear", inputs, f"{name}/dq", axis=0)
        )

    def _add_parameters(
        self, name: str, scale: np.ndarray, zero_point: np.ndarray
    ) -> list[ir.Value]:
        return [
            set_constant(self.model.graph, f"{name}/scale", scale.astype(np.float32)),
            set_constant(self.model.graph, f"{name}/zero_point", zero_point),
        ]
