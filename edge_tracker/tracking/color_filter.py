"""An optional histogram model of the colors that separate the target from its background."""

from __future__ import annotations

import cv2
import numpy as np

from edge_tracker.bundle.manifest import Manifest
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropConfig
from edge_tracker.inference.validation import ValidatedFrame

BIN_COUNT = 8
SAMPLE_PIXELS = 96
INNER_BOX_RATIO = 0.75  # of each side: a box's corners are mostly background
PIXELS_PER_CELL = 3
# Color alone never excludes a cell, since the lighting may have changed.
MIN_AGREEMENT = 0.3
# Relative to the template's learning rate. An adjacent object's colors would take effect at once.
LEARNING_RATE_FACTOR = 0.15
# Colors that are rarer than this fraction of the pixels get little weight.
RARE_COLOR_FRACTION = 0.03
_CHANNELS, _RANGES = [0, 1, 2], [0, 256] * 3


def _compute_histogram(image: np.ndarray) -> np.ndarray:
    counts = cv2.calcHist([image], _CHANNELS, None, [BIN_COUNT] * 3, _RANGES)
    return counts / counts.sum()


class NullColorFilter:
    """A `ColorPrior` that weights nothing."""

    exponent = 0.0

    def update(self, frame: ValidatedFrame, box: Box, learning_rate: float) -> None:
        """It has no state."""

    def compute_agreement(self, crop: np.ndarray, box: Box) -> None:
        return None


class ColorFilter:
    """A `ColorPrior` that weights each cell by the target's colors within a box there."""

    def __init__(
        self, manifest: Manifest, exponent: float, frame: ValidatedFrame, box: Box
    ) -> None:
        self.exponent = exponent
        self._crop, self._grid_size = (
            CropConfig(SAMPLE_PIXELS, manifest.search.factor),
            manifest.grid,
        )
        self._initial_histograms = self._dynamic_histograms = self._sample_histograms(frame, box)
        self._fit_weights()

    def update(self, frame: ValidatedFrame, box: Box, learning_rate: float) -> None:
        change = self._sample_histograms(frame, box) - self._dynamic_histograms
        self._dynamic_histograms = (
            self._dynamic_histograms + learning_rate * LEARNING_RATE_FACTOR * change
        )
        self._fit_weights()

    def compute_agreement(self, crop: np.ndarray, box: Box) -> np.ndarray:
        """From MIN_AGREEMENT to 1, which means as much of the target's colors as the target has."""
        side = self._grid_size * PIXELS_PER_CELL
        thumbnail = cv2.resize(crop, (side, side), interpolation=cv2.INTER_NEAREST)
        blue, green, red = np.moveaxis(thumbnail // (256 // BIN_COUNT), 2, 0)
        kernel_size = tuple(length | 1 for length in self._get_inner_size(box, side))
        means = cv2.blur(self._bin_weights[blue, green, red], kernel_size)
        return means[::PIXELS_PER_CELL, ::PIXELS_PER_CELL].clip(MIN_AGREEMENT, 1)

    def _get_inner_size(self, box: Box, crop_side: int) -> tuple[int, int]:
        scale = INNER_BOX_RATIO * crop_side / (self._crop.factor * box.reference_size)
        return max(round(box.w * scale), 1), max(round(box.h * scale), 1)

    def _sample_histograms(self, frame: ValidatedFrame, box: Box) -> np.ndarray:
        """The histograms of the inner box and of the whole search region."""
        patch: np.ndarray = np.empty(
            (SAMPLE_PIXELS, SAMPLE_PIXELS, *frame.color.shape[2:]), np.uint8
        )
        self._crop.get_region(box).extract_crop(frame.color, patch)
        if patch.ndim == 2:
            patch = cv2.cvtColor(patch, cv2.COLOR_GRAY2BGR)
        width, height = self._get_inner_size(box, SAMPLE_PIXELS)
        left, top = (max(SAMPLE_PIXELS - length, 0) // 2 for length in (width, height))
        inner_patch = patch[top : top + height, left : left + width]
        return np.stack([_compute_histogram(inner_patch), _compute_histogram(patch)])

    def _fit_weights(self) -> None:
        target, region = (self._initial_histograms + self._dynamic_histograms) / 2
        # A bin has weight if it is more frequent on the target than in the region.
        weights = np.maximum(target - region, 0) / (target + region + RARE_COLOR_FRACTION) + 1e-3
        self._bin_weights = weights / np.vdot(weights, target)  # the target's mean weight is 1


def create_color_filter(
    manifest: Manifest, color_weight: float, frame: ValidatedFrame, box: Box
) -> ColorFilter | NullColorFilter:
    return ColorFilter(manifest, color_weight, frame, box) if color_weight else NullColorFilter()
