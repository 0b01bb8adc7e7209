"""Node and tensor names that depend on the network's parameter paths, not on the exporter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from operator import itemgetter

from onnx import ModelProto

from edge_tracker.onnx_passes.graph import (
    deserialize_model,
    serialize_model,
)


def assign_stable_names(
    model: ModelProto, layer_paths: Mapping[str, str]
) -> tuple[ModelProto, dict[str, str]]:
    """Return the renamed model, and the new name of each old node and tensor name.

    `layer_paths` has the parameter path of each weighted node, which becomes its name. Any other
    node is named after the deepest weighted layer before it and its own operator, as in
    `head.entry.branch.0/Relu`. Graph inputs and outputs keep their names.
    """
    ir_model, stable_names, name_counts = deserialize_model(model), {}, Counter[str]()
    # For each tensor: the number of weighted layers before it, and the last of them.
    origins = {value: (0, str(value.name)) for value in ir_model.graph.inputs}
    for node in ir_model.graph:
        depth, layer = max(
            (origins[value] for value in node.inputs if value in origins), key=itemgetter(0)
        )
        name = layer_paths.get(str(node.name)) or f"{layer}/{node.op_type}"
        name_counts[name] += 1
        if name_counts[name] > 1:
            name += f"#{name_counts[name]}"
        origin = (depth + 1, name) if node.name in layer_paths else (depth, layer)
        stable_names[str(node.name)] = node.name = name
        for index, output in enumerate(node.outputs):
            origins[output], old_name = origin, str(output.name)
            stable_names[old_name] = output.name = (
                old_name if output.is_graph_output() else f"{name}:{index}"
            )
    return serialize_model(ir_model), stable_names
