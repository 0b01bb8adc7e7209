"""Validates graphs before they are written to a bundle."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import onnx

from edge_tracker.backends.onnxruntime import OnnxRuntimeBackend, create_session_options
from edge_tracker.backends.reference_check import compare_reference_outputs
from edge_tracker.bundle.manifest import Manifest
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.errors import ModelError
from edge_tracker.onnx_passes.fp16 import simulate_fp16
from edge_tracker.onnx_passes.graph import create_unoptimized_session_options
from edge_tracker.onnx_passes.tensorrt_compatibility import find_unsupported_nodes
from edge_tracker.onnx_passes.tracker_graphs import TrackerGraphs


def open_cpu_backend(
    serialized_graphs: Mapping[str, bytes], precision: str, backend: str, manifest: Manifest
) -> OnnxRuntimeBackend:
    """Load graphs on the CPU. Those for a GPU run unoptimized, which preserves their rounding."""
    is_simulated = precision == "fp16" or backend == "tensorrt"
    options = create_unoptimized_session_options() if is_simulated else create_session_options()
    return OnnxRuntimeBackend(manifest, precision, serialized_graphs, options)


def validate_graphs(
    graphs: TrackerGraphs,
    precision: str,
    backend: str,
    manifest: Manifest,
    samples: Sequence[ReferenceSample],
) -> None:
    """Raise ModelError unless `backend` supports `graphs` and their outputs match `samples`.

    `backend` is empty for graphs that both backends load.
    """
    variant = f"{precision} for {backend}" if backend else precision
    for name, model in graphs.items():
        onnx.checker.check_model(model, full_check=True)
        if backend != "onnxruntime" and (violations := find_unsupported_nodes(model)):
            raise ModelError(
                f"TensorRT 8.5 does not support the {name} graph in {variant}: {violations[0]}. "
                "Express that layer with other operators."
            )
    if precision == "fp16":
        graphs = {name: simulate_fp16(model) for name, model in graphs.items()}
    serialized_graphs = {name: model.SerializeToString() for name, model in graphs.items()}
    cpu_backend = open_cpu_backend(serialized_graphs, precision, backend, manifest)
    error = compare_reference_outputs(cpu_backend, samples)
    tolerance = manifest.tolerances[precision]
    if not error.is_within_tolerance(tolerance):
        hint = "Calibrate on more varied sequences" if precision == "int8" else "Check the weights"
        raise ModelError(
            f"The outputs of the graphs in {variant} differ from PyTorch's: "
            f"{error.format_mismatch(tolerance)}. {hint}."
        )
