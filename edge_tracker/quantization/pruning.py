"""Removes low-variance neurons from feed-forward layers."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir
from onnx import ModelProto

from edge_tracker.bundle.manifest import PrunedNeurons
from edge_tracker.errors import ModelError
from edge_tracker.onnx_passes.graph import (
    deserialize_model,
    get_constant,
    get_inputs,
    match_producer_chain,
    serialize_model,
    set_constant,
    set_inputs,
)
from edge_tracker.quantization.layers import RECALIBRATION_HINT, find_quantizable_layers


def find_feed_forward_layers(graph: ir.Graph) -> dict[str, tuple[ir.Node, ir.Node]]:
    """Return both Gemms of each quantizable Gemm, Relu, Gemm chain, by hidden tensor name."""
    layers, chains = find_quantizable_layers(graph), {}
    for node in graph:
        chain = match_producer_chain(node, ("Gemm", "Relu", "Gemm"))
        is_exclusive = all(len(member.outputs[0].uses()) == 1 for member in chain[1:])
        if chain and is_exclusive and chain[2] in layers:
            chains[str(chain[1].outputs[0].name)] = chain[2], node
    return chains


def prune_neurons(
    graphs: Mapping[str, ModelProto], pruned_neurons: Mapping[str, PrunedNeurons]
) -> dict[str, ModelProto]:
    """Return `graphs` without `pruned_neurons`, which are keyed by hidden tensor name.

    Raises ModelError if neither graph has one of those tensors.
    """
    hidden_names = {
        name
        for model in graphs.values()
        for name in find_feed_forward_layers(deserialize_model(model).graph)
    }
    if missing_names := pruned_neurons.keys() - hidden_names:
        raise ModelError(
            f"The stored INT8 calibration prunes {min(missing_names)}, which is not in the graphs. "
            f"{RECALIBRATION_HINT}"
        )
    return {name: _prune_model(model, pruned_neurons) for name, model in graphs.items()}


def _prune_model(model: ModelProto, pruned_neurons: Mapping[str, PrunedNeurons]) -> ModelProto:
    """Each pruned neuron's mean contribution is added to the next layer's bias."""
    ir_model = deserialize_model(model)
    chains = find_feed_forward_layers(ir_model.graph)
    for hidden_name in sorted(pruned_neurons.keys() & chains.keys()):
        neurons = pruned_neurons[hidden_name]
        input_layer, output_layer = chains[hidden_name]
        weights, bias = map(get_constant, output_layer.inputs[1:])
        arrays = [
            *(
                np.delete(get_constant(value), neurons.indices, 0)
                for value in input_layer.inputs[1:]
            ),
            np.delete(weights, neurons.indices, axis=1),
            bias + weights[:, neurons.indices] @ np.array(neurons.means, np.float32),
        ]
        values = [
            set_constant(ir_model.graph, f"{hidden_name}/pruned{index}", array)
            for index, array in enumerate(arrays)
        ]
        set_inputs(input_layer, [get_inputs(input_layer)[0], *values[:2]])
        set_inputs(output_layer, [get_inputs(output_layer)[0], *values[2:]])
    return serialize_model(ir_model)
