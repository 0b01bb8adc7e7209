"""Binds a calibration to the graphs that it was measured on."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping

from edge_tracker.bundle.manifest import PARTIAL_LEGACY_FINGERPRINT, Calibration
from edge_tracker.errors import ModelError
from edge_tracker.onnx_passes.graph import deserialize_model, get_inputs, get_shape
from edge_tracker.onnx_passes.tracker_graphs import TrackerGraphs
from edge_tracker.quantization.layers import (
    RECALIBRATION_HINT,
    count_layer_macs,
    find_quantizable_layers,
    find_uncalibrated_layers,
)


def compute_fingerprint(graphs: TrackerGraphs) -> str:
    """Return a hash of each quantizable layer's name, MACs, input name and output shape.

    Other nodes are left out, so that exporter versions may differ in how they reshape or cast.
    """
    layers = [
        (graph_name, node.name, macs, get_inputs(node)[0].name, get_shape(node.outputs[0]))
        for graph_name, model in graphs.items()
        for node, macs in find_quantizable_layers(deserialize_model(model).graph).items()
    ]
    return hashlib.sha256(json.dumps(sorted(layers)).encode()).hexdigest()[:16]


def check_fingerprint(calibration: Calibration, graphs: TrackerGraphs) -> None:
    """Raise ModelError unless `calibration` was measured on graphs with these layers."""
    if calibration.fingerprint != (fingerprint := compute_fingerprint(graphs)):
        raise ModelError(
            f"The stored INT8 calibration does not match the graphs: its fingerprint is "
            f"{calibration.fingerprint}, and theirs is {fingerprint}. {RECALIBRATION_HINT}"
        )


def migrate_calibration(
    calibration: Calibration, graphs: TrackerGraphs, stable_names: Mapping[str, Mapping[str, str]]
) -> Calibration:
    """Rekey a calibration of checkpoint formats 1 to 4, which used the exporter's names.

    `stable_names` maps those to stable names, for each graph. A layer without ranges stays in
    floating point if the calibration is known to be partial; otherwise lowering raises for it.
    """
    ranges, excluded_nodes = {}, set()
    for graph_name, names in stable_names.items():
        stored_ranges = calibration.ranges[graph_name]
        ranges[graph_name] = {
            names[key]: stored_ranges[key] for key in stored_ranges if key in names
        }
        renamed_nodes = {names[key] for key in calibration.float_layers if key in names}
        excluded_nodes |= renamed_nodes & count_layer_macs(graphs[graph_name]).keys()
    if calibration.fingerprint == PARTIAL_LEGACY_FINGERPRINT:
        for graph_name, model in graphs.items():
            graph = deserialize_model(model).graph
            excluded_nodes.update(find_uncalibrated_layers(graph, ranges[graph_name], ()))
    all_names = {key: name for names in stable_names.values() for key, name in names.items()}
    pruned_neurons = {
        all_names.get(key, key): neurons for key, neurons in calibration.idle_units.items()
    }
    return Calibration(ranges, sorted(excluded_nodes), pruned_neurons, compute_fingerprint(graphs))
