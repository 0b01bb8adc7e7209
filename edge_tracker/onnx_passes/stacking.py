"""Runs parallel modules of one structure as a single set of layers. The values are unchanged.

A small layer's time on a GPU is mostly its launch. Corresponding tensors of parallel modules are
concatenated, so that one grouped convolution, reduction or product serves all of them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.onnx_passes.graph import (
    deserialize_model,
    get_attribute,
    get_constant,
    get_inputs,
    get_shape,
    insert_node,
    replace_value,
    serialize_model,
    set_constant,
)

# Concatenating the inputs and splitting the outputs costs about two launches.
MIN_STACKED_CONVOLUTIONS = 3
_ELEMENTWISE = {"Add", "Mul", "Relu", "Sigmoid"}
_AXIS_OPERATORS = {
    "Concat",
    "ReduceMax",
    "ReduceMean",
    "ReduceSum",
    "Softmax",
    "Split",
    "Transpose",
}
_STACKABLE = {"Conv", "MatMul", "Reshape", "Unsqueeze", *_ELEMENTWISE, *_AXIS_OPERATORS}
_SCALAR_SHAPE = (1, 1, 1, 1)

NodeGroup = list[ir.Node]
Values = tuple[ir.Value, ...]


def stack_parallel_modules(model: ModelProto) -> ModelProto:
    """Stack the modules whose stable names correspond, as `a.key.0` does to `b.key.0`."""
    ir_model = deserialize_model(model)
    stacker = _Stacker(ir_model.graph)
    for group in list(_sort_groups(_find_groups(ir_model.graph))):
        ir_model.graph.remove(group)  # moving each group to the end reorders the graph
        ir_model.graph.extend(group)
        if len(group) > 1:
            stacker.add_group(group)
    return serialize_model(ir_model)


def _get_signature(node: ir.Node) -> str:
    """Return a key that is equal for nodes that can be stacked, and unique for any other."""
    output_shape, inputs = get_shape(node.outputs[0]), get_inputs(node)
    is_float = node.outputs[0].dtype == ir.DataType.FLOAT
    if node.op_type not in _STACKABLE or output_shape[:1] != (1,) or not is_float:
        return str(node.name)
    input_shapes = list(map(get_shape, inputs))
    if node.op_type in (*_ELEMENTWISE, "MatMul") and any(
        len(shape or _SCALAR_SHAPE) != len(output_shape) for shape in input_shapes
    ):
        return str(node.name)
    constants = [
        get_constant(value).tolist() if get_constant(value).dtype.kind == "i" else "float"
        for value in inputs
        if value.is_initializer()
    ]
    path_in_module = str(node.name).partition(".")[2]
    return repr((path_in_module, node.op_type, node.attributes, input_shapes, constants))


def _find_groups(graph: ir.Graph) -> list[NodeGroup]:
    """Return every node, grouped with those that correspond to it in other modules."""
    by_signature = defaultdict(list)
    for node in graph:
        by_signature[_get_signature(node)].append(node)

    def get_modules(group: NodeGroup) -> tuple[str, ...]:
        return tuple(str(node.name).partition(".")[0] for node in group)

    groups = [sorted(group, key=lambda node: str(node.name)) for group in by_signature.values()]
    convolution_counts = Counter(
        get_modules(group) for group in groups if group[0].op_type == "Conv"
    )
    selected_groups = []
    for group in groups:
        is_worthwhile = convolution_counts[get_modules(group)] >= MIN_STACKED_CONVOLUTIONS
        selected_groups += [group] if is_worthwhile else [[node] for node in group]
    return selected_groups


def _sort_groups(groups: list[NodeGroup]) -> Iterator[NodeGroup]:
    """Yield groups in topological order, splitting any whose members depend on each other."""
    sorted_nodes: set[ir.Node] = set()

    def is_ready(node: ir.Node) -> bool:
        return sorted_nodes.issuperset(node.predecessors())

    while groups:
        group = next((group for group in groups if all(map(is_ready, group))), None)
        if group is None:
            blocked = next(group for group in groups if any(map(is_ready, group)))
            groups = [group for group in groups if group is not blocked]
            groups += [[node] for node in blocked]
            continue
        groups = [other for other in groups if other is not group]
        sorted_nodes.update(group)
        yield group


def _join_names(items: Sequence[ir.Node | ir.Value]) -> str:
    return "+".join(str(item.name) for item in items)


class _Stacker:
    """N tensors of shape [1, C, ...] stack as [1, N·C, ...] or as [N, C, ...].

    Both have the same memory order. Convolutions need the first, and operators that mix channels
    or axes need the second. Unused reshapes and splits are removed afterwards.
    """

    def __init__(self, graph: ir.Graph) -> None:
        self._graph = graph
        self._stacked: dict[tuple[Values, int], ir.Value] = {}
        self._native_axes: dict[Values, int] = {}

    def add_group(self, group: NodeGroup) -> None:
        first, name = group[0], _join_names(group)
        inputs: list[Values] = list(zip(*map(get_inputs, group), strict=True))
        outputs: list[Values] = list(zip(*(node.outputs for node in group), strict=True))
        axis = self._choose_axis(first, inputs)
        attributes = {key: attribute.value for key, attribute in first.attributes.items()}
        if first.op_type == "Conv":
            attributes["group"] = attributes.get("group", 1) * len(group)
            operands = [
                self._stack_tensors(first, values, int(index == 0))
                for index, values in enumerate(inputs)
            ]
        elif first.op_type == "Reshape":
            operands = [
                self._stack_tensors(first, inputs[0], axis),
                self._create_shape(outputs[0], axis),
            ]
        else:
            operands = [self._stack_tensors(first, values, axis) for values in inputs]
        results = [ir.val(f"{name}:{index}") for index in range(len(outputs))]
        first.prepend(ir.node(first.op_type, operands, attributes, outputs=results, name=name))
        for values, result in zip(outputs, results, strict=True):
            parts = tuple(ir.val(None) for _ in values)
            for value, part in zip(values, parts, strict=True):
                replace_value(value, part)
            self._stacked[parts, axis], self._native_axes[parts] = result, axis
            first.prepend(
                ir.node(
                    "Split", [result], {"axis": axis}, outputs=parts, name=f"{result.name}/Split"
                )
            )

    def _choose_axis(self, node: ir.Node, inputs: list[Values]) -> int:
        """Return the stacking axis: that of the first input if it is valid, to avoid a reshape."""
        if node.op_type == "Conv":
            return 1
        if self._native_axes.get(inputs[0]) == 0:
            return 0
        if node.op_type in _ELEMENTWISE:
            return int(len({get_shape(values[0])[:2] for values in inputs}) == 1)
        if node.op_type not in _AXIS_OPERATORS - {"Transpose"}:
            return 0
        axes = get_attribute(node, "axes", get_attribute(node, "axis"))
        if axes is None:
            axes = get_constant(node.inputs[1])
        return int(np.min(np.asarray(axes)) >= 2)

    def _stack_tensors(self, consumer: ir.Node, values: Values, axis: int) -> ir.Value:
        """Return the tensor that contains `values` concatenated along `axis`."""
        if (values, axis) in self._stacked:
            return self._stacked[values, axis]
        name = f"{_join_names(values)}/axis{axis}"
        if values in self._native_axes:
            source = self._stacked[values, self._native_axes[values]]
            result = insert_node(
                consumer, "Reshape", [source, self._create_shape(values, axis)], name
            )
        elif not values[0].is_initializer():
            result = insert_node(consumer, "Concat", values, name, axis=axis)
        elif get_constant(values[0]).dtype.kind == "i":  # axes or sizes, equal in all members
            return values[0]
        else:
            arrays = list(map(get_constant, values))
            if arrays[0].ndim == 0:
                arrays = [array.reshape(_SCALAR_SHAPE) for array in arrays]
            result = set_constant(self._graph, name, np.concatenate(arrays, axis))
        self._stacked[values, axis] = result
        return result

    def _create_shape(self, values: Values, axis: int) -> ir.Value:
        shape = np.array(get_shape(values[0]), np.int64)
        shape[axis] *= len(values)
        return set_constant(self._graph, f"{_join_names(values)}/shape{axis}", shape)
