"""FP16 conversion, overflow prevention, and simulation of FP16 rounding on a CPU."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir
from onnx import ModelProto, TensorProto

from edge_tracker.bundle.reference import Tensors
from edge_tracker.errors import ModelError
from edge_tracker.onnx_passes.graph import (
    RMS_OPERATORS,
    append_node,
    collect_activations,
    deserialize_model,
    get_attribute,
    get_constant,
    get_inputs,
    insert_node,
    list_float_tensors,
    match_producer_chain,
    serialize_model,
    set_constant,
)

FP16_MAX = 65504.0
FP16_MIN_SUBNORMAL = np.float32(2**-24)
# A norm's input may exceed its peak on the reference inputs 32 times before its square overflows.
MAX_NORM_INPUT = 8.0
# Real inputs can produce larger activations than the reference inputs.
FP16_HEADROOM = 4


def rescale_norms(model: ModelProto, feeds: Sequence[Tensors]) -> ModelProto:
    """Rewrite each √(mean(x²) + ε) as s·√(mean((x/s)²) + ε/s²), which has the same value.

    256² overflows FP16, and TensorRT does not always honor a request to keep a layer in FP32.
    s is the smallest power of two that brings the peak of x over `feeds` to MAX_NORM_INPUT.
    """
    ir_model = deserialize_model(model)
    graph = ir_model.graph
    chains = [chain for node in graph if (chain := match_producer_chain(node, RMS_OPERATORS))]
    if not chains:
        return model
    names = [str(get_inputs(square)[0].name) for *_, square in chains]
    activations = list(collect_activations(model, names, feeds))
    for (root, add, _, square), name in zip(chains, names, strict=True):
        peak = max(float(np.abs(tensors[name]).max()) for tensors in activations)
        scale = np.exp2(np.ceil(np.log2(max(peak / MAX_NORM_INPUT, 1))), dtype=np.float32)
        if scale > 1:
            (output,) = root.outputs
            epsilon = np.maximum(get_constant(add.inputs[1]) / scale**2, FP16_MIN_SUBNORMAL)
            add.replace_input_with(1, set_constant(graph, f"{output.name}/epsilon", epsilon))
            inverse = set_constant(graph, f"{output.name}/inverse_scale", 1 / scale)
            inputs = [get_inputs(square)[0], inverse]
            square.replace_input_with(
                0, insert_node(square, "Mul", inputs, f"{output.name}/scaled")
            )
            append_node(output, "root", "Mul", set_constant(graph, f"{output.name}/scale", scale))
    return serialize_model(ir_model)


def check_fp16_range(model: ModelProto, feeds: Sequence[Tensors]) -> None:
    """Raise ModelError if an activation of the FP32 `model` reaches FP16_MAX / FP16_HEADROOM."""
    names = list_float_tensors(deserialize_model(model).graph)
    for activations in collect_activations(model, names, feeds):
        for name, values in activations.items():
            peak = float(np.abs(values).max())
            if not peak < FP16_MAX / FP16_HEADROOM:
                raise ModelError(
                    f"The tensor {name} reaches {peak:.0f}, near FP16's limit of {FP16_MAX:.0f}. "
                    "Normalize before that layer, or train with more weight decay."
                )


def _retarget_casts(graph: ir.Graph, old_type: int, new_type: int) -> None:
    for node in graph:
        if node.op_type == "Cast" and get_attribute(node, "to") == old_type:
            node.attributes.add(ir.AttrInt64("to", new_type))


def convert_to_fp16(model: ModelProto) -> ModelProto:
    """Convert weights and activations to FP16. The graph's inputs and outputs keep their types.

    Raises ModelError if a constant exceeds FP16_MAX.
    """
    ir_model = deserialize_model(model)
    graph = ir_model.graph
    _retarget_casts(graph, TensorProto.FLOAT, TensorProto.FLOAT16)
    for name, value in list(graph.initializers.items()):
        if value.dtype == TensorProto.FLOAT:
            if np.abs(get_constant(value)).max(initial=0) > FP16_MAX:
                raise ModelError(f"{name} is too large for FP16. Train with more weight decay.")
            converted = set_constant(graph, f"{name}/fp16", get_constant(value).astype(np.float16))
            for node, index in value.uses():
                if node.op_type != "Resize" or index == 0:  # ONNX requires FP32 scales
                    node.replace_input_with(index, converted)
    for value in graph.inputs:
        if value.dtype == TensorProto.FLOAT:
            uses, name = value.uses(), f"{value.name}/fp16"
            converted = insert_node(graph[0], "Cast", [value], name, to=TensorProto.FLOAT16)
            for node, index in uses:
                node.replace_input_with(index, converted)
    for value in list(graph.outputs):
        uses = value.uses()  # an output's consumers inside the graph keep the FP16 tensor
        append_node(value, "fp16", "Cast", to=TensorProto.FLOAT)
        for node, index in uses:
            node.replace_input_with(index, value)
    return serialize_model(ir_model)


def simulate_fp16(fp16_model: ModelProto) -> ModelProto:
    """Return an FP32 graph that rounds, and overflows, wherever `fp16_model` has an FP16 tensor.

    ONNX Runtime's CPU provider would skip the rounding between layers, and so hide overflows.
    Run the result with `create_unoptimized_session_options`.
    """
    ir_model = deserialize_model(fp16_model)
    graph = ir_model.graph
    for name, value in graph.initializers.items():
        if value.dtype == TensorProto.FLOAT16:
            set_constant(graph, name, get_constant(value).astype(np.float32))
    _retarget_casts(graph, TensorProto.FLOAT16, TensorProto.FLOAT)
    for node in list(graph):
        node.name = f"{node.name}/exact"
        for value in node.outputs:
            if value.dtype == TensorProto.FLOAT16:
                append_node(value, "rounded", "Cast", to=TensorProto.FLOAT)
                append_node(value, "exact", "Cast", to=TensorProto.FLOAT16)
    return serialize_model(ir_model)
