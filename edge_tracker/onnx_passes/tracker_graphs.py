"""Operations on a tracker's template and search graphs together."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import ModelProto

from edge_tracker.backends.onnxruntime import create_session_options, open_session
from edge_tracker.bundle.reference import ReferenceSample, Tensors
from edge_tracker.onnx_passes.fp16 import rescale_norms
from edge_tracker.onnx_passes.stacking import stack_parallel_modules

# The "template" and "search" models.
type TrackerGraphs = Mapping[str, ModelProto]


def create_graph_feeds(
    graphs: TrackerGraphs, samples: Sequence[ReferenceSample]
) -> dict[str, list[Tensors]]:
    """Return each graph's feeds, one per sample. Search feeds include the template's outputs."""
    session = open_session(graphs["template"].SerializeToString(), create_session_options())
    names = [output.name for output in session.get_outputs()]
    return {
        "template": [sample.template for sample in samples],
        "search": [
            {**sample.search, **dict(zip(names, session.run(names, sample.template), strict=True))}
            for sample in samples
        ],
    }


def optimize_for_gpu(graphs: TrackerGraphs, samples: Sequence[ReferenceSample]) -> TrackerGraphs:
    """Return equivalent FP32 graphs with norms rescaled for FP16 and parallel modules stacked."""
    return {
        name: stack_parallel_modules(rescale_norms(graphs[name], feeds))
        for name, feeds in create_graph_feeds(graphs, samples).items()
    }
