"""Helpers that inspect, edit and evaluate ONNX graphs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx import ModelProto
from onnx_ir.passes.common import RemoveUnusedNodesPass

from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.bundle.reference import Tensors

# TensorRT 8.5 reads up to opset 17, but lacks the LayerNormalization that 17 added.
OPSET = 16
IR_VERSION = 8
# √(mean(x²) + ε), from its last node to its first.
RMS_OPERATORS = ("Sqrt", "Add", "ReduceMean", "Pow")


def deserialize_model(model: ModelProto) -> ir.Model:
    """Return an editable copy of `model`, whose values have their inferred types and shapes."""
    return ir.from_proto(onnx.shape_inference.infer_shapes(model))


def serialize_model(model: ir.Model) -> ModelProto:
    """Drop unused nodes and constants, and the inferred shapes, which edits may invalidate."""
    proto = ir.to_proto(RemoveUnusedNodesPass()(model).model)
    del proto.graph.value_info[:]
    proto.producer_name = "edge-tracker"
    proto.ClearField("producer_version")
    return proto


def get_inputs(node: ir.Node) -> list[ir.Value]:
    """Return the inputs of `node`, without the optional ones that it omits."""
    return [value for value in node.inputs if value is not None]


def set_inputs(node: ir.Node, inputs: Sequence[ir.Value]) -> None:
    node.resize_inputs(len(inputs))
    for index, value in enumerate(inputs):
        node.replace_input_with(index, value)


def get_attribute(node: ir.Node, name: str, default: Any = None) -> Any:
    return node.attributes[name].value if name in node.attributes else default


def get_shape(value: ir.Value) -> tuple[int, ...]:
    """Return the static shape of `value`, or () if it is unknown."""
    return value.shape.numpy() if value.shape and value.shape.is_static() else ()


def get_constant(value: ir.Value | None) -> np.ndarray:
    assert value is not None and value.const_value is not None
    return value.const_value.numpy()


def set_constant(graph: ir.Graph, name: str, values: np.ndarray | np.generic) -> ir.Value:
    """Add or overwrite the initializer `name`."""
    value = graph.initializers.setdefault(name, ir.val(name))
    value.const_value = ir.tensor(np.asarray(values), name=name)
    return value


def insert_node(
    successor: ir.Node, operator: str, inputs: Sequence[ir.Value], name: str, **attributes: Any
) -> ir.Value:
    """Insert a node before `successor`, and return its output, which is called `name`."""
    output = ir.val(name)
    successor.prepend(
        ir.node(operator, inputs, attributes, outputs=[output], name=f"{name}:{operator}")
    )
    return output


def replace_value(old: ir.Value, new: ir.Value) -> None:
    """Give `new` the name, type, shape and consumers of `old`."""
    new.name, new.type, new.shape = old.name, old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def append_node(
    value: ir.Value, suffix: str, operator: str, *operands: ir.Value, **attributes: Any
) -> None:
    """Apply `operator` to `value`. The result takes its name, and `value` gains `suffix`."""
    producer, output = value.producer(), ir.val(None)
    assert producer is not None
    replace_value(value, output)
    value.name, name = f"{value.name}/{suffix}", f"{value.name}:{operator}"
    producer.append(ir.node(operator, [value, *operands], attributes, outputs=[output], name=name))


def match_producer_chain(node: ir.Node, operators: Sequence[str]) -> list[ir.Node]:
    """Return `node` and its chain of first-input producers if it matches `operators`, else []."""
    chain = [node]
    while len(chain) < len(operators) and (producer := get_inputs(chain[-1])[0].producer()):
        chain.append(producer)
    return chain if [member.op_type for member in chain] == list(operators) else []


def list_float_tensors(graph: ir.Graph) -> list[str]:
    """Return the names of the FP32 tensors that the nodes compute."""
    values = (value for node in graph for value in node.outputs)
    return [str(value.name) for value in values if value.dtype == ir.DataType.FLOAT]


def create_unoptimized_session_options() -> onnxruntime.SessionOptions:
    """Return options that disable ONNX Runtime's fusion and constant folding."""
    options = create_session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return options


def collect_activations(
    model: ModelProto, names: Sequence[str], feeds: Iterable[Tensors]
) -> Iterator[Tensors]:
    """Yield the values of the FP32 tensors in `names` for each feed."""
    ir_model = deserialize_model(model)
    values = ir.convenience.create_value_mapping(ir_model.graph)
    ir_model.graph.outputs[:] = [values[name] for name in dict.fromkeys(names)]
    session = open_session(
        serialize_model(ir_model).SerializeToString(), create_unoptimized_session_options()
    )
    for feed in feeds:
        yield dict(zip(names, session.run(list(names), feed), strict=True))
