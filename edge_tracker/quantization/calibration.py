"""Computes a calibration: activation ranges, pruned neurons and excluded nodes."""

from __future__ import annotations

import random
from collections.abc import Sequence
from dataclasses import replace

from edge_tracker.bundle.manifest import Calibration, Manifest, PrunedNeurons
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.onnx_passes.tracker_graphs import TrackerGraphs, create_graph_feeds
from edge_tracker.quantization.fingerprint import compute_fingerprint
from edge_tracker.quantization.neuron_selection import select_pruned_neurons
from edge_tracker.quantization.ranges import measure_ranges
from edge_tracker.quantization.sensitivity import ProgressCallback, select_excluded_nodes


def calibrate_graphs(
    graphs: TrackerGraphs,
    manifest: Manifest,
    samples: Sequence[ReferenceSample],
    on_progress: ProgressCallback,
) -> tuple[Calibration, float]:
    """Return the calibration of the FP32 `graphs` on `samples`, and its quantization error."""
    samples = list(samples)
    random.Random(0).shuffle(samples)  # sensitivity analysis uses a prefix of the samples
    ranges = {}
    pruned_neurons: dict[str, PrunedNeurons] = {}
    for name, feeds in create_graph_feeds(graphs, samples).items():
        ranges[name] = measure_ranges(graphs[name], feeds)
        pruned_neurons |= select_pruned_neurons(graphs[name], feeds)
    calibration = Calibration(ranges, [], pruned_neurons, compute_fingerprint(graphs))
    excluded_nodes, error = select_excluded_nodes(
        graphs, calibration, manifest, samples, on_progress
    )
    return replace(calibration, float_layers=excluded_nodes), error
