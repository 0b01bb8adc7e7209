"""The interface that every inference backend implements."""

from __future__ import annotations

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Callable

import numpy as np

from edge_tracker.bundle.manifest import Manifest
from edge_tracker.bundle.reference import Tensors
from edge_tracker.errors import ModelError


def get_tensor_dtype(name: str) -> type:
    return np.uint8 if name == "color" else np.float32


def copy_tensors(tensors: Tensors) -> Tensors:
    return {name: tensor.copy() for name, tensor in tensors.items()}


class Template:
    """The template graph's outputs. It is immutable, so backends cache it by object identity."""

    def __init__(self, tensors: Tensors) -> None:
        self.tensors = tensors

    def interpolate(self, other: Template, weights: Mapping[str, float]) -> Template:
        """Blend linearly toward `other`. `weights` maps each tensor name to `other`'s weight."""
        return Template(
            {
                name: tensor + weights[name] * (other.tensors[name] - tensor)
                for name, tensor in self.tensors.items()
            }
        )

    def is_finite(self) -> bool:
        return all(np.isfinite(tensor).all() for tensor in self.tensors.values())


class Backend(ABC):
    """Runs a bundle's graphs. Hold `lock`, fill the input buffers, and call `encode` or `search`.

    A backend stores no per-target state, so any number of targets can share one.
    """

    name: str
    device: str
    template_inputs: Tensors
    search_inputs: Tensors

    def __init__(self, manifest: Manifest, precision: str) -> None:
        self.manifest = manifest
        self.precision = precision
        self.lock = threading.RLock()
        self.reference_count = 0

    @abstractmethod
    def encode(self) -> Template:
        """Run the template graph on `template_inputs`."""

    @abstractmethod
    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        """Run the search graph on `search_inputs`.

        Returns scores [grid, grid] and corner boxes [4, grid, grid]. The arrays may be overwritten
        by the next call.
        """

    def search_batch(
        self, templates: Sequence[Template], fill_inputs: Callable[[int, Tensors], None]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Run `search` for each template. `fill_inputs(index, inputs)` writes its crops."""
        outputs = []
        for index, template in enumerate(templates):
            fill_inputs(index, self.search_inputs)
            scores, boxes = self.search(template)
            outputs.append((scores.copy(), boxes.copy()))
        return outputs

    @abstractmethod
    def close(self) -> None:
        """Release the backend's resources. Calling it again has no effect."""

    def allocate_input_buffers(self, graph: str) -> Tensors:
        shapes = self.manifest.get_crop_shapes(graph)
        return {name: np.zeros(shape, get_tensor_dtype(name)) for name, shape in shapes.items()}

    def time_search(self, template: Template) -> dict[str, float]:
        """Run one search, and return each stage's duration in seconds."""
        start = time.perf_counter()
        self.search(template)
        return {"network": time.perf_counter() - start}


def check_tensor_shapes(
    manifest: Manifest, graph: str, shapes: Mapping[str, Sequence[object]], graph_label: str
) -> None:
    """Raise ModelError unless `shapes` matches the manifest's inputs and outputs for `graph`."""
    expected = {**manifest.get_input_shapes(graph), **manifest.get_output_shapes(graph)}
    for name in sorted({*expected, *shapes}):
        shape = list(shapes[name]) if name in shapes else None
        if shape != expected.get(name):
            raise ModelError(
                f"{graph_label} has {name} with shape {shape}, but the manifest specifies "
                f"{expected.get(name)}. They are from different models: export the bundle again."
            )
