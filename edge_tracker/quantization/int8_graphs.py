"""Applies a calibration to the FP32 graphs, once for each backend."""

from __future__ import annotations

from collections.abc import Sequence

from edge_tracker.bundle.manifest import Calibration
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.onnx_passes.tracker_graphs import TrackerGraphs, optimize_for_gpu
from edge_tracker.quantization.layers import count_layer_macs
from edge_tracker.quantization.onnxruntime_lowering import lower_for_onnxruntime
from edge_tracker.quantization.pruning import prune_neurons
from edge_tracker.quantization.tensorrt_lowering import lower_for_tensorrt


def quantize_graphs(
    graphs: TrackerGraphs, calibration: Calibration, samples: Sequence[ReferenceSample]
) -> dict[str, TrackerGraphs]:
    """Return the INT8 graphs by backend name. `samples` set the scale of the FP16 norms.

    Raises ModelError if `calibration` lacks a range or prunes a layer that does not exist.
    """
    graphs = prune_neurons(graphs, calibration.idle_units)
    cpu_graphs, gpu_graphs = {}, {}
    for name, gpu_model in optimize_for_gpu(graphs, samples).items():
        ranges, excluded_nodes = calibration.ranges[name], calibration.float_layers
        cpu_graphs[name] = lower_for_onnxruntime(graphs[name], ranges, excluded_nodes)
        # Stacked layers have no common range, and are too small to gain from INT8.
        stacked_layers = count_layer_macs(gpu_model).keys() - count_layer_macs(graphs[name]).keys()
        gpu_graphs[name] = lower_for_tensorrt(gpu_model, ranges, {*excluded_nodes, *stacked_layers})
    return {"onnxruntime": cpu_graphs, "tensorrt": gpu_graphs}
