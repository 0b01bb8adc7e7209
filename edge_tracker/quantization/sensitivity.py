"""Sensitivity analysis: selects the layers to exclude from quantization."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise

import numpy as np
from onnx import ModelProto

from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.backends.reference_check import CONFIDENT_SCORE
from edge_tracker.bundle.manifest import Calibration, Manifest
from edge_tracker.bundle.reference import ReferenceSample, Tensors
from edge_tracker.onnx_passes.graph import (
    deserialize_model,
    get_inputs,
    get_shape,
)
from edge_tracker.onnx_passes.tracker_graphs import TrackerGraphs, create_graph_feeds
from edge_tracker.quantization.layers import count_layer_macs, find_quantizable_layers
from edge_tracker.quantization.onnxruntime_lowering import lower_for_onnxruntime
from edge_tracker.quantization.pruning import prune_neurons

# Receives the number of layers analyzed so far, and their total.
type ProgressCallback = Callable[[int, int], None]

# The limit on the RMS, over samples, of the largest score error plus the box error in target sizes.
ERROR_BUDGET = 0.04
RANKING_SAMPLE_COUNT = 10
BUDGET_SAMPLE_COUNT = 48
# Converting one value's type and layout takes about the time that INT8 saves on this many MACs.
CONVERSION_MACS = 60


def _run_search(model: ModelProto, feeds: Sequence[Tensors]) -> list[list[np.ndarray]]:
    session = open_session(model.SerializeToString(), create_session_options())
    return [session.run(["scores", "boxes"], feed) for feed in feeds]


class _ErrorEvaluator:
    """Measures the output error against FP32 for a set of excluded nodes."""

    def __init__(
        self,
        graphs: TrackerGraphs,
        calibration: Calibration,
        manifest: Manifest,
        samples: Sequence[ReferenceSample],
    ) -> None:
        self._graphs = prune_neurons(graphs, calibration.idle_units)
        self._ranges, self._samples = calibration.ranges, samples
        self._target_pixels = manifest.search.target_pixels
        self.search_feeds = create_graph_feeds(graphs, samples)["search"]
        self._expected_outputs = _run_search(graphs["search"], self.search_feeds)

    def _quantize_graph(self, name: str, excluded_nodes: Collection[str]) -> ModelProto:
        return lower_for_onnxruntime(self._graphs[name], self._ranges[name], excluded_nodes)

    def measure_search_error(
        self, excluded_nodes: Collection[str], feeds: Sequence[Tensors]
    ) -> float:
        """Quantize only the search graph. `feeds` correspond to a prefix of the samples."""
        outputs = _run_search(self._quantize_graph("search", excluded_nodes), feeds)
        errors = []
        for (scores, boxes), (expected_scores, expected_boxes) in zip(
            outputs, self._expected_outputs[: len(feeds)], strict=True
        ):
            error = np.abs(scores - expected_scores).max()
            if expected_scores.max() > CONFIDENT_SCORE:
                box_errors = np.abs(boxes - expected_boxes).reshape(4, -1)
                error += box_errors[:, expected_scores.argmax()].mean() / self._target_pixels
            errors.append(error)
        return float(np.sqrt(np.mean(np.square(errors))))

    def measure_total_error(self, excluded_nodes: Collection[str]) -> float:
        """Quantize both graphs."""
        template_model = self._quantize_graph("template", excluded_nodes)
        feeds = create_graph_feeds({"template": template_model}, self._samples)["search"]
        return self.measure_search_error(excluded_nodes, feeds)


def select_excluded_nodes(
    graphs: TrackerGraphs,
    calibration: Calibration,
    manifest: Manifest,
    samples: Sequence[ReferenceSample],
    on_progress: ProgressCallback,
) -> tuple[list[str], float]:
    """Return a low-cost set of layers whose exclusion meets ERROR_BUDGET, and the error left."""
    layer_macs = count_layer_macs(graphs["search"])
    # Layers that only the template graph has run too rarely to justify any error.
    template_layers = sorted(count_layer_macs(graphs["template"]).keys() - layer_macs.keys())
    evaluator = _ErrorEvaluator(graphs, calibration, manifest, samples[:BUDGET_SAMPLE_COUNT])
    error = evaluator.measure_total_error(template_layers)
    if error <= ERROR_BUDGET:
        return template_layers, error
    sensitivities, ranking_feeds = {}, evaluator.search_feeds[:RANKING_SAMPLE_COUNT]
    for index, (layer, macs) in enumerate(layer_macs.items()):
        on_progress(index, len(layer_macs))
        layer_error = evaluator.measure_search_error(layer_macs.keys() - {layer}, ranking_feeds)
        sensitivities[layer] = layer_error**2 / macs
    # Graph order is a candidate too: early layers are often sensitive and gain little from INT8.
    orders = (sorted(sensitivities, key=sensitivities.__getitem__, reverse=True), list(layer_macs))
    candidates = [_find_shortest_prefix(order, template_layers, evaluator) for order in orders]
    return min(
        candidates, key=lambda candidate: estimate_float_cost(graphs["search"], candidate[0])
    )


def _find_shortest_prefix(
    layers: list[str], always_excluded: list[str], evaluator: _ErrorEvaluator
) -> tuple[list[str], float]:
    """Bisect for the shortest prefix of `layers` whose exclusion meets ERROR_BUDGET."""
    failing_count, passing_count, passing_error = 0, len(layers), 0.0
    while passing_count - failing_count > 1:
        count = (failing_count + passing_count) // 2
        error = evaluator.measure_total_error(always_excluded + layers[:count])
        if error <= ERROR_BUDGET:
            passing_count, passing_error = count, error
        else:
            failing_count = count
    return sorted(always_excluded + layers[:passing_count]), passing_error


def estimate_float_cost(model: ModelProto, excluded_nodes: Collection[str]) -> int:
    """Return the MACs of `excluded_nodes`, plus those of each conversion to or from INT8."""
    layers = find_quantizable_layers(deserialize_model(model).graph)
    converted_count = sum(
        math.prod(get_shape(get_inputs(layer)[0]))
        for previous, layer in pairwise(layers)
        if (previous.name in excluded_nodes) != (layer.name in excluded_nodes)
    )
    float_macs = sum(macs for layer, macs in layers.items() if layer.name in excluded_nodes)
    return float_macs + CONVERSION_MACS * converted_count
