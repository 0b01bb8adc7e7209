"""Derives and validates the graph files of each precision from the FP32 graphs."""

from __future__ import annotations

from collections.abc import Sequence

from edge_tracker.bundle.manifest import Manifest
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.bundle.storage import get_graph_file_name
from edge_tracker.export.validation import validate_graphs
from edge_tracker.onnx_passes.fp16 import check_fp16_range, convert_to_fp16
from edge_tracker.onnx_passes.tracker_graphs import (
    TrackerGraphs,
    create_graph_feeds,
    optimize_for_gpu,
)
from edge_tracker.quantization.int8_graphs import quantize_graphs


def _validate_and_serialize(
    graphs: TrackerGraphs,
    precision: str,
    backend: str,
    manifest: Manifest,
    samples: Sequence[ReferenceSample],
) -> dict[str, bytes]:
    validate_graphs(graphs, precision, backend, manifest, samples)
    return {
        get_graph_file_name(name, precision, backend): model.SerializeToString()
        for name, model in graphs.items()
    }


def create_float_graph_files(
    graphs: TrackerGraphs, manifest: Manifest, samples: Sequence[ReferenceSample]
) -> dict[str, bytes]:
    """Return the content of the FP32 and FP16 graph files, by file name."""
    files = _validate_and_serialize(graphs, "fp32", "", manifest, samples)
    gpu_graphs = optimize_for_gpu(graphs, samples)
    for name, feeds in create_graph_feeds(graphs, samples).items():
        check_fp16_range(gpu_graphs[name], feeds)
    fp16_graphs = {name: convert_to_fp16(model) for name, model in gpu_graphs.items()}
    return files | _validate_and_serialize(fp16_graphs, "fp16", "", manifest, samples)


def create_int8_graph_files(
    graphs: TrackerGraphs, manifest: Manifest, samples: Sequence[ReferenceSample]
) -> dict[str, bytes]:
    """Return the content of each backend's INT8 graph files, by file name."""
    assert manifest.calibration is not None
    files: dict[str, bytes] = {}
    for backend, int8_graphs in quantize_graphs(graphs, manifest.calibration, samples).items():
        files |= _validate_and_serialize(int8_graphs, "int8", backend, manifest, samples)
    return files
