"""Runs a bundle's reference inputs on a backend, and compares with the stored FP32 outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_tracker.backends.base import Backend, Template
from edge_tracker.bundle.manifest import Tolerance
from edge_tracker.bundle.reference import ReferenceSample, Tensors

# Boxes are compared only at a peak with at least this score; elsewhere they are arbitrary.
CONFIDENT_SCORE = 0.3
# An error in one template tensor may barely affect a search, so each is also compared directly.
TEMPLATE_SAMPLE_COUNT = 211
# INT8 calibrated on homogeneous data can reach 0.5 and still track. An all-zero tensor gives 1.
MAX_TEMPLATE_ERROR = 0.8


class OutputError(NamedTuple):
    """The maximum differences from the reference outputs."""

    score: float
    box_pixels: float
    template: float = 0.0  # relative to the reference tensor's L2 norm

    def is_within_tolerance(self, tolerance: Tolerance) -> bool:
        return (
            self.score <= tolerance.score
            and self.box_pixels <= tolerance.box_pixels
            and self.template <= MAX_TEMPLATE_ERROR
        )

    def format_mismatch(self, tolerance: Tolerance) -> str:
        return (
            f"scores differ by {self.score:.3g} (limit {tolerance.score:g}), "
            f"boxes by {self.box_pixels:.3g} pixels (limit {tolerance.box_pixels:g}) "
            f"and the template by {self.template:.0%} (limit {MAX_TEMPLATE_ERROR:.0%})"
        )


def sample_template_values(template: Template) -> Tensors:
    """Return evenly spaced values of each tensor, keyed as in `ReferenceSample.outputs`."""
    return {
        f"template_{name}": tensor.flat[
            np.linspace(0, tensor.size - 1, TEMPLATE_SAMPLE_COUNT, dtype=int)
        ]
        for name, tensor in template.tensors.items()
    }


def load_inputs(buffers: Tensors, inputs: Tensors) -> None:
    for name, buffer in buffers.items():
        buffer[...] = inputs[name]


def compute_output_error(
    expected: Tensors, template: Template, scores: np.ndarray, boxes: np.ndarray
) -> OutputError:
    if not (template.is_finite() and np.isfinite(scores).all() and np.isfinite(boxes).all()):
        return OutputError(np.inf, np.inf)
    template_errors = [
        float(np.linalg.norm(values - expected[name]) / (np.linalg.norm(expected[name]) + 1e-3))
        for name, values in sample_template_values(template).items()
        if name in expected  # format 1 stores none
    ]
    expected_scores = expected["scores"]
    is_confident_peak = expected_scores >= max(CONFIDENT_SCORE, expected_scores.max())
    box_errors = np.abs(boxes - expected["boxes"])[:, is_confident_peak]
    return OutputError(
        float(np.abs(scores - expected_scores).max()),
        float(box_errors.max(initial=0)),
        max(template_errors, default=0.0),
    )


def compare_reference_outputs(backend: Backend, samples: Sequence[ReferenceSample]) -> OutputError:
    """Run both graphs on every sample, and return the maximum errors."""
    errors = []
    with backend.lock:
        for sample in samples:
            load_inputs(backend.template_inputs, sample.template)
            template = backend.encode()
            load_inputs(backend.search_inputs, sample.search)
            errors.append(compute_output_error(sample.outputs, template, *backend.search(template)))
    return OutputError(*map(max, zip(*errors)))
