"""The target's template, color and size, and their comparison with a new sample.

The network's confidence measures resemblance more than identity, so an uncertain detection must
also match in features and color.
"""

from __future__ import annotations

import math
from typing import NamedTuple, Tuple

import cv2
import numpy as np

from edge_tracker.backends.base import Template
from edge_tracker.bundle.manifest import DEFAULT_INITIAL_TEMPLATE_WEIGHT, Manifest
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropRegion
from edge_tracker.inference.localizer import Localizer
from edge_tracker.inference.validation import ValidatedFrame

PATCH_PIXELS = 12
PATCH_SIDE_RATIO = 0.7  # of the box's shorter side
LOG_COLOR_OFFSET = 20  # gray levels added before the logarithm, to suppress noise in the dark
# A mean color wholly below the first level or above the second is under- or overexposed.
EXPOSURE_LIMITS = (15, 240)
# In depth-only mode, the limit on the log ratio of each distance-scaled side.
MAX_LOG_SIZE_RATIO = 0.3

Size = Tuple[float, float]


class AppearanceSample(NamedTuple):
    """One box in one frame. `is_depth_only` means that exposure is clipped and depth is used."""

    template: Template
    log_color: np.ndarray
    scaled_size: Size | None
    is_depth_only: bool


def compute_distance_scaled_size(box: Box, distance: float | None) -> Size | None:
    """The size in meters times the focal length, which cancels in a ratio."""
    return (box.w * distance, box.h * distance) if distance else None


def _measure_color(frame: ValidatedFrame, box: Box) -> np.ndarray:
    (x, y), side = box.centre, PATCH_SIDE_RATIO * min(box.w, box.h)
    patch = np.empty((PATCH_PIXELS, PATCH_PIXELS, *frame.color.shape[2:]), np.uint8)
    CropRegion(x - side / 2, y - side / 2, side / PATCH_PIXELS).extract_crop(frame.color, patch)
    return np.array(cv2.mean(patch)[: 3 if patch.ndim == 3 else 1])


def _has_usable_depth(manifest: Manifest, frame: ValidatedFrame) -> bool:
    return manifest.uses_depth and frame.depth is not None


def _is_exposure_clipped(color: np.ndarray) -> bool:
    return bool(color.max() < EXPOSURE_LIMITS[0] or color.min() > EXPOSURE_LIMITS[1])


def is_depth_only(manifest: Manifest, frame: ValidatedFrame, box: Box) -> bool:
    """Whether the model uses the frame's depth, and the exposure in `box` is clipped."""
    return _has_usable_depth(manifest, frame) and _is_exposure_clipped(_measure_color(frame, box))


def extract_appearance(
    localizer: Localizer, frame: ValidatedFrame, box: Box, distance: float | None
) -> AppearanceSample:
    color = _measure_color(frame, box)
    return AppearanceSample(
        localizer.encode(frame, box, distance),
        np.log(color + LOG_COLOR_OFFSET),
        compute_distance_scaled_size(box, distance),
        _has_usable_depth(localizer.manifest, frame) and _is_exposure_clipped(color),
    )


class AppearanceModel:
    """`template` blends the initial template with a dynamic one, which limits drift."""

    def __init__(self, initial_sample: AppearanceSample, manifest: Manifest) -> None:
        self.template = self._dynamic_template = initial_sample.template
        self._initial = self._latest = initial_sample
        self._embedding_names = manifest.compared_tensors
        self._initial_weights = {
            name: manifest.first_view_shares.get(name, DEFAULT_INITIAL_TEMPLATE_WEIGHT)
            for name in manifest.template_tensors
        }

    @property
    def is_depth_only(self) -> bool:
        return self._latest.is_depth_only

    def update(self, sample: AppearanceSample, learning_rate: float) -> None:
        rates = dict.fromkeys(self._initial_weights, learning_rate)
        self._dynamic_template = self._dynamic_template.interpolate(sample.template, rates)
        self.template = self._dynamic_template.interpolate(
            self._initial.template, self._initial_weights
        )
        self._latest = sample

    def matches_size(self, scaled_size: Size | None) -> bool:
        """Compare with the initial and the latest sample. True if either size is unknown."""
        sizes = [size for size in (self._initial.scaled_size, self._latest.scaled_size) if size]
        if not scaled_size or not sizes:
            return True
        return bool(
            np.abs(np.log(np.divide(scaled_size, sizes))).max(1).min() <= MAX_LOG_SIZE_RATIO
        )

    def matches_features(self, sample: AppearanceSample, similarity_threshold: float) -> bool:
        """A depth-only sample is compared by size instead. False for non-finite features."""
        if sample.is_depth_only and sample.scaled_size:
            return self.matches_size(sample.scaled_size) and sample.template.is_finite()
        return self.compute_similarity(sample) >= similarity_threshold

    def compute_similarity(self, sample: AppearanceSample) -> float:
        """The cosine similarity of the sample's embedding and the template's."""
        dot_product = squared_norm = sample_squared_norm = 0.0
        for name in self._embedding_names:
            embedding, sample_embedding = self.template.tensors[name], sample.template.tensors[name]
            dot_product += float(np.vdot(embedding, sample_embedding))
            squared_norm += float(np.vdot(embedding, embedding))
            sample_squared_norm += float(np.vdot(sample_embedding, sample_embedding))
        return dot_product / max(math.sqrt(squared_norm * sample_squared_norm), 1e-12)

    def compute_color_change(self, sample: AppearanceSample, missed_seconds: float) -> float:
        """The log-color distance from the latest sample. Brightness counts less after a gap."""
        if sample.is_depth_only or self.is_depth_only:
            return 0.0
        change = sample.log_color - self._latest.log_color
        brightness = float(change.mean())
        return math.hypot(*(change - brightness)) + abs(brightness) / (2 + 4 * missed_seconds)

    def compute_hue_change(self, sample: AppearanceSample) -> float:
        """The part of the color change that is neither brightness nor saturation."""
        if sample.is_depth_only or self.is_depth_only:
            return 0.0
        chroma, latest_chroma = (
            color - color.mean() for color in (sample.log_color, self._latest.log_color)
        )
        saturation_change = math.hypot(*chroma) - math.hypot(*latest_chroma)
        return math.sqrt(
            max(math.hypot(*(chroma - latest_chroma)) ** 2 - saturation_change**2, 0.0)
        )
