"""The ONNX Runtime backend: on the CPU, or on CUDA if onnxruntime-gpu is installed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from edge_tracker.backends.base import Backend, Template, check_tensor_shapes
from edge_tracker.bundle.manifest import GRAPHS, Manifest
from edge_tracker.errors import ModelError

CUDA_PROVIDER = "CUDAExecutionProvider"
DEFAULT_THREADS = 2
_DISABLED_OPTIMIZERS = [
    "SkipLayerNormFusion",  # slower than the two nodes it replaces
    "WeightBiasQuantization",  # would quantize an excluded layer between two INT8 layers
]


def has_cuda_provider() -> bool:
    return CUDA_PROVIDER in onnxruntime.get_available_providers()


def create_session_options(threads: int | None = None) -> onnxruntime.SessionOptions:
    """With `threads` None, use DEFAULT_THREADS, limited to the available cores."""
    options = onnxruntime.SessionOptions()
    core_count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    )
    options.intra_op_num_threads = threads or min(DEFAULT_THREADS, core_count or 1)
    options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Idle threads must not busy-wait, since other onboard processes need the CPU.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_session(
    graph: Path | bytes, options: onnxruntime.SessionOptions, *, cuda: bool = False
) -> onnxruntime.InferenceSession:
    """Load an ONNX file or serialized model. Raises ModelError if ONNX Runtime rejects it."""
    providers = [*([CUDA_PROVIDER] if cuda else []), "CPUExecutionProvider"]
    try:
        return onnxruntime.InferenceSession(
            str(graph) if isinstance(graph, Path) else graph,
            options,
            providers=providers,
            disabled_optimizers=_DISABLED_OPTIMIZERS,
        )
    except Exception as error:  # ONNX Runtime's exceptions have no common base class
        name = graph if isinstance(graph, Path) else "a graph"
        raise ModelError(
            f"ONNX Runtime {onnxruntime.__version__} cannot load {name} ({error}). "
            "Export the bundle again, or upgrade onnxruntime."
        ) from error


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"

    def __init__(
        self,
        manifest: Manifest,
        precision: str,
        graphs: Mapping[str, Path | bytes],
        options: onnxruntime.SessionOptions,
        *,
        cuda: bool = False,
    ) -> None:
        super().__init__(manifest, precision)
        self._sessions = {name: open_session(graphs[name], options, cuda=cuda) for name in GRAPHS}
        for name, session in self._sessions.items():
            shapes = {
                tensor.name: tensor.shape for tensor in session.get_inputs() + session.get_outputs()
            }
            check_tensor_shapes(manifest, name, shapes, f"The {precision} {name} graph")
        # ONNX Runtime silently omits the CUDA provider if its libraries are missing.
        self.device = "cuda" if CUDA_PROVIDER in self._sessions["search"].get_providers() else "cpu"
        self.template_inputs, self.search_inputs = map(self.allocate_input_buffers, GRAPHS)
        self._template_names = list(manifest.template_tensors)

    def encode(self) -> Template:
        outputs = self._sessions["template"].run(self._template_names, self.template_inputs)
        return Template(dict(zip(self._template_names, outputs)))

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        inputs = {**self.search_inputs, **template.tensors}
        scores, boxes = self._sessions["search"].run(["scores", "boxes"], inputs)
        return scores[0], boxes[0]

    def close(self) -> None:
        self._sessions.clear()
