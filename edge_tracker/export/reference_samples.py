"""Creates the reference samples against which every graph and engine is validated."""

from __future__ import annotations

import numpy as np

from edge_tracker.backends.base import Backend, Template, copy_tensors
from edge_tracker.backends.reference_check import sample_template_values
from edge_tracker.bundle.manifest import GRAPHS, Manifest
from edge_tracker.bundle.reference import ReferenceSample
from edge_tracker.export.trace import run_eager
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.depth_sampling import estimate_surface_distance, sample_depths
from edge_tracker.inference.localizer import TargetLocalizer
from edge_tracker.inference.validation import validate_frame
from edge_tracker.models.base import Network
from edge_tracker.sources.synthetic import SyntheticSequence


class EagerBackend(Backend):
    """Runs the network in eager PyTorch, which gives the expected outputs of the graphs."""

    name = "pytorch"
    device = "cpu"

    def __init__(self, network: Network, manifest: Manifest) -> None:
        super().__init__(manifest, "fp32")
        self._network = network
        self.template_inputs, self.search_inputs = map(self.allocate_input_buffers, GRAPHS)

    def encode(self) -> Template:
        return Template(run_eager(self._network, "template", self.template_inputs))

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        outputs = run_eager(self._network, "search", {**self.search_inputs, **template.tensors})
        return outputs["scores"][0], outputs["boxes"][0]

    def close(self) -> None:
        """PyTorch frees the network with its last reference."""


def create_reference_samples(backend: Backend) -> list[ReferenceSample]:
    """Return five samples of synthetic sequences.

    The first two have depth, and the last two search a black frame and a white frame.
    """
    localizer, samples = TargetLocalizer(backend), []
    for seed, fill_value in enumerate((None, None, None, 0, 255)):
        sequence = SyntheticSequence(6, seed=seed, depth=seed < 2)
        box = Box(*sequence.compute_boxes()[0])
        template_frame, search_frame = (
            validate_frame(frame.color, frame.depth, None)
            for frame in map(sequence.render_frame, (0, 5))
        )
        distance = None
        if template_frame.depth is not None:
            distance = estimate_surface_distance(
                sample_depths(template_frame.depth, box, template_frame.depth_scale)
            )
        if fill_value is not None:
            search_frame.color.fill(fill_value)
        template = localizer.encode(template_frame, box, distance)
        localizer.preprocess_crop(
            backend.search_inputs, search_frame, backend.manifest.search.get_region(box), distance
        )
        scores, boxes = backend.search(template)
        outputs = {"scores": scores, "boxes": boxes, **sample_template_values(template)}
        samples.append(
            ReferenceSample(
                *map(copy_tensors, (backend.template_inputs, backend.search_inputs, outputs))
            )
        )
    return samples
