"""Baseline trackers with `Tracker`'s interface: OpenCV's, eager PyTorch and unoptimized ONNX."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

from edge_tracker import Box, Result, State, Tracker
from edge_tracker.backends.selection import BACKENDS
from edge_tracker.cli.common import PATH
from edge_tracker.cli.main import disable_opencv_logging
from edge_tracker.pretrained import MODEL_NAMES

NANO_FILES = ("nanotrack_v2_backbone_sim.onnx", "nanotrack_v2_head_sim.onnx")
VIT_FILE = "object_tracking_vittrack_2023sep.onnx"
OPENCV_NETWORK_TRACKERS = ("TrackerNano", "TrackerVit")
PRETRAINED_SPECS = tuple(
    f"{model}:{precision}" for model in MODEL_NAMES for precision in ("fp32", "int8")
)

opencv_models_option = click.option(
    "--peers",
    "opencv_model_directory",
    type=PATH,
    default="peers",
    help="The directory with OpenCV's ONNX models.",
)
backend_option = click.option("--backend", type=click.Choice(BACKENDS), default="onnxruntime")


class OpenCvTracker:
    """The state is TRACKING if OpenCV's `update` returns true, and LOST otherwise."""

    def __init__(self, class_name: str, model_directory: Path) -> None:
        disable_opencv_logging()  # OpenCV logs a DNN target warning on every init
        if not hasattr(cv2, f"{class_name}_create"):
            raise click.UsageError(
                f"This OpenCV has no {class_name}. `make bench` installs a build that has it."
            )
        self._parameters: Any = getattr(cv2, f"{class_name}_Params")()
        if class_name == "TrackerNano":
            self._parameters.backbone, self._parameters.neckhead = (
                str(model_directory / name) for name in NANO_FILES
            )
        elif class_name == "TrackerVit":
            self._parameters.net = str(model_directory / VIT_FILE)
        self._has_score = class_name != "TrackerCSRT"
        self._create = getattr(cv2, f"{class_name}_create")

    def init(self, frame: np.ndarray, box: Iterable[float], *_: Any, **__: Any) -> Result:
        self._box = Box(*box)
        self._tracker = self._create(self._parameters)
        self._tracker.init(frame, tuple(round(value) for value in self._box))
        return Result(self._box, 1.0, State.TRACKING)

    def update(self, frame: np.ndarray, *_: Any, **__: Any) -> Result:
        is_found, box = self._tracker.update(frame)
        self._box = Box(*box) if is_found else self._box
        state = State.TRACKING if is_found else State.LOST
        score = self._tracker.getTrackingScore() if self._has_score else float(is_found)
        return Result(self._box, score, state)


def create_eager_tracker(model: str, threads: int, device: str = "cpu") -> Tracker:
    """Eager PyTorch, with both crops through the network on every frame."""
    import torch

    from edge_tracker.backends.base import Template
    from edge_tracker.export.exporter import build_manifest
    from edge_tracker.export.reference_samples import EagerBackend
    from edge_tracker.export.trace import run_network
    from edge_tracker.models.checkpoint import load_checkpoint

    def upload_tensors(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}

    class UncachedBackend(EagerBackend):
        @torch.inference_mode()
        def encode(self) -> Template:
            self._template_crops = upload_tensors(self.template_inputs)
            return Template({})

        @torch.inference_mode()
        def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
            encoded = run_network(network, "template", self._template_crops)
            inputs = {**upload_tensors(self.search_inputs), **encoded}
            outputs = run_network(network, "search", inputs)
            return outputs["scores"][0].cpu().numpy(), outputs["boxes"][0].cpu().numpy()

    torch.set_num_threads(threads)
    checkpoint = load_checkpoint(model)
    manifest = build_manifest(checkpoint)
    network = checkpoint.network.to(device)
    return Tracker(UncachedBackend(network, manifest), plain=True)


def create_unoptimized_tracker(model: str, threads: int) -> Tracker:
    """The FP32 graphs as PyTorch exports them, with a cached template and default options."""
    import onnxruntime

    from edge_tracker.backends.onnxruntime import OnnxRuntimeBackend
    from edge_tracker.bundle.manifest import GRAPHS
    from edge_tracker.export.exporter import build_manifest
    from edge_tracker.export.trace import trace_graph
    from edge_tracker.models.checkpoint import load_checkpoint

    checkpoint, options = load_checkpoint(model), onnxruntime.SessionOptions()
    manifest, options.intra_op_num_threads = build_manifest(checkpoint), threads
    graphs = {
        name: trace_graph(checkpoint.network, manifest, name).SerializeToString() for name in GRAPHS
    }
    return Tracker(OnnxRuntimeBackend(manifest, "fp32", graphs, options), plain=True)


def open_tracker(
    spec: str, opencv_model_directory: Path, threads: int = 1, backend: str = "onnxruntime"
) -> Any:
    """Open the tracker that `spec` describes. It has one of these forms:

    - an OpenCV class name, such as TrackerVit
    - MODEL:eager, for eager PyTorch
    - MODEL:stock, for unoptimized ONNX
    - MODEL:PRECISION[:plain][:SETTING=VALUE]...
    """
    warnings.filterwarnings("ignore", message=".* got no depth")
    cv2.setNumThreads(threads)
    if spec.startswith("Tracker"):
        return OpenCvTracker(spec, opencv_model_directory)
    model, precision, *options = spec.split(":")
    if precision in ("eager", "stock"):
        return (create_eager_tracker if precision == "eager" else create_unoptimized_tracker)(
            model, threads
        )
    settings = (option.split("=") for option in options if option != "plain")
    tuning = {key: int(value) if value.isdigit() else float(value) for key, value in settings}
    return Tracker(model, backend, precision, threads, plain="plain" in options, tuning=tuning)
