"""Maps images of more than 8 bits, such as a thermal camera's, to 8 bits."""

from __future__ import annotations

import math
from typing import Any

import cv2
import numpy as np

from edge_tracker.geometry.box import Box

SAMPLES_PER_SIDE = 32
# The scene's range excludes this fraction at each end, which has the hot and dead pixels.
OUTLIER_FRACTION, MARGIN_RATIO = 0.01, 0.05
# A small object extends that range by at most this many spans, so that the sun cannot flatten it.
MAX_EXTENSION = 6.0
# In counts. It limits the gain on sensor noise in a uniform scene.
MIN_INTEGER_SPAN = 48
TIME_CONSTANT_SECONDS, MEASUREMENT_INTERVAL_SECONDS = 1.0, 0.15
# A larger move of the range, as after a shutter calibration, is followed at once. In spans.
MAX_SMOOTHED_CHANGE = 0.5
_NEIGHBORS = np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.uint8)


class MappedImage:
    """Acts as a uint8 image, and converts only the regions that are sliced from it."""

    dtype = np.dtype(np.uint8)

    def __init__(self, image: np.ndarray, low: float, high: float) -> None:
        self._image, self.shape, self.ndim = image, image.shape, image.ndim
        self._gain = 255 / (high - low)
        self._offset = -low * self._gain

    def __getitem__(self, index: Any) -> np.ndarray:
        region = self._image[index]
        if region.size == 0:
            return region.astype(np.uint8)
        mapped = cv2.addWeighted(region, self._gain, region, 0, self._offset, dtype=cv2.CV_8U)
        if region.ndim == 2 and region.strides == self._image.strides:  # not a sparse sample
            _repair_stuck_pixels(mapped)
        return mapped.reshape(region.shape)


def _repair_stuck_pixels(image: np.ndarray) -> None:
    """Replace each clipped pixel that has no clipped neighbor, which would resemble a target."""
    is_valid = cv2.inRange(image, (1,), (254,))
    is_isolated = cv2.subtract(cv2.erode(is_valid, _NEIGHBORS), is_valid)
    cv2.copyTo(cv2.medianBlur(image, 3), is_isolated, image)


class ToneMapper:
    """A linear mapping that follows the scene's range slowly, so that it does not flicker."""

    def __init__(self) -> None:
        self._range: tuple[float, float] | None = None
        self._pending_seconds = 0.0

    def map_image(
        self, image: np.ndarray, elapsed_seconds: float = 0.0, box: Box | None = None
    ) -> MappedImage:
        """The range covers the small objects in `box`, or else those of the whole image."""
        self._pending_seconds += elapsed_seconds
        if self._range and self._pending_seconds < MEASUREMENT_INTERVAL_SECONDS:
            low, high = self._range
            if low <= image.item(image.size // 3) <= high:  # or else the offset may have jumped
                return MappedImage(image, low, high)
        elapsed_seconds, self._pending_seconds = self._pending_seconds, 0.0
        low, high = _measure_range(image, box)
        if self._range:
            old_low, old_high = self._range
            if abs(low + high - old_low - old_high) / 2 < MAX_SMOOTHED_CHANGE * (
                old_high - old_low
            ):
                decay = math.exp(-elapsed_seconds / TIME_CONSTANT_SECONDS)
                low, high = low + decay * (old_low - low), high + decay * (old_high - high)
        self._range = low, high
        return MappedImage(image, low, high)

    def convert_to_bgr(self, image: np.ndarray, elapsed_seconds: float = 0.0) -> np.ndarray:
        """Return uint8 BGR for a gray, BGR or BGRA image. An 8-bit one keeps its values."""
        if image.dtype != np.uint8:
            image = self.map_image(image, elapsed_seconds)[:]
        if image.shape[2:] == (3,):
            return image
        return cv2.cvtColor(
            image, cv2.COLOR_BGRA2BGR if image.shape[2:] == (4,) else cv2.COLOR_GRAY2BGR
        )


def _sample_grid(image: np.ndarray) -> np.ndarray:
    row_step, column_step = (side // SAMPLES_PER_SIDE + 1 for side in image.shape[:2])
    return image[row_step // 2 :: row_step, column_step // 2 :: column_step]


def _measure_extremes(image: np.ndarray, box: Box | None) -> tuple[float, float]:
    """A median filter removes isolated hot pixels."""
    if box:
        x, y, w, h = map(int, box.clip_to_frame(image.shape[1], image.shape[0]))
        image = _sample_grid(image[max(y - 1, 0) : y + h + 2, max(x - 1, 0) : x + w + 2])
    filtered = cv2.medianBlur(image if image.dtype == np.uint16 else image.astype(np.float32), 3)
    # At a corner, the replicated border repeats one pixel four times.
    interior = filtered[1:-1, 1:-1] if min(filtered.shape[:2]) > 2 else filtered
    return float(np.fmin.reduce(interior, None)), float(np.fmax.reduce(interior, None))


def _measure_range(image: np.ndarray, box: Box | None) -> tuple[float, float]:
    samples, is_float = _sample_grid(image).flatten(), image.dtype.kind == "f"
    if is_float:
        samples = samples[np.isfinite(samples)] if np.isfinite(samples).any() else np.zeros(1)
    samples.sort()
    outlier_count = int(OUTLIER_FRACTION * len(samples))
    low, high = float(samples[outlier_count]), float(samples[-1 - outlier_count])
    min_span = 1e-6 if is_float else MIN_INTEGER_SPAN
    extension, (minimum, maximum) = (
        MAX_EXTENSION * max(high - low, min_span),
        _measure_extremes(image, box),
    )
    low, high = max(min(low, minimum), low - extension), min(max(high, maximum), high + extension)
    span = max((high - low) * (1 + 2 * MARGIN_RATIO), min_span)
    return (low + high - span) / 2, (low + high + span) / 2
